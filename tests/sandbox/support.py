"""Helpers that drive sandboxes from synchronous tests."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from pd_gym import cache
from pd_gym.sandbox.backend import Limits, Runtime
from pd_gym.sandbox.box import CommandResult, Sandbox
from tests.engine_support import run_coroutine

MB = 1 << 20
LIMITS = Limits(processes=32, memory=96 * MB, disk=4 * MB)


def create_test_runtime() -> Runtime:
    def populate_runtime(directory: Path) -> None:
        (directory / "runtime/node_modules").mkdir(parents=True)
        (directory / "runtime/node_modules/left-pad.js").write_text("pad\n")

    return Runtime(cache.ensure_entry("tools/sandbox-tests-1", populate_runtime) / "runtime")


@contextlib.contextmanager
def open_sandbox(backend_name: str) -> Iterator[Sandbox]:
    sandbox = run_coroutine(Sandbox.start(backend_name, create_test_runtime(), LIMITS))
    try:
        yield sandbox
    finally:
        run_coroutine(sandbox.close())


def run_bash(sandbox: Sandbox, script: str, timeout: float = 120) -> CommandResult:
    return run_coroutine(sandbox.run_command(["bash", "-c", script], {}, timeout))


def run_python(sandbox: Sandbox, code: str) -> CommandResult:
    return run_coroutine(sandbox.run_command(["python3", "-c", code], {}, 120))


def wait_until(predicate: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_process_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def find_supervisor_process(backend_name: str, owner_pid: int, request) -> psutil.Process:
    """Return process 1 of the newest sandbox of `owner_pid`, in the host's pid namespace."""
    if backend_name == "docker":
        containers = request.getfixturevalue("docker_client").containers.list(ignore_removed=True)
        newest = next(
            container
            for container in containers
            if container.labels["pd_gym"].endswith(f"-{owner_pid}")
        )
        return psutil.Process(newest.attrs["State"]["Pid"])
    bwrap_processes = [
        child for child in psutil.Process(owner_pid).children() if child.name() == "bwrap"
    ]
    return max(bwrap_processes, key=lambda child: (child.create_time(), child.pid)).children()[0]


@contextlib.contextmanager
def spawn_python_process(code: str) -> Iterator[subprocess.Popen[str]]:
    """Run `code` with this module's names imported. It must exit at EOF on its stdin."""
    prelude = f"import os, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
    prelude += "from tests.sandbox.support import *\n"
    command = [sys.executable, "-u", "-c", prelude + code]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        yield child
