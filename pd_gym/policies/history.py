"""The message history. It is append-only between compactions, so a server's prefix cache hits."""

import json
from collections.abc import Sequence
from pathlib import Path

from pd_gym.policies.journal import EventLog
from pd_gym.policies.replies import build_request_message, normalize_reply
from pd_gym.spec import images
from pd_gym.spec.run import Message, MessageEvent, TokenRecord

_CHARACTERS_PER_TOKEN = 3
_UNTRUNCATED_TURN_COUNT = 3
_TRUNCATED_RESULT_CHARACTERS = 200
"""Characters of an older result that a compaction keeps."""


def load_prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


def estimate_tokens(value: object) -> int:
    """Estimate the token count of `value`, for text that no server has counted yet."""
    return len(json.dumps(value, ensure_ascii=False)) // _CHARACTERS_PER_TOKEN


def _estimate_message_tokens(message: Message) -> int:
    return len(images.get_image_urls(message)) * images.TOKENS_PER_IMAGE or estimate_tokens(message)


def _truncate_tool_result(message: Message) -> Message:
    if message["role"] != "tool" or len(message["content"]) <= _TRUNCATED_RESULT_CHARACTERS:
        return message
    return {**message, "content": f"{message['content'][:_TRUNCATED_RESULT_CHARACTERS]} [...]"}


class MessageHistory:
    messages: list[Message]
    token_count: int
    """Tokens in the next request."""
    _token_ids: tuple[int, ...]

    def __init__(
        self, system_prompt: str, statement: str, overhead_tokens: int, event_log: EventLog
    ) -> None:
        """`overhead_tokens` counts the part of a request other than its messages."""
        self._system_prompt = system_prompt
        self._statement = statement
        self._overhead_tokens = overhead_tokens
        self._event_log = event_log
        self._context_index = -1
        self._used_call_ids: set[str] = set()
        self._start_context(self._build_initial_messages(statement))

    def add_message(self, message: Message) -> None:
        self.messages.append(message)
        self.token_count += _estimate_message_tokens(message)
        self._event_log.record_event(MessageEvent(context=self._context_index, message=message))

    def add_reply(
        self, message: Message, reported_tokens: int, tokens: TokenRecord | None
    ) -> Message:
        """Append a sampled `message`, and return it normalized, as the transcript stores it.

        `reported_tokens` is the server's count of prompt and reply, or 0 if it sent none.
        `tokens` has the ids of the complete prompt; the shared prefix is not stored again.
        """
        message = normalize_reply(message, self._used_call_ids)
        self._used_call_ids.update(call["id"] for call in message.get("tool_calls", ()))
        self.messages.append(build_request_message(message))
        self.token_count = reported_tokens or self.token_count + estimate_tokens(self.messages[-1])
        if tokens:
            id_pairs = enumerate(zip(self._token_ids, tokens.prompt, strict=False))
            common_length = min(len(self._token_ids), len(tokens.prompt))
            shared_length = next(
                (index for index, (old, new) in id_pairs if old != new), common_length
            )
            self._token_ids = tokens.prompt + tokens.reply
            tokens = tokens.model_copy(
                update={"shared": shared_length, "prompt": tokens.prompt[shared_length:]}
            )
        event = MessageEvent(
            context=self._context_index, message=message, sampled=True, tokens=tokens
        )
        self._event_log.record_event(event)
        return message

    def compact_messages(self, max_tokens: int) -> bool:
        """Start a context of about half of `max_tokens`. Return False if no turn fits."""
        turns: list[list[Message]] = []
        for message in self.messages[2:]:
            if message["role"] == "assistant":
                turns.append([])
            turns[-1].append(message)
        initial_messages = self._build_initial_messages(
            f"{self._statement}\n\n{load_prompt('compacted')}"
        )
        retained_messages: list[Message] = []
        token_count = self._overhead_tokens + sum(map(_estimate_message_tokens, initial_messages))
        for age, turn in enumerate(reversed(turns)):
            truncated_turn = [
                _truncate_tool_result(message)
                for message in turn
                if not images.get_image_urls(message)
            ]
            candidates = (
                [turn, truncated_turn] if age < _UNTRUNCATED_TURN_COUNT else [truncated_turn]
            )
            limit = max_tokens // 2 if age else max_tokens
            selected = next(
                (
                    candidate
                    for candidate in candidates
                    if token_count + sum(map(_estimate_message_tokens, candidate)) <= limit
                ),
                None,
            )
            if selected is None:
                break
            retained_messages = selected + retained_messages
            token_count += sum(map(_estimate_message_tokens, selected))
        if not retained_messages or retained_messages == self.messages[2:]:
            return False
        self._start_context([*initial_messages, *retained_messages])
        return True

    def _build_initial_messages(self, statement: str) -> list[Message]:
        return [
            {"role": "system", "content": self._system_prompt},
            {"role": "user", "content": statement},
        ]

    def _start_context(self, messages: Sequence[Message]) -> None:
        self._context_index += 1
        self._token_ids = ()
        self.messages = []
        self.token_count = self._overhead_tokens
        for message in messages:
            self.add_message(message)
