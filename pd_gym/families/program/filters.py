"""Seccomp filters: the syscalls that are denied to a case, and those that end a frame."""

import errno
import functools
import tempfile
from typing import Any

from pd_gym.errors import UserError

EXECUTABLE_FD = 99
"""The one descriptor that the reference may execute."""
_FCHMODAT2, _SETXATTRAT = 452, 463
"""Too new for libseccomp to name. Recent syscalls have the same number on every architecture."""

_PERSISTENT_STATE_SYSCALLS = (
    *("shmget", "semget", "msgget", "mq_open", "add_key", "request_key", "keyctl"),
    *("setxattr", "lsetxattr", "fsetxattr", _SETXATTRAT, "io_uring_setup"),
    *("setpriority", "ioprio_set"),
)
"""They create state that outlives the process, outside the directories that are cleared."""
_CROSS_PROCESS_SYSCALLS = (
    *("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
)
"""Allowed only for pid 0, the caller. Applied to the runner, they would affect later cases."""
_DISCLOSURE_SYSCALLS = ("execve", "chmod", "fchmodat", _FCHMODAT2)
"""With them, the reference could start a reader, or make its executable readable."""
_SLEEP_SYSCALLS = ("nanosleep", "clock_nanosleep", "select", "pselect6", "ppoll")
_TIMEOUT_INDEX_BY_SYSCALL = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
"""The index of the timeout argument. These syscalls sleep unless it is 0."""


@functools.cache
def build_seccomp_filters(is_reference: bool) -> tuple[int, bytes, bytes]:
    """Return the number of the seccomp syscall, the deny filter and the sleep filter, as BPF."""
    try:
        import pyseccomp
    except RuntimeError:
        raise UserError("programs need the library libseccomp; install it") from None
    from pyseccomp import ALLOW, NE, NOTIFY, Arg, SyscallFilter

    deny_action, deny_filter = pyseccomp.ERRNO(errno.EPERM), SyscallFilter(ALLOW)
    for syscall in (*_PERSISTENT_STATE_SYSCALLS, *(_DISCLOSURE_SYSCALLS if is_reference else ())):
        deny_filter.add_rule(deny_action, syscall)
    for syscall in _CROSS_PROCESS_SYSCALLS:
        deny_filter.add_rule(deny_action, syscall, Arg(0, NE, 0))
    if is_reference:
        deny_filter.add_rule(deny_action, "execveat", Arg(0, NE, EXECUTABLE_FD))
    sleep_filter = SyscallFilter(ALLOW)
    for syscall in _SLEEP_SYSCALLS:
        sleep_filter.add_rule(NOTIFY, syscall)
    for syscall, argument_index in _TIMEOUT_INDEX_BY_SYSCALL.items():
        sleep_filter.add_rule(NOTIFY, syscall, Arg(argument_index, NE, 0))
    syscall_number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "seccomp")
    return syscall_number, _export_bpf(deny_filter), _export_bpf(sleep_filter)


def _export_bpf(syscall_filter: Any) -> bytes:
    with tempfile.TemporaryFile() as file:
        syscall_filter.export_bpf(file)
        file.seek(0)
        return file.read()
