"""Grades a file tree with a chosen variant."""

import itertools

from pd_gym.replay.grade import RepairGrader, select_variant
from pd_gym.spec import catalog
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.verdict import Reward, Verdict
from tests.engine_support import run_coroutine


def grade_tree(
    grader: RepairGrader, tree: FileTree, reward: str | Reward = "binary", variant: int = 0
) -> Verdict:
    seed = next(seed for seed in itertools.count() if select_variant(grader.task, seed) == variant)
    reward = catalog.load_reward(reward) if isinstance(reward, str) else reward
    return run_coroutine(grader.grade_submission(tree, seed, reward))


def get_stage_results(verdict: Verdict) -> dict[str, str]:
    return {stage.trace: f"{stage.role} {stage.result}" for stage in verdict.stages}
