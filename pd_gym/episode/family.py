"""The interface through which a task family plugs in. `families/registry.py` lists them."""

from typing import Any, Protocol

from pd_gym.episode.observation import Observation
from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.episode.workspace import Workspace
from pd_gym.grading.grader import Grader
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec.task import Task


class ToolHandler(Protocol):
    """Serves a family's own tools for one episode."""

    async def run_tool(self, call: ToolArguments) -> Observation:
        """Run any tool but the shell, the file tools and `submit`, which the episode serves."""

    async def release_workspace(self) -> None:
        """Stop using the workspace's sandbox, which is about to be closed."""

    async def check_reference(self) -> None:
        """Raise InfrastructureError if the reference does not start."""

    async def close(self) -> None:
        """Free everything. It may be called twice."""


class TaskFamily(Protocol):
    """All that differs between families. An engine creates one from its `EngineResources`."""

    @staticmethod
    def get_tool_classes(settings: Settings) -> dict[str, type[ToolArguments]]:
        """Return every tool that the agent has, by `tool_name`."""

    @staticmethod
    def get_system_prompt() -> str: ...

    @staticmethod
    def get_default_max_steps(task: Task) -> int: ...

    async def install_source(self, name: str, sandbox: str) -> list[Runtime]:
        """Fetch what the tasks of the app or program `name` need, and return their runtimes."""

    async def get_grader(self, task: Task, sandbox: str) -> Grader:
        """Return the grader of `task`, installing its source if necessary."""

    def create_tool_handler(
        self, grader: Any, workspace: Workspace, settings: Settings
    ) -> ToolHandler:
        """Create the handler for one episode. `grader` is a result of `get_grader`."""

    async def close(self) -> None:
        """Free what the family keeps between episodes."""
