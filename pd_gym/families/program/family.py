"""The task family in which a command-line program is reimplemented from scratch."""

import functools
from pathlib import Path

from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import WORKSPACE_TOOLS, SubmitCall, ToolArguments
from pd_gym.episode.workspace import Workspace
from pd_gym.families.program.grader import ProgramGrader
from pd_gym.families.program.tools import ProgramToolHandler, RunCall
from pd_gym.families.resources import EngineResources
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec import catalog
from pd_gym.spec.task import Task


class ProgramFamily:
    def __init__(self, resources: EngineResources) -> None:
        self._resources = resources
        self._get_cached_grader = functools.cache(
            functools.partial(ProgramGrader, resources.retry_policy)
        )

    @staticmethod
    def get_tool_classes(settings: Settings) -> dict[str, type[ToolArguments]]:
        return {tool.tool_name: tool for tool in (RunCall, *WORKSPACE_TOOLS, SubmitCall)}

    @staticmethod
    def get_system_prompt() -> str:
        return Path(__file__).with_name("system_prompt.txt").read_text(encoding="utf-8").strip()

    @staticmethod
    def get_default_max_steps(task: Task) -> int:
        return 2000

    async def install_source(self, name: str, sandbox: str) -> list[Runtime]:
        return [(await self._load_grader(name, sandbox)).workspace_spec.runtime]

    async def get_grader(self, task: Task, sandbox: str) -> ProgramGrader:
        return await self._load_grader(task.app, sandbox)

    def create_tool_handler(
        self, grader: ProgramGrader, workspace: Workspace, settings: Settings
    ) -> ProgramToolHandler:
        return ProgramToolHandler(grader, workspace)

    async def close(self) -> None:
        """This family keeps no process between episodes."""

    async def _load_grader(self, name: str, sandbox: str) -> ProgramGrader:
        program = catalog.get_program(name)
        return await self._resources.run_installer(self._get_cached_grader, program, sandbox)
