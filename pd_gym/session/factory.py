"""Opens browser sessions from the pools of one engine."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from pd_gym.browser.chromium import BrowserManager
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.session.browser_session import BrowserSession
from pd_gym.session.context_pool import ContextPool


class SessionFactory:
    def __init__(self, instance_pool: InstancePool, browser_manager: BrowserManager) -> None:
        self.instance_pool = instance_pool
        self.context_pool = ContextPool(browser_manager)

    @contextlib.asynccontextmanager
    async def open_pooled_session(
        self,
        installed_app: InstalledApp,
        idle_timeout_ms: int = 0,
        screenshots_enabled: bool = False,
    ) -> AsyncIterator[BrowserSession]:
        """Open a session for the intact app or a mask of it, never for code from an agent."""
        instance = await self.instance_pool.acquire_trusted_instance(installed_app.workspace_spec)
        session = BrowserSession(
            installed_app,
            instance,
            self.context_pool,
            idle_timeout_ms=idle_timeout_ms,
            screenshots_enabled=screenshots_enabled,
        )
        try:
            yield session
        except BaseException:
            await asyncio.shield(instance.close())
            raise
        else:
            self.instance_pool.release_trusted_instance(instance)
        finally:
            await session.close()

    @contextlib.asynccontextmanager
    async def open_isolated_session(
        self,
        installed_app: InstalledApp,
        agent_visible: bool = True,
        screenshots_enabled: bool = False,
    ) -> AsyncIterator[BrowserSession]:
        """Open a session in a single-use sandbox. With `agent_visible`, an agent may see output."""
        instance = await self.instance_pool.acquire_unused_instance(installed_app.workspace_spec)
        instance.agent_visible = agent_visible
        session = BrowserSession(
            installed_app, instance, self.context_pool, screenshots_enabled=screenshots_enabled
        )
        try:
            yield session
        finally:
            await session.close_with_instance()

    async def close(self) -> None:
        await self.context_pool.close()
