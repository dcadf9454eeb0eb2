"""The handler of the `browser` and `compare` tools for one episode."""

import asyncio
from itertools import takewhile

from pd_gym.episode.observation import Observation
from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.episode.workspace import Workspace
from pd_gym.errors import AppError, ToolError
from pd_gym.families.web.compare import compare_with_reference
from pd_gym.families.web.page_text import format_sections
from pd_gym.families.web.prewarm import ReferencePool
from pd_gym.families.web.removed_source import RemovedSource
from pd_gym.families.web.tools import BrowserCall
from pd_gym.families.web.windows import BrowserWindow, CurrentWindow, ReferenceWindow
from pd_gym.replay.web_grader import WebGrader
from pd_gym.spec.trace import Step, get_inputs

_COMPARE_WITHHELD_MESSAGE = (
    "the comparison is withheld, because a page of `reference` contained source code that was "
    "removed for this task; reset `reference` first"
)


def _get_prerequisite_steps(grader: WebGrader) -> list[Step]:
    """Return the steps before the first target. Their inputs do not reveal the graded variant."""
    task, traces = grader.task, grader.reference_app.app.traces
    names = takewhile(lambda name: name not in task.targets, task.lineage)
    stages = [traces[name] for name in names]
    inputs = get_inputs(stages, 0)
    return [step.substitute_inputs(inputs) for stage in stages for step in stage.steps]


class WebToolHandler:
    def __init__(
        self,
        grader: WebGrader,
        workspace: Workspace,
        settings: Settings,
        reference_pool: ReferencePool,
        removed_source: RemovedSource,
    ) -> None:
        self.grader = grader
        self.prerequisite_steps = _get_prerequisite_steps(grader) if settings.prerequisites else []
        self.reference = ReferenceWindow(
            grader.reference_app, reference_pool, removed_source, settings, self.prerequisite_steps
        )
        self.current = CurrentWindow(
            grader.installed_app,
            workspace,
            grader.session_factory.context_pool,
            settings,
            self.prerequisite_steps,
        )
        self._workspace = workspace
        self._screenshots_enabled = settings.screenshots
        self._reference_pool = reference_pool
        self._has_used_browser = False

    async def run_tool(self, call: ToolArguments) -> Observation:
        if isinstance(call, BrowserCall):
            return await self._run_browser_call(call)
        if self.reference.has_recorded_source:
            raise ToolError(_COMPARE_WITHHELD_MESSAGE)
        files = self.grader.filter_submission(self._workspace.tree)
        return Observation(
            await compare_with_reference(self.grader, files, self.reference.recorded_actions)
        )

    async def release_workspace(self) -> None:
        await self.current.close_browser()

    async def check_reference(self) -> None:
        await self.reference.execute_call(BrowserCall(target="reference"))

    async def close(self) -> None:
        await asyncio.gather(self.reference.close(), self.current.close_browser())

    async def _run_browser_call(self, call: BrowserCall) -> Observation:
        windows: dict[str, BrowserWindow] = {"reference": self.reference, "current": self.current}
        used_windows: list[str] = [call.target]
        if call.target != "both":
            text = await windows[call.target].execute_call(call)
        elif call.action != "observe":
            raise ToolError("`both` is for observe alone; act on one target at a time")
        else:
            calls = (window.execute_call(call) for window in windows.values())
            pages = await asyncio.gather(*calls, return_exceptions=True)
            for page in pages:
                if isinstance(page, BaseException) and not isinstance(page, ToolError | AppError):
                    raise page
            reference, current = (
                page if isinstance(page, str) else f"error: {page}" for page in pages
            )
            text = format_sections(reference, current)
            used_windows = [
                name for name, page in zip(windows, pages, strict=True) if isinstance(page, str)
            ]
        screenshots = {
            name: await windows[name].capture_screenshot()
            for name in used_windows
            if self._screenshots_enabled
        }
        if not self._has_used_browser:
            self._has_used_browser = True
            self._reference_pool.prewarm_resources(
                self.grader.reference_app, self._workspace.spec, self._screenshots_enabled
            )
        return Observation(text, screenshots)
