"""Samples the CPU use of processes from /proc, for load-adjusted timeouts."""

import os

from pd_gym.sandbox.guest.watchdog import read_process_stats

_STATE_INDEX = 0
_SESSION_INDEX = 3
_CPU_TIME_FIELDS = slice(11, 15)
"""User and system time of the process, and of the children that it has reaped."""


def sample_cpu_usage(session_id: int | None = None) -> tuple[dict[int, float], bool]:
    """Return the CPU seconds of each process, and whether any thread is runnable or in disk wait.

    With `session_id`, only the processes of that session are sampled.
    """
    ticks_per_second = os.sysconf("SC_CLK_TCK")
    seconds_by_pid = {
        pid: sum(map(int, fields[_CPU_TIME_FIELDS])) / ticks_per_second
        for pid, fields in read_process_stats("/proc").items()
        if session_id in (None, int(fields[_SESSION_INDEX]))
    }
    is_runnable = any(
        fields[_STATE_INDEX] in (b"R", b"D")
        for pid in seconds_by_pid
        for fields in read_process_stats(f"/proc/{pid}/task").values()
    )
    return seconds_by_pid, is_runnable
