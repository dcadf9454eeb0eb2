"""The agent's two browser windows. Each starts its app on first use."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from pd_gym.browser.actions import ActionTarget, ViewportPoint, perform_action, resolve_element_ref
from pd_gym.browser.locators import build_locator_for_ref, find_node
from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.episode.settings import Settings
from pd_gym.episode.tools import pagination
from pd_gym.episode.workspace import InfrastructureError, Workspace
from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.families.web import prewarm
from pd_gym.families.web.compare import MAX_RECORDED_ACTIONS, serialize_action
from pd_gym.families.web.element_refs import format_hit_line, parse_action_target
from pd_gym.families.web.page_text import PageFormatter
from pd_gym.families.web.removed_source import RemovedSource
from pd_gym.families.web.tools import BrowserCall
from pd_gym.replay.executor import perform_step
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.browser_session import BrowserSession
from pd_gym.session.context_pool import ContextPool
from pd_gym.spec.trace import Step

_ACCESS_LOG_PATTERN = re.compile(
    r'^.*(?:GET|POST|PUT|PATCH|DELETE|HEAD) \S+ HTTP/1\.\d.*" [1-4]\d\d.*\n?', re.MULTILINE
)
_PAGE_WITHHELD_MESSAGE = (
    "this page of `reference` is withheld, because it contains source code that was removed for "
    "this task; go back, go to another page, or reset"
)


class BrowserWindow(ABC):
    def __init__(
        self, settings: Settings | None = None, prerequisite_steps: Sequence[Step] = ()
    ) -> None:
        """`prerequisite_steps` are replayed whenever the app starts from its seed data."""
        self.settings = settings or Settings()
        self._prerequisite_steps = prerequisite_steps
        self._pending_steps: Sequence[Step] = ()
        self._page_formatter = PageFormatter(self.settings.diffs)
        self.session: BrowserSession | None = None
        self._next_ref = 1

    @property
    def is_open(self) -> bool:
        return self.session is not None and self.session.is_open

    @property
    def snapshot(self) -> PageSnapshot:
        return self.session.tab.snapshot if self.session and self.is_open else PageSnapshot()

    async def execute_call(self, call: BrowserCall) -> str:
        """Run `call` and return the page. A crash closes the window; the next call reopens it."""
        try:
            if call.action == "reset":
                await self.close_browser()
                if self.session:
                    await self.session.instance.reset_state()
                    self._pending_steps = self._prerequisite_steps
            ref, to = (parse_action_target(text, self.snapshot) for text in (call.ref, call.to))
            session, ref, to = await self._prepare_session(ref, to)
            note = await self._run_prerequisites(session)
            before = self.snapshot
            hit_ref, drop_ref = [
                await resolve_element_ref(session.tab, target) for target in (ref, to)
            ]
            await perform_action(session.tab, call.action, ref, call.text, to)
            self._record_action(call, before, hit_ref or ref, drop_ref or to)
        except (ToolError, AppError):
            raise
        except Exception:
            await self._handle_crash()
            raise
        await self._check_page()
        page = self._page_formatter.format_result(call, self.snapshot)
        return format_hit_line(ref, hit_ref) + page + note + self._drain_errors()

    async def capture_screenshot(self) -> bytes:
        """Return a JPEG file of the page after the last action."""
        assert self.session
        return await self.session.tab.capture_screenshot()

    async def _run_prerequisites(self, session: BrowserSession) -> str:
        steps, self._pending_steps = self._pending_steps, ()
        for step in steps:
            before = self.snapshot
            to = step.to and find_node(before.nodes, step.to)
            try:
                ref = await perform_step(session, step)
            except ToolError as error:
                return f"\nnote: the stages before yours could not all be played: {error}"
            call = BrowserCall(target="reference", action=step.action, text=step.text)
            self._record_action(call, before, ref, to.ref if to else 0)
        return "\nnote: the stages before the first to restore have been played" if steps else ""

    async def close_browser(self) -> None:
        if self.session and self.is_open:
            self._next_ref = self.session.tab.next_ref
            await self.session.close()

    async def _check_page(self) -> None:
        """Raise ToolError if the page must not be shown. By default, every page is shown."""
        return

    def _drain_errors(self) -> str:
        return ""

    def _record_action(
        self,
        call: BrowserCall,
        before: PageSnapshot,
        ref: ActionTarget,
        to: ActionTarget,
    ) -> None:
        """Handle an action that succeeded. By default, do nothing."""
        return

    @abstractmethod
    async def _prepare_session(
        self, ref: ActionTarget, to: ActionTarget
    ) -> tuple[BrowserSession, ActionTarget, ActionTarget]:
        """Return an open session, and `ref` and `to` mapped to its page."""

    @abstractmethod
    async def _handle_crash(self) -> None: ...


class ReferenceWindow(BrowserWindow):
    def __init__(
        self,
        installed_app: InstalledApp,
        reference_pool: prewarm.ReferencePool,
        removed_source: RemovedSource,
        settings: Settings,
        prerequisite_steps: Sequence[Step],
    ) -> None:
        super().__init__(settings, prerequisite_steps)
        self._installed_app = installed_app
        self._reference_pool = reference_pool
        self.recorded_actions: list[bytes] = []
        """The serialized actions since the last reset, for `compare`."""
        self.has_recorded_source = False
        """Whether a page was withheld since the last reset. `compare` would quote it."""
        self._removed_source = removed_source
        self._typed_fingerprints: set[str] = set()
        """Those in the agent's own input. Withholding their echo would confirm a guess."""

    def _record_action(
        self,
        call: BrowserCall,
        before: PageSnapshot,
        ref: ActionTarget,
        to: ActionTarget,
    ) -> None:
        is_recording = self.settings.compare and len(self.recorded_actions) <= MAX_RECORDED_ACTIONS
        if is_recording and call.action not in ("observe", "reset"):
            self.recorded_actions.append(serialize_action(call, before, self.snapshot, ref, to))

    async def _prepare_session(
        self, ref: ActionTarget, to: ActionTarget
    ) -> tuple[BrowserSession, ActionTarget, ActionTarget]:
        if self.session and self.is_open:
            await self.session.instance.start_services()
            return self.session, ref, to
        for _ in range(2):
            try:
                if self.session is None:
                    screenshots_enabled = self.settings.screenshots
                    self.session = await self._reference_pool.acquire_session(
                        self._installed_app, screenshots_enabled, self._next_ref
                    )
                    self._pending_steps = self._prerequisite_steps
                else:
                    await self.session.open(self._next_ref)
                self.recorded_actions = [
                    serialize_action(BrowserCall(target="reference"), PageSnapshot(), self.snapshot)
                ]
                self.has_recorded_source = False
                return self.session, ref, to
            except (CrashError, AppError):
                await self._handle_crash()
        raise InfrastructureError("the reference did not start")

    async def execute_call(self, call: BrowserCall) -> str:
        self._typed_fingerprints |= self._removed_source.match_text(call.text)
        try:
            return await super().execute_call(call)
        except ToolError as error:  # Its message can quote the page, or a state that it had.
            await self._check_page()
            await self._withhold_matches(self._removed_source.match_text(str(error)))
            raise
        except (CrashError, AppError):  # Their messages can quote the reference's code.
            await self._handle_crash()
            raise ToolError("the reference stopped; your next action finds it reset") from None

    async def _check_page(self) -> None:
        await self._withhold_matches(self._removed_source.match_snapshot(self.snapshot))

    async def _withhold_matches(self, matches: set[str]) -> None:
        if await self._removed_source.has_secret(matches - self._typed_fingerprints):
            self.has_recorded_source = True
            raise ToolError(_PAGE_WITHHELD_MESSAGE)

    async def _handle_crash(self) -> None:
        await self.close_browser()
        session, self.session = self.session, None
        if session:
            await session.instance.close()

    async def close(self) -> None:
        await self.close_browser()
        session, self.session = self.session, None
        if session:
            self._reference_pool.release_session(session)


