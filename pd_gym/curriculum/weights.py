"""The sampling weight of each task, for each kind of curriculum."""

import functools
from collections import Counter
from collections.abc import Sequence

from pd_gym.errors import UserError
from pd_gym.spec import catalog
from pd_gym.spec.curriculum import (
    AdaptiveConfig,
    Curriculum,
    CurriculumState,
    MixtureComponent,
    StagedConfig,
)
from pd_gym.spec.task import Task

_SMOOTHING_FACTOR = 0.25
"""The weight of a new outcome in the exponential moving average of a success rate."""
_MAX_TASK_OUTCOME_COUNT = 4
"""A task's outcomes may be stale, so only this many adjust the rate of its depth."""


def compute_weights(
    curriculum: Curriculum, tasks: Sequence[Task], state: CurriculumState
) -> list[float]:
    if curriculum.staged:
        return _compute_staged_weights(curriculum.staged, tasks, state)
    if curriculum.adaptive:
        return _compute_adaptive_weights(curriculum.adaptive, tasks, state)
    return _compute_mixture_weights(curriculum.mixture, tasks)


def get_frontier_depth(tasks: Sequence[Task], state: CurriculumState) -> int:
    """Return the current depth of a staged curriculum."""
    depths = {task.depth for task in tasks}
    return min((depth for depth in depths if depth >= state.stage), default=max(depths))


def _compute_staged_weights(
    staged: StagedConfig, tasks: Sequence[Task], state: CurriculumState
) -> list[float]:
    task_counts, frontier_depth = (
        Counter(task.depth for task in tasks),
        get_frontier_depth(tasks, state),
    )
    earlier_depths = [depth for depth in task_counts if depth < frontier_depth]
    depth_weights = {depth: staged.review / len(earlier_depths) for depth in earlier_depths}
    depth_weights[frontier_depth] = 1 - staged.review
    return [depth_weights.get(task.depth, 0) / task_counts[task.depth] for task in tasks]


def _estimate_success_rate(outcomes: Sequence[int], prior: float) -> float:
    return functools.reduce(
        lambda rate, outcome: rate + _SMOOTHING_FACTOR * (outcome - rate), outcomes, prior
    )


def _compute_adaptive_weights(
    adaptive: AdaptiveConfig, tasks: Sequence[Task], state: CurriculumState
) -> list[float]:
    """Weight each task by 2p(1 - p), the probability that two samples at success rate p differ.

    The prior of a depth's rate derives from the previous depth, and that of a task from its depth.
    """
    task_counts = Counter(task.depth for task in tasks)
    rates, previous_rate = {}, 1.0
    for depth in sorted(task_counts):
        rate = _estimate_success_rate(state.by_depth.get(depth, ()), previous_rate / 2)
        rates[depth] = previous_rate = max(rate, previous_rate / 4)
    weights = []
    for task in tasks:
        rate = _estimate_success_rate(
            state.by_task.get(task.id, ())[-_MAX_TASK_OUTCOME_COUNT:], rates[task.depth]
        )
        weights.append((adaptive.floor + 4 * rate * (1 - rate)) / task_counts[task.depth])
    return weights


def _compute_mixture_weights(
    components: Sequence[MixtureComponent], tasks: Sequence[Task]
) -> list[float]:
    """Split each component's weight among its tasks. Ignore a component that has none."""
    weights = [0.0] * len(tasks)
    for component in components:
        apps = {catalog.get_app(name).name for name in component.apps}
        task_indexes = [
            index
            for index, task in enumerate(tasks)
            if (not apps or task.app in apps) and _is_depth_in_range(task.depth, component.depth)
        ]
        for index in task_indexes:
            weights[index] += component.weight / len(task_indexes)
    if not any(weights):
        raise UserError("no part of the mixture matches any of the selected tasks")
    return weights


def _is_depth_in_range(depth: int, depth_filter: catalog.DepthFilter) -> bool:
    if isinstance(depth_filter, tuple):
        return depth_filter[0] <= depth <= depth_filter[1]
    return depth_filter in (None, depth)
