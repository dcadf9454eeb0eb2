"""The task order of a run without a curriculum."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from pd_gym.spec.task import Task

T = TypeVar("T")


def interleave_queues(queues: Iterable[Iterable[T]]) -> list[T]:
    """Merge `queues` round-robin."""
    return [item for items in itertools.zip_longest(*queues) for item in items if item is not None]


def shuffle_across_depths(tasks: Sequence[Task], seed: int) -> list[Task]:
    """Shuffle `tasks` round-robin by depth, so that any prefix is a stratified sample."""
    rng = random.Random(seed)
    by_depth: dict[int, list[Task]] = defaultdict(list)
    for task in rng.sample(sorted(tasks, key=lambda task: task.id), len(tasks)):
        by_depth[task.depth].append(task)
    queues = rng.sample([by_depth[depth] for depth in sorted(by_depth)], len(by_depth))
    return interleave_queues(queues)
