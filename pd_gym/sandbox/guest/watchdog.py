"""Process monitoring: enforces the memory limit, and lowers the priority of excess threads."""

import os
import resource

PAGE_BYTES = resource.getpagesize()
SIGKILL = 9
MAX_RUNNABLE_THREADS = 8
MAX_OVERLOADED_CHECKS = 5
"""After this many consecutive checks above MAX_RUNNABLE_THREADS, runnable threads are reniced."""
OOM_COUNTER_PATHS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")

_STATE_INDEX = 0
_PARENT_INDEX = 1
_SESSION_INDEX = 3
_THREAD_COUNT_INDEX = 17
_RESIDENT_PAGES_INDEX = 21


def _read_kernel_file(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""


def read_process_stats(directory: str) -> dict[int, list[bytes]]:
    """Return the `stat` fields, from the state on, of each live task in `directory` but pid 1."""
    try:
        names = [name for name in os.listdir(directory) if name.isdigit() and name != "1"]
    except OSError:
        return {}
    stats = {
        int(name): _read_kernel_file(f"{directory}/{name}/stat").rpartition(b")")[2].split()
        for name in names
    }
    return {
        pid: fields
        for pid, fields in stats.items()
        if fields and (fields[_STATE_INDEX] != b"Z" or int(fields[_THREAD_COUNT_INDEX]) > 1)
    }


def list_processes() -> dict[int, tuple[int, int]]:
    """Return the session id and the parent pid of every live process, by pid."""
    return {
        pid: (int(fields[_SESSION_INDEX]), int(fields[_PARENT_INDEX]))
        for pid, fields in read_process_stats("/proc").items()
    }


def kill_process(pid: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, SIGKILL)
    except ProcessLookupError:
        pass


def compute_nice_value(thread_count: int) -> int:
    """Return the nice value that gives `thread_count` threads the weight of MAX_RUNNABLE_THREADS.

    Each step divides a thread's weight by 1.25. On a busy machine, the threads of a normal app
    also wait in the run queue, and a higher value would starve them until a timeout.
    """
    return next(
        (nice for nice in range(19) if thread_count <= MAX_RUNNABLE_THREADS * 1.25**nice), 19
    )


def _lower_priority(thread_id: int, nice_value: int) -> None:
    try:
        os.setpriority(os.PRIO_PROCESS, thread_id, nice_value)
        # With autogroup scheduling, only the session's nice value counts between sessions.
        if not _read_kernel_file(f"/proc/{thread_id}/autogroup").endswith(b" %d\n" % nice_value):
            with open(f"/proc/{thread_id}/autogroup", "wb", buffering=0) as file:
                file.write(b"%d" % nice_value)
    except OSError:
        pass


class Watchdog:
    def __init__(self) -> None:
        self.max_memory_bytes = 0
        self._has_unreported_kill = False
        self._kernel_kill_count = 0
        self._overloaded_check_count = 0

    def enforce_limits(self) -> None:
        process_stats = read_process_stats("/proc")
        self._limit_memory(
            {
                pid: int(fields[_RESIDENT_PAGES_INDEX]) * PAGE_BYTES
                for pid, fields in process_stats.items()
            }
        )
        self._throttle_threads(process_stats)

    def poll_oom_message(self) -> str:
        """Return a message if the watchdog or the kernel made an OOM kill since the last call."""
        fields = b" ".join(map(_read_kernel_file, OOM_COUNTER_PATHS)).split()
        kill_count = int(fields[fields.index(b"oom_kill") + 1]) if b"oom_kill" in fields else 0
        has_new_kill = self._has_unreported_kill or kill_count > self._kernel_kill_count
        self._has_unreported_kill = False
        self._kernel_kill_count = max(kill_count, self._kernel_kill_count)
        if not has_new_kill:
            return ""
        return f"a process was killed: memory is limited to {self.max_memory_bytes >> 20} MB"

    def _limit_memory(self, resident_bytes_by_pid: dict[int, int]) -> None:
        while sum(resident_bytes_by_pid.values()) > self.max_memory_bytes:
            largest_pid = max(resident_bytes_by_pid, key=resident_bytes_by_pid.__getitem__)
            del resident_bytes_by_pid[largest_pid]
            kill_process(largest_pid)
            self._has_unreported_kill = True

    def _throttle_threads(self, process_stats: dict[int, list[bytes]]) -> None:
        thread_stats = dict(process_stats)
        for pid, fields in process_stats.items():
            if int(fields[_THREAD_COUNT_INDEX]) > 1:
                thread_stats |= read_process_stats(f"/proc/{pid}/task")
        runnable_thread_ids = [
            thread_id for thread_id, fields in thread_stats.items() if fields[_STATE_INDEX] == b"R"
        ]
        self._overloaded_check_count = (
            self._overloaded_check_count + 1
            if len(runnable_thread_ids) > MAX_RUNNABLE_THREADS
            else 0
        )
        if self._overloaded_check_count >= MAX_OVERLOADED_CHECKS:
            nice_value = compute_nice_value(len(runnable_thread_ids))
            for thread_id in runnable_thread_ids:
                _lower_priority(thread_id, nice_value)
