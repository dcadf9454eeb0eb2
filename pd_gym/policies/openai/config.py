"""The connection settings of a model server. They affect no result, so no run stores them."""

import os

from pydantic import Field, NonNegativeFloat

from pd_gym.spec.serialization import FrozenModel

API_KEY_VARIABLE = "OPENAI_API_KEY"
"""The variable that each worker reads its key from."""


class TokenPrices(FrozenModel):
    """Prices per million tokens."""

    prompt: NonNegativeFloat
    reply: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    """By default the price of other prompt tokens."""

    def compute_cost(self, prompt_tokens: int, reply_tokens: int, cached_tokens: int = 0) -> float:
        cached_price = self.prompt if self.cached is None else self.cached
        prompt_cost = (prompt_tokens - cached_tokens) * self.prompt + cached_tokens * cached_price
        return (prompt_cost + reply_tokens * self.reply) / 1e6


class EndpointConfig(FrozenModel):
    base_url: str = Field(default_factory=lambda: os.environ.get("OPENAI_BASE_URL", ""))
    """The URL to which `/chat/completions` is appended."""
    prices: TokenPrices | None = None
    timeout: float = Field(default=600, gt=0, le=1500)
    """Seconds for one request."""
    retries: int = Field(default=6, ge=0)
    backoff: float = Field(default=2, ge=0)
    """Seconds before the first retry. The delay doubles with each retry, up to 60 seconds."""
