"""`pd-gym app check kanban`, which replays the app's deepest trace, in Docker and as non-root."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import pd_gym
from pd_gym.sandbox import interpreters
from pd_gym.sandbox.backend import HOST_PYTHON_VERSION
from pd_gym.spec import catalog

pytestmark = pytest.mark.integration

CHECK_ARGUMENTS = ["-m", "pd_gym.cli", "app", "check", "kanban"]
SUCCESS_LINE = "ok    replays its deepest trace"
UNPRIVILEGED_UID = 54321


def test_kanban_replays_in_docker(docker_client):
    result = subprocess.run(
        [sys.executable, *CHECK_ARGUMENTS, "--sandbox", "docker"], capture_output=True, text=True
    )
    assert result.returncode == 0 and SUCCESS_LINE in result.stdout, result.stdout + result.stderr
    assert docker_client.volumes.list(filters={"name": "pd_gym-kanban-"})


def has_sandboxed_renderer(parent_pid):
    """Return whether a renderer has a separate user namespace, as Chromium's sandbox creates."""
    with contextlib.suppress(psutil.Error, OSError):
        for child in psutil.Process(parent_pid).children(recursive=True):
            if "--type=renderer" in " ".join(child.cmdline()):
                return os.readlink(f"/proc/{child.pid}/ns/user") != os.readlink(
                    "/proc/self/ns/user"
                )
    return False


def test_kanban_replays_as_non_root_with_chromium_sandbox():
    python_prefix = interpreters.ensure_python_prefix(HOST_PYTHON_VERSION)
    user_options = (
        {}
        if os.geteuid()
        else {"user": UNPRIVILEGED_UID, "group": UNPRIVILEGED_UID, "extra_groups": []}
    )
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        shutil.copytree(Path(pd_gym.__file__).parent, home / "pd_gym")
        shutil.copytree(catalog.get_app("kanban").directory, home / "envs/kanban")
        if user_options:
            os.chown(home, UNPRIVILEGED_UID, UNPRIVILEGED_UID)
        env = {
            "HOME": name,
            "TMPDIR": name,
            "PATH": os.defpath,
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "LD_LIBRARY_PATH": str(python_prefix / "libpython"),
        }
        is_sandboxed = False
        with (home / "log").open("w") as log:
            command = [python_prefix / "bin/python3", *CHECK_ARGUMENTS]
            process = subprocess.Popen(
                command, cwd=home, env=env, stdout=log, stderr=log, **user_options
            )
        while process.poll() is None:
            is_sandboxed = is_sandboxed or has_sandboxed_renderer(process.pid)
            time.sleep(0.1)
        output = (home / "log").read_text()
    assert process.returncode == 0 and SUCCESS_LINE in output, output
    assert is_sandboxed
