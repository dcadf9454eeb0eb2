"""Continue a chat model's interrupted episode by replaying its saved replies.

The agent loop runs their tool calls again, which restores the workspace, both apps, the context
and the episode's limits. The model is called only for the replies that are missing.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pd_gym.policies.chat import ChatModel, Reply
from pd_gym.policies.journal import EventLog
from pd_gym.rollout.attempts import split_attempts
from pd_gym.spec.run import Event, Message, MessageEvent, Usage, UsageEvent


class ReplayingModel:
    """The model of one attempt. It returns `saved_replies` first, then calls `model`."""

    def __init__(
        self, model: ChatModel, saved_replies: Iterable[Reply], event_log: EventLog
    ) -> None:
        self._model = model
        self._saved_replies = deque(saved_replies)
        self._event_log = event_log

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        if self._saved_replies:
            reply = self._saved_replies.popleft()
            self._event_log.usage += reply.usage  # The run was charged in the earlier attempt.
        else:
            reply = await self._model.complete(messages, tools)
        self._event_log.record_event(UsageEvent(usage=reply.usage))
        return reply


def extract_saved_replies(events: Iterable[Event]) -> list[Reply]:
    """Return the replies of the longest attempt, since a replay can be interrupted too."""
    reply_lists = [list(_iterate_replies(attempt)) for attempt in split_attempts(events)]
    return max(reply_lists, key=len, default=[])


def _iterate_replies(attempt: Iterable[Event]) -> Iterator[Reply]:
    usage = Usage()
    token_ids: tuple[int, ...] = ()
    for event in attempt:
        if isinstance(event, UsageEvent):
            usage = event.usage
        elif isinstance(event, MessageEvent) and event.sampled:
            if tokens := event.tokens:  # A `Reply` has the full prompt; an event, only its suffix.
                prompt = token_ids[: tokens.shared] + tokens.prompt
                token_ids = prompt + tokens.reply
                tokens = tokens.model_copy(update={"shared": 0, "prompt": prompt})
            yield Reply(event.message, usage, tokens)
