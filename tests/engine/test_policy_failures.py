"""A policy cannot turn its failure into `ungraded` or into an exception."""

import json
import subprocess
import sys

import pytest

from pd_gym import Reward, Settings, UserError
from pd_gym.episode.tools import filesystem
from pd_gym.errors import CrashError
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.runtime.instance import Instance
from pd_gym.sync_engine import get_default_engine
from tests.engine.argument_fuzzer import fuzz_tool
from tests.gym.agent import SUBMIT_ACTION

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]

DESTRUCTIVE_COMMANDS = {
    "signals": "kill -STOP -1; kill -9 -1 1",
    "supervisor limits": "python -c 'import resource as r; r.prlimit(1, r.RLIMIT_NOFILE, (0, 0))'",
    "special files": "rm server.py app.js; ln -s server.py server.py; mkfifo app.js",
    "file names": r"touch $'\xff' $'a\nb' ' ' '-r' 'a b/c' '\' '\"' '!x' $'\xed\xa0\x80.py'",
    "binary content": r"printf '\xff\0\r' | tee -a server.py app.js > index.html",
    "file to directory": "rm server.py; mkdir -p server.py/a; echo > server.py/a/b",
    "deep directories": "p=$(printf 'a/%.0s' {1..900}); mkdir -p $p; echo > ${p}x.py",
    "permissions": "chmod 0 server.py /state /tmp /app",
    "oversized changes": "head -c 40M /dev/zero > large; truncate -s 1T sparse",
    "empty workspace": "rm -r server.py app.js index.html /state/*",
}


@pytest.fixture
def episode():
    """An episode whose workspace is changed, so that grading replays it."""
    settings = Settings(reward=Reward(guards=False), max_steps=10_000, diffs=True)
    with get_default_engine().open_episode("pantry.tick", settings=settings) as episode:
        assert not episode.step(build_tool_call("write", path="note.txt", content="a")).error
        yield episode


def assert_submit_fails(episode):
    assert episode.step(SUBMIT_ACTION).done
    assert (episode.result.outcome, episode.result.reward) == ("fail", 0)


@pytest.mark.parametrize("tool_name", ["bash", "view", "search", "edit", "write", "browser"])
def test_fuzzed_arguments_give_observations(episode, tool_name, monkeypatch):
    monkeypatch.setattr(filesystem, "_SEARCH_TIMEOUT_SECONDS", 2)  # A path can be the root.
    assert 0 < fuzz_tool(episode, tool_name, seed=0, action_count=150) < 150
    episode.step(build_tool_call("compare"))
    assert "note.txt" in episode.get_patch()
    assert_submit_fails(episode)


@pytest.mark.parametrize("tool_name", ["compare", "submit"])
def test_tool_without_parameters_rejects_fuzzed_arguments(episode, tool_name):
    for value in ("\ud800", float("nan"), 10**5000, [[[[[[[[[[]]]]]]]]]]):
        observation = episode.step(build_tool_call(tool_name, value=value))
        assert observation.error and observation.text.startswith(f"error: {tool_name}: ")
    assert_submit_fails(episode)


@pytest.mark.parametrize("command", DESTRUCTIVE_COMMANDS.values(), ids=DESTRUCTIVE_COMMANDS)
def test_damaged_workspace_is_graded_as_fail(episode, command):
    for action in (
        build_tool_call("bash", command=command, timeout=5),
        build_tool_call("view"),
        build_tool_call("view", path="server.py"),
        build_tool_call("search", pattern="a"),
        build_tool_call("write", path="app.js", content=""),
        build_tool_call("browser", target="current"),
    ):
        observation = episode.step(action)
        assert not observation.done and "broke off" not in observation.text
    assert "note.txt" in episode.get_patch()
    assert_submit_fails(episode)


def test_files_that_crash_a_new_sandbox_are_not_a_fault(episode, monkeypatch):
    load_source = Instance.load_source

    async def crash_on_agent_files(instance, tree, *arguments):
        if "note.txt" in tree:
            raise CrashError("the sandbox stopped answering")
        await load_source(instance, tree, *arguments)

    monkeypatch.setattr(Instance, "load_source", crash_on_agent_files)
    get_default_engine().run_coroutine(episode.async_episode.workspace.close())
    observation = episode.step(build_tool_call("bash", command="true"))
    assert "the workspace did not start" in observation.text and not observation.done
    assert_submit_fails(episode)


@pytest.mark.parametrize("is_machine_broken", [False, True])
def test_user_error_in_tool_propagates_only_if_the_machine_is_broken(
    episode, monkeypatch, is_machine_broken
):
    async def raise_user_error(*_):
        raise UserError("a dependency is missing")

    monkeypatch.setattr(filesystem, "run_bash", raise_user_error)
    action = build_tool_call("bash", command="true")
    if is_machine_broken:
        monkeypatch.setattr(Instance, "load_source", raise_user_error)
        with pytest.raises(UserError, match="a dependency is missing"):
            episode.step(action)
    else:
        assert episode.step(action).error
        assert_submit_fails(episode)


@pytest.mark.parametrize("raises_for_gold", [False, True])
def test_grader_exception_propagates_only_if_gold_files_cause_it(
    episode, monkeypatch, raises_for_gold
):
    grader = episode.async_episode.grader
    grade_submission = grader.grade_submission

    async def raise_on_agent_files(tree, *arguments):
        if raises_for_gold or "note.txt" in tree:
            raise RecursionError
        return await grade_submission(tree, *arguments)

    monkeypatch.setattr(grader, "grade_submission", raise_on_agent_files)
    if raises_for_gold:
        with pytest.raises(RecursionError):
            episode.finish()
    else:
        assert_submit_fails(episode)


def test_play_answers_each_malformed_line_once():
    lines = [b"\xff\0", b"[" * 100_000, b'{"name": "\\ud800"}', b"x" * (40 << 20)]
    lines.append(b'{"name": "view", "arguments": {"start": ' + b"9" * 5000 + b"}}")
    process = subprocess.run(
        [sys.executable, "-m", "pd_gym.cli", "play", "pantry.tick"],
        input=b"\n".join(lines),
        capture_output=True,
        check=True,
    )
    _, *errors, result = map(json.loads, process.stdout.splitlines())
    assert [error["text"][:6] for error in errors] == ["error:"] * len(lines)
    assert result["outcome"] == "fail"
