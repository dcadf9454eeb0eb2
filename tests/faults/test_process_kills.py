"""A process killed from outside never changes the reward of a correct repair."""

import random
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from pd_gym.browser import chromium
from pd_gym.errors import CrashError
from pd_gym.replay import executor
from pd_gym.replay.guards.controls import GuardControls
from pd_gym.runtime.instance import Instance
from pd_gym.session.browser_session import BrowserSession
from tests.engine_support import get_resources, run_coroutine
from tests.sandbox.support import is_process_running, wait_until
from tests.security.memo import FAIL, GOLD_FILES, PASS, UNGRADED

from .process_killer import (
    ProcessKiller,
    find_browser_processes,
    find_renderer_processes,
    find_sandbox_processes,
    kill_processes,
)

pytestmark = pytest.mark.integration

KILL_COUNT = 4


def run_repair_actions(agent):
    """Apply the gold files and use both windows, ignoring error observations."""
    agent.call_browser("both")
    for path, content in GOLD_FILES.items():
        agent("write", path=path, content=content)
    agent.call_browser("current", "reload")
    agent.call_browser("reference", "reload")


@pytest.mark.parametrize(
    "find_processes", [find_browser_processes, find_renderer_processes, find_sandbox_processes]
)
@pytest.mark.parametrize("phase", ["episode", "grading"])
def test_repair_passes_after_kill_at_random_request(
    start_agent, monkeypatch, find_processes, phase
):
    killer = ProcessKiller(monkeypatch)
    baseline_agent = start_agent()
    run_repair_actions(baseline_agent)
    episode_request_count = killer.request_count
    assert baseline_agent.submit_episode() == PASS
    request_count = (
        episode_request_count
        if phase == "episode"
        else killer.request_count - episode_request_count
    )
    rng = random.Random(f"{find_processes.__name__} {phase}")
    for index in range(KILL_COUNT):
        request_index = int(0.8 * request_count * (index + rng.random()) / KILL_COUNT)
        agent = start_agent()
        if phase == "grading":
            agent.write_gold_files()
        killer.schedule_kill(find_processes, request_index)
        if phase == "episode":
            run_repair_actions(agent)
        assert agent.submit_episode() == PASS, request_index
        assert killer.killed_count


def kill_at_steps(monkeypatch, find_processes, kill_count):
    """Kill the processes at the first step of each of the next `kill_count` replays."""
    original, remaining_kills = executor.perform_step, [kill_count]

    async def kill_and_perform_step(session, step):
        if remaining_kills[0]:
            remaining_kills[0] -= 1
            processes = find_processes()
            assert kill_processes(processes)
            wait_until(lambda: not any(map(is_process_running, processes)))
        return await original(session, step)

    monkeypatch.setattr(executor, "perform_step", kill_and_perform_step)
    return remaining_kills


@pytest.mark.parametrize("find_processes", [find_browser_processes, find_sandbox_processes])
def test_repair_passes_after_two_killed_replays(start_agent, monkeypatch, find_processes):
    agent = start_agent()
    agent.write_gold_files()
    remaining_kills = kill_at_steps(monkeypatch, find_processes, 2)
    assert agent.submit_episode() == PASS and remaining_kills == [0]


def test_failed_gold_control_gives_ungraded(start_agent, monkeypatch):
    agent = start_agent()
    agent.write_gold_files()
    kill_at_steps(monkeypatch, find_browser_processes, 100)
    assert agent.submit_episode() == UNGRADED


def test_crashing_patch_fails_after_one_kill_in_gold_control(start_agent, monkeypatch):
    agent = start_agent()
    agent.write_gold_files(server_suffix="import os\ndef add(text): os._exit(1)\n")
    original, kill_counts = BrowserSession.start_app, []

    async def start_session(session, tree, *arguments, **keywords):
        await original(session, tree, *arguments, **keywords)
        if tree == session.installed_app.source and not kill_counts:
            kill_counts.append(kill_processes(find_browser_processes()))

    monkeypatch.setattr(BrowserSession, "start_app", start_session)
    assert agent.submit_episode() == FAIL and kill_counts[0]


