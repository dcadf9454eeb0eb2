"""The commands `tasks`, `gold`, `grade` and `play`, run as subprocesses."""

import json
import subprocess
import sys

import pytest

from pd_gym.runtime.install.source import read_tree, write_tree
from tests.gym.agent import FIX_TICK_ACTION
from tests.replay.pantry import create_task_grader

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]


def run_cli(*arguments, stdin=b"", status=0):
    command = [sys.executable, "-m", "pd_gym.cli", *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_tasks_prints_json_and_rows():
    assert parse_json_lines(run_cli("tasks", "--app", "pantry", "--depth", "2-8", "--json")) == [
        {
            "id": "pantry.all",
            "app": "pantry",
            "kind": "cumulative",
            "scope": "logic",
            "depth": 3,
            "lineage": ["add", "tick", "raise", "remove"],
            "targets": ["add", "tick", "remove"],
            "statement": "Mend add and tick and remove.",
        }
    ]
    rows = run_cli("tasks", "--app", "pantry").stdout.decode().splitlines()
    assert len(rows) == 4 and rows[0].split() == ["pantry.add", "atomic", "depth", "1"]


def test_gold_applies_with_git_and_passes_as_a_patch(tmp_path):
    grader, gold = create_task_grader("pantry.all"), run_cli("gold", "pantry.all").stdout
    write_tree(grader.initial_files, workspace := tmp_path / "work")
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    subprocess.run(["git", "apply"], input=gold, cwd=workspace, check=True)
    assert read_tree(workspace) == grader.installed_app.source != grader.initial_files
    for content in (gold, b"\xef\xbb\xbf" + gold.replace(b"\n", b"\r\n")):
        (patch := tmp_path / "gold.diff").write_bytes(content)
        (verdict,) = parse_json_lines(run_cli("grade", "pantry.all", "--patch", patch, "--json"))
        assert (verdict["outcome"], verdict["reward"], verdict["chain"]) == ("pass", 1, 1)
        assert "seconds" in verdict


def test_grade_prints_the_failing_step():
    summary_line, failure_line = (
        run_cli("grade", "pantry.tick", "--masked", status=1).stdout.decode().splitlines()
    )
    assert summary_line.startswith("fail  reward 0  chain 0") and failure_line.startswith(
        "at tick, step 1: "
    )
    assert run_cli("grade", "pantry.add", "--gold").stdout.startswith(b"pass  reward 1  chain 1")


def test_play_tolerates_malformed_input_and_submits_at_eof():
    lines = ["\ufeff" + json.dumps(FIX_TICK_ACTION), "", "oops", ""]
    start, edit, invalid, end = parse_json_lines(
        run_cli("play", "pantry.tick", stdin="\r\n".join(lines).encode())
    )
    assert start["text"] == "Mend tick."
    assert {"browser", "submit"} <= {tool["function"]["name"] for tool in start["tools"]}
    assert edit["text"].startswith("Edited server.py")
    assert invalid["text"].startswith("error: the action is not JSON") and not invalid["terminated"]
    assert end == {
        "text": "Submitted.",
        "reward": 1,
        "terminated": True,
        "truncated": False,
        "outcome": "pass",
        "chain": 1,
        "stop_reason": "submit",
    }


def test_play_stops_at_the_step_limit():
    _, end = parse_json_lines(
        run_cli("play", "pantry.tick", "--max-steps", 1, stdin=b'{"name": "view"}\n' * 3)
    )
    assert (end["outcome"], end["stop_reason"]) == ("fail", "steps")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("gold pantry.tik", "unknown task 'pantry.tik'; the nearest is 'pantry.tick'"),
        ("play pantry.tick --reward papr", "the nearest is 'paper'"),
        ("tasks --app pantri", "unknown app 'pantri'; the nearest is 'pantry'"),
        ("tasks --app pantry --depth 9", "no task has depth 9; the nearest is 3"),
        ("tasks --app pantry --suite BAD.TOML", "BAD.TOML: No such file"),
        ("app new x --pypi flask", "give pypi as name==version, not 'flask'"),
        ("tasks --depth deep", "--depth takes a number or a range"),
        (
            "tasks --app pantry --suite bad.toml",
            "bad.toml: unknown key 'aps'; the nearest is 'apps'",
        ),
        ("grade pantry.add --gold --reward broken.toml", "broken.toml: Invalid value (at line 1"),
        ("grade pantry.add --gold --masked", "give one of --gold, --masked and --patch"),
        ("grade pantry.add --patch bad.toml", "not a unified diff"),
        ("grade pantry.add --patch none.diff", "none.diff: No such file"),
        ("audit pantry --out bad.toml/audit", "Not a directory"),
        ("eval --app pantry --out run --policy openai:m --base-url http://[", "needs --base-url"),
    ],
)
def test_invalid_input_prints_one_error_line(tmp_path, monkeypatch, command, expected_message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.toml").write_text("aps = []\n")
    (tmp_path / "broken.toml").write_text("guards = yes\n")
    result = run_cli(*command.split(), status=2)
    (line,) = result.stderr.decode().splitlines()
    assert line.startswith("pd-gym: ") and expected_message in line and not result.stdout
