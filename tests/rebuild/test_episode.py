"""A rebuild, through the environment and the commands."""

import json

import gymnasium
import pytest

from pd_gym.errors import UserError
from pd_gym.masking.patch import apply_patch
from pd_gym.policies.baselines.oracle import OraclePolicy
from pd_gym.spec import catalog
from pd_gym.sync_engine import get_default_engine
from tests import task_sample
from tests.engine_support import run_coroutine
from tests.gym.agent import SUBMIT_ACTION, GymAgent

from .test_grading import create_rebuild_grader

pytestmark = pytest.mark.integration

BUNDLED_APPS = [
    task.app for task in catalog.tasks(task_sample.list_required_apps(), kind="rebuild")
]


def test_rebuild_tasks_are_listed_only_by_kind(pantry, command):
    assert {task.family for task in catalog.tasks()} == {"repair"}
    assert {task.family for task in catalog.tasks(suite="demo")} == {"repair"}
    task = json.loads(command("tasks", "--app", "pantry", "--kind", "rebuild", "--json"))
    assert (task["id"], task["kind"], task["depth"]) == ("pantry.rebuild", "rebuild", 0)
    assert "\n- Add two items.\n  - Download the list.\n  - Tick an item" in task["statement"]
    with pytest.raises(UserError, match="only repairs have a depth"):
        gymnasium.make("pd_gym/Rebuild-v0", depth=1)
    with pytest.raises(UserError, match="unknown kind 'rebuilt'; the nearest is 'rebuild'"):
        catalog.tasks(kind="rebuilt")


def test_episode_from_scaffold_gets_partial_reward(pantry):
    with gymnasium.make("pd_gym/Rebuild-v0", apps=["pantry"]) as env:
        agent = GymAgent(env, "pantry.rebuild")
        assert env.unwrapped.episode.max_steps == 2000
        assert "The scaffold runs." in agent.call_browser("current")
        agent.call_browser("reference")
        agent.call_browser("reference", "click", "Help")
        assert "-Pantry" in agent.call_tool("compare")
        agent.call_tool("write", path="start.sh", content="exec node server.js")
        page = """<h1>Pantry</h1><button onclick="location.hash = '/help'">Help</button>"""
        agent.call_tool("write", path="public/index.html", content=page)
        assert 'button "Help"' in agent.call_browser("current")
        _, reward, terminated, _, info = env.step(SUBMIT_ACTION)
    assert terminated and reward == info["chain"] == 1 / 7
    assert (info["outcome"], info["workflows"]) == ("fail", 1 / 4)


def test_oracle_writes_binary_empty_and_quoted_files(pantry, monkeypatch):
    special_files = {"logo.png": bytes(range(256)), "empty.txt": b"", "a b/'c'.txt": b"\0\r\n"}
    grader = create_rebuild_grader("pantry")
    monkeypatch.setattr(grader, "gold_files", grader.gold_files | special_files)

    async def run_oracle():
        episode = await get_default_engine().async_engine.open_episode(grader.task)
        await OraclePolicy().play(episode)
        return episode

    episode = run_coroutine(run_oracle())
    assert episode.verdict.reward == 1
    assert (
        apply_patch(grader.initial_files, episode.grader.create_patch(episode.workspace.tree))
        == grader.gold_files
    )


def test_reference_package_and_launcher_are_unreadable():
    with gymnasium.make("pd_gym/Rebuild-v0", apps=["ihatemoney"]) as env:
        agent = GymAgent(env, "ihatemoney.rebuild")
        assert "its private code is the login" in agent.observations[0]
        assert 'textbox "Project name' in agent.call_browser("reference")
        assert "[exit 0]" in agent.call_tool("bash", command="python -c 'import flask'")
        for module in ("ihatemoney", "serve"):
            assert "No module named" in agent.call_tool(
                "bash", command=f"python -c 'import {module}'"
            )
        dump = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).iterdump())"
        assert "CREATE TABLE" in agent.call_tool("bash", command=f"python -c '{dump}' /state/*.db")
        assert agent.call_tool("bash", command="ls -A /tmp") == "[exit 0]"


@pytest.mark.parametrize("app", BUNDLED_APPS)
def test_runtime_contains_no_app_source(app):
    grader = create_rebuild_grader(app)
    editable_paths = (
        path
        for path in grader.reference_app.source
        if grader.reference_app.workspace_spec.is_editable(path)
    )
    code = {
        grader.gold_files[path] for path in editable_paths if len(grader.gold_files[path]) > 300
    }
    sizes = set(map(len, code))
    files = (path for path in grader.installed_app.runtime.directory.rglob("*") if path.is_file())
    assert code and not [
        path for path in files if path.stat().st_size in sizes and path.read_bytes() in code
    ]
    assert code.isdisjoint(grader.installed_app.seed_state.values())
    assert (
        "/runtime/support" not in grader.task.statement
        or grader.reference_app.manifest.persistent_services
    )
