"""Cost against the depth of a task, the size of a page and the size of a source tree."""

import contextlib
import os
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmark import cases
from benchmark.cases import EPISODE_SEED
from benchmark.pd_gym_runner import PdGymRunner
from benchmark.timing import TimingSamples
from pd_gym.browser.locators import find_node
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from pd_gym.spec.trace import Locator
from pd_gym.spec.verdict import Reward
from pd_gym.sync_engine import get_default_engine

APP_NAME = "kanban"
BASE_ROW_COUNT, BASE_FILE_COUNT, FILE_SIZE_BYTES = 40, 300, 8000
"""The size at factor 1: table rows with three controls each, and source files."""
_ROW_TEMPLATE = (
    "<tr><td><a href=#>Item {0}</a><td>{0}<td><input aria-label=Note><td><button>Drop</button>"
)
_PAGE_TEMPLATE = (
    "<button onclick='count.value++'>More</button><output id=count>0</output><table>{}</table>"
)


def measure_depth_scaling(rounds: int) -> Iterator[dict[str, float]]:
    """Time grades with all guards: along the deepest lineage, and for the most guards."""
    app = catalog.get_app(APP_NAME)
    installed_app = install_app(app)
    deepest_task = max(app.tasks.values(), key=lambda task: task.depth)
    tasks_by_depth = {
        t.depth: t for t in app.tasks.values() if t.masks == deepest_task.masks[: t.depth]
    }
    tasks = [
        tasks_by_depth[depth]
        for depth in sorted(tasks_by_depth.keys() & {1, 2, 4, 8, deepest_task.depth})
    ]
    for task in [
        *tasks,
        max(app.tasks.values(), key=lambda task: cases.count_replay_actions(app, task)),
    ]:
        samples, grader = TimingSamples(), get_default_engine().get_grader(task)
        for _ in range(1 + rounds):
            with samples.measure_duration("grade"):
                verdict = get_default_engine().run_coroutine(
                    grader.grade_submission(
                        installed_app.source, EPISODE_SEED, Reward(all_guards=True)
                    )
                )
            assert verdict.outcome == "pass", verdict
        del samples["grade"][0]
        guard_count = sum(stage.role == "guard" for stage in verdict.stages)
        actions = sum(len(app.traces[stage.trace].steps) for stage in verdict.stages)
        yield {
            "depth": task.depth,
            "guards": guard_count,
            "actions": actions,
            "ms": samples.get_percentile("grade"),
        }


@contextlib.contextmanager
def _use_scaled_app(factor: int) -> Iterator[None]:
    """Override the app with a copy that has a table page and extra files, scaled by `factor`."""
    with tempfile.TemporaryDirectory() as root, mock.patch.dict(os.environ, PD_GYM_PATH=root):
        source = (
            shutil.copytree(catalog.DATA_DIRECTORY / "envs" / APP_NAME, Path(root, APP_NAME))
            / "source"
        )
        rows = "".join(map(_ROW_TEMPLATE.format, range(BASE_ROW_COUNT * factor)))
        (source / "static/table.html").write_text(_PAGE_TEMPLATE.format(rows))
        for index in range(BASE_FILE_COUNT * factor):
            path = source / f"more/{index // 30}/{index}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(random.Random(index).randbytes(FILE_SIZE_BYTES // 3).hex("\n", 30))
        yield


def measure_size_scaling(task_id: str, rounds: int) -> Iterator[dict[str, object]]:
    base_samples, scaled_samples = (
        _measure_scaled_app(task_id, factor, rounds) for factor in (1, 10)
    )
    for name in ("step on the table", "reset", "bash", "search", "edit", "grade_pass"):
        base_ms, scaled_ms = base_samples.get_percentile(name), scaled_samples.get_percentile(name)
        yield {
            "what": name,
            "usual, ms": base_ms,
            "ten times, ms": scaled_ms,
            "growth": scaled_ms / base_ms,
        }


def _measure_scaled_app(task_id: str, factor: int, rounds: int) -> TimingSamples:
    with _use_scaled_app(factor):
        runner, task = PdGymRunner(APP_NAME), catalog.get_task(task_id)
        env, gold_files = runner.env, install_app(catalog.get_app(APP_NAME)).source
        runner.run_episode(task, gold_files, "pass")
        runner.samples.clear()
        for _ in range(rounds):
            runner.run_episode(task, gold_files, "pass")
        runner.explore_reference(task)
        env.step(
            build_tool_call("browser", target="reference", action="goto", text="/static/table.html")
        )
        nodes = env.unwrapped.episode.tool_handler.reference.snapshot.nodes
        ref = f"e{find_node(nodes, Locator(role='button', name='More')).ref}"
        actions = {
            "step on the table": build_tool_call(
                "browser", target="reference", action="click", ref=ref
            ),
            "bash": build_tool_call("bash", command="true"),
            "search": build_tool_call("search", pattern="sqlite3"),
        }
        for name, action in [*actions.items()] * 5 * rounds:
            with runner.samples.measure_duration(name):
                text = env.step(action)[0]["text"]
            assert not text.startswith("error"), text
        env.close()
    return runner.samples
