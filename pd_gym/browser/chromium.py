"""One headless Chromium for each engine, replaced when it dies or reaches its context limit."""

import asyncio
import contextlib
import enum
import functools
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextvars import ContextVar
from pathlib import Path
from typing import Self

from pd_gym.browser import privileges
from pd_gym.browser.cdp import CdpConnection
from pd_gym.browser.memory_watchdog import limit_renderer_memory
from pd_gym.concurrency import start_background_task
from pd_gym.errors import CrashError, SetupError, SetupErrorCode
from pd_gym.temp_directory import TempDirectory

CONTEXTS_PER_BROWSER = 400

_MAX_RENDERER_DATA_BYTES = 4 << 30
"""RLIMIT_DATA, for when the memory watchdog is late. It also counts pages that are never used."""
_START_TIMEOUT_SECONDS = 60
_EXEC_FAILURE_STATUSES = (126, 127)
"""How sh, setpriv, the mount helper and the dynamic linker exit if they cannot run a program."""
_SANDBOX_FAILURE_PATTERN = re.compile(r"No usable sandbox|FATAL.*(sandbox|credentials|namespace)")
"""Chromium's log messages for a kernel that denies its sandbox."""
_EXECUTABLE_NAMES = ("chromium-headless-shell", "chrome-headless-shell")
_LAUNCH_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--lang=en-US",
    # All traffic must go through the context's gateway.
    "--proxy-server=http://127.0.0.1:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--no-first-run",
    "--no-pings",
    "--block-new-web-contents",
    # A page behaves the same regardless of the browser's other pages.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-hang-monitor",
    "--disable-back-forward-cache",
    "--allow-pre-commit-input",
    "--disable-smooth-scrolling",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    "--js-flags=--max-old-space-size=512",
    "--enable-features=NetworkServiceInProcess2,CDPScreenshotNewSurface",
    "--disable-features=PaintHolding,RenderDocument,HttpsUpgrades,Translate,"
    "DeferRendererTasksAfterInput",  # It defers a page's tasks until the next frame.
)

_logger = logging.getLogger(__name__)


@functools.cache
def find_chromium_executable() -> str:
    """Return PD_GYM_CHROMIUM, else a headless shell on PATH, else Playwright's."""
    if configured_path := os.environ.get("PD_GYM_CHROMIUM"):
        if not shutil.which(configured_path):
            raise SetupError(
                f"PD_GYM_CHROMIUM={configured_path} is not an executable",
                SetupErrorCode.CHROMIUM_PATH_INVALID,
            )
        return configured_path
    if executable_path := next(filter(None, map(shutil.which, _EXECUTABLE_NAMES)), None):
        return executable_path
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium_path = Path(playwright.chromium.executable_path)
    for directory in chromium_path.parents:
        shell_directory = directory.with_name(
            directory.name.replace("-", "_headless_shell-", 1) or "_"
        )
        if directory.name.startswith("chromium-"):
            for shell in shell_directory.glob("*/*headless[-_]shell"):
                return str(shell)
    raise SetupError(
        "no headless Chromium; install chromium-headless-shell, or run "
        "`playwright install --only-shell chromium`",
        SetupErrorCode.CHROMIUM_NOT_FOUND,
    )


class IsolationLevel(enum.Enum):
    """How Chromium is confined, from most to least. Each value completes a sentence of `doctor`."""

    SANDBOXED = "unprivileged, with its own sandbox"
    UNPRIVILEGED = "unprivileged, without its own sandbox"
    ROOT = "as root, without its own sandbox"


class _IsolationUnavailableError(CrashError):
    """The machine does not allow an isolation level. `fallback_level` may still work."""

    def __init__(self, message: str, fallback_level: IsolationLevel) -> None:
        super().__init__(message)
        self.fallback_level = fallback_level


_fallback_levels: dict[str, IsolationLevel] = {}
"""By executable, the level that worked after a stricter one had failed."""


def _spawn_browser(
    executable: str, level: IsolationLevel, profile_directory: Path, cdp_socket: socket.socket
) -> subprocess.Popen[bytes]:
    env = {"PATH": os.environ["PATH"], "HOME": str(profile_directory), "TZ": "UTC"}
    env |= {
        name: os.environ[name] for name in os.environ if name.startswith(("LD_", "FONTCONFIG_"))
    }
    command = [executable, *_LAUNCH_FLAGS, f"--user-data-dir={profile_directory}"]
    if shutil.which("prlimit"):
        # Renderers are forked from the zygote. The browser process, which all pages share, is not.
        command.append(f"--zygote-cmd-prefix=prlimit --data={_MAX_RENDERER_DATA_BYTES}")
    if os.environ.get("PD_GYM_WEBGL") != "1":
        # WebGL allocates in the GPU process, which all pages share and which has no sandbox.
        command.append("--disable-software-rasterizer")
    if level is not IsolationLevel.SANDBOXED:
        command.append("--no-sandbox")
    if os.geteuid() == 0 and level is not IsolationLevel.ROOT:
        try:
            command[:0] = privileges.drop_privileges(executable, env, profile_directory)
        except OSError as error:
            raise _IsolationUnavailableError(str(error), IsolationLevel.ROOT) from None
    with (profile_directory / "log").open("wb") as log:
        # Chromium reads descriptor 3 and writes 4, and exits when they close.
        return subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", *command],
            stdin=cdp_socket.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=env,
            start_new_session=True,
        )


