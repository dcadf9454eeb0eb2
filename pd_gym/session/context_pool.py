"""Browser contexts that have loaded no page yet, each with a gateway that has no upstream yet."""

from typing import NamedTuple

from pd_gym.browser.chromium import BrowserManager
from pd_gym.browser.tab import Tab
from pd_gym.errors import CrashError
from pd_gym.runtime.proxy.gateway import Gateway
from pd_gym.runtime.resource_pool import ResourcePool

_MAX_IDLE_CONTEXTS = 3


class UnusedContext(NamedTuple):
    gateway: Gateway
    tab: Tab

    async def close(self) -> None:
        self.gateway.close()
        await self.tab.close()


class ContextPool:
    def __init__(self, browser_manager: BrowserManager) -> None:
        self._browser_manager = browser_manager
        self._contexts = ResourcePool(_MAX_IDLE_CONTEXTS, self._check_context, UnusedContext.close)

    async def acquire_context(self, screenshots_enabled: bool) -> UnusedContext:
        """Return a context whose gateway and tab the caller closes."""
        prewarmed_context = await self._contexts.acquire_resource(screenshots_enabled)
        return prewarmed_context or await self._create_context(screenshots_enabled)

    def prewarm_contexts(self, screenshots_enabled: bool, context_count: int) -> None:
        self._contexts.prewarm_resources(
            screenshots_enabled, context_count, lambda: self._create_context(screenshots_enabled)
        )

    async def close(self) -> None:
        await self._contexts.clear_resources()

    async def _create_context(self, screenshots_enabled: bool) -> UnusedContext:
        gateway = await Gateway.open()
        try:
            browser = await self._browser_manager.acquire_browser()
            return UnusedContext(gateway, await Tab.open(browser, gateway.url, screenshots_enabled))
        except BaseException:
            gateway.close()
            raise

    async def _check_context(self, context: UnusedContext) -> None:
        if not self._browser_manager.is_current_browser(context.tab.browser):
            raise CrashError("the browser of a prewarmed context was replaced")
        await context.tab.check_health()
