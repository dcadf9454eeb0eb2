"""The options of an episode, and every way in which one can end."""

from enum import StrEnum
from typing import Self

from pydantic import Field

from pd_gym.sandbox.backend import DEFAULT_BACKEND
from pd_gym.spec import catalog
from pd_gym.spec.serialization import FrozenModel
from pd_gym.spec.verdict import Reward


class Settings(FrozenModel):
    """Each field is also a `gym.make` keyword, a command-line option and a field of `Plan`."""

    reward: str | Reward = Field(
        default="default", description="A preset, such as binary or chain, or a TOML file."
    )
    sandbox: str = Field(
        default=DEFAULT_BACKEND, description="bubblewrap, docker, or docker:IMAGE."
    )
    max_steps: int | None = Field(
        default=None, ge=1, description="Default: 100 + 50 x depth for a repair, else 2,000."
    )
    screenshots: bool = Field(default=False, description="Add a screenshot to each browser result.")
    compare: bool = Field(default=True, description="Give the agent the `compare` tool.")
    prerequisites: bool = Field(
        default=False, description="Open both apps with the earlier stages already replayed."
    )
    diffs: bool = Field(
        default=False, description="After a small change, show only the lines that changed."
    )

    def load_reward(self) -> Reward:
        return catalog.load_reward(self.reward) if isinstance(self.reward, str) else self.reward

    def resolve_reward(self) -> Self:
        """Return a copy that holds the `Reward` itself, so that its file is not read again."""
        return self.model_copy(update={"reward": self.load_reward()})


class StopReason(StrEnum):
    """Why an episode ended. The workspace is graded for every reason."""

    SUBMIT = "submit"
    STEPS = "steps"
    CONTEXT = "context"
    TOKENS = "tokens"
    COST = "cost"
    NO_TOOL_CALL = "no_tool_call"
    POLICY_ERROR = "policy_error"
    FAULT = "fault"
    """An infrastructure error stopped the agent. A `fail` then becomes `ungraded`."""