def test_patch_is_stopped_during_guard_control(start_agent, monkeypatch):
    """A patch that could disturb that replay would exclude the guard that it broke."""
    agent = start_agent()
    agent.write_gold_files(page_suffix='byId("help").onclick = null;')
    original, sessions, running_states = BrowserSession.start_app, [], []

    async def start_session(session, tree, *arguments, **keywords):
        if tree == agent.episode.grader.initial_files:
            running_states.extend(
                previous_session.is_open or previous_session.instance.is_running
                for previous_session in sessions
            )
        sessions.append(session)
        await original(session, tree, *arguments, **keywords)

    monkeypatch.setattr(BrowserSession, "start_app", start_session)
    monkeypatch.setattr(GuardControls, "load_result", lambda *_: None)
    assert agent.submit_episode() == FAIL
    assert running_states and not any(running_states)


@pytest.mark.parametrize(("cause", "expected"), [("agent", FAIL), ("machine", UNGRADED)])
def test_reference_start_failure_is_attributed_to_its_cause(
    start_agent, monkeypatch, cause, expected
):
    """Make the start fail either always, or only while the agent's app is running."""
    agent = start_agent()
    assert "Memo" in agent.call_browser()
    original, agent_instance = (
        Instance.start_services,
        agent.episode.tool_handler.current.session.instance,
    )

    async def start_services(instance):
        if cause == "machine" or agent_instance.is_running:
            raise CrashError("the start timed out")
        await original(instance)

    monkeypatch.setattr(Instance, "start_services", start_services)
    assert agent.call_browser("reference").startswith("error")
    if cause == "agent":
        assert "Memo" in agent.call_browser("reference")
        agent.submit_episode()
    assert agent.outcome_and_reward == expected


def test_recycled_browser_keeps_open_context(start_agent, monkeypatch):
    run_coroutine(get_resources().browser_manager.recycle_browser())
    monkeypatch.setattr(chromium, "CONTEXTS_PER_BROWSER", 2)
    initial_browsers = set(find_browser_processes())
    open_agent = start_agent()
    assert open_agent.add_note("reference", "first")
    (first_browser,) = set(find_browser_processes()) - initial_browsers
    for _ in range(3):
        gold_agent = start_agent()
        gold_agent.write_gold_files()
        assert gold_agent.submit_episode() == PASS
    assert is_process_running(first_browser) and 'listitem "first"' in open_agent.call_browser(
        "reference"
    )
    assert len(set(find_browser_processes()) - initial_browsers) <= 2
    open_agent.env.close()
    wait_until(lambda: not is_process_running(first_browser))


OWNER_SCRIPT = """
import sys, threading
from tests.engine_support import get_resources
from tests.security.memo import MemoAgent
agent = MemoAgent()
freeze_on_click = 'byId("help").onclick = () => { fetch("/frozen"); while (true); };'
agent.write_gold_files(page_suffix=freeze_on_click)
agent.run_bash("setsid sleep 600 &")
assert agent.call_browser("both").count('heading "Memo"') == 2
click = ("current", "click", "Help")
threading.Thread(target=agent.act_on_element, args=click, daemon=True).start()
print(get_resources().browser_manager._browsers[0].profile_directory, flush=True)
sys.stdin.read()
"""


def test_sigkill_of_owner_leaves_no_process_or_directory(memo, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    options = {"stdin": -1, "stdout": -1, "text": True, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", OWNER_SCRIPT], **options) as owner:
        profile_directory = Path(owner.stdout.readline().strip())
        descendants = psutil.Process(owner.pid).children(recursive=True)
        assert len(find_browser_processes(owner.pid)) == 1
        assert len(find_sandbox_processes(owner.pid)) in (2, 3)  # The grader's is prewarmed.
        assert "sleep" in [process.name() for process in descendants]
        owner.kill()
    try:
        wait_until(lambda: not any(map(is_process_running, descendants)))
    finally:
        kill_processes(descendants)
    assert profile_directory.parent == tmp_path and any(profile_directory.iterdir())
    script = (
        "from tests.security.memo import MemoAgent; assert 'Memo' in MemoAgent().call_browser()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=options["cwd"], check=True)
    assert not profile_directory.exists()
