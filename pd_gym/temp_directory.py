"""Temporary directories that are removed even if their owner is killed."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import psutil


class TempDirectory:
    """Removed by `close` or at exit; after a kill, when any process next creates one."""

    def __init__(self) -> None:
        pid_namespace = os.stat("/proc/self/ns/pid").st_ino if psutil.LINUX else 0
        prefix = f"pd_gym-{os.getuid()}-{pid_namespace}-"
        for path in Path(tempfile.gettempdir()).glob(f"{prefix}*-*"):
            if not psutil.pid_exists(int(path.name.removeprefix(prefix).split("-")[0])):
                shutil.rmtree(path, ignore_errors=True)
        self.path = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-"))
        self._finalizer = weakref.finalize(self, _remove_directory, self.path, os.getpid())

    def close(self) -> None:
        self._finalizer()


def _remove_directory(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child inherits the finalizer.
        shutil.rmtree(path, ignore_errors=True)
