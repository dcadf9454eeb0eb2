"""A failure that a policy causes gives an error or `fail`, and affects no other episode."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pd_gym.browser import tab
from pd_gym.episode import workspace
from pd_gym.families.web import windows
from pd_gym.replay import faults
from pd_gym.runtime import instance, service
from pd_gym.sandbox import box
from pd_gym.sandbox.backend import Limits
from tests.security.memo import FAIL, GOLD_FILES, PASS

pytestmark = pytest.mark.integration

MB = 1 << 20
LIMITS = Limits(processes=48, memory=128 * MB, disk=8 * MB)

EXCEED_PROCESSES = f"""
import subprocess
for _ in range({2 * LIMITS.processes}):
    subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
"""
EXCEED_MEMORY = f"import time\nbuffer = b'x' * {2 * LIMITS.memory}\ntime.sleep(600)\n"
EXCEED_DISK = f"Path('/app/static/big').write_bytes(bytes({2 * LIMITS.disk}))\n"
HANG_SERVER = "import time\ndef listed(): time.sleep(600)\n"
BREAK_SANDBOX = "import resource; resource.prlimit(1, resource.RLIMIT_AS, (1, 1))"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(box, "Limits", lambda: LIMITS)


def run_beside_gold_episodes(start_agent, function):
    """Run `function` while up to three gold episodes are graded."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(function)
        for _ in range(3):
            gold_agent = start_agent()
            gold_agent.write_gold_files()
            assert gold_agent.submit_episode() == PASS
            if future.done():
                break
        future.result()


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        ({"server_suffix": EXCEED_PROCESSES}, "Resource temporarily unavailable"),
        ({"server_suffix": EXCEED_MEMORY}, "memory is limited"),
        ({"server_suffix": EXCEED_DISK}, "No space left"),
        ({"server_suffix": HANG_SERVER}, "still waiting"),
        ({"page_suffix": "while (true);"}, "did not settle"),
    ],
    ids=["processes", "memory", "disk", "hung server", "frozen page"],
)
def test_app_that_exceeds_limit_fails(start_agent, monkeypatch, code, expected_text):
    monkeypatch.setattr(tab, "DEADLINE", 3)
    agent = start_agent()
    agent.write_gold_files(**code)

    def run_and_submit():
        page = agent.call_browser()
        assert page.startswith("error") and expected_text in page
        agent.run_bash("rm -f static/big")
        assert agent.submit_episode() == FAIL
        assert expected_text in agent.failure_reason

    run_beside_gold_episodes(start_agent, run_and_submit)


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        (EXCEED_PROCESSES, "Resource temporarily"),
        (EXCEED_MEMORY, "memory is limited"),
        (EXCEED_DISK, "No space left"),
    ],
    ids=["processes", "memory", "disk"],
)
def test_limit_exceeded_in_shell_at_submit_fails(start_agent, code, expected_text):
    agent = start_agent()
    agent.write_file("notes.py", GOLD_FILES["notes.py"])
    agent.write_file("/tmp/exceed.py", f"from pathlib import Path\n{code}")

    def run_and_submit():
        assert expected_text in agent.run_bash("python /tmp/exceed.py")
        assert agent.submit_episode() == FAIL

    run_beside_gold_episodes(start_agent, run_and_submit)


def test_server_that_never_listens_fails(start_agent, monkeypatch):
    monkeypatch.setattr(service, "START_DEADLINE", 2)
    agent = start_agent()
    agent.write_gold_files(server_suffix="import time; time.sleep(600)")
    assert agent.submit_episode() == FAIL
    assert "did not open port" in agent.failure_reason


def test_slow_app_fails_at_replay_timeout(start_agent, monkeypatch):
    """Without this timeout, grading could last until its caller times out."""
    monkeypatch.setattr(tab, "DEADLINE", 600)
    monkeypatch.setattr(faults, "REPLAY_DEADLINE", 3)
    agent = start_agent()
    agent.write_gold_files(server_suffix=HANG_SERVER)
    assert agent.submit_episode() == FAIL
    assert "replay took more than 3 s" in agent.failure_reason


def test_sandbox_crash_restarts_workspace_and_fails_grading(start_agent):
    agent = start_agent()
    agent.write_gold_files()
    print_large_output = "print('x' * (4 << 20))"
    for _ in range(3):
        output = agent.run_bash(
            f'python -c "{BREAK_SANDBOX}; {print_large_output}"; head -c 4M /dev/zero > notes.py'
        )
        assert "The sandbox starts again" in output
    assert "canary" in agent("view", path="notes.py")
    agent.write_gold_files(server_suffix=f"{BREAK_SANDBOX}\nwhile True: {print_large_output}\n")
    assert agent.submit_episode() == FAIL
    assert "the sandbox ended" in agent.failure_reason


def test_edit_limit_applies_across_restarts(start_agent, monkeypatch):
    for module in (instance, workspace):
        monkeypatch.setattr(module, "MAX_EDIT_BYTES", 3 * MB)
    agent = start_agent()
    for index in range(5):
        output = agent.run_bash(f"head -c 2M /dev/zero > static/{index}")
        assert ("is graded until" in output) == (index > 0)
        crash_command = f'python -c "{BREAK_SANDBOX}"; head -c 2M /dev/zero > static/{index}'
        assert "The sandbox starts again" in agent.run_bash(crash_command)
    assert agent.submit_episode() == FAIL


def test_unreadable_and_non_utf8_paths_are_handled(start_agent):
    agent = start_agent()
    assert agent.run_bash(r"echo > $'static/\xff'; echo > $'\xfe'").encode()
    assert b"static/" in agent("view", path="static").encode()
    assert "is graded until" in agent.run_bash("mkdir static/locked; chmod 0 static/locked")
    assert agent.submit_episode() == FAIL


def test_internal_tool_exception_is_error_observation(start_agent, monkeypatch, caplog):
    agent = start_agent()
    assert agent.call_browser("current", "observe", "9" * 5000).startswith("error")
    monkeypatch.setattr(windows.pagination, "format_page", lambda *_: {}["a secret"])
    page = agent.call_browser("reference")
    assert page.startswith("error") and "a secret" not in page and "a secret" in caplog.text
    assert agent.submit_episode() == FAIL
