"""Regenerate the files derived from the bundled apps. Run it whenever their tasks change:

    python scripts/corpus.py

It writes the suites `train` and `depth-300`, the tables of docs/apps.md and the README's count, for
repair tasks only. The exit status is 1 if `depth-300` misses a target. Replays are cached, so an
interrupted run resumes.
"""

import functools
import hashlib
import itertools
import json
import os
import re
import statistics
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pd_gym import cache
from pd_gym.masking import spans
from pd_gym.pipeline.craft.validation import count_removed_lines
from pd_gym.pipeline.recorder import TraceRecorder
from pd_gym.replay.executor import replay_trace
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog, serialization
from pd_gym.spec.catalog import App
from pd_gym.spec.task import Suite, Task
from pd_gym.spec.trace import Trace, get_inputs
from pd_gym.sync_engine import get_default_engine

ROOT = Path(__file__).parents[1]
SEED = 0
TASK_COUNT_BY_DEPTH = {1: 50, 2: 45, 3: 45, 4: 40, 5: 35, 6: 30, 7: 30, 8: 25}
MIN_REQUIRED_ANCESTOR_FRACTION = 0.8
"""The minimum fraction of a task's ancestors without which its replay fails."""


# Ancestor ablation


class AncestorAblation:
    """Cached replays of lineages on the intact app with one stage omitted.

    Validation has replayed each complete lineage, so no control is run. A replay starts from a
    checkpoint before the omitted stage, and its result applies to all lineages through a stage.
    """

    def __init__(self, path: Path) -> None:
        self._cache_path = path
        self._replay_results: dict[str, bool] = (
            json.loads(path.read_text()) if path.exists() else {}
        )
        self._recorders: dict[App, TraceRecorder] = {}

    async def is_ancestor_required(
        self, app: App, lineage: Sequence[Trace], omitted_index: int
    ) -> bool:
        keys = [
            self._build_cache_key(app, lineage[: end_index + 1], omitted_index)
            for end_index in range(omitted_index + 1, len(lineage))
        ]
        if (
            False not in map(self._replay_results.get, keys)
            and keys[-1] not in self._replay_results
        ):
            self._replay_results |= zip(
                keys, await self._replay_without_stage(app, lineage, omitted_index), strict=False
            )
            serialization.write_atomically(
                self._cache_path, json.dumps(self._replay_results).encode()
            )
        return False in map(self._replay_results.get, keys)

    async def _replay_without_stage(
        self, app: App, lineage: Sequence[Trace], omitted_index: int
    ) -> list[bool]:
        """Return whether each stage after `omitted_index` passes, up to the first failure."""
        if app not in self._recorders:
            resources = get_default_engine().resources
            installed_app = await resources.run_installer(install_app, app)
            self._recorders[app] = TraceRecorder(installed_app, resources)
        recorder, stage_results = self._recorders[app], []
        async with recorder.open_session() as session:
            navigator = recorder.create_reference_navigator(session, 0)
            if failure := await navigator.navigate_to_trace(lineage[omitted_index].parent):
                raise RuntimeError(f"{app.name} no longer replays: {failure}")
            await navigator.save_checkpoint()
            for end_index in range(omitted_index + 1, len(lineage)):
                inputs = get_inputs(lineage[: end_index + 1], 0)
                stage_results.append(not await replay_trace(session, lineage[end_index], inputs, 0))
                if not stage_results[-1]:
                    break
        return stage_results

    @staticmethod
    def _build_cache_key(app: App, lineage: Sequence[Trace], omitted_index: int) -> str:
        steps = "".join(trace.model_dump_json(include={"inputs", "steps"}) for trace in lineage)
        digest = hashlib.sha256(steps.encode()).hexdigest()[:16]
        return f"{app.name} {lineage[-1].name} without {lineage[omitted_index].name} {digest}"

    async def check_ancestors(self, task: Task) -> list[bool]:
        """Return, for each ancestor of the last stage of `task`, whether it is required."""
        app = catalog.get_app(task.app)
        lineage = app.get_lineage(task.lineage[-1])
        return [
            await self.is_ancestor_required(app, lineage, omitted_index)
            for omitted_index in range(len(lineage) - 1)
        ]


