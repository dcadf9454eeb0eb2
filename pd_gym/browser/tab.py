"""One page in its own browser context: its life cycle and idle detection."""

import asyncio
import base64
import contextlib
import json
import shutil
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson

from pd_gym.browser import chromium
from pd_gym.browser.cdp import CdpError, Json
from pd_gym.browser.clock import PageClock
from pd_gym.browser.errors import PageError, extract_page_error, format_exception_details
from pd_gym.browser.network import NetworkMonitor
from pd_gym.browser.popups import DialogHandler, DownloadHandler
from pd_gym.browser.snapshot import PageSnapshot, SnapshotNode
from pd_gym.errors import CrashError, ToolError
from pd_gym.sandbox.guest.cpu_usage import sample_cpu_usage
from pd_gym.timeouts import CpuProbe, CpuUsage, limit_duration

VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1280, 800
DEADLINE = 20.0
"""Load-adjusted seconds in which a page must perform an action and become idle."""
MAX_TIMER_DELAY_MS, STEP_TIME_BUDGET_MS = 500, 1000
"""A step runs the timers with at most this delay, for at most this much virtual time."""

_MEDIA_LOAD_TIMEOUT_SECONDS = 5.0
"""After this, a screenshot is taken without the images and fonts that are still loading."""
_JS_DIRECTORY = Path(__file__).parent / "js"
_ISOLATED_WORLD_NAME = "observer"
_OBSERVER_SCRIPT = "\n".join(
    (_JS_DIRECTORY / f"{name}.js").read_text() for name in ("snapshot", "idle", "input", "storage")
)


@dataclass(frozen=True)
class TabConfig:
    origin: str = ""
    clock_offset: float = 0
    seed: int = 0
    long_polls: tuple[str, ...] = ()
    idle_timeout_ms: int = 0
    """A page with asynchronous sources is idle after this long with no change."""


