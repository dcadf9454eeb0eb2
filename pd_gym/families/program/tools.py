"""The `run` tool, which runs the reference or the agent's program."""

import asyncio
from typing import Literal

from pydantic import Field, field_validator

from pd_gym.episode.observation import Observation
from pd_gym.episode.tools import definitions
from pd_gym.episode.workspace import InfrastructureError, Workspace
from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.families.program.executor import ProgramExecutor, build_program
from pd_gym.families.program.grader import ProgramGrader
from pd_gym.families.program.result import ProgramResult, describe_difference, format_result
from pd_gym.spec.program import Invocation
from pd_gym.spec.serialization import FileTree

_MAX_ARGS_TEXT_LENGTH = 32 << 10


class RunCall(definitions.ToolArguments, Invocation):
    """Run the program once, in a new folder that holds only `files` and `links`.

    `reference` is the real program. `current` is yours, built as it is for grading. `both` runs
    the two and tells whether they count as alike. On a terminal you see the screen after the
    start and after each key. A key is the text that it sends, such as q, \\r or \\u001b[A.
    """

    tool_name = "run"

    target: Literal[definitions.ToolTarget, "both"] = Field(default="reference")

    @field_validator("args", mode="before")
    @classmethod
    def _limit_args_text(cls, args: object) -> object:
        """Reject long text before `shlex.split`, whose quadratic time would block the engine."""
        if isinstance(args, str) and len(args) > _MAX_ARGS_TEXT_LENGTH:
            raise ValueError(f"give a list, or text of at most {_MAX_ARGS_TEXT_LENGTH} characters")
        return args


class ProgramToolHandler:
    def __init__(self, grader: ProgramGrader, workspace: Workspace) -> None:
        self._grader = grader
        self._workspace = workspace
        self._reference_executor = ProgramExecutor(grader.reference_program)
        self._current_build: tuple[FileTree, ProgramExecutor] | None = None

    async def run_tool(self, call: definitions.ToolArguments) -> Observation:
        assert isinstance(call, RunCall)
        if call.target != "both":
            return Observation(format_result(await self._run_target(call.target, call)))
        expected = await self._run_target("reference", call)
        try:
            actual = await self._run_target("current", call)
        except (AppError, ToolError) as error:
            current_section = f"# current\nerror: {error}"
        else:
            difference = describe_difference(expected, actual)
            current_section = (
                f"# current\n{format_result(actual)}\n\n# unlike: {difference}"
                if difference
                else "# current is alike"
            )
        return Observation(f"# reference\n{format_result(expected)}\n\n{current_section}")

    async def release_workspace(self) -> None:
        current, self._current_build = self._current_build, None
        if current:
            await current[1].close()

    async def check_reference(self) -> None:
        try:
            await self._reference_executor.start_runner()
        except CrashError as error:
            raise InfrastructureError(f"the reference did not start: {error}") from None

    async def close(self) -> None:
        await asyncio.gather(self._reference_executor.close(), self.release_workspace())

    async def _run_target(self, target: definitions.ToolTarget, call: RunCall) -> ProgramResult:
        try:
            if target == "reference":
                await self.check_reference()
                return await self._reference_executor.run_case(call)
            tree = self._grader.filter_submission(self._workspace.tree)
            if not self._current_build or self._current_build[0] != tree:
                await self.release_workspace()
                reference = self._grader.reference_program
                self._current_build = (
                    tree,
                    ProgramExecutor(reference, await build_program(reference, tree)),
                )
            return await self._current_build[1].run_case(call)
        except CrashError as error:
            raise ToolError(str(error)) from None
