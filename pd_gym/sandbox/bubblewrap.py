"""The bubblewrap sandbox: new namespaces that share the host's system programs."""

import asyncio
import atexit
import functools
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from pd_gym import cache
from pd_gym.concurrency import start_background_task
from pd_gym.errors import CrashError, SetupError, SetupErrorCode, UserError
from pd_gym.sandbox import cgroup, interpreters
from pd_gym.sandbox.backend import (
    BASE_ENV,
    GROUP_ENTRY,
    PASSWD_ENTRY,
    SANDBOX_UID,
    Limits,
    Runtime,
    build_start_error,
)
from pd_gym.sandbox.socket_stream import SocketStream
from pd_gym.spec import catalog

_NOBODY_UID = 65534
_OOM_COUNTER_PATH = "/sys/fs/cgroup/memory.events"
"""The file from which the watchdog reads the kernel's count of OOM kills."""
_SYSTEM_DIRECTORIES = ("bin", "sbin", "lib", "lib64", "libexec", "share", "include")
_PACKAGE_DIRECTORY_PATTERNS = (
    "lib*/python3*/*-packages",
    "lib/node_modules",
    "share/nodejs",
    "share/javascript",
)
_ETC_FILES = {
    "passwd": PASSWD_ENTRY,
    "group": GROUP_ENTRY,
    "hosts": "127.0.0.1 localhost sandbox\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}


def _build_system_mounts(hidden_paths: tuple[Path, ...]) -> list[str]:
    """Return mount options for the system directories, except where an app or pd_gym may be."""
    system_directories = [
        Path("/usr", name) for name in _SYSTEM_DIRECTORIES if Path("/usr", name).is_dir()
    ]
    arguments = [
        part for path in system_directories for part in ("--ro-bind", str(path), str(path))
    ]
    for name in ("bin", "sbin", "lib", "lib64"):
        path = Path("/", name)
        is_symlink = path.is_symlink()
        arguments += (
            ["--symlink", os.readlink(path)] if is_symlink else ["--ro-bind-try", str(path)]
        )
        arguments.append(str(path))
    for path in hidden_paths:
        if path.parts[1] in _SYSTEM_DIRECTORIES or set(system_directories).intersection(
            path.parents
        ):
            arguments += ["--ro-bind", "/dev/null", str(path)]
    private_directories = [
        catalog.DATA_DIRECTORY,
        *catalog.get_user_directories(),
        cache.get_cache_directory(),
        Path(sys.prefix),
    ]
    private_directories += [
        path for pattern in _PACKAGE_DIRECTORY_PATTERNS for path in Path("/usr").glob(pattern)
    ]
    exposed_paths = {
        path
        for path in map(Path.resolve, private_directories)
        if set(system_directories).intersection(path.parents)
    }
    for path in sorted(exposed_paths):
        if path.is_dir() and not exposed_paths.intersection(path.parents):
            arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
    for name in ("alternatives", "ld.so.cache"):
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return arguments


def _write_etc_files(directory: Path) -> None:
    for name, text in _ETC_FILES.items():
        (directory / name).write_text(text)


def _ensure_cached_mounts(runtime: Runtime) -> dict[str, Path]:
    """Return the cache path for each mount point, and populate the entries that are missing."""
    try:
        etc_directory = cache.ensure_entry("tools/etc-1", _write_etc_files)
        mounts = {f"/etc/{name}": etc_directory / name for name in _ETC_FILES}
        mounts["/runtime"] = runtime.directory
        mounts["/opt/python"] = interpreters.ensure_python_prefix(runtime.python)
        if runtime.node and (node_prefix := interpreters.ensure_node_prefix()):
            mounts["/opt/node"] = node_prefix
    except SetupError:
        raise
    except UserError as error:
        raise SetupError(str(error), SetupErrorCode.CACHE_NOT_WRITABLE) from None
    return mounts


@functools.cache
def _build_command(runtime: Runtime) -> list[str]:
    executable = shutil.which("bwrap")
    if not executable:
        raise build_start_error(
            "bubblewrap", "bwrap is not installed", SetupErrorCode.BUBBLEWRAP_NOT_FOUND
        )
    # Root keeps its capabilities in bubblewrap and is exempt from the process limit.
    drop_privileges = [
        "setpriv",
        f"--reuid={_NOBODY_UID}",
        f"--regid={_NOBODY_UID}",
        "--clear-groups",
    ]
    command = [
        *(drop_privileges if os.geteuid() == 0 else []),
        executable,
        *_build_system_mounts(runtime.hidden_paths),
    ]
    command += ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    command += ["--uid", str(SANDBOX_UID), "--gid", str(SANDBOX_UID), "--hostname", "sandbox"]
    command += ["--as-pid-1", "--die-with-parent", "--new-session", "--clearenv"]
    for name, value in BASE_ENV.items():
        command += ["--setenv", name, value]
    for mount_point, host_path in _ensure_cached_mounts(runtime).items():
        command += ["--ro-bind", str(host_path), mount_point]
    command += ["--symlink", "runtime/node_modules", "/node_modules"]
    return [*command, "--proc", "/proc", "--dev", "/dev"]


class BubblewrapTransport:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        socket_stream: SocketStream,
        control_group: cgroup.ControlGroup,
        info_fd: int,
    ) -> None:
        self.process = process
        self._socket_stream = socket_stream
        self._cgroup = control_group
        self._owner_pid = os.getpid()
        # Joining a cgroup blocks in the kernel, so it overlaps with the supervisor's start.
        self._cgroup_join_task = start_background_task(
            asyncio.to_thread(self._join_cgroup, info_fd)
        )
        atexit.register(self._kill_at_exit)

    async def read(self, size: int) -> bytes:
        if not self._cgroup_join_task.done():
            await asyncio.wait([self._cgroup_join_task])
        return await self._socket_stream.read(size)

    def write(self, data: bytes) -> None:
        self._socket_stream.write(data)

    async def close(self) -> str:
        # The supervisor exits at EOF on its stdin, and bubblewrap reaps it.
        self._socket_stream.close()
        return (await asyncio.to_thread(self._wait_for_exit)).decode(errors="replace")

    def _join_cgroup(self, info_fd: int) -> None:
        """Move process 1 into the cgroup. Its pid is in `info_fd` unless bubblewrap has failed."""
        info_json = b""
        with open(info_fd, "rb", buffering=0) as pipe:
            while b"}" not in info_json and (chunk := pipe.read(4096)):
                info_json += chunk
        if match := re.search(rb'"child-pid": *(\d+)', info_json):
            self._cgroup.add_process(int(match[1]))

    def _wait_for_exit(self) -> bytes:
        try:
            return self.process.communicate(timeout=2)[1]
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.communicate()[1]
        finally:
            self._cgroup.remove_directories()
            atexit.unregister(self._kill_at_exit)

    def _kill_at_exit(self) -> None:
        if os.getpid() == self._owner_pid:
            self.process.kill()
            self._cgroup.remove_directories()


