"""Samples tasks, and builds their Playwright tests and faulty repairs, with a disk cache."""

import dataclasses
import random
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import TypeVar

from playwright.sync_api import Playwright

from benchmark import codegen, playwright_runner
from benchmark.baseline_server import BaselineServer
from benchmark.playwright_runner import PlaywrightTest
from pd_gym import cache
from pd_gym.pipeline.audit.edits import SourceEdit, apply_edits
from pd_gym.pipeline.audit.mutants import generate_mutants
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.replay.grade import select_variant
from pd_gym.replay.guards.selection import list_guard_candidates
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.spec import serialization
from pd_gym.spec.catalog import App
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task
from pd_gym.spec.verdict import Reward, Verdict
from pd_gym.sync_engine import get_default_engine

EPISODE_SEED = 0
_MAX_MUTANT_ATTEMPTS = 6


EntryT = TypeVar("EntryT", bound=serialization.VersionedModel)


@dataclasses.dataclass
class BenchmarkCase:
    task: Task
    lineage_test: PlaywrightTest
    guard_tests: list[PlaywrightTest]
    """The tests of a random sample of the leaves among the guards."""
    guard_action_count: int
    """The actions of all those leaves, each replayed from the app's start."""
    unplayable_leaf_count: int
    mistake: SourceEdit | None
    """An edit that makes the gold files fail on both sides, if one was found."""


class _CachedTest(serialization.VersionedModel):
    steps: PlaywrightTest = ()
    """Empty if Playwright cannot replay the lineage, as when it clicks a dialog that fades in."""


class _CachedMistake(serialization.VersionedModel):
    edit: SourceEdit | None = None


class _UniversalSet(Set):
    """Coverage of every line. A mutant of a line that never runs passes, and is dropped."""

    def __contains__(self, _: object) -> bool:
        return True

    def __iter__(self) -> Iterator:
        return iter(())

    def __len__(self) -> int:
        return 0


def _list_guard_leaves(app: App, task: Task) -> list[str]:
    candidates = list_guard_candidates(app, task)
    parents = {app.traces[name].parent for name in candidates}
    return [name for name in candidates if name not in parents]


def _count_leaf_actions(app: App, leaves: Iterable[str]) -> int:
    return sum(len(trace.steps) for leaf in leaves for trace in app.get_lineage(leaf))


def count_replay_actions(app: App, task: Task) -> int:
    """Count the actions of the lineage and the guards, with each leaf replayed from the start."""
    return _count_leaf_actions(app, [task.lineage[-1], *_list_guard_leaves(app, task)])


def grade_files(task: Task, files: FileTree, reward: Reward) -> Verdict:
    engine = get_default_engine()
    return engine.run_coroutine(
        engine.get_grader(task).grade_submission(files, EPISODE_SEED, reward)
    )


def sample_strata(app: App, count: int, seed: int, max_actions: int | None) -> list[list[Task]]:
    """Split the tasks, in order of depth, into `count` equal strata, and shuffle each."""
    rng = random.Random(f"{app.name} {seed}")
    tasks = [
        task
        for task in app.tasks.values()
        if max_actions is None or count_replay_actions(app, task) <= max_actions
    ]
    if len(tasks) < count:
        raise SystemExit(
            f"{app.name} has {len(tasks)} tasks with --actions {max_actions}; --cases is {count}"
        )
    tasks.sort(key=lambda task: (task.depth, rng.random()))
    strata = [tasks[i * len(tasks) // count : (i + 1) * len(tasks) // count] for i in range(count)]
    return [rng.sample(stratum, len(stratum)) for stratum in strata]


@dataclasses.dataclass
class CaseBuilder:
    playwright: Playwright
    installed_app: InstalledApp
    server: BaselineServer
    cache_directory: Path

    def build_case(self, task: Task, leaf_count: int, needs_mistake: bool) -> BenchmarkCase | None:
        """Return a case with up to `leaf_count` guard tests. None if the lineage is unplayable."""
        app, variant = self.installed_app.app, select_variant(task, EPISODE_SEED)
        if not (lineage_test := self._load_test(task.lineage[-1], variant)):
            return None
        leaves = _list_guard_leaves(app, task)
        sampled_leaves = random.Random(task.id).sample(leaves, min(leaf_count, len(leaves)))
        tests = [self._load_test(leaf, variant) for leaf in sampled_leaves]
        return BenchmarkCase(
            task=task,
            lineage_test=lineage_test,
            guard_tests=[test for test in tests if test],
            guard_action_count=_count_leaf_actions(app, leaves),
            unplayable_leaf_count=tests.count(()),
            mistake=self._load_mistake(task, lineage_test) if needs_mistake else None,
        )

    def _load_entry(
        self, model: type[EntryT], inputs: object, build: Callable[[], EntryT]
    ) -> EntryT:
        key = cache.compute_key(compute_source_digest(self.installed_app.app), inputs)
        path = self.cache_directory / f"{key}.json"
        if not path.exists():
            serialization.save_model(build(), path)
        return serialization.load_model(model, path)

    def _load_test(self, leaf: str, variant: int) -> PlaywrightTest:
        lineage, gold_files = self.installed_app.app.get_lineage(leaf), self.installed_app.source

        def generate_test() -> _CachedTest:
            try:
                with playwright_runner.launch_browser(self.playwright) as browser:
                    steps = tuple(
                        codegen.generate_test(browser, self.server, gold_files, lineage, variant)
                    )
            except codegen.PlaywrightReplayError:
                return _CachedTest()
            return _CachedTest(steps=steps if self._is_passing(gold_files, steps) else ())

        inputs = [variant, *(trace.model_dump_json() for trace in lineage)]
        return self._load_entry(_CachedTest, inputs, generate_test).steps

    def _load_mistake(self, task: Task, test: PlaywrightTest) -> SourceEdit | None:
        mask = random.Random(task.id).choice(self.installed_app.app.get_masks(task))

        def find_mistake() -> _CachedMistake:
            mutants = generate_mutants(ParsedProject(self.installed_app), mask, _UniversalSet())
            for edit in mutants[:_MAX_MUTANT_ATTEMPTS]:
                files = apply_edits(self.installed_app.source, [edit])
                failure = grade_files(task, files, Reward(guards=False)).failure
                if failure and failure.step and not self._is_passing(files, test):
                    return _CachedMistake(edit=edit)
            return _CachedMistake()

        inputs = [task.id, *(model.model_dump_json() for model in (mask, *test))]
        return self._load_entry(_CachedMistake, inputs, find_mistake).edit

    def _is_passing(self, files: FileTree, test: PlaywrightTest) -> bool:
        return playwright_runner.grade_tree(self.playwright, self.server, files, test)
