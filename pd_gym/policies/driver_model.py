"""A model that is loaded in the driver and serves the episodes of every worker.

So there is one copy of the weights, one batch across all episodes, and a trainer's latest
weights are sampled with no transfer.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Protocol

from pd_gym.policies.chat import ChatModel, Reply
from pd_gym.spec.run import Job, Message


class DriverModel(Protocol):
    def open_conversation(self, job: Job) -> AbstractContextManager[ChatModel]:
        """Return the model for one attempt at `job`. It is used on the engine's event loop."""


DRIVER_CONVERSATION: ContextVar[ChatModel] = ContextVar("driver_conversation")
"""The channel from the current task's episode to its conversation in the driver."""


class DriverModelProxy:
    """A worker's proxy for the model in the driver."""

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        return await DRIVER_CONVERSATION.get().complete(messages, tools)