def _build_launch_error(level: IsolationLevel, exit_status: int, stderr: str) -> CrashError:
    """Allow a fallback only for a permanent cause, never for a kill or a timeout."""
    message = f"Chromium did not start: {' '.join(stderr.split())[-400:]}"
    if os.geteuid() == 0:
        if level is not IsolationLevel.ROOT and exit_status in _EXEC_FAILURE_STATUSES:
            return _IsolationUnavailableError(message, IsolationLevel.ROOT)
        if level is IsolationLevel.SANDBOXED and _SANDBOX_FAILURE_PATTERN.search(stderr):
            return _IsolationUnavailableError(message, IsolationLevel.UNPRIVILEGED)
    return CrashError(message)


class Chromium:
    def __init__(
        self,
        child_process: subprocess.Popen[bytes],
        temp_directory: TempDirectory,
        isolation_level: IsolationLevel,
    ) -> None:
        self.child_process = child_process
        self.cdp = CdpConnection()
        self.profile_directory = temp_directory.path
        self.isolation_level = isolation_level
        self.is_closed = False
        self._temp_directory = temp_directory
        self._watchdog_task = start_background_task(limit_renderer_memory(child_process.pid))
        self._total_context_count = 0
        self._open_context_count = 0

    @classmethod
    async def launch_browser(cls) -> Self:
        """Start Chromium. As root, use the strictest isolation level that the machine allows."""
        executable = await asyncio.to_thread(find_chromium_executable)
        level = _fallback_levels.get(executable, IsolationLevel.SANDBOXED)
        fallback_reason = ""
        while True:
            try:
                browser = await cls._launch_at_level(executable, level)
            except _IsolationUnavailableError as error:
                level, fallback_reason = error.fallback_level, str(error)
                continue
            if fallback_reason:
                _fallback_levels[executable] = level
                _logger.warning("Chromium runs %s: %s", level.value, fallback_reason)
            return browser

    @classmethod
    async def _launch_at_level(cls, executable: str, level: IsolationLevel) -> Self:
        with contextlib.ExitStack() as cleanup_stack:
            temp_directory = cleanup_stack.enter_context(contextlib.closing(TempDirectory()))
            host_socket, child_socket = socket.socketpair()
            cleanup_stack.enter_context(host_socket)
            with child_socket:
                child_process = _spawn_browser(executable, level, temp_directory.path, child_socket)
            cleanup_stack.pop_all()
        browser = cls(child_process, temp_directory, level)
        try:
            async with asyncio.timeout(_START_TIMEOUT_SECONDS):
                await asyncio.get_running_loop().create_unix_connection(
                    lambda: browser.cdp, sock=host_socket
                )
                await browser.cdp.send_command("Browser.getVersion")
        except BaseException as error:
            stderr = (browser.profile_directory / "log").read_text(errors="replace")
            await browser.close()
            if isinstance(error, CrashError | TimeoutError):
                raise _build_launch_error(level, child_process.returncode, stderr) from None
            raise
        return browser

    @property
    def is_draining(self) -> bool:
        return self.cdp.disconnected or self._total_context_count >= CONTEXTS_PER_BROWSER

    def acquire_context_slot(self) -> None:
        self._total_context_count += 1
        self._open_context_count += 1

    async def release_context_slot(self) -> None:
        self._open_context_count -= 1
        if self.is_draining and not self._open_context_count:
            await self.close()

    def start_draining(self) -> None:
        """Accept no new contexts, and close with the last one."""
        self._total_context_count = CONTEXTS_PER_BROWSER

    async def close(self) -> None:
        self._watchdog_task.cancel()
        self.cdp.close()
        if self.child_process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child_process.pid, signal.SIGKILL)
        await asyncio.to_thread(self._release_resources)

    def _release_resources(self) -> None:
        self.child_process.wait()
        self._temp_directory.close()
        self.is_closed = True


class _BrowserSlot:
    """A reference to the browser in which new contexts open."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.browser: Chromium | None = None


_isolated_slot: ContextVar[_BrowserSlot | None] = ContextVar("isolated_slot", default=None)


class BrowserManager:
    """The owner of an engine's browsers, which it starts on demand."""

    def __init__(self) -> None:
        self._shared_slot = _BrowserSlot()
        self._browsers: list[Chromium] = []

    @contextlib.asynccontextmanager
    async def use_isolated_browser(self) -> AsyncIterator[None]:
        """Open the calling task's contexts in a browser that no other task can crash."""
        token = _isolated_slot.set(_BrowserSlot())
        try:
            yield
        finally:
            await self.recycle_browser()
            _isolated_slot.reset(token)

    def is_current_browser(self, browser: Chromium) -> bool:
        """Return whether `acquire_browser` would return `browser`."""
        return browser is self._get_slot().browser and not browser.is_draining

    async def acquire_browser(self) -> Chromium:
        """Return a browser for one more context. Call its `release_context_slot` afterwards."""
        slot = self._get_slot()
        async with slot.lock:
            if slot.browser is None or slot.browser.is_draining:
                await self.recycle_browser()
                slot.browser = await Chromium.launch_browser()
                running_browsers = (browser for browser in self._browsers if not browser.is_closed)
                self._browsers = [*running_browsers, slot.browser]
            slot.browser.acquire_context_slot()
            return slot.browser

    async def recycle_browser(self) -> None:
        """Give the next context a new browser. Open contexts continue in the old one."""
        slot = self._get_slot()
        browser, slot.browser = slot.browser, None
        if browser:
            browser.start_draining()
            browser.acquire_context_slot()
            await browser.release_context_slot()

    async def close(self) -> None:
        await asyncio.gather(*(browser.close() for browser in self._browsers))

    def _get_slot(self) -> _BrowserSlot:
        return _isolated_slot.get() or self._shared_slot
