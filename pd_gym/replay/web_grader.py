"""The base class of the graders of repairs and rebuilds."""

from contextlib import AbstractAsyncContextManager

from pd_gym.grading.grader import Grader
from pd_gym.grading.retry import RetryPolicy
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.browser_session import BrowserSession
from pd_gym.session.factory import SessionFactory
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task


class WebGrader(Grader):
    def __init__(
        self,
        session_factory: SessionFactory,
        retry_policy: RetryPolicy,
        task: Task,
        reference_app: InstalledApp,
        installed_app: InstalledApp,
        initial_files: FileTree,
    ) -> None:
        super().__init__(installed_app.workspace_spec, task, initial_files, installed_app.source)
        self.session_factory = session_factory
        self.retry_policy = retry_policy
        self.reference_app = reference_app
        self.installed_app = installed_app
        """The app that submissions run as. For a repair it is `reference_app`."""

    def open_grading_session(
        self, screenshots_enabled: bool
    ) -> AbstractAsyncContextManager[BrowserSession]:
        """Open a session for a submission, in a new sandbox whose output no agent sees."""
        return self.session_factory.open_isolated_session(
            self.installed_app, agent_visible=False, screenshots_enabled=screenshots_enabled
        )

    async def check_gold_startup(self) -> bool:
        """Return True if the gold files build and start. Otherwise raise a retryable error."""
        async with self.session_factory.open_isolated_session(self.installed_app) as session:
            await session.instance.load_source(self.gold_files)
            await session.instance.start_services()
        return True
