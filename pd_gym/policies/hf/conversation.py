"""One episode's token ids. A reply is never re-tokenized, since that can change its ids."""

import random
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError
from trl.chat_template_utils import parse_response

from pd_gym.policies.chat import ContextOverflowError, Reply
from pd_gym.policies.hf.sampler import KvCache, SamplingRequest
from pd_gym.policies.hf.vision import VisionEncoder, flatten_message
from pd_gym.policies.journal import Pause, Unavailable
from pd_gym.spec import images
from pd_gym.spec.run import Message, TokenRecord, Usage

_REPLY_END_MARKER = "END_OF_THE_REPLY"


@dataclass(frozen=True)
class ConversationOptions:
    context_length: int
    max_reply_tokens: int
    vocabulary_size: int
    stop_token_ids: Set[int]
    chat_template_kwargs: Mapping[str, Any]
    vision_encoder: VisionEncoder | None


class Conversation:
    def __init__(
        self,
        tokenizer: Any,
        options: ConversationOptions,
        generate_reply: Callable[[SamplingRequest], Awaitable[None]],
        rng: random.Random,
    ) -> None:
        self._tokenizer = tokenizer
        self._options = options
        self._generate_reply = generate_reply
        self._rng = rng
        self._messages: list[Message] = []
        """Those of the last request, without its reply."""
        self._token_ids: tuple[int, ...] = ()
        self._kv_cache = KvCache()

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        prompt, kv_cache = self._encode_prompt(messages, tools)
        max_reply_tokens = self._compute_reply_limit(len(prompt), messages)
        request = SamplingRequest(
            prompt, max_reply_tokens, self._rng, kv_cache, _collect_image_urls(messages)
        )
        try:
            await self._generate_reply(request)
        except ContextOverflowError as error:
            if _has_reply(messages):
                raise
            raise Unavailable(str(error)) from None  # The model had no influence on this prompt.
        message = self._parse_reply(request, tools)
        self._messages, self._kv_cache = [*messages], request.kv_cache
        self._token_ids = (*prompt, *request.reply)
        usage = Usage(
            prompt_tokens=len(prompt),
            cached_tokens=kv_cache.length,
            reply_tokens=len(request.reply),
        )
        tokens = TokenRecord(
            prompt=prompt, reply=tuple(request.reply), logprobs=tuple(request.logprobs)
        )
        return Reply(message, usage, tokens)

    def _encode_prompt(
        self, messages: Sequence[Message], tools: list[dict[str, Any]]
    ) -> tuple[tuple[int, ...], KvCache]:
        """Return the ids of `messages`, and the KV cache that is valid for their prefix."""
        reply_index = len(self._messages)
        # The last reply is not compared: the history holds it normalized, and its ids are known.
        if (
            self._token_ids
            and reply_index < len(messages)
            and [*messages[:reply_index]] == self._messages
        ):
            new_messages = messages[reply_index + 1 :]
            text = self._render_continuation(messages[reply_index], new_messages)
            return self._token_ids + self._encode_text(text, new_messages), self._kv_cache
        return self._encode_text(self._render_full_prompt(messages, tools), messages), KvCache()

    def _compute_reply_limit(self, prompt_length: int, messages: Sequence[Message]) -> int:
        """Raise if neither a full reply nor a quarter of the context window remains."""
        context_length, max_tokens = self._options.context_length, self._options.max_reply_tokens
        remaining_tokens = context_length - prompt_length
        if remaining_tokens >= min(max_tokens, max(context_length // 4, 1)):
            return min(max_tokens, remaining_tokens)
        if _has_reply(messages):
            raise ContextOverflowError
        raise Pause(
            f"the first prompt has {prompt_length} tokens, which leaves too few for a reply "
            f"in a context window of {context_length}"
        )

    def _encode_text(self, text: str, messages: Sequence[Message]) -> tuple[int, ...]:
        """Encode `text`, the rendered form of `messages`."""
        text, image_urls = text.encode(errors="replace").decode(), _collect_image_urls(messages)
        if self._options.vision_encoder:
            token_ids = self._options.vision_encoder.encode_prompt(text, image_urls)
        elif image_urls:
            raise Pause("the model was loaded without its processor, so it reads no screenshots")
        else:
            token_ids = self._tokenizer.encode(text, add_special_tokens=False)
        # A tool result can spell a special token that has no embedding, on which the model raises.
        return tuple(token_id for token_id in token_ids if token_id < self._options.vocabulary_size)

    def _render_full_prompt(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> str:
        """Raise `Pause` if the template rejects the first prompt, as it would in every episode."""
        try:
            return self._render_messages(messages, tools)
        except TemplateError as error:
            if _has_reply(messages):
                raise
            raise Pause(f"the chat template rejects the first prompt: {error}") from None

    def _render_messages(
        self, messages: Sequence[Message], tools: list[dict[str, Any]] | None
    ) -> str:
        template_messages: list[Message] = []
        names_by_id: dict[str, str] = {}
        for message in map(flatten_message, messages):
            for call in _get_tool_calls(message):
                names_by_id[call["id"]] = call["function"]["name"]
            if message["role"] == "tool":
                message = message | {"name": names_by_id[message["tool_call_id"]]}
            template_messages.append(message)
        text: str = self._tokenizer.apply_chat_template(
            template_messages,
            tools=tools,
            add_generation_prompt=True,
            tokenize=False,
            **self._options.chat_template_kwargs,
        )
        return text

    def _render_continuation(self, reply: Message, new_messages: Sequence[Message]) -> str:
        """Return the text after `reply`, which is found by rendering a placeholder for it."""
        placeholder: Message = {"role": "assistant", "content": _REPLY_END_MARKER}
        if calls := _get_tool_calls(reply):
            marker = {"arguments": {"text": _REPLY_END_MARKER}}
            marked_calls = [call | {"function": call["function"] | marker} for call in calls]
            placeholder = {"role": "assistant", "content": "", "tool_calls": marked_calls}
        messages = [{"role": "user", "content": "Go."}, placeholder, *new_messages]
        text = self._render_messages(messages, None).partition(_REPLY_END_MARKER)[2]
        stop_token_ids = self._options.stop_token_ids
        stop_tokens = (self._tokenizer.decode([token_id]) for token_id in stop_token_ids)
        stop_match = re.search("|".join(map(re.escape, stop_tokens)), text)
        if stop_match is None:
            raise Pause("the chat template ends a reply with none of the model's stop tokens")
        has_stop_token = self._token_ids[-1] in stop_token_ids
        return text[stop_match.end() if has_stop_token else stop_match.start() :]

    def _parse_reply(self, request: SamplingRequest, tools: list[dict[str, Any]]) -> Message:
        """Return the reply as a message. If its calls cannot be parsed, it is text with no call."""
        parsed = parse_response(self._tokenizer, request.reply, [*request.prompt], [*tools])
        functions = [call.get("function", call) for call in _get_tool_calls(parsed)]
        if not all(isinstance(function["arguments"], dict) for function in functions):
            text = self._tokenizer.decode(request.reply, skip_special_tokens=True)
            return {"role": "assistant", "content": text}
        message = {key: value for key, value in parsed.items() if key != "tool_calls"}
        if functions:
            message["tool_calls"] = [
                {"id": f"call{index:05}", "type": "function", "function": function}
                for index, function in enumerate(functions)
            ]
        return message | {"role": "assistant"}


def _has_reply(messages: Sequence[Message]) -> bool:
    """A resumed episode starts a new `Conversation` whose first request already has replies."""
    return any(message["role"] == "assistant" for message in messages)


def _collect_image_urls(messages: Sequence[Message]) -> list[str]:
    return [url for message in messages for url in images.get_image_urls(message)]


def _get_tool_calls(message: Message) -> Sequence[dict[str, Any]]:
    return message.get("tool_calls") or ()