class CurrentWindow(BrowserWindow):
    def __init__(
        self,
        installed_app: InstalledApp,
        workspace: Workspace,
        context_pool: ContextPool,
        settings: Settings,
        prerequisite_steps: Sequence[Step],
    ) -> None:
        super().__init__(settings, prerequisite_steps)
        self._installed_app = installed_app
        self._workspace = workspace
        self._context_pool = context_pool
        self._needs_reload = False

    async def _prepare_session(
        self, ref: ActionTarget, to: ActionTarget
    ) -> tuple[BrowserSession, ActionTarget, ActionTarget]:
        instance = await self._workspace.get_instance()
        if self.session is None or self.session.instance is not instance:
            await self.close_browser()
            self.session = BrowserSession(
                self._installed_app,
                instance,
                self._context_pool,
                idle_timeout_ms=prewarm.AGENT_IDLE_TIMEOUT_MS,
                screenshots_enabled=self.settings.screenshots,
            )
            self._pending_steps = self._prerequisite_steps
        if paths := self._workspace.drain_changed_paths():
            await instance.invalidate_paths(paths)
            self._needs_reload = True
        if not self.is_open:
            await self.session.open(self._next_ref, eager=True)
        else:
            await instance.start_services()
            if self._needs_reload:
                ref, to = await self._reload_page(self.session, ref, to)
        self._needs_reload = False
        return self.session, ref, to

    async def _reload_page(
        self, session: BrowserSession, *refs: ActionTarget
    ) -> list[ActionTarget]:
        """Reload the page with the edited code, and map `refs` to its new elements."""
        nodes = self.snapshot.nodes
        locators = [
            None if isinstance(ref, ViewportPoint) else build_locator_for_ref(nodes, ref)
            for ref in refs
        ]
        await session.refresh_cache()
        session.tab.errors.clear()
        await perform_action(session.tab, "reload")
        self._needs_reload = False
        matches = [locator and find_node(self.snapshot.nodes, locator) for locator in locators]
        for locator, node in zip(locators, matches, strict=True):
            if locator and not node:
                page = (
                    pagination.format_page(self.snapshot.render_lines(), 1) + self._drain_errors()
                )
                raise ToolError(f"your edits reloaded the page, and it has no {locator}\n{page}")
        new_refs = (node.ref if node else 0 for node in matches)
        return [
            old_target if isinstance(old_target, ViewportPoint) else new_ref
            for old_target, new_ref in zip(refs, new_refs, strict=True)
        ]

    async def _handle_crash(self) -> None:
        await self.close_browser()

    def _drain_errors(self) -> str:
        assert self.session
        errors = self.session.tab.errors
        text = "".join(f"\nbrowser error: {error}" for error in dict.fromkeys(errors))
        errors.clear()
        log = _ACCESS_LOG_PATTERN.sub("", self.session.instance.drain_log()).strip()
        return f"{text}\nserver log:\n{log}" if log else text
