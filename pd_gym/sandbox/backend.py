"""The sandbox backend interface. To add a backend, implement it and list it in `BACKENDS`."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pd_gym.concurrency import ProcessLocal
from pd_gym.errors import SetupError, SetupErrorCode, build_unknown_name_error
from pd_gym.sandbox.channel import SandboxTransport

BACKENDS = {"bubblewrap": "pd_gym.sandbox.bubblewrap", "docker": "pd_gym.sandbox.docker"}
DEFAULT_BACKEND = "bubblewrap"
HOST_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

SANDBOX_PATH = "/opt/python/bin:/opt/node/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin"
BASE_ENV = {"PATH": SANDBOX_PATH, "LD_LIBRARY_PATH": "/opt/python/libpython", "LANG": "C.UTF-8"}
SANDBOX_UID = 1000
PASSWD_ENTRY = f"app:x:{SANDBOX_UID}:{SANDBOX_UID}::/tmp:/bin/bash\n"
GROUP_ENTRY = f"app:x:{SANDBOX_UID}:\n"
DOCTOR_HINT = "; run pd-gym doctor"


@dataclass(frozen=True)
class Limits:
    processes: int = 256
    """The maximum number of processes and threads."""
    memory: int = 1 << 30
    """The maximum resident memory of all processes together, in bytes."""
    disk: int = 256 << 20
    """The size of each of /app, /state and /tmp, in bytes."""

    @property
    def mounts(self) -> dict[str, int]:
        """The size in bytes of each writable mount, by path."""
        shm_size = min(self.disk, 64 << 20)
        return {"/app": self.disk, "/state": self.disk, "/tmp": self.disk, "/dev/shm": shm_size}

    @property
    def ceiling(self) -> int:
        """The cgroup memory limit in bytes.

        A cgroup also counts tmpfs files, and the supervisor must survive full mounts.
        """
        return self.memory + sum(self.mounts.values())


@dataclass(frozen=True)
class Runtime:
    """The files and interpreters that a sandbox has in addition to the system programs."""

    directory: Path
    """Mounted read-only at /runtime. It is immutable, and its parent's name identifies it."""
    python: str = HOST_PYTHON_VERSION
    node: bool = False
    hidden_paths: tuple[Path, ...] = ()
    """Resolved paths of host files to exclude from the system programs."""


class Backend(Protocol):
    async def prepare(self, runtime: Runtime) -> None:
        """Do the slow one-time setup for `runtime`. No timeout applies."""

    async def launch(self, runtime: Runtime, limits: Limits, argv: list[str]) -> SandboxTransport:
        """Run `python3 *argv` as process 1, with no network, capability or host files.

        Only `limits.mounts` may be writable, and /node_modules links to /runtime/node_modules.
        Raise `CrashError` on failure.
        """

    counts_processes: bool
    """Whether the backend enforces `Limits.processes`. Otherwise the supervisor does."""


def build_start_error(
    backend_type: str, reason: object, code: SetupErrorCode = SetupErrorCode.START_FAILED
) -> SetupError:
    message = " ".join(str(reason).split())[-400:]
    return SetupError(f"the {backend_type} sandbox cannot start here: {message}{DOCTOR_HINT}", code)


@ProcessLocal
def _get_backend_cache() -> dict[str, Backend]:
    return {}


def get_backend(name: str) -> Backend:
    """Return the backend for `name`: `bubblewrap`, `docker` or `docker:IMAGE`."""
    backend_type, _, option = name.partition(":")
    if backend_type not in BACKENDS:
        raise build_unknown_name_error("sandbox", backend_type, BACKENDS)
    if name not in _get_backend_cache():
        try:
            module = importlib.import_module(BACKENDS[backend_type])
        except ModuleNotFoundError as error:
            raise SetupError(
                f"the {backend_type} sandbox needs the extra [{backend_type}]: {error}",
                SetupErrorCode.EXTRA_NOT_INSTALLED,
            ) from None
        _get_backend_cache()[name] = module.create(option)
    return _get_backend_cache()[name]
