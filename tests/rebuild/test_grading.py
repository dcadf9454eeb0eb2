"""The verdict of a rebuild."""

import asyncio
import shutil
from pathlib import Path

import pytest

from pd_gym.errors import CrashError, UserError
from pd_gym.grading.retry import ReplayLimiter
from pd_gym.runtime.install.source import read_tree
from pd_gym.runtime.instance import Instance
from pd_gym.session.factory import SessionFactory
from pd_gym.spec import catalog
from tests.engine_support import get_grader, run_coroutine
from tests.replay.pantry import MASKED_LINES, apply_replacements

pytestmark = pytest.mark.integration

LEAF_COUNT = 4
"""Of the pantry: remove, export, suggest and help."""


def create_rebuild_grader(app):
    return get_grader(f"{app}.rebuild")


def grade_rebuild(grader, tree, preset="default"):
    return run_coroutine(grader.grade_submission(tree, 0, catalog.load_reward(preset)))


def get_traces_with_result(verdict, result):
    return {stage.trace for stage in verdict.stages if stage.result == result}


@pytest.fixture
def session_counts(monkeypatch):
    """The number of open sessions, each time that one is opened."""
    open_session, counts, open_sessions = SessionFactory.open_isolated_session, [], set()

    class CountingContextManager:
        def __init__(self, *arguments, **keywords):
            self.inner = open_session(*arguments, **keywords)

        async def __aenter__(self):
            open_sessions.add(self)
            counts.append(len(open_sessions))
            return await self.inner.__aenter__()

        async def __aexit__(self, *error):
            open_sessions.remove(self)
            return await self.inner.__aexit__(*error)

    monkeypatch.setattr(
        SessionFactory,
        "open_isolated_session",
        lambda *arguments, **keywords: CountingContextManager(*arguments, **keywords),
    )
    return counts


def test_gold_files_score_1_in_one_replay_per_leaf(pantry, session_counts):
    grader = create_rebuild_grader("pantry")
    verdict = grade_rebuild(grader, grader.gold_files, "visual")
    assert (verdict.outcome, verdict.reward, verdict.workflows, verdict.visual) == ("pass", 1, 1, 1)
    assert get_traces_with_result(verdict, "pass") == set(pantry.traces)
    assert len(session_counts) == LEAF_COUNT and max(session_counts) > 1


@pytest.mark.parametrize("server", ["python server.py", "node server.js"])
def test_either_scaffold_starts_and_scores_0(pantry, session_counts, server):
    grader = create_rebuild_grader("pantry")
    verdict = grade_rebuild(grader, {**grader.initial_files, "start.sh": f"exec {server}".encode()})
    assert (verdict.outcome, verdict.reward, verdict.workflows) == ("fail", 0, 0)
    assert get_traces_with_result(verdict, "fail") == {"add", "help", "suggest"}
    assert all("there is no" in stage.failure.reason for stage in verdict.stages if stage.failure)
    assert len(session_counts) == 3


def test_descendants_of_failed_stage_are_skipped(pantry):
    grader = create_rebuild_grader("pantry")
    verdict = grade_rebuild(
        grader, apply_replacements(grader.gold_files, (MASKED_LINES["tick"], "pass"))
    )
    assert (
        get_traces_with_result(verdict, "fail"),
        get_traces_with_result(verdict, "not_run"),
    ) == ({"tick"}, {"raise", "remove"})
    assert (verdict.reward, verdict.chain, verdict.workflows) == (4 / 7, 4 / 7, 3 / 4)
    assert (
        catalog.load_reward("binary").compute_value(grader.task, verdict.outcome, verdict.chain)
        == 0
    )


def test_static_page_with_results_scores_0(pantry):
    grader = create_rebuild_grader("pantry")
    page = b'<input aria-label="Item" value="Bread"><button>Suggest</button>'
    verdict = grade_rebuild(grader, {**grader.initial_files, "public/index.html": page})
    failures = {stage.trace: stage.failure for stage in verdict.stages}
    assert verdict.reward == 0 and "was there before" in failures["suggest"].reason


def test_startup_failure_gives_fail_after_three_attempts(pantry, session_counts):
    grader = create_rebuild_grader("pantry")
    verdict = grade_rebuild(grader, {"start.sh": b"echo out of order; exit 1"})
    assert (verdict.outcome, verdict.reward) == ("fail", 0)
    assert len(session_counts) == 3 + 1  # The attempts, and one control.
    assert "out of order" in verdict.failure.reason


def test_server_exit_fails_only_its_trace(pantry):
    grader = create_rebuild_grader("pantry")
    exit_edit = ('verb == "remove":', """verb == "remove" and __import__('os')._exit(1):""")
    verdict = grade_rebuild(grader, apply_replacements(grader.gold_files, exit_edit))
    assert (verdict.outcome, get_traces_with_result(verdict, "fail")) == ("fail", {"remove"})
    assert verdict.reward == 6 / 7 and "server ended" in verdict.failure.reason


def test_crash_of_gold_control_gives_ungraded(pantry, monkeypatch):
    async def raise_crash(_):
        raise CrashError("the sandbox crashed")

    grader = create_rebuild_grader("pantry")
    monkeypatch.setattr(Instance, "start_services", raise_crash)
    verdict = grade_rebuild(grader, grader.initial_files)
    assert (verdict.outcome, verdict.failure.reason) == ("ungraded", "the sandbox crashed")


def test_control_runs_exclusively():
    running, observations = [], []

    async def run_replay(limiter, is_control):
        async with limiter.acquire_slot(exclusive=is_control):
            running.append(is_control)
            observations.append(list(running))
            await asyncio.sleep(0)
            running.remove(is_control)

    async def run_all_replays():
        limiter = ReplayLimiter(2)
        await asyncio.gather(*(run_replay(limiter, index % 4 == 2) for index in range(12)))

    run_coroutine(run_all_replays())
    assert [False, False] in observations and all(
        item == [True] for item in observations if True in item
    )


def test_gold_files_pass_with_launcher_build_and_three_services(pantry, tmp_path, monkeypatch):
    directory = shutil.copytree(pantry.directory, tmp_path / "larder")
    shutil.copytree(Path(__file__).with_name("larder"), directory, dirs_exist_ok=True)
    for name in ("tick", "raise", "remove", "export", "suggest", "help"):
        (directory / "traces" / f"{name}.json").unlink()
    (directory / "tasks.json").unlink()
    monkeypatch.setenv("PD_GYM_PATH", str(tmp_path))
    grader = create_rebuild_grader("larder")
    assert grade_rebuild(grader, grader.gold_files).reward == 1
    support_files = read_tree(grader.installed_app.runtime.directory / "support")
    assert list(support_files) == ["store/serve.sh"] and "port 9001" in grader.task.statement

    manifest = directory / "app.toml"
    manifest.write_text(manifest.read_text().replace('["/store/"]', "[]"))
    catalog.clear_cache()
    with pytest.raises(UserError, match=r"needs support/store/serve\.sh; list that under"):
        create_rebuild_grader("larder")


def test_independent_implementation_passes_its_features():
    grader = create_rebuild_grader("kanban")
    verdict = grade_rebuild(grader, read_tree(Path(__file__).with_name("other_kanban")))
    accounts = {"sign-up", "sign-out", "sign-in"}
    boards = {"create-board", "rename-board", "add-lists", "add-cards"}
    assert get_traces_with_result(verdict, "pass") == accounts | boards
    assert verdict.reward == 7 / len(catalog.get_app("kanban").traces)
