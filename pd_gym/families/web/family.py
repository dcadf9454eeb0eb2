"""The task families whose agent works in a browser, beside a reference app."""

import asyncio
import functools
from pathlib import Path

from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import WORKSPACE_TOOLS, SubmitCall, ToolArguments
from pd_gym.episode.workspace import Workspace
from pd_gym.families.resources import EngineResources
from pd_gym.families.web.prewarm import ReferencePool
from pd_gym.families.web.removed_source import RemovedSource
from pd_gym.families.web.tool_handler import WebToolHandler
from pd_gym.families.web.tools import BrowserCall, CompareCall, ScreenshotBrowserCall
from pd_gym.replay.grade import RepairGrader
from pd_gym.replay.rebuild import RebuildGrader
from pd_gym.replay.web_grader import WebGrader
from pd_gym.runtime.install.installer import InstalledApp, find_installed_app, install_app
from pd_gym.runtime.install.rebuild_runtime import create_rebuild_app
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec import catalog
from pd_gym.spec.task import Task

_PROMPTS_DIRECTORY = Path(__file__).with_name("prompts")
_MAX_CACHED_GRADERS = 256
"""A grader caches its starting files and the results of its control replays."""


def _index_removed_source(grader: WebGrader) -> RemovedSource:
    """Index the code that the task's masks removed. A rebuild has no masks."""
    gold_files = grader.gold_files if grader.task.masks else {}
    return RemovedSource(gold_files, grader.initial_files, grader.reference_app.app.traces.values())


class _WebFamily:
    def __init__(
        self, resources: EngineResources, grader_class: type[RepairGrader | RebuildGrader]
    ) -> None:
        self._resources = resources
        self._reference_pool = ReferencePool(resources.session_factory)
        self._get_cached_grader = functools.lru_cache(_MAX_CACHED_GRADERS)(
            functools.partial(grader_class, resources.session_factory, resources.retry_policy)
        )
        self._get_removed_source = functools.lru_cache(_MAX_CACHED_GRADERS)(_index_removed_source)

    @staticmethod
    def get_tool_classes(settings: Settings) -> dict[str, type[ToolArguments]]:
        browser = ScreenshotBrowserCall if settings.screenshots else BrowserCall
        compare: list[type[ToolArguments]] = [CompareCall] if settings.compare else []
        tools: list[type[ToolArguments]] = [browser, *WORKSPACE_TOOLS, *compare, SubmitCall]
        return {tool.tool_name: tool for tool in tools}

    def create_tool_handler(
        self, grader: WebGrader, workspace: Workspace, settings: Settings
    ) -> WebToolHandler:
        removed_source = self._get_removed_source(grader)
        return WebToolHandler(grader, workspace, settings, self._reference_pool, removed_source)

    async def close(self) -> None:
        await self._reference_pool.close()

    async def _install_app(self, name: str, sandbox: str) -> InstalledApp:
        app = catalog.get_app(name)
        installed_app = find_installed_app(app, sandbox)
        return installed_app or await self._resources.run_installer(install_app, app, sandbox)


class RepairFamily(_WebFamily):
    def __init__(self, resources: EngineResources) -> None:
        super().__init__(resources, RepairGrader)

    @staticmethod
    def get_system_prompt() -> str:
        return (_PROMPTS_DIRECTORY / "repair.txt").read_text(encoding="utf-8").strip()

    @staticmethod
    def get_default_max_steps(task: Task) -> int:
        return 100 + 50 * task.depth

    async def install_source(self, name: str, sandbox: str) -> list[Runtime]:
        return [(await self._install_app(name, sandbox)).runtime]

    async def get_grader(self, task: Task, sandbox: str) -> WebGrader:
        return self._get_cached_grader(await self._install_app(task.app, sandbox), task)


class RebuildFamily(_WebFamily):
    def __init__(self, resources: EngineResources) -> None:
        super().__init__(resources, RebuildGrader)

    @staticmethod
    def get_system_prompt() -> str:
        return (_PROMPTS_DIRECTORY / "rebuild.txt").read_text(encoding="utf-8").strip()

    @staticmethod
    def get_default_max_steps(task: Task) -> int:
        return 2000

    async def install_source(self, name: str, sandbox: str) -> list[Runtime]:
        reference_app = await self._install_app(name, sandbox)
        rebuild_app = await asyncio.to_thread(create_rebuild_app, reference_app)
        return [reference_app.runtime, rebuild_app.runtime]

    async def get_grader(self, task: Task, sandbox: str) -> WebGrader:
        await self.install_source(task.app, sandbox)
        return self._get_cached_grader(await self._install_app(task.app, sandbox), task)
