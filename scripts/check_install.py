"""The assertions of check_install.sh, run in the installed environment after the smoke suite."""

import importlib.metadata
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pd_gym
from pd_gym.spec import catalog


def measure_cpu_seconds(*command: str) -> float:
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


assert os.getuid() != 0 and Path(pd_gym.__file__).is_relative_to(sys.prefix)
assert "torch" not in {package.name for package in importlib.metadata.distributions()}
records = [json.loads(line) for line in Path("run/episodes.jsonl").read_text().splitlines()]
assert [record["outcome"] for record in records] == ["pass"] * len(catalog.tasks(suite="smoke"))
import_cpu_seconds = min(measure_cpu_seconds("python", "-c", "import pd_gym") for _ in range(3))
help_cpu_seconds = min(measure_cpu_seconds("pd-gym", "--help") for _ in range(3))
print(
    f"{sys.argv[1]}, Python {platform.python_version()}: {len(records)} passed, no torch; "
    f"CPU seconds for import {import_cpu_seconds:.2f}, for --help {help_cpu_seconds:.2f}"
)
assert max(import_cpu_seconds, help_cpu_seconds) < 0.5
