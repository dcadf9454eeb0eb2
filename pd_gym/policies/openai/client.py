"""A chat model on any server that implements OpenAI's chat completions API."""

import asyncio
import json
import os
import random
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from pd_gym.errors import UserError
from pd_gym.policies import journal
from pd_gym.policies.chat import Reply
from pd_gym.policies.journal import Unavailable
from pd_gym.policies.openai.config import API_KEY_VARIABLE, EndpointConfig, TokenPrices
from pd_gym.policies.openai.errors import (
    NoResponseError,
    TransientError,
    classify_http_error,
    is_unparsable_reply_error,
)
from pd_gym.policies.replies import normalize_reply
from pd_gym.spec import images
from pd_gym.spec.run import AgentConfig, Message, TokenRecord, Usage

_MAX_BACKOFF_SECONDS = 60
_MAX_TEMPLATE_TOKENS = 1000
"""The upper bound for what a chat template adds to a prompt."""
_MAX_IMAGE_TOKENS = 4 * images.TOKENS_PER_IMAGE
"""The upper bound for a screenshot. It replaces the byte count of its URL."""
_RESERVED_REQUEST_FIELDS = (
    "model",
    "messages",
    "tools",
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "n",
)
_OPTIONAL_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "tool_calls")


def _is_valid_base_url(base_url: str) -> bool:
    try:
        url = urlsplit(base_url)
        has_address = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    return bool(has_address) and not url.username


def _parse_integer(digits: str) -> int | float:
    """Return a float for a long literal, since `int` raises ValueError past 4,300 digits."""
    return int(digits) if len(digits) <= 100 else float(digits)


def _build_empty_reply(cost: float) -> Reply:
    """Return the substitute for an unparsable reply. A retry would end as `ungraded`."""
    return Reply({"role": "assistant", "content": ""}, Usage(cost=cost))


class OpenAIChatModel:
    def __init__(self, name: str, agent: AgentConfig, endpoint_config: EndpointConfig) -> None:
        # Importing `openai` takes a second: not at start-up, and not on the engine's event loop.
        from pd_gym.policies.openai.transport import CompletionTransport

        if not _is_valid_base_url(endpoint_config.base_url):
            raise UserError(
                f"{agent.policy} needs --base-url or OPENAI_BASE_URL, such as "
                f"http://localhost:8000/v1; a key goes in {API_KEY_VARIABLE}"
            )
        for field in agent.request.keys() & _RESERVED_REQUEST_FIELDS:
            raise UserError(f"--request may not set {field}; pd_gym sets that field")
        if agent.reply_tokens >= agent.context:
            raise UserError(
                f"--reply-tokens {agent.reply_tokens} must be less than --context {agent.context}"
            )
        self._api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise UserError(f"{API_KEY_VARIABLE} must contain only printable ASCII characters")
        self.model_name = name
        self.agent = agent
        self.endpoint_config = endpoint_config
        self._prices = endpoint_config.prices or TokenPrices(prompt=0, reply=0)
        self._transport = CompletionTransport(
            endpoint_config.base_url, self._api_key, endpoint_config.timeout
        )

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        request = {
            "model": self.model_name,
            "messages": messages,
            "tools": tools,
            **self.agent.request,
            "max_completion_tokens": self.agent.reply_tokens,
        }
        body = json.dumps(request).encode()
        urls = [url for message in messages for url in images.get_image_urls(message)]
        image_correction = sum(_MAX_IMAGE_TOKENS - len(url) for url in urls)
        max_prompt_tokens = len(body) + _MAX_TEMPLATE_TOKENS + image_correction
        max_cost = self._prices.compute_cost(max_prompt_tokens, self.agent.reply_tokens)
        retry_count = 0
        while True:
            try:
                return await self._attempt_request(body, max_cost, is_first=len(messages) <= 2)
            except TransientError as error:
                if retry_count == self.endpoint_config.retries:
                    raise Unavailable(f"{error} (tried {retry_count + 1} times)") from None
                backoff = min(self.endpoint_config.backoff * 2**retry_count, _MAX_BACKOFF_SECONDS)
                delay = max(backoff * random.uniform(0.5, 1), error.retry_after_seconds)
                await asyncio.sleep(delay)
            retry_count += 1

    async def _attempt_request(self, body: bytes, max_cost: float, is_first: bool) -> Reply:
        """Send `body` once. Charge `max_cost` if it may have been served with no valid response."""
        async with journal.get_event_log().meter_request(max_cost) as usage_record:
            try:
                response = await self._transport.send_request(body)
            except NoResponseError as error:
                if not error.was_sent:
                    usage_record.usage = Usage()
                reason = self._sanitize_error_text(str(error))
                raise TransientError(f"the model server sent no response: {reason}") from None
            if is_unparsable_reply_error(response):
                return _build_empty_reply(max_cost)
            if response.status_code != 200:
                usage_record.usage = Usage()
                text = self._sanitize_error_text(response.text)
                message = f"the model server answered {response.status_code}: {text}"
                raise classify_http_error(response, message, is_first)
            try:
                completion = json.loads(response.text, parse_int=_parse_integer)
                reply = self._parse_completion(completion, max_cost)
            except RecursionError:  # Some servers send `arguments` as an object, of any depth.
                return _build_empty_reply(max_cost)
            except (ValueError, LookupError, TypeError, AttributeError):
                text = self._sanitize_error_text(response.text)
                raise TransientError(f"the model server sent no completion: {text}") from None
            usage_record.usage = reply.usage
            return reply

    def _sanitize_error_text(self, text: str) -> str:
        """Shorten `text` and redact the API key, which servers quote when they reject it."""
        redacted_text = text.replace(self._api_key, "[key]") if self._api_key else text
        return " ".join(redacted_text.split())[:300]

    def _parse_completion(self, completion: dict[str, Any], max_cost: float) -> Reply:
        choice = completion["choices"][0]
        if choice.get("finish_reason") == "error":
            if choice.get("native_finish_reason") == "MALFORMED_FUNCTION_CALL":
                return _build_empty_reply(max_cost)
            raise ValueError("finish_reason is 'error'")
        raw_message = choice["message"]
        message = {"role": "assistant", "content": raw_message.get("content") or ""}
        message |= {key: raw_message[key] for key in _OPTIONAL_FIELDS if raw_message.get(key)}
        raw_usage = completion.get("usage")
        usage = self._parse_usage(raw_usage) if raw_usage else Usage(cost=max_cost)
        logprobs = (choice.get("logprobs") or {}).get("content") or ()
        tokens = TokenRecord(
            prompt=completion.get("prompt_token_ids") or (),
            reply=choice.get("token_ids") or (),
            logprobs=tuple(entry["logprob"] for entry in logprobs),
        )
        has_tokens = tokens.reply or tokens.logprobs
        return Reply(normalize_reply(message), usage, tokens if has_tokens else None)

    def _parse_usage(self, raw_usage: dict[str, Any]) -> Usage:
        prompt_tokens = raw_usage.get("prompt_tokens") or 0
        reply_tokens = raw_usage.get("completion_tokens") or 0
        cached_tokens = (raw_usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        computed_cost = self._prices.compute_cost(prompt_tokens, reply_tokens, cached_tokens)
        return Usage(
            prompt_tokens=prompt_tokens,
            cached_tokens=cached_tokens,
            reply_tokens=reply_tokens,
            cost=raw_usage.get("cost") or computed_cost,
        )
