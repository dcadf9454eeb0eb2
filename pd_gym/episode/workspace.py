"""The agent's sandbox, and the host's copy of the files in it, which survives a crash."""

import asyncio

from pd_gym import concurrency
from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.masking import patch
from pd_gym.runtime.instance import MAX_EDIT_BYTES, Instance
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.spec.serialization import FileTree


class InfrastructureError(Exception):
    """A start failure in a component that has run none of the agent's code."""


class Workspace:
    def __init__(self, spec: WorkspaceSpec, tree: FileTree, instance_pool: InstancePool) -> None:
        self.spec = spec
        self._instance_pool = instance_pool
        self.tree = tree
        """The files as they were after the last tool call."""
        self._initial_tree = self._loaded_tree = tree
        self._changed_paths: set[str] = set()
        self._start_task: asyncio.Task[Instance] | None = None

    def start_in_background(self) -> asyncio.Task[Instance]:
        if self._start_task is None:
            self._start_task = concurrency.start_background_task(self._start_instance())
        return self._start_task

    async def get_instance(self) -> Instance:
        for _ in range(2):
            try:
                return await asyncio.shield(self.start_in_background())
            except CrashError as error:
                self._start_task, last_error = None, error
        raise InfrastructureError(f"the workspace did not start: {last_error}")

    async def _start_instance(self) -> Instance:
        instance = await self._instance_pool.acquire_unused_instance(self.spec)
        try:
            self._loaded_tree = self.tree
            await instance.load_source(self.tree)
        except BaseException:
            await instance.close()
            raise
        return instance

    async def sync_files(self) -> str:
        """Copy the sandbox's changes to `tree`. Return a note for the agent, or an empty string."""
        try:
            tree = await self._read_tree()
        except ToolError as error:
            return f"\nnote: nothing after this is graded until it is mended: {error}"
        previous_tree, self.tree = self.tree, tree
        changes = patch.compute_changes(previous_tree, self.tree)
        self._changed_paths.update(changes)
        ungraded_paths = [path for path in changes if not self.spec.is_editable(path)]
        return (
            f"\nnote: changes to {', '.join(ungraded_paths[:5])} are not graded"
            if ungraded_paths
            else ""
        )

    async def _read_tree(self) -> FileTree:
        """Read /app. The size limit applies since the initial tree, so it survives a restart."""
        edits = await (await self.get_instance()).collect_edits()
        tree = patch.apply_changes(self._loaded_tree, edits)
        if exceeds_edit_limit(self._initial_tree, tree):
            raise ToolError(f"the changes exceed {MAX_EDIT_BYTES >> 20} MB")
        return tree

    def drain_changed_paths(self) -> list[str]:
        """Return the paths that changed since the last call."""
        paths, self._changed_paths = sorted(self._changed_paths), set()
        return paths

    async def stop_and_sync_files(self) -> None:
        """Kill every process, so that no file can change, and sync the files for the last time."""
        if self._start_task:
            try:
                await (await asyncio.shield(self._start_task)).sandbox.kill_processes()
                await self.sync_files()
            except (CrashError, AppError, ToolError):
                return

    async def close(self) -> None:
        """Close the sandbox. The next `get_instance` starts a new one from `tree`."""
        start_task, self._start_task = self._start_task, None
        if start_task:
            await self._instance_pool.discard_instance(start_task)


def exceeds_edit_limit(initial_files: FileTree, files: FileTree) -> bool:
    """Return whether the changed files exceed MAX_EDIT_BYTES. Each counts as at least 4 KB."""
    contents = patch.compute_changes(initial_files, files).values()
    sizes = (max(len(content), 4096) for content in contents if content is not None)
    return sum(sizes) > MAX_EDIT_BYTES
