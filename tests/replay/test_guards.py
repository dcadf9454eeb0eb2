"""Which guards a grading replays, and what their control replays decide."""

import shutil

import pytest

from pd_gym import cache
from pd_gym.errors import CrashError
from pd_gym.pipeline import app_writer
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.replay.grade import RepairGrader
from pd_gym.replay.guards.controls import GuardControls
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from pd_gym.spec.verdict import Reward
from tests.engine_support import create_recorder, get_resources, run_coroutine
from tests.replay.pantry import apply_replacements, create_task_grader
from tests.replay.support import get_stage_results, grade_tree

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]

ALL_GUARDS = {"export", "help", "suggest"}
"""Of the task pantry.tick."""
CHANGE_EDIT = ('if verb == "tick":', 'if verb in ("tick",):')
"""A correct rewrite in a function that only `add` and its descendants run."""


@pytest.fixture(scope="module")
def measured_directory(pantry_directory, tmp_path_factory):
    directory = shutil.copytree(pantry_directory, tmp_path_factory.mktemp("apps") / "pantry")
    app = catalog.App(directory)
    coverage = TraceCoverage(create_recorder(install_app(app)))
    app_writer.save_coverage(app, run_coroutine(coverage.measure_all_variants(ProgressTracker())))
    return directory


@pytest.fixture
def pantry(measured_directory, monkeypatch):
    """A copy of the pantry app that has stored coverage."""
    monkeypatch.setenv("PD_GYM_PATH", str(measured_directory.parent))
    return catalog.get_app("pantry")


def create_uncached_grader(app, task_id):
    resources = get_resources()
    return RepairGrader(
        resources.session_factory, resources.retry_policy, install_app(app), app.tasks[task_id]
    )


@pytest.fixture
def empty_control_cache(pantry, tmp_path, monkeypatch):
    install_app(pantry)
    monkeypatch.setattr(cache, "get_cache_directory", lambda: tmp_path)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([], set()),
        ([CHANGE_EDIT], {"export"}),
        ([("const name = $", "let name = $")], ALL_GUARDS),
        ([("json.dumps(load())", "json.dumps([*load()])")], ALL_GUARDS),
        ([("items.json", "list.json")], ALL_GUARDS),
        ([("<h1>", '<h1 class="title">')], ALL_GUARDS),
    ],
    ids=["gold", "server function", "unmasked file", "first page", "import time", "static page"],
)
def test_grading_replays_the_guards_that_run_changed_code(edits, expected):
    grader = create_task_grader("pantry.tick")
    verdict = grade_tree(grader, apply_replacements(grader.gold_files, *edits))
    assert verdict.reward == 1
    assert {stage.trace for stage in verdict.stages if stage.role == "guard"} == expected


def test_all_guards_option_replays_every_guard():
    grader = create_task_grader("pantry.tick")
    verdict = grade_tree(grader, grader.gold_files, Reward(all_guards=True))
    assert {stage.trace for stage in verdict.stages if stage.role == "guard"} == ALL_GUARDS


def test_new_or_removed_file_selects_every_guard():
    grader = create_task_grader("pantry.tick")
    without_script = {path: body for path, body in grader.gold_files.items() if path != "app.js"}
    for files in ({**grader.gold_files, "json.py": b""}, without_script):
        assert set(grader.guard_selector.select_guards(files)) == ALL_GUARDS


@pytest.mark.parametrize(
    ("path", "edit", "expected"),
    [
        ("coverage.json", None, ALL_GUARDS),
        ("source/app.js", ("const $ =", "\n\nconst $ ="), ALL_GUARDS),
        ("traces/help.json", ('"name": "Help"', '"name": "Help", "near": "x"'), {"export", "help"}),
    ],
    ids=["missing", "source changed", "steps changed"],
)
def test_stale_coverage_is_not_trusted(pantry, tmp_path, path, edit, expected):
    directory = shutil.copytree(pantry.directory, tmp_path / "pantry")
    if edit:
        (directory / path).write_text((directory / path).read_text().replace(*edit))
    else:
        (directory / path).unlink()
    grader = create_uncached_grader(catalog.App(directory), "pantry.tick")
    files = apply_replacements(grader.gold_files, CHANGE_EDIT)
    assert set(grader.guard_selector.select_guards(files)) == expected


@pytest.mark.parametrize(
    ("guard", "edit"), [("suggest", ('"Bread"', '""')), ("export", ("list.txt", "other.txt"))]
)
def test_broken_guard_gives_0_by_default_and_1_under_paper(guard, edit):
    grader = create_task_grader("pantry.tick")
    tree = apply_replacements(grader.gold_files, edit)
    verdict = grade_tree(grader, tree)
    assert (verdict.reward, verdict.chain) == (0, 1)
    assert get_stage_results(verdict)[guard] == "guard fail"
    assert grade_tree(grader, tree, "paper").reward == 1


def test_descendant_of_a_target_is_not_a_guard():
    grader = create_task_grader("pantry.add")
    verdict = grade_tree(grader, apply_replacements(grader.gold_files, ("list.txt", "other.txt")))
    assert verdict.reward == 1
    assert get_stage_results(verdict) == {
        "add": "target pass",
        "help": "guard pass",
        "suggest": "guard pass",
    }


async def raise_crash(*_):
    raise CrashError("the browser ended")


def test_crashed_control_gives_ungraded(pantry, empty_control_cache, monkeypatch):
    grader = create_uncached_grader(pantry, "pantry.tick")
    monkeypatch.setattr(GuardControls, "_replay_on_masked_app", raise_crash)
    verdict = grade_tree(grader, apply_replacements(grader.gold_files, ('"Bread"', '""')))
    assert verdict.outcome == "ungraded" and "control replay" in verdict.failure.reason


def test_control_result_is_shared_between_graders(pantry, empty_control_cache, monkeypatch):
    first, second = (create_uncached_grader(pantry, "pantry.tick") for _ in range(2))
    tree = apply_replacements(first.gold_files, ('"Bread"', '""'))
    assert grade_tree(first, tree).outcome == "fail"
    monkeypatch.setattr(GuardControls, "_replay_on_masked_app", raise_crash)
    assert grade_tree(second, tree).outcome == "fail"
    assert second.guard_controls.load_result("suggest", variant=1) is None
