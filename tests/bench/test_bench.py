"""Runs scripts/bench.py on its smallest budget, and checks its output but no duration."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROW_NAMES = (
    "step step_screenshot reset grade_pass grade_default grade_all_guards grade_pass_published "
    "grade_fail edit episodes_per_cpu"
)

pytestmark = [pytest.mark.integration, pytest.mark.slow]


def test_benchmark_writes_every_row(tmp_path):
    output_directory = tmp_path / "bench"
    output_directory.mkdir()
    for name in ("browsergym", "tokenizer.json"):  # `make test-slow` has set these up.
        (output_directory / name).symlink_to(ROOT / "runs/bench" / name)
    # This seed draws a short task for which a failing mutant exists.
    budget = shlex.split("--apps kanban --cases 1 --rounds 1 --actions 20 --leaves 1 --seed 2")
    files = ["--folder", output_directory, "--json", tmp_path / "rows.json"]
    command = [sys.executable, ROOT / "scripts/bench.py", "--parts", "versus", *budget, *files]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "\nmissed: " in process.stdout, process.stderr
    assert (process.returncode == 0) == process.stdout.endswith("missed: nothing\n")
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [row.pop("name") for row in rows] == ROW_NAMES.split()
    (draw,) = json.loads((output_directory / "draw.json").read_text())
    summary = {row["name"]: row for row in json.loads((output_directory / "rows.json").read_text())}
    assert summary["grade_default"]["baseline is"] == "estimated"
    assert summary["grade_all_guards"]["target"] is None
    assert summary["grade_all_guards"]["baseline"] == summary["grade_default"]["baseline"]
    has_guard_cost = (
        summary["grade_default"]["baseline mean"] > summary["grade_pass"]["baseline mean"]
    )
    assert has_guard_cost == bool(draw["timed guard actions"])
    *times, rate = rows
    assert rate["ratio"] == pytest.approx(rate["ours"] / rate["baseline"])
    for row in times:
        assert row == {**row, "ratio": pytest.approx(row["baseline"] / row["ours"])}
        assert len(row) == 3