class BubblewrapBackend:
    counts_processes = False

    def __init__(self) -> None:
        self._prepared_runtimes: set[Runtime] = set()

    async def prepare(self, runtime: Runtime) -> None:
        if runtime not in self._prepared_runtimes:
            await asyncio.to_thread(_build_command, runtime)
            await asyncio.to_thread(cgroup.get_parents)
            self._prepared_runtimes.add(runtime)

    async def launch(
        self, runtime: Runtime, limits: Limits, argv: list[str]
    ) -> BubblewrapTransport:
        command = list(_build_command(runtime))
        for path, size in limits.mounts.items():
            command += ["--size", str(size), "--tmpfs", path]
        host_socket, child_socket = socket.socketpair()
        with child_socket:
            socket_stream = await SocketStream.open(host_socket)
            control_group = cgroup.ControlGroup(cgroup.get_parents(), limits.ceiling)
            if control_group.oom_counter_path:
                command += ["--ro-bind-try", str(control_group.oom_counter_path), _OOM_COUNTER_PATH]
            info_fd, child_info_fd = os.pipe()
            command += ["--info-fd", str(child_info_fd)]
            command += ["--remount-ro", "/dev", "--remount-ro", "/"]
            try:
                process = subprocess.Popen(
                    [*command, "--chdir", "/", "python3", *argv],
                    stdin=child_socket.fileno(),
                    stdout=child_socket.fileno(),
                    stderr=subprocess.PIPE,
                    pass_fds=[child_info_fd],
                    cwd="/",
                    start_new_session=True,
                )
            except OSError as error:
                os.close(info_fd)
                socket_stream.close()
                control_group.remove_directories()
                raise CrashError(str(error)) from None
            finally:
                os.close(child_info_fd)
        return BubblewrapTransport(process, socket_stream, control_group, info_fd)


def create(option: str) -> BubblewrapBackend:
    if option:
        raise UserError(f"the bubblewrap sandbox takes no option, but got {option!r}")
    return BubblewrapBackend()