# Selection of depth-300


def compute_shuffle_key(name: str) -> bytes:
    """Compute a seeded sort key that is stable when other tasks are added or removed."""
    return hashlib.sha256(f"{SEED} {name}".encode()).digest()


async def select_suite_tasks(
    apps: Sequence[App], quota: dict[int, int], ablation: AncestorAblation
) -> list[Task]:
    """Select `quota[depth]` tasks for each depth, deepest first, since those are the fewest.

    Selection alternates between apps, and between an app's scopes. A task with too few required
    ancestors is selected only to fill the quota.
    """
    selected_tasks: list[Task] = []
    selection_counts: Counter[object] = Counter()

    def compute_rank(task: Task) -> tuple[object, ...]:
        usage_counts = (
            selection_counts[task.app, part] for part in (task.depth, task.scope, task.lineage)
        )
        return *usage_counts, compute_shuffle_key(task.id)

    for depth in sorted(quota, reverse=True):
        remaining_tasks = [
            task for app in apps for task in app.tasks.values() if task.depth == depth
        ]
        fallback_tasks: list[Task] = []
        target_count = len(selected_tasks) + quota[depth]
        while remaining_tasks and len(selected_tasks) < target_count:
            remaining_tasks.remove(task := min(remaining_tasks, key=compute_rank))
            required_flags = await ablation.check_ancestors(task)
            if sum(required_flags) < MIN_REQUIRED_ANCESTOR_FRACTION * len(required_flags):
                fallback_tasks.append(task)
                continue
            selected_tasks.append(task)
            selection_counts.update((task.app, part) for part in (depth, task.lineage, task.scope))
        selected_tasks += fallback_tasks[: target_count - len(selected_tasks)]
        print(
            f"depth {depth}: chose {len(selected_tasks) - target_count + quota[depth]}",
            file=sys.stderr,
        )
    return sorted(selected_tasks, key=lambda task: (task.depth, task.id))


# Output


def write_suite(name: str, about: str, field: str, items: Iterable[str]) -> None:
    lines = ["format = 1", f"about = {json.dumps(about)}", f"{field} = ["]
    lines += [*(f'    "{item}",' for item in items), "]", ""]
    serialization.write_atomically(
        ROOT / "curricula" / "suites" / f"{name}.toml", "\n".join(lines).encode()
    )


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(re.sub(" +", " ", f"| {' | '.join(map(str, line))} |") for line in lines)


def replace_in_file(path: Path, pattern: str, text: str) -> None:
    new_text, match_count = re.subn(
        pattern, lambda _: text, serialization.read_text(path), flags=re.S
    )
    if match_count != 1:
        sys.exit(f"{path}: expected 1 match of {pattern}, found {match_count}")
    serialization.write_atomically(path, new_text.encode())
    print(text, end="\n\n")


def write_table(name: str, text: str) -> None:
    start, end = f"<!-- {name}: scripts/corpus.py -->", "<!-- end -->"
    replace_in_file(ROOT / "docs" / "apps.md", f"{start}.*?{end}", f"{start}\n\n{text}\n\n{end}")


def write_task_count(apps: Sequence[App]) -> None:
    tasks = [task for app in apps for task in app.tasks.values()]
    depth = max(task.depth for task in tasks)
    replace_in_file(
        ROOT / "README.md",
        r"[\d,]+ (repair )?tasks on \[\d+ apps\]\(docs/apps.md\), to depth \d+",
        f"{len(tasks):,} repair tasks on [{len(apps)} apps](docs/apps.md), to depth {depth}",
    )


