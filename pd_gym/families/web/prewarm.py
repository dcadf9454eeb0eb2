"""Sandboxes and pages that start during inference, for grading and for the next episode."""

from collections import deque

from pd_gym.browser.actions import perform_action
from pd_gym.concurrency import start_background_task
from pd_gym.errors import CrashError
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.runtime.resource_pool import ResourcePool
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.session.browser_session import BrowserSession
from pd_gym.session.factory import SessionFactory

AGENT_IDLE_TIMEOUT_MS = 4
"""In an agent's window, a page with asynchronous sources is idle after this long with no change."""
_MAX_PREWARMED_REFERENCES = 2
_MAX_AGE_SECONDS = 1800
"""The clock of a prewarmed reference runs while it waits."""


class ReferencePool:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._instance_pool = session_factory.instance_pool
        self._context_pool = session_factory.context_pool
        self._sessions = ResourcePool(
            _MAX_PREWARMED_REFERENCES, _check_session, BrowserSession.close_with_instance
        )
        self._recent_apps: deque[InstalledApp] = deque(maxlen=_MAX_PREWARMED_REFERENCES)

    async def acquire_session(
        self, reference_app: InstalledApp, screenshots_enabled: bool, first_ref: int
    ) -> BrowserSession:
        """Return a session that shows the first page of the intact app."""
        key = (reference_app, screenshots_enabled)
        session = await self._sessions.acquire_resource(key) if first_ref == 1 else None
        return session or await self._open_session(reference_app, screenshots_enabled, first_ref)

    def release_session(self, session: BrowserSession) -> None:
        """Keep the instance of `session` for reuse. Its browser context must be closed."""
        self._instance_pool.release_trusted_instance(session.instance)

    def prewarm_resources(
        self, reference_app: InstalledApp, workspace_spec: WorkspaceSpec, screenshots_enabled: bool
    ) -> None:
        """Prewarm for this episode's grading, and for another episode if the app is repeating."""
        is_repeated = reference_app in self._recent_apps
        self._recent_apps.append(reference_app)
        self._instance_pool.prewarm_instances(workspace_spec, 1 + is_repeated)
        self._context_pool.prewarm_contexts(screenshots_enabled, 1 + 2 * is_repeated)
        self._sessions.prewarm_resources(
            (reference_app, screenshots_enabled),
            int(is_repeated),
            lambda: self._open_session(reference_app, screenshots_enabled),
        )

    async def close(self) -> None:
        await self._sessions.clear_resources()

    async def _open_session(
        self, reference_app: InstalledApp, screenshots_enabled: bool, first_ref: int = 1
    ) -> BrowserSession:
        session = BrowserSession(
            reference_app,
            await self._instance_pool.acquire_trusted_instance(reference_app.workspace_spec),
            self._context_pool,
            hide_source=True,
            idle_timeout_ms=AGENT_IDLE_TIMEOUT_MS,
            screenshots_enabled=screenshots_enabled,
        )
        try:
            await session.instance.load_source(reference_app.source, DeterminismConfig())
            await session.open(first_ref)
        except BaseException:
            start_background_task(session.close_with_instance())
            raise
        return session


async def _check_session(session: BrowserSession) -> None:
    age = session.instance.current_time - session.instance.determinism.start_time
    if age > _MAX_AGE_SECONDS:
        raise CrashError(
            f"prewarmed reference expired: age {age:.0f} s exceeds {_MAX_AGE_SECONDS} s"
        )
    await session.check_health()
    await perform_action(session.tab, "observe")
