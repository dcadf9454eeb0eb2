"""Draw tasks from a curriculum, and update its state from their outcomes."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from pd_gym.curriculum.weights import compute_weights, get_frontier_depth
from pd_gym.errors import UserError
from pd_gym.spec import catalog, serialization
from pd_gym.spec.curriculum import Curriculum, CurriculumState
from pd_gym.spec.task import Task
from pd_gym.spec.verdict import Outcome


def load_curriculum(name: str) -> Curriculum:
    return catalog.load_preset(Curriculum, "curricula", name)


class Teacher:
    """A curriculum and its state. `state` is a JSON file that multiple processes may share."""

    def __init__(
        self, curriculum: Curriculum | str, tasks: Sequence[Task], state: Path | str | None = None
    ) -> None:
        self.curriculum = load_curriculum(curriculum) if isinstance(curriculum, str) else curriculum
        self.tasks = list(tasks)
        self._state_path = None if state is None else Path(state).resolve()
        self._cached_state = CurriculumState()
        self.chances()  # Reject an invalid mixture or state file now, not during training.

    @property
    def progress(self) -> CurriculumState:
        if self._state_path and self._state_path.exists():
            self._cached_state = serialization.load_model(CurriculumState, self._state_path)
        return self._cached_state

    def chances(self) -> dict[str, float]:
        """Return each task's probability of being drawn next."""
        weights = compute_weights(self.curriculum, self.tasks, self.progress)
        total_weight = sum(weights)
        return {
            task.id: weight / total_weight for task, weight in zip(self.tasks, weights, strict=True)
        }

    def draw(self, seed: int) -> Task:
        """Draw a task. The result is determined by `seed` and the curriculum state."""
        probabilities = list(self.chances().values())
        return random.Random(f"curriculum {seed}").choices(self.tasks, probabilities)[0]

    def observe(self, task: Task, outcome: Outcome, interrupted: bool = False) -> None:
        """Update the state with `outcome`. An `ungraded` episode is ignored unless `interrupted`.

        An `interrupted` episode counts as not passed. Ignoring it would keep mostly short, passing
        episodes in the window, and unlock a depth too early.
        """
        if outcome == "ungraded" and not interrupted:
            return
        with self._lock_state_file():
            self._cached_state = self._compute_next_state(
                self.progress, task, int(outcome == "pass" and not interrupted)
            )
            if self._state_path:
                serialization.save_model(self._cached_state, self._state_path)

    def _compute_next_state(
        self, state: CurriculumState, task: Task, passed: int
    ) -> CurriculumState:
        window, staged, stage = self.curriculum.window, self.curriculum.staged, state.stage
        depth_outcomes = (*state.by_depth.get(task.depth, ()), passed)[-window:]
        task_outcomes = (*state.by_task.get(task.id, ()), passed)[-window:]
        is_frontier_window_full = (
            task.depth == get_frontier_depth(self.tasks, state) and len(depth_outcomes) == window
        )
        if staged and is_frontier_window_full and sum(depth_outcomes) / window >= staged.threshold:
            stage = task.depth + 1
        return CurriculumState.model_construct(
            stage=stage,
            by_depth={**state.by_depth, task.depth: depth_outcomes},
            by_task={**state.by_task, task.id: task_outcomes},
        )

    @contextlib.contextmanager
    def _lock_state_file(self) -> Iterator[None]:
        try:
            with (
                filelock.FileLock(f"{self._state_path}.lock")
                if self._state_path
                else contextlib.nullcontext()
            ):
                yield
        except OSError as error:
            raise UserError(f"{self._state_path}: {error.strerror}") from None
