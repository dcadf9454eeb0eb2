"""The interface that every task family implements for grading."""

from abc import ABC, abstractmethod

from pd_gym.masking import patch
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task
from pd_gym.spec.verdict import Failure, Outcome, Reward, Verdict


class Grader(ABC):
    """Holds the files of one task, and grades submissions. All episodes of the task share it."""

    def __init__(
        self,
        workspace_spec: WorkspaceSpec,
        task: Task,
        initial_files: FileTree,
        gold_files: FileTree,
    ) -> None:
        self.workspace_spec = workspace_spec
        self.task = task
        self.initial_files = initial_files
        """The files that the agent starts with. Patches are relative to them."""
        self.gold_files = gold_files
        """Files that pass."""

    def filter_submission(self, files: FileTree) -> FileTree:
        """Return `initial_files` with those changes of `files` that are in editable paths."""
        changes = patch.compute_changes(self.initial_files, files)
        editable_paths = filter(self.workspace_spec.is_editable, changes)
        return patch.apply_changes(
            self.initial_files, {path: changes[path] for path in editable_paths}
        )

    def create_patch(self, files: FileTree) -> str:
        """Return the graded changes of `files` as a unified diff. It can take seconds."""
        return patch.create_diff(self.initial_files, self.filter_submission(files))

    def create_verdict_without_replay(self, outcome: Outcome, reason: str) -> Verdict:
        failure = Failure(trace="", reason=reason)
        return Verdict(outcome=outcome, reward=0, chain=0, stages=(), failure=failure)

    @abstractmethod
    async def grade_submission(self, tree: FileTree, seed: int, reward: Reward) -> Verdict:
        """Grade `filter_submission(tree)` in new sandboxes, under the engine's `RetryPolicy`."""