class Tab:
    def __init__(self, browser: chromium.Chromium) -> None:
        self.browser = browser
        self.config = TabConfig()
        self.network = NetworkMonitor(())
        self.snapshot = PageSnapshot()
        self.errors: deque[PageError] = deque(maxlen=10)
        self.has_async_sources = False
        """Whether the page has used a socket or a worker, so that it can change at any time."""
        self.pending_timer_count = 0
        self.dialogs = DialogHandler(self.send_command)
        download_directory = browser.profile_directory / "downloads" / uuid.uuid4().hex
        self._downloads = DownloadHandler(
            self._send_context_command,
            download_directory,
            lambda key: self.network.end_activity(key),
        )
        self._clock = PageClock(self.send_command)
        self.event_handlers: dict[str, Callable[[Json], None]] = {}
        self.cpu_probes: list[CpuProbe] = [self._sample_browser_usage]
        """The processes that the page waits for. Time in which they lack a CPU is not counted."""
        self.next_ref = 1
        self.mouse_used = False
        """Whether the mouse was used on this document."""
        self._pending_mouse_reset: asyncio.Future[Json] | None = None
        self.script_hashes: dict[str, str] = {}
        """The hash of each script by its id, once `start_coverage` was called."""
        self._browser_context_id = self._session_id = self._frame_id = self._disconnect_reason = ""
        self._execution_context_id = 0
        self._closed = False

    @classmethod
    async def open(cls, browser: chromium.Chromium, proxy: str, screenshots_enabled: bool) -> Self:
        """Open a tab. Without `screenshots_enabled`, pages are laid out but not painted."""
        tab = cls(browser)
        try:
            async with tab.enforce_timeout():
                await tab._attach_target(proxy, screenshots_enabled)
        except BaseException:
            await tab.close()
            raise
        return tab

    @property
    def shows_http_error(self) -> bool:
        """Whether `errors` has an HTTP error status for the current document."""
        return any(
            error.kind == "http" and error.path == self.snapshot.url for error in self.errors
        )

    async def apply_config(self, config: TabConfig) -> None:
        """Apply `config`. Call it once, before the first navigation."""
        self.config, self.network = config, NetworkMonitor(config.long_polls)
        async with self.enforce_timeout():
            await self._clock.configure_clock(config.clock_offset, config.seed, config.long_polls)

    async def check_health(self) -> None:
        """Raise CrashError unless the page still responds."""
        async with self.enforce_timeout():
            await self.send_command("Runtime.evaluate", expression="0")

    async def _attach_target(self, proxy: str, screenshots_enabled: bool) -> None:
        cdp = self.browser.cdp
        proxy_options = {"proxyServer": proxy, "proxyBypassList": "<-loopback>"}
        self._browser_context_id = (
            await cdp.send_command("Target.createBrowserContext", **proxy_options)
        )["browserContextId"]
        self._downloads.enable_downloads()
        size = {"width": VIEWPORT_WIDTH, "height": VIEWPORT_HEIGHT}
        window = size if screenshots_enabled else {"width": 1, "height": 1}
        target = await self._send_context_command(
            "Target.createTarget", url="about:blank", **window
        )
        self._frame_id = target["targetId"]
        attached = await cdp.send_command(
            "Target.attachToTarget", targetId=self._frame_id, flatten=True
        )
        self._session_id = attached["sessionId"]
        cdp.listeners[self._session_id] = self._handle_event
        screen = {
            "screenWidth": VIEWPORT_WIDTH,
            "screenHeight": VIEWPORT_HEIGHT,
            "deviceScaleFactor": 1,
        }
        layout = {**size, **screen, "mobile": False, "dontSetVisibleSize": True}
        self.send_command("Emulation.setDeviceMetricsOverride", **layout)
        self.send_command("Page.enable")
        self.send_command("Runtime.enable")
        self.send_command("Network.enable", maxTotalBufferSize=1, maxPostDataSize=1)
        self.send_command("Page.setInterceptFileChooserDialog", enabled=True)
        self.send_command("Emulation.setFocusEmulationEnabled", enabled=True)
        await self.send_command(
            "Page.addScriptToEvaluateOnNewDocument",
            source=_OBSERVER_SCRIPT,
            worldName=_ISOLATED_WORLD_NAME,
        )

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._session_id:
            self.browser.cdp.end_session(self._session_id, "the page was closed")
        try:
            if self._browser_context_id:
                async with asyncio.timeout(DEADLINE):
                    await self._send_context_command("Target.disposeBrowserContext")
                shutil.rmtree(self._downloads.directory, ignore_errors=True)
        except (CrashError, CdpError, TimeoutError):
            self.browser.start_draining()
        finally:
            await self.browser.release_context_slot()

    def send_command(self, method: str, /, **params: Any) -> asyncio.Future[Json]:
        return self.browser.cdp.send_command(method, self._session_id, **params)

    def _send_context_command(self, method: str, /, **params: Any) -> asyncio.Future[Json]:
        return self.browser.cdp.send_command(
            method, browserContextId=self._browser_context_id, **params
        )

    @contextlib.asynccontextmanager
    async def enforce_timeout(self) -> AsyncIterator[None]:
        try:
            async with limit_duration(DEADLINE, self.cpu_probes):
                yield
        except TimeoutError:
            activity = self.network.pending_activity
            reason = (
                f"it is still waiting for {activity}" if activity else "its script does not yield"
            )
            raise CrashError(f"the page did not settle in {DEADLINE:.0f} s: {reason}") from None
        except CdpError as error:
            raise CrashError(f"the browser refused a command: {error}") from None

    async def evaluate_function(self, function: str, argument: object) -> Any:
        """Call a function of js/ that returns JSON. Raise CdpError if the document unloads."""
        if not self._execution_context_id:
            raise (
                CrashError(self._disconnect_reason)
                if self._disconnect_reason
                else CdpError("there is no document")
            )
        response = await self.send_command(
            "Runtime.evaluate",
            expression=f"{function}({json.dumps(argument)})",
            contextId=self._execution_context_id,
            awaitPromise=True,
        )
        if "exceptionDetails" in response:
            raise ToolError(
                f"the page cannot be read: {format_exception_details(response['exceptionDetails'])}"
            )
        return orjson.loads(response["result"].get("value", "null"))

    def clear_events(self) -> None:
        self.dialogs.messages, self._downloads.completed_downloads = [], []
        self.network.clear_expected_downloads()

    async def wait_until_idle(
        self,
        max_timer_delay_ms: float = MAX_TIMER_DELAY_MS,
        time_budget_ms: float = STEP_TIME_BUDGET_MS,
        max_timer_runs: int = 1000,
    ) -> tuple[float, int]:
        """Wait until the page is idle, and update `snapshot`.

        Run up to `max_timer_runs` timers that have a delay of at most `max_timer_delay_ms` and are
        due within `time_budget_ms`. Return the remaining time budget and run count.
        """
        while True:
            await self._wait_for_network_idle()
            if self._pending_mouse_reset:
                await asyncio.wait([self._pending_mouse_reset])
            activity_count = self.network.activity_count
            options = {
                "maxDelayMs": max_timer_delay_ms,
                "budgetMs": time_budget_ms,
                "remainingRuns": max_timer_runs,
                "idleTimeoutMs": self.config.idle_timeout_ms,
            }
            try:
                state = await self.evaluate_function(
                    "runUntilIdle", {**options, "firstRef": self.next_ref}
                )
            except CdpError:
                await self._wait_for_network_change(0.02)
                continue
            time_budget_ms, max_timer_runs = state["budgetMs"], state["remainingRuns"]
            self.network.expect_downloads(state["downloads"])
            self.has_async_sources, self.pending_timer_count = (
                state["hasAsyncSources"],
                state["timerCount"],
            )
            self._clock.set_elapsed_time(state["elapsed"])
            if "page" not in state:
                if not self.network.pending_activity:
                    await self._wait_for_network_change(0.002)
            elif (
                activity_count == self.network.activity_count and not self.network.pending_activity
            ):
                page = state["page"]
                self.next_ref = page["nextRef"]
                nodes = list(map(SnapshotNode._make, page["nodes"]))
                url = page["url"].removeprefix(self.config.origin)
                popups = self.dialogs.messages[:], self._downloads.completed_downloads[:]
                self.snapshot = PageSnapshot(url, page["title"], nodes, *popups)
                return time_budget_ms, max_timer_runs

    async def wait_for_change(self, timeout_seconds: float) -> None:
        with contextlib.suppress(CdpError):
            await self.evaluate_function("waitForChange", timeout_seconds * 1000)

    async def get_storage(self) -> Json:
        """Return the cookies and the web storage."""
        cookies = self._send_context_command("Storage.getCookies")
        return {"web": await self.evaluate_function("readStorage", None), **await cookies}

    async def set_storage(self, storage: Json) -> None:
        await self._send_context_command("Storage.clearCookies")
        await self._send_context_command("Storage.setCookies", cookies=storage["cookies"])
        if self.snapshot.url:
            await self.evaluate_function("writeStorage", storage["web"])

    def start_coverage(self) -> None:
        def record_script_hash(script: Json) -> None:
            self.script_hashes[script["scriptId"]] = script["hash"]

        self.event_handlers["Debugger.scriptParsed"] = record_script_hash
        self.send_command("Debugger.enable")
        self.send_command("Debugger.setSkipAllPauses", skip=True)
        self.send_command("Profiler.enable")
        self.send_command("Profiler.startPreciseCoverage", callCount=True, detailed=True)

    async def clear_cache(self) -> None:
        # Disabling the cache empties the renderer's memory cache.
        self.send_command("Network.setCacheDisabled", cacheDisabled=True)
        await self.send_command("Network.clearBrowserCache")
        self.send_command("Network.setCacheDisabled", cacheDisabled=False)

    async def capture_screenshot(self) -> bytes:
        """Return the viewport as a JPEG. Retry if painting requests an image or a font."""
        options = {"format": "jpeg", "quality": 85, "optimizeForSpeed": True}
        network, end_time = self.network, time.monotonic() + _MEDIA_LOAD_TIMEOUT_SECONDS
        async with self.enforce_timeout():
            while True:
                while (
                    network.pending_media_requests
                    and (remaining_seconds := end_time - time.monotonic()) > 0
                ):
                    await self._wait_for_network_change(remaining_seconds)
                network.pending_media_requests.clear()
                activity_count = network.media_request_count
                screenshot = await self.send_command("Page.captureScreenshot", **options)
                if activity_count == network.media_request_count or time.monotonic() > end_time:
                    return base64.b64decode(screenshot["data"])

    async def _sample_browser_usage(self) -> CpuUsage:
        return CpuUsage(*await asyncio.to_thread(sample_cpu_usage, self.browser.child_process.pid))

    async def _wait_for_network_idle(self) -> None:
        while self.network.pending_activity:
            await self._wait_for_network_change(1)

    async def _wait_for_network_change(self, timeout_seconds: float) -> None:
        if self._disconnect_reason:
            raise CrashError(self._disconnect_reason)
        self.network.changed.clear()
        timer = asyncio.get_running_loop().call_later(timeout_seconds, self.network.changed.set)
        await self.network.changed.wait()
        timer.cancel()

    def _reset_mouse_position(self) -> None:
        """Move the mouse off the page, so that no element of a new document is hovered."""
        if self.mouse_used:
            self.mouse_used = False
            self._pending_mouse_reset = self.send_command(
                "Input.dispatchMouseEvent", type="mouseMoved", x=-1, y=-1
            )

    def _handle_event(self, method: str, event: Json) -> None:
        for handler in (self.network, self.dialogs, self._downloads):
            handler.handle_event(method, event)
        if (error := extract_page_error(method, event, self.config.origin)) is not None:
            self.errors.append(error)
        if method in self.event_handlers:
            self.event_handlers[method](event)
        match method:
            case "Runtime.executionContextCreated":
                context = event["context"]
                if (
                    context["name"] == _ISOLATED_WORLD_NAME
                    and context["auxData"]["frameId"] == self._frame_id
                ):
                    self._execution_context_id = context["id"]
                    self._clock.handle_new_document()
                    self._reset_mouse_position()
                    self.network.changed.set()
            case "Network.requestWillBeSent" if event.get("type") == "Document":
                # Done now, so that the frame that the move waits for overlaps the request.
                if event["frameId"] == self._frame_id:
                    self._reset_mouse_position()
            case "Runtime.executionContextsCleared":
                self._execution_context_id = 0
            case "Inspector.targetCrashed":
                self.browser.cdp.end_session(self._session_id, "the page crashed")
            case "Target.detachedFromTarget" if event["sessionId"] == self._session_id:
                self.browser.cdp.end_session(self._session_id, "the page closed itself")
            case "disconnected":
                self._disconnect_reason = event["reason"]
                self.network.changed.set()
