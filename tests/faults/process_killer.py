"""Helpers that find a process's browsers and sandboxes, and kill them at a chosen request."""

import contextlib
from collections.abc import Callable

import psutil
import pytest

from pd_gym.browser.cdp import CdpConnection
from pd_gym.sandbox.channel import Channel


def _filter_by_command_line(
    substring: str, processes: list[psutil.Process]
) -> list[psutil.Process]:
    matches = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if substring in " ".join(process.cmdline()):
                matches.append(process)
    return matches


def _find_chromium_processes(owner_pid: int | None, substring: str) -> list[psutil.Process]:
    matches = []
    for child in _filter_by_command_line(
        "--remote-debugging-pipe", psutil.Process(owner_pid).children()
    ):
        with contextlib.suppress(psutil.Error):
            matches += _filter_by_command_line(substring, [child, *child.children(recursive=True)])
    return matches


def find_browser_processes(owner_pid: int | None = None) -> list[psutil.Process]:
    """Return the main browser processes, without their children and wrapper scripts."""
    matches = _find_chromium_processes(owner_pid, "--remote-debugging-pipe")
    helper_processes = (
        _filter_by_command_line("/bin/sh ", matches)
        + _filter_by_command_line("sh -c ", matches)
        + _filter_by_command_line("--type=", matches)
    )
    return [process for process in matches if process not in helper_processes]


def find_renderer_processes() -> list[psutil.Process]:
    return _find_chromium_processes(None, "--type=renderer")


def find_sandbox_processes(owner_pid: int | None = None) -> list[psutil.Process]:
    return _filter_by_command_line("--as-pid-1", psutil.Process(owner_pid).children())


def kill_processes(processes: list[psutil.Process]) -> int:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return len(processes)


class ProcessKiller:
    """A fault injector that counts browser and sandbox requests, so that load has no effect."""

    def __init__(self, monkeypatch: pytest.MonkeyPatch) -> None:
        self.request_count = self.killed_count = 0
        self._request_threshold, self._find_processes = 0, list
        for cls, name in ((CdpConnection, "send_command"), (Channel, "open_stream")):
            monkeypatch.setattr(cls, name, self._wrap_request_method(getattr(cls, name)))

    def schedule_kill(
        self, find_processes: Callable[[], list[psutil.Process]], request_count: int
    ) -> None:
        """Kill once, after `request_count` more requests, as soon as a process is found."""
        self._find_processes = find_processes
        self._request_threshold = self.request_count + request_count
        self.killed_count = 0

    def _wrap_request_method(self, method: Callable) -> Callable:
        def count_and_send(*arguments, **keywords):
            self.request_count += 1
            if self.request_count > self._request_threshold and not self.killed_count:
                self.killed_count = kill_processes(self._find_processes())
            return method(*arguments, **keywords)

        return count_and_send
