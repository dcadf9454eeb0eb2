"""A bounded pool of keyed resources that are idle or still being created."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from pd_gym import concurrency
from pd_gym.errors import AppError, CrashError, ToolError, UserError

T = TypeVar("T")


class ResourcePool(Generic[T]):
    """A pool that evicts its oldest entry. `check_health` raises for an unusable resource."""

    def __init__(
        self,
        max_size: int,
        check_health: Callable[[T], Awaitable[None]],
        close_resource: Callable[[T], Awaitable[None]],
    ) -> None:
        self._max_size = max_size
        self._check_health = check_health
        self._close_resource = close_resource
        self._entries: list[tuple[Hashable, asyncio.Task[T]]] = []

    def prewarm_resources(
        self, key: Hashable, count: int, create_resource: Callable[[], Coroutine[Any, Any, T]]
    ) -> None:
        """Create resources until `count` exist for `key`."""
        for _ in range(count - sum(entry[0] == key for entry in self._entries)):
            self.add_resource(key, create_resource())

    def add_resource(self, key: Hashable, coroutine: Coroutine[Any, Any, T]) -> None:
        self._entries.append((key, concurrency.start_background_task(coroutine)))
        if len(self._entries) > self._max_size:
            concurrency.start_background_task(self.discard_resource(self._entries.pop(0)[1]))

    async def acquire_resource(self, key: Hashable) -> T | None:
        while entry := next((entry for entry in self._entries if entry[0] == key), None):
            self._entries.remove(entry)
            try:
                resource = await asyncio.shield(entry[1])
                await self._check_health(resource)
            except (CrashError, AppError, ToolError, UserError):
                await self.discard_resource(entry[1])
            except BaseException:
                concurrency.start_background_task(self.discard_resource(entry[1]))
                raise
            else:
                return resource
        return None

    async def discard_resource(self, creation_task: asyncio.Task[T]) -> None:
        await asyncio.wait([creation_task])
        if not creation_task.cancelled() and not creation_task.exception():
            await self._close_resource(creation_task.result())

    async def clear_resources(self) -> None:
        entries, self._entries = self._entries, []
        await asyncio.gather(
            *(self.discard_resource(creation_task) for _, creation_task in entries)
        )
