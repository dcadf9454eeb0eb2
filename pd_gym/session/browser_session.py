"""An app instance with a browser context attached."""

import asyncio
from dataclasses import dataclass
from json import JSONDecodeError

from pd_gym import concurrency
from pd_gym.browser.actions import perform_action
from pd_gym.browser.cdp import Json
from pd_gym.browser.tab import Tab, TabConfig
from pd_gym.errors import CrashError, ToolError
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.instance import DeterminismConfig, Instance
from pd_gym.runtime.proxy.gateway import Gateway
from pd_gym.session.context_pool import ContextPool
from pd_gym.signals.page_state import PageState
from pd_gym.spec.serialization import FileTree


@dataclass(frozen=True)
class SessionCheckpoint:
    """The state that restores a page, provided that the app keeps none in memory."""

    app_state: FileTree
    storage: Json
    url: str
    phrases: list[str]
    app_time: float
    """By the app's clock."""
    start_count: int


class BrowserSession:
    def __init__(
        self,
        installed_app: InstalledApp,
        instance: Instance,
        context_pool: ContextPool,
        hide_source: bool = False,
        idle_timeout_ms: int = 0,
        screenshots_enabled: bool = False,
    ) -> None:
        self.installed_app = installed_app
        self.instance = instance
        self._context_pool = context_pool
        self.screenshots_enabled = screenshots_enabled
        """Set it before `open`, if screenshots will be taken."""
        self._hide_source = hide_source
        self._idle_timeout_ms = idle_timeout_ms
        self._gateway: Gateway | None = None
        self._tab: Tab | None = None

    @property
    def is_open(self) -> bool:
        return self._tab is not None

    @property
    def tab(self) -> Tab:
        assert self._tab is not None
        return self._tab

    async def open(self, first_ref: int = 1, visit: bool = True, eager: bool = False) -> None:
        """Serve the app and show its first page in a new browser context.

        If `eager`, the browser requests that page while the server is still starting.
        """
        await self.close()
        instance, manifest = self.instance, self.installed_app.manifest
        start_task = concurrency.start_background_task(instance.start_services())
        try:
            self._gateway, self._tab = await self._context_pool.acquire_context(
                self.screenshots_enabled
            )
            self._gateway.set_upstream(instance.sandbox, manifest.port, self._hide_source)
            origin = f"http://localhost:{manifest.port}"
            config_values = (origin, instance.clock_offset, instance.determinism.seed)
            await self._tab.apply_config(
                TabConfig(*config_values, manifest.long_polls, self._idle_timeout_ms)
            )
            self._tab.next_ref = first_ref
            self._tab.cpu_probes.append(instance.sandbox.sample_cpu_usage)
            if instance.determinism.coverage_enabled:
                self._tab.start_coverage()
            with self._gateway.pause_requests():
                navigation = eager and self._tab.send_command(
                    "Page.navigate", url=origin + manifest.start
                )
                await start_task
        except BaseException:
            start_task.cancel()
            await self.close()
            raise
        if navigation:
            async with self._tab.enforce_timeout():
                await navigation
                await self._tab.wait_until_idle()
        elif visit:
            await perform_action(self._tab, "goto", text=manifest.start)

    async def start_app(self, tree: FileTree, determinism: DeterminismConfig | None = None) -> None:
        """Load `tree` with the seed data, and open its first page."""
        await self.close()
        await self.instance.load_source(tree, determinism or DeterminismConfig())
        await self.open()

    async def close(self) -> None:
        """Close the browser context, and leave the instance running."""
        tab, gateway, self._tab, self._gateway = self._tab, self._gateway, None, None
        if gateway:
            gateway.close()
        if tab:
            await asyncio.shield(concurrency.start_background_task(tab.close()))

    async def close_with_instance(self) -> None:
        """Close the browser context and the instance."""
        await asyncio.shield(asyncio.gather(self.close(), self.instance.close()))

    async def stop_app(self) -> None:
        """Stop all of the app's code, in the browser and in the sandbox."""
        await self.close()
        await self.instance.sandbox.kill_processes()

    async def refresh_cache(self) -> None:
        """Clear the browser's cache if it has a response that an edit made stale."""
        assert self._gateway
        async with self.tab.enforce_timeout():
            if not await self._gateway.cache_validator.validate_cache(
                self.instance.sandbox, self._gateway.app_port
            ):
                await self.tab.clear_cache()

    async def check_health(self) -> None:
        """Raise CrashError if the page may show the effect of a killed process."""
        await self.instance.sandbox.check_health()
        if not self.instance.is_running:
            raise CrashError(f"the app's server ended\n{self.instance.drain_log()}".strip())
        if self.tab.network.has_infrastructure_error:
            raise CrashError("the browser's network failed")

    async def create_checkpoint(self) -> SessionCheckpoint | None:
        try:
            async with self.tab.enforce_timeout():
                app_state, storage = await asyncio.gather(
                    self.instance.read_state(), self.tab.get_storage()
                )
        except (ToolError, JSONDecodeError):  # Storage may hold half of a surrogate pair.
            return None
        snapshot, instance = self.tab.snapshot, self.instance
        phrases = PageState(snapshot).phrases
        return SessionCheckpoint(
            app_state, storage, snapshot.url, phrases, instance.current_time, instance.start_count
        )

    async def restore_checkpoint(
        self, checkpoint: SessionCheckpoint, warm: bool = False
    ) -> list[str] | None:
        """Restore `checkpoint`, and return the phrases of the page, or None on failure.

        With `warm`, the servers are not restarted, and keep their in-memory state.
        """
        try:
            current_state = await self.instance.read_state() if self.instance.is_running else None
            if current_state is not None and warm:
                await self.instance.hot_swap_state(current_state, checkpoint.app_state)
            elif current_state != checkpoint.app_state:
                await self.instance.replace_state(checkpoint.app_state)
                # After a reset, what the app stores next would be dated before this data, and
                # would repeat its random ids.
                self.instance.clock_offset += max(
                    checkpoint.app_time - self.instance.current_time, 0
                )
                self.instance.start_count = max(self.instance.start_count, checkpoint.start_count)
            if self.is_open:
                await self.instance.start_services()
            else:  # Web storage can be written only from one of the app's pages.
                await self.open(visit=any(checkpoint.storage["web"]))
            async with self.tab.enforce_timeout():
                await self.tab.set_storage(checkpoint.storage)
            await perform_action(self.tab, "goto", text=checkpoint.url)
            if "#" in checkpoint.url:
                await perform_action(self.tab, "reload")
        except ToolError:
            return None
        return PageState(self.tab.snapshot).phrases
