"""Helpers that run `pd-gym` as a server, from this environment or from that of an extra."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.gym.agent import FIX_TICK_ACTION, SUBMIT_ACTION

REPOSITORY_ROOT = Path(__file__).parents[2]
PD_GYM_COMMAND = [sys.executable, "-m", "pd_gym.cli"]
AUTH_TOKEN = "a-token-for-the-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {AUTH_TOKEN}"}
GOLD_ACTIONS = [FIX_TICK_ACTION, SUBMIT_ACTION]
TIMEOUT_SECONDS = 600


def get_venv_executable(extra: str, name: str = "python") -> str:
    path = REPOSITORY_ROOT / ".venvs" / extra / "bin" / name
    assert path.exists(), "scripts/setup.sh --test creates this environment"
    return str(path)


@contextlib.contextmanager
def run_server(command, **env):
    """Yield the server's process and its URL."""
    env = {**os.environ, "PD_GYM_TOKEN": AUTH_TOKEN, **env}
    with subprocess.Popen(
        [*map(str, command), "--port", "0"], env=env, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            stderr = ""
            while not (match := re.search(r"serving .* at (\S+)\n", stderr)):
                stderr += (line := server.stderr.readline())
                assert line, stderr
            yield server, match[1]
        finally:
            server.kill()
