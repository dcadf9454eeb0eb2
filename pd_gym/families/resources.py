"""The resources that an engine owns and shares with its task families."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pd_gym.browser.chromium import BrowserManager
from pd_gym.concurrency import get_cpu_count
from pd_gym.grading.retry import RetryPolicy
from pd_gym.replay.faults import supervise_attempt
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.session.factory import SessionFactory

T = TypeVar("T")


class EngineResources:
    """Each starts its processes on first use, and ends them when `exit_stack` is unwound."""

    def __init__(self, exit_stack: contextlib.AsyncExitStack, max_gradings: int | None) -> None:
        # An install has its own thread, so that it does not occupy those that sandboxes need.
        self._install_executor = exit_stack.enter_context(ThreadPoolExecutor(1, "pd_gym-install"))
        self.browser_manager = BrowserManager()
        self.instance_pool = InstancePool()
        self.session_factory = SessionFactory(self.instance_pool, self.browser_manager)
        for resource in (self.browser_manager, self.instance_pool, self.session_factory):
            exit_stack.push_async_callback(resource.close)
        self.retry_policy = RetryPolicy(
            max_gradings or 2 * get_cpu_count(),
            functools.partial(supervise_attempt, self.browser_manager, self.instance_pool),
        )

    async def run_installer(self, install: Callable[..., T], *arguments: object) -> T:
        """Call the blocking function `install` on the install thread."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._install_executor, install, *arguments)
