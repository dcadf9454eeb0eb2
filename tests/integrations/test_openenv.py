"""`pd-gym openenv`, tested with OpenEnv's client. Both run in .venvs/openenv."""

import json
import os
import signal
import subprocess
from pathlib import Path

import httpx2
import pytest

from pd_gym.browser.chromium import find_chromium_executable
from tests.docs.markdown_examples import read_code_blocks, read_documented_commands
from tests.policies.malformed_output import MALFORMED_ARGUMENTS

from .support import (
    AUTH_HEADERS,
    AUTH_TOKEN,
    GOLD_ACTIONS,
    PD_GYM_COMMAND,
    SUBMIT_ACTION,
    TIMEOUT_SECONDS,
    get_venv_executable,
    run_server,
)

pytestmark = pytest.mark.integration

TICK_RESET = {"task": "pantry.tick"}
MALFORMED_ACTIONS = [
    *(f'{{"name": "view", "arguments": {text}}}' for text in MALFORMED_ARGUMENTS.values()),
    '{"name": "\\ud800"}',
    '{"metadata": 1, "type": []}',
    "[]",
]
RAW_FRAMES = [
    json.dumps({"type": "reset", "data": TICK_RESET}),
    *(f'{{"type": "step", "data": {action}}}' for action in MALFORMED_ACTIONS),
    json.dumps({"type": "step", "data": SUBMIT_ACTION}),
]


def build_plan(reset, actions=(), headers=AUTH_HEADERS):
    return {"reset": reset, "actions": actions, "headers": headers}


@pytest.fixture(scope="module")
def results(pantry_directory, tmp_path_factory):
    """One server and one client, since each is slow to import. The browser is broken at first."""
    directory = tmp_path_factory.mktemp("openenv")
    (failure_flag_path := directory / "broken").touch()
    (browser := directory / "browser").write_text(
        f'#!/bin/sh\n[ ! -e {failure_flag_path} ] && exec {find_chromium_executable()} "$@"\n'
    )
    browser.chmod(0o755)
    concurrent_plans = {
        "gold": build_plan(TICK_RESET, GOLD_ACTIONS),
        "empty": build_plan(TICK_RESET, [SUBMIT_ACTION]),
        "malformed": build_plan(
            TICK_RESET, [{"tool": "view"}, {"name": "view", "arguments": "{}"}]
        ),
        "screenshot": build_plan(
            TICK_RESET, [{"name": "browser", "arguments": {"target": "current"}}]
        ),
        "seeded": build_plan({"seed": 5}),
        "same seed": build_plan({"seed": 5}),
        "not served": build_plan({"task": "pantry.all"}),
        "no token": build_plan(TICK_RESET, headers={}),
    }
    (suite := directory / "two.toml").write_text('tasks = ["pantry.tick", "pantry.add"]')
    (arguments,) = read_documented_commands("integrations.md", "openenv")
    command = [
        get_venv_executable("openenv", "pd-gym"),
        *arguments,
        "--suite",
        suite,
        "--screenshots",
    ]
    (example,) = (
        code for code in read_code_blocks("integrations.md", "python") if "openenv" in code
    )
    env = {"PD_GYM_PATH": str(pantry_directory.parent), "PD_GYM_CHROMIUM": str(browser)}
    with run_server(command, **env) as (server, url):
        client_input = {
            "url": url,
            "failure_flag_path": str(failure_flag_path),
            "fault_plan": build_plan(TICK_RESET, GOLD_ACTIONS),
            "raw_plan": {"headers": AUTH_HEADERS, "frames": RAW_FRAMES},
            "concurrent_plans": concurrent_plans,
        }
        client = [get_venv_executable("openenv"), Path(__file__).with_name("openenv_client.py")]
        *example_output, result_line = subprocess.check_output(
            [*client, example],
            input=json.dumps(client_input).encode(),
            env={**os.environ, "GYM_URL": url, "PD_GYM_TOKEN": AUTH_TOKEN},
            timeout=TIMEOUT_SECONDS,
        ).splitlines()
        with httpx2.Client(base_url=url, trust_env=False) as http:
            statuses = [http.get(path).status_code for path in ("/health", "/schema")]
            statuses += [http.get("/schema", headers=AUTH_HEADERS).status_code]
            statuses += [
                http.post("/step", headers=AUTH_HEADERS, json={"action": SUBMIT_ACTION}).status_code
            ]
        server.send_signal(signal.SIGINT)
        exit_state = server.wait(TIMEOUT_SECONDS), server.stderr.read().strip()
    return {
        **json.loads(result_line),
        "statuses": statuses,
        "exit_state": exit_state,
        "example": example_output,
    }


@pytest.mark.parametrize(
    ("name", "outcome", "reward"),
    [("gold", "pass", 1), ("empty", "fail", 0), ("fault", "ungraded", None)],
)
def test_reward_matches_outcome(results, name, outcome, reward):
    start, *steps, end = results[name]["observations"]
    assert start["text"] == "Mend tick."
    assert {"browser", "submit"} <= {tool["function"]["name"] for tool in start["tools"]}
    assert all((step["reward"], step["done"]) == (0, False) for step in steps)
    assert (end["outcome"], end["reward"], end["done"]) == (outcome, reward, True)


def test_malformed_call_costs_one_step(results):
    _, invalid, valid = results["malformed"]["observations"]
    assert invalid["error"] and "server.py" in valid["text"]
    assert results["malformed"]["state"]["step_count"] == 2


def test_malformed_frames_give_error_observations(results):
    _, *steps, end = (response["data"] for response in results["raw"])
    assert [step["observation"]["error"] for step in steps] == [True] * len(MALFORMED_ACTIONS)
    assert (end["observation"]["outcome"], end["reward"]) == ("fail", 0)


def test_browser_result_includes_screenshot(results):
    start, observation = results["screenshot"]["observations"]
    assert start["screenshots"] == {}
    assert observation["screenshots"]["current"].startswith("data:image/jpeg;base64,/9j/")


def test_seed_selects_only_served_tasks(results):
    task_id = results["seeded"]["state"]["task"]
    assert task_id == results["same seed"]["state"]["task"] and task_id.startswith("pantry.")
    assert "unknown task of this server 'pantry.all'" in results["not served"]["error"]


def test_only_health_endpoint_needs_no_token(results):
    assert "403" in results["no token"]["error"]
    assert results["statuses"] == [200, 401, 200, 400]


def test_documented_example_runs(results):
    assert results["example"][-1] == b"0.0 fail"


def test_sigint_exits_cleanly(results):
    assert results["exit_state"] == (130, "")


def test_missing_extra_is_reported(pantry):
    process = subprocess.run([*PD_GYM_COMMAND, "openenv"], capture_output=True, text=True)
    assert process.returncode == 2 and "needs the extra [openenv]" in process.stderr
