"""Input and output of a running program, on pipes or on a terminal."""

import os
import select
import time

from pd_gym.families.program.guest.seccomp import SleepInterceptor
from pd_gym.sandbox.guest.watchdog import read_process_stats

MAX_OUTPUT_BYTES = 1 << 20
INTERMEDIATE_FRAME_COUNT, FINAL_FRAME_COUNT = 10, 30
"""Frames to wait for before each key, and after the last."""
MAX_FRAME_BYTES = 1 << 15
"""The size at which a frame ends if the program never sleeps."""
FRAME_POLL_SECONDS, IDLE_POLL_SECONDS = 0.002, 0.02
"""Poll intervals while there is no output: during a frame, and between frames."""
IDLE_TIMEOUT_SECONDS = 0.3
"""Sleep time without output after which a screen is static. Waiting for a CPU does not count."""


class RunAbortedError(Exception):
    """The program was aborted. The message is `timeout` or `output_limit`."""


def is_busy() -> bool:
    """Return whether any thread of the program is running, runnable or in disk wait."""
    program_pids = (
        pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) not in (1, os.getpid())
    )
    return any(
        fields[0] in b"RD"
        for pid in program_pids
        for fields in read_process_stats(f"/proc/{pid}/task").values()
    )


class OutputCapture:
    def __init__(self, pid: int, timeout_seconds: float) -> None:
        self.pidfd = os.pidfd_open(pid)
        self.outputs: dict[int, bytes] = {}
        self._open_fds: set[int] = set()
        self._deadline = time.monotonic() + timeout_seconds
        self._output_byte_count = 0

    def add_fd(self, fd: int) -> None:
        self.outputs[fd] = b""
        self._open_fds.add(fd)

    def poll_fds(self, timeout_seconds: float, input_fds: list[int], *extra_fds: int) -> list[int]:
        """Read the available output, and return the descriptors that were ready."""
        remaining_seconds = self._deadline - time.monotonic()
        if remaining_seconds < 0:
            raise RunAbortedError("timeout")
        readable, writable, _ = select.select(
            [self.pidfd, *self._open_fds, *extra_fds],
            input_fds,
            [],
            min(timeout_seconds, remaining_seconds),
        )
        for fd in self._open_fds.intersection(readable):
            try:
                data = os.read(fd, 1 << 16)
            except OSError:  # EIO: no process has the terminal open.
                data = b""
            if not data:
                self._open_fds.remove(fd)
            self.outputs[fd] += data
            self._output_byte_count += len(data)
        if self._output_byte_count > MAX_OUTPUT_BYTES:
            raise RunAbortedError("output_limit")
        return readable + writable

    def capture_until_exit(self, input_fds: list[int], data: bytes) -> None:
        """Write `data` to the fd in `input_fds`, close and remove it, and read until the exit."""
        while (ready_fds := self.poll_fds(60, input_fds)) != [self.pidfd]:
            if input_fds and input_fds[0] in ready_fds:
                try:
                    data = data[os.write(input_fds[0], data[: select.PIPE_BUF]) :]
                except BrokenPipeError:
                    data = b""
                if not data:
                    os.close(input_fds.pop())

    def capture_frames(
        self, terminal_fd: int, interceptor: SleepInterceptor, frame_count: int, frames: list[bytes]
    ) -> str:
        """Append the output between sleeps to `frames`. Return `moving`, `still` or `ended`.

        A sleep is suspended until its frame is captured, so CPU load cannot merge two frames.
        """
        idle_seconds = 0.0
        while len(frames) < frame_count:
            start_time = time.monotonic()
            if interceptor.notification_id:
                ready_fds = self.poll_fds(0, [])
            else:
                ready_fds = self.poll_fds(
                    FRAME_POLL_SECONDS if self.outputs[terminal_fd] else IDLE_POLL_SECONDS,
                    [],
                    interceptor.fd,
                )
            if terminal_fd in ready_fds:
                idle_seconds, is_paused = 0, False
            elif self.pidfd in ready_fds:
                frames.append(self.outputs[terminal_fd])
                return "ended"
            else:
                # Not all waits are intercepted. A thread that woke meanwhile made an fd ready.
                is_paused = bool(interceptor.notification_id)
                if not is_paused and not is_busy():
                    idle_seconds += min(time.monotonic() - start_time, IDLE_POLL_SECONDS)
                    is_paused = not self.poll_fds(0, [], interceptor.fd)
            frame = self.outputs[terminal_fd]
            if frame and (is_paused or len(frame) > MAX_FRAME_BYTES):
                frames.append(frame)
                self.outputs[terminal_fd] = b""
            if interceptor.notification_id and is_paused:
                interceptor.resume_syscall()
            elif interceptor.fd in ready_fds:
                interceptor.receive_notification()
            if idle_seconds > IDLE_TIMEOUT_SECONDS and not self.outputs[terminal_fd]:
                return "still"
        return "moving"