def format_apps_table(apps: Sequence[App], held_out: Sequence[str]) -> str:
    rows, counts = [], []
    for app in apps:
        manifest, tasks = app.manifest, app.tasks.values()
        masked_traces = {target for task in tasks for target in task.targets}
        crawled_count = sum(trace.origin == "crawler" for trace in app.traces.values())
        counts.append((len(app.traces), crawled_count, len(masked_traces), len(tasks)))
        credit = (
            f"{manifest.credit}, {manifest.licence}"
            if manifest.is_third_party
            else "written here, MIT"
        )
        split = "test" if app.name in held_out else "train"
        depth = max(task.depth for task in tasks)
        rows.append((f"`{app.name}`", manifest.stack, credit, split, *counts[-1], depth))
    totals = (f"{sum(column):,}" for column in zip(*counts, strict=True))
    rows.append((f"all {len(apps)}", "", "", "", *totals, max(row[-1] for row in rows)))
    header = ("app", "stack", "credit and licence", "split", "traces", "crawled", "masked", "tasks")
    return format_markdown_table((*header, "depth"), rows)


@functools.cache
def count_masked_lines(task: Task) -> int:
    app = catalog.get_app(task.app)
    source = install_app(app).source
    return count_removed_lines(source, spans.apply_masks(source, app.get_masks(task)))


def build_suite_row(
    depth_label: object, tasks: Sequence[Task], required_flags: dict[Task, list[bool]]
) -> list[object]:
    ancestors = [is_required for task in tasks for is_required in required_flags[task]]
    expected_count = (
        TASK_COUNT_BY_DEPTH[depth_label]
        if isinstance(depth_label, int)
        else sum(TASK_COUNT_BY_DEPTH.values())
    )
    return [
        depth_label,
        len(tasks) if len(tasks) == expected_count else f"{len(tasks)} of {expected_count}",
        len({task.app for task in tasks}),
        sum(task.scope == "logic" for task in tasks),
        round(statistics.median(map(count_masked_lines, tasks))),
        f"{sum(ancestors)} of {len(ancestors)} ({statistics.mean(ancestors or [1]):.1%})",
    ]


def main() -> None:
    os.environ.pop("PD_GYM_PATH", None)
    apps = [app for app in catalog.get_apps().values() if app.tasks]
    held_out = catalog.load_preset(Suite, "curricula/suites", "test").apps
    training_apps = (app.name for app in apps if app.name not in held_out)
    write_suite("train", "The apps to train on. It shares none with `test`.", "apps", training_apps)
    write_table("apps", format_apps_table(apps, held_out))
    write_task_count(apps)

    ablation = AncestorAblation(cache.get_cache_directory() / "corpus" / "omissions.json")
    selected_tasks = get_default_engine().run_coroutine(
        select_suite_tasks(apps, TASK_COUNT_BY_DEPTH, ablation)
    )
    required_flags = {
        task: get_default_engine().run_coroutine(ablation.check_ancestors(task))
        for task in selected_tasks
    }
    about = (
        f"{len(selected_tasks)} tasks at depths 1 to 8. "
        "Scores do not compare with the published suite."
    )
    write_suite("depth-300", about, "tasks", (task.id for task in selected_tasks))
    tasks_by_depth = {
        depth: list(tasks)
        for depth, tasks in itertools.groupby(selected_tasks, lambda task: task.depth)
    }
    rows = [
        build_suite_row(name, tasks, required_flags)
        for name, tasks in {**tasks_by_depth, "all": selected_tasks}.items()
    ]
    header = ("depth", "tasks", "apps", "of scope `logic`", "median lines", "ancestors needed")
    write_table("depth-300", format_markdown_table(header, rows))

    medians = [
        statistics.median(map(count_masked_lines, tasks)) for tasks in tasks_by_depth.values()
    ]
    targets = {
        "the quota is filled": Counter(task.depth for task in selected_tasks)
        == TASK_COUNT_BY_DEPTH,
        "lines grow with depth": all(
            lower < higher for lower, higher in itertools.pairwise(medians)
        ),
        "enough ancestors are needed": statistics.mean(itertools.chain(*required_flags.values()))
        >= MIN_REQUIRED_ANCESTOR_FRACTION,
    }
    if missed_targets := [target for target, is_met in targets.items() if not is_met]:
        sys.exit(f"depth-300 misses: {'; '.join(missed_targets)}")


if __name__ == "__main__":
    main()
