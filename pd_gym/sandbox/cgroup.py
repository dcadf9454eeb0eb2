"""A cgroup for each bubblewrap sandbox, with a memory limit and an equal CPU weight.

Cgroups are created only under the one in which pd_gym was started. If the kernel denies an
operation, the sandbox runs without that limit, and only its watchdog restricts it.
"""

import contextlib
import errno
import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from pd_gym.concurrency import ProcessLocal
from pd_gym.sandbox import ownership

_CONTROLLERS = ("memory", "cpu")
_HOST_CGROUP_NAME = "pd_gym-host"
"""The leaf into which pd_gym moves: a v2 cgroup cannot have both processes and limited children."""


def find_process_cgroups(proc_directory: Path = Path("/proc/self")) -> dict[str, Path]:
    """Return the process's cgroup directory for each v1 controller, and under "" for v2."""
    memberships = (
        line.split(":", 2) for line in (proc_directory / "cgroup").read_text().splitlines()
    )
    paths = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
    directories: dict[str, Path] = {}
    for line in (proc_directory / "mountinfo").read_text().splitlines():
        root, mount_point = line.split()[3:5]
        filesystem_type, *_, options = line.partition(" - ")[2].split()
        for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(filesystem_type, []):
            if name in paths and paths[name].is_relative_to(root) and ".." not in paths[name].parts:
                directories.setdefault(name, mount_point / paths[name].relative_to(root))
    return directories


def _delegate_controllers(process_cgroup: Path) -> dict[str, Path]:
    """Enable controllers for the children of a v2 cgroup. Move only pd_gym's processes."""
    directory = (
        process_cgroup.parent if process_cgroup.name == _HOST_CGROUP_NAME else process_cgroup
    )
    available_controllers = (directory / "cgroup.controllers").read_text().split()
    controllers = [name for name in _CONTROLLERS if name in available_controllers]
    subtree_control = directory / "cgroup.subtree_control"
    if "memory" in controllers and "memory" not in subtree_control.read_text().split():
        member_pids = set(map(int, (directory / "cgroup.procs").read_text().split()))
        if member_pids <= {os.getpid(), *(child.pid for child in psutil.Process().children(True))}:
            (directory / _HOST_CGROUP_NAME).mkdir(exist_ok=True)
            for pid in member_pids:
                (directory / _HOST_CGROUP_NAME / "cgroup.procs").write_text(str(pid))
            subtree_control.write_text(" ".join(f"+{name}" for name in controllers))
    enabled_controllers = subtree_control.read_text().replace("+", "").split()
    return {name: directory for name in controllers if name in enabled_controllers}


def find_parents(proc_directory: Path = Path("/proc/self")) -> dict[str, Path]:
    """Return, for each usable controller, the directory in which to create cgroups."""
    directories: dict[str, Path] = {}
    with contextlib.suppress(OSError):
        cgroups = find_process_cgroups(proc_directory)
        directories = {name: cgroups[name] for name in _CONTROLLERS if name in cgroups}
        if "" in cgroups:
            directories |= _delegate_controllers(cgroups[""])
    return {
        name: directory for name, directory in directories.items() if os.access(directory, os.W_OK)
    }


@ProcessLocal
def get_parents() -> dict[str, Path]:
    """Return `find_parents()`, after removing the cgroups that killed processes left there."""
    directories = find_parents()
    for parent in set(directories.values()):
        for directory in parent.iterdir():
            if ownership.is_orphan(directory.name):
                _remove_cgroup(directory)
    return directories


def _remove_cgroup(directory: Path) -> None:
    """Remove a cgroup. Retry on EBUSY, which lasts until its killed processes have exited."""
    for _ in range(200):
        try:
            directory.rmdir()
        except OSError as error:
            if error.errno == errno.EBUSY:
                time.sleep(0.005)
                continue
        return


def _write_control_file(path: Path, value: int) -> None:
    with contextlib.suppress(OSError):
        path.write_text(str(value))


class ControlGroup:
    """A new cgroup. Each has the same CPU weight, regardless of its process count."""

    def __init__(self, parents: Mapping[str, Path], max_memory_bytes: int) -> None:
        name = f"{ownership.get_owner_label()}-{secrets.token_hex(4)}"
        self._directories = {parent / name for parent in parents.values()}
        self.oom_counter_path: Path | None = None
        """A file whose `oom_kill` line counts the processes that the kernel killed."""
        for directory in self._directories:
            with contextlib.suppress(OSError):
                directory.mkdir()
                directory.chmod(0o755)  # Override the umask: root's sandboxes run as another user.
        if "memory" in parents:
            self._set_memory_limit(parents["memory"] / name, max_memory_bytes)

    def _set_memory_limit(self, directory: Path, max_memory_bytes: int) -> None:
        if (directory.parent / "cgroup.controllers").exists():
            _write_control_file(directory / "memory.max", max_memory_bytes)
            _write_control_file(directory / "memory.swap.max", 0)
            self.oom_counter_path = directory / "memory.events"
        else:
            _write_control_file(directory / "memory.limit_in_bytes", max_memory_bytes)
            _write_control_file(directory / "memory.memsw.limit_in_bytes", max_memory_bytes)
            self.oom_counter_path = directory / "memory.oom_control"

    def add_process(self, pid: int) -> None:
        for directory in self._directories:
            _write_control_file(directory / "cgroup.procs", pid)

    def remove_directories(self) -> None:
        for directory in self._directories:
            _remove_cgroup(directory)
