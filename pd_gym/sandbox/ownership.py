"""Owner labels for external resources, so that they can be removed after `kill -9`."""

import functools
import hashlib
import os
import socket

import psutil


@functools.cache
def _get_pid_namespace_id() -> str:
    """Return a hash of the hostname and the pid namespace, which together scope a pid."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if psutil.LINUX else 0
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]


def get_owner_label() -> str:
    return f"pd_gym-{_get_pid_namespace_id()}-{os.getpid()}"


def is_orphan(name: str) -> bool:
    """Return whether `name` starts with the owner label of a process known to have exited."""
    prefix = f"pd_gym-{_get_pid_namespace_id()}-"
    pid = name.removeprefix(prefix).partition("-")[0]
    return name.startswith(prefix) and pid.isdigit() and not psutil.pid_exists(int(pid))
