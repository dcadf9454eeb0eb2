"""A policy that blocks until a test releases it, and a `pd-gym eval` process that runs it."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import psutil

from pd_gym.rollout.folder import Folder

T = TypeVar("T")

_POLICY_SOURCE_TEMPLATE = """
import asyncio, os, pathlib, uuid
from pd_gym.policies.baselines.oracle import generate_edit_calls

CONTROL_DIRECTORY = pathlib.Path({control_directory!r})

class BlockingPolicy:
    async def play(self, episode):
        for action in generate_edit_calls(episode.grader.initial_files, episode.grader.gold_files):
            await episode.step(action)
        marker = CONTROL_DIRECTORY / f"{{os.getpid()}}-{{uuid.uuid4().hex}}.marker"
        marker.touch()
        while marker.exists() and not (CONTROL_DIRECTORY / "open").exists():
            await asyncio.sleep(0.02)
"""


def wait_until(predicate: Callable[[], T]) -> T:
    """Poll `predicate` and return its first truthy value. The timeout only prevents a hang."""
    deadline = time.monotonic() + 180
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was still false after 180 s"
        time.sleep(0.05)
    return value


def get_process_tree(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def filter_running_processes(processes: list[psutil.Process]) -> list[psutil.Process]:
    def is_running(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_running(process)]


def kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class BlockingPolicyRun:
    def __init__(self, control_directory: Path) -> None:
        (control_directory / "blocking_policy.py").write_text(
            _POLICY_SOURCE_TEMPLATE.format(control_directory=str(control_directory))
        )
        self.control_directory = control_directory
        self.run_directory = Folder(control_directory / "run")
        self.drivers: list[subprocess.Popen[str]] = []

    def start_driver(
        self, *options: str, env: dict[str, str] | None = None
    ) -> subprocess.Popen[str]:
        command = [
            sys.executable,
            "-m",
            "pd_gym.cli",
            "eval",
            "--policy",
            "blocking_policy:BlockingPolicy",
        ]
        command += ["--app", "lamps", "--out", "run", *options]
        pipe_options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        driver = subprocess.Popen(
            command, cwd=self.control_directory, env=env, start_new_session=True, **pipe_options
        )
        self.drivers.append(driver)
        return driver

    def get_blocked_episodes(self) -> dict[Path, int]:
        """Return the worker's process id for the marker file of each blocked episode."""
        driver = self.drivers[-1]
        assert driver.poll() is None, driver.communicate()[0]
        return {
            path: int(path.name.split("-")[0]) for path in self.control_directory.glob("*.marker")
        }

    def release_all_episodes(self) -> None:
        (self.control_directory / "open").touch()

    def close(self) -> None:
        for driver in self.drivers:
            if driver.poll() is None:
                kill_processes(get_process_tree(driver.pid))
            driver.wait()
            driver.stdout.close()
