"""Decides whether a crash during grading is `fail` or `ungraded`. Every family uses this rule."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, TypeVar

from pd_gym.errors import AppError, CrashError, ToolError

T = TypeVar("T")
ControlRun = Callable[[bool], Awaitable[bool]]
"""Returns whether the gold files pass. Given True, it checks only that they build and start."""

RETRYABLE_ERRORS = (CrashError, AppError, ToolError)
_MAX_ATTEMPTS = 3


class ControlCrashError(CrashError):
    """A replay of trusted code crashed, so the attempt says nothing about the submission."""


@dataclass(frozen=True)
class AttributedFailure:
    """The result of a replay that crashed on every attempt."""

    outcome: Literal["fail", "ungraded"]
    reason: str


class ReplayLimiter:
    """Limits the concurrent replays of one submission. A control runs with none beside it."""

    def __init__(self, max_concurrency: int = 1) -> None:
        self._max_concurrency = max_concurrency
        self._semaphore = asyncio.Semaphore(max_concurrency)
        self._acquire_lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def acquire_slot(self, exclusive: bool = False) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            async with self._acquire_lock:
                for _ in range(self._max_concurrency if exclusive else 1):
                    await stack.enter_async_context(self._semaphore)
            yield


class RetryPolicy:
    def __init__(
        self,
        max_concurrency: int,
        supervise_attempt: Callable[[bool], AbstractAsyncContextManager[None]],
    ) -> None:
        """At most `max_concurrency` replays run at once.

        `supervise_attempt(isolate)` wraps one attempt, and raises only RETRYABLE_ERRORS for what
        a submission can cause. `isolate` asks it to share nothing with other attempts.
        """
        self._semaphore = asyncio.Semaphore(max_concurrency)
        self._supervise_attempt = supervise_attempt

    async def run_with_retries(
        self,
        replay: Callable[[], Awaitable[T]],
        control: ControlRun,
        limiter: ReplayLimiter | None = None,
    ) -> T | AttributedFailure:
        """Run `replay` up to 3 times, with `control` before the last.

        If all crash, return `fail` if `control` passes. Return `ungraded` if it does not, or if
        the last attempt raises ControlCrashError.
        """
        limiter = limiter or ReplayLimiter()
        isolate = False
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            try:
                async with (
                    limiter.acquire_slot(),
                    self._semaphore,
                    self._supervise_attempt(isolate),
                ):
                    return await replay()
            except RETRYABLE_ERRORS as error:
                reason, isolate = str(error), not isinstance(error, AppError)
                is_inconclusive = isinstance(error, ControlCrashError)
            if attempt == _MAX_ATTEMPTS - 1:
                async with limiter.acquire_slot(exclusive=True), self._semaphore:
                    if not await self._run_control(control, start_only=not isolate):
                        return AttributedFailure("ungraded", reason)
        return AttributedFailure("ungraded" if is_inconclusive else "fail", reason)

    async def _run_control(self, control: ControlRun, start_only: bool) -> bool:
        """Run `control`, and once more if it crashes."""
        for _ in range(2):
            with contextlib.suppress(*RETRYABLE_ERRORS):
                async with self._supervise_attempt(not start_only):
                    return await control(start_only)
        return False
