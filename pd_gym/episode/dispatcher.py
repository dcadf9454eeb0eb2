"""Dispatch of an action to its tool. Every failure becomes an error observation."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pd_gym.episode.family import ToolHandler
from pd_gym.episode.observation import Observation
from pd_gym.episode.settings import StopReason
from pd_gym.episode.tools import definitions, filesystem
from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.episode.workspace import InfrastructureError, Workspace
from pd_gym.errors import AppError, CrashError, ToolError, UserError

_SANDBOX_RESTARTED_MESSAGE = (
    "The sandbox starts again with your files, and with the app's data reset."
)
_WINDOW_REOPENED_MESSAGE = (
    "Your next browser action on `current` opens its first page in a new window."
)
_FILE_TOOLS: dict[type[ToolArguments], Callable[[Workspace, Any], Awaitable[str]]] = {
    definitions.ViewCall: filesystem.view_path,
    definitions.SearchCall: filesystem.search_files,
    definitions.EditCall: filesystem.edit_file,
    definitions.WriteCall: filesystem.write_file,
}
_logger = logging.getLogger(__name__)


class ToolDispatcher:
    def __init__(
        self,
        tool_classes: Mapping[str, type[ToolArguments]],
        workspace: Workspace,
        tool_handler: ToolHandler,
        create_workspace: Callable[[], Workspace],
    ) -> None:
        """`create_workspace` returns a new workspace with the task's starting files."""
        self._create_workspace = create_workspace
        self._tool_classes = tool_classes
        self._workspace = workspace
        self._tool_handler = tool_handler

    async def execute_action(self, action: object) -> tuple[Observation, StopReason | None]:
        """Return the observation, and the stop reason if `action` ends the episode.

        Raise UserError only if the machine lacks something, whatever the agent has done.
        """
        try:
            return await self._execute_with_recovery(action)
        except UserError:
            raise
        except Exception as error:
            # Catch all: a propagated exception would let a policy turn `fail` into `ungraded`.
            return _build_error_observation(_log_unexpected_error(error)), None

    async def _execute_with_recovery(self, action: object) -> tuple[Observation, StopReason | None]:
        stop_reason = None
        try:
            call = definitions.parse_action(action, self._tool_classes)
            if isinstance(call, definitions.SubmitCall):
                return Observation("Submitted."), StopReason.SUBMIT
            return await self._run_tool(call), None
        except (ToolError, AppError) as error:
            message = str(error)
        except CrashError as error:
            was_dead = await self._discard_dead_sandbox()
            recovery = _SANDBOX_RESTARTED_MESSAGE if was_dead else _WINDOW_REOPENED_MESSAGE
            message = f"{error}\n{recovery}"
        except InfrastructureError as error:
            if await self._can_start_without_agent_code():
                message = f"{error}; try again. {_SANDBOX_RESTARTED_MESSAGE}"
            else:
                message, stop_reason = str(error), StopReason.FAULT
        except UserError as error:
            if not await self._can_start_without_agent_code():
                raise
            message = f"{_log_unexpected_error(error)}. {_SANDBOX_RESTARTED_MESSAGE}"
        return _build_error_observation(message), stop_reason

    async def _run_tool(self, call: ToolArguments) -> Observation:
        if isinstance(call, definitions.BashCall):
            return Observation(await filesystem.run_bash(self._workspace, call))
        if not (run_file_tool := _FILE_TOOLS.get(type(call))):
            return await self._tool_handler.run_tool(call)
        try:
            return Observation(await run_file_tool(self._workspace, call))
        except CrashError:
            if not await self._discard_dead_sandbox():
                raise
        # A file tool whose sandbox died had no effect, so it is repeated in the new sandbox.
        text = await run_file_tool(self._workspace, call)
        return Observation(f"{text}\nnote: {_SANDBOX_RESTARTED_MESSAGE}")

    async def _discard_dead_sandbox(self) -> bool:
        """Close the workspace's sandbox if it is dead, and return whether it was."""
        try:
            await (
                await asyncio.shield(self._workspace.start_in_background())
            ).sandbox.check_health()
        except (CrashError, AppError):
            await self._close_workspace()
            return True
        return False

    async def _can_start_without_agent_code(self) -> bool:
        """Stop the agent's code, and return whether a workspace and the reference start now.

        That workspace has the starting files, since the agent's files may be what fails to load.
        """
        await self._workspace.stop_and_sync_files()
        await self._close_workspace()
        control_workspace = self._create_workspace()
        try:
            with contextlib.suppress(AppError, ToolError):
                await control_workspace.get_instance()
                await self._tool_handler.check_reference()
        except InfrastructureError:
            return False
        finally:
            await control_workspace.close()
        return True

    async def _close_workspace(self) -> None:
        await asyncio.gather(self._tool_handler.release_workspace(), self._workspace.close())


def _build_error_observation(message: str) -> Observation:
    return Observation(f"error: {message}", error=True)


def _log_unexpected_error(error: Exception) -> str:
    """Log `error`, and return a message for the agent that cannot quote the reference."""
    _logger.error("a tool raised an unexpected exception", exc_info=error)
    return f"the tool broke off ({type(error).__name__})"
