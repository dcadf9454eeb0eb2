"""Spawning and killing commands, and capturing their output."""

import _signal  # type: ignore[import-not-found]
import os
import time

from pd_gym.sandbox.guest.streams import (
    DATA,
    StreamRelay,
    relays_by_stream_id,
    send_frame,
    send_response,
)
from pd_gym.sandbox.guest.watchdog import Watchdog, kill_process, list_processes

commands_by_pid: dict[int, "CommandRelay"] = {}
watchdog = Watchdog()

# Opened now, since an undumpable process may no longer do so.
oom_score_fd = os.open("/proc/self/oom_score_adj", os.O_RDWR)
supervisor_oom_score = os.read(oom_score_fd, 16)


class CommandRelay(StreamRelay):
    """A command's process group and its output.

    If `max_output_bytes` is 0, the output is streamed. Otherwise that many bytes of its head and
    of its tail are sent at exit.
    """

    pending_oom_message = ""
    """The message for the next command with `max_output_bytes` that exits."""

    def __init__(
        self,
        stream_id: int,
        body: bytes,
        argv: list[str],
        env: dict[str, str],
        max_output_bytes: int,
    ) -> None:
        self.max_output_bytes = max_output_bytes
        self.head, self.tail, self.output_byte_count = b"", b"", 0
        self.pid, read_fd = spawn_process(argv, env, body)
        super().__init__(stream_id)
        commands_by_pid[self.pid] = self
        self.attach_fd(read_fd)

    def handle_data(self, data: bytes) -> None:
        self.output_byte_count += len(data)
        if not data:
            self.detach_fd()
        elif not self.max_output_bytes:
            send_frame(DATA, self.stream_id, data)
        else:
            remaining_bytes = self.max_output_bytes - len(self.head)
            self.head += data[:remaining_bytes]
            self.tail += data[remaining_bytes:][-self.max_output_bytes :]
            self.tail = self.tail[-self.max_output_bytes :]

    def write(self, data: bytes) -> None:
        """Kill the command. Any DATA frame from the host requests that."""
        kill_session(self.pid)

    def handle_exit(self, status: int) -> None:
        for _ in range(8):
            if self.fd < 0 or not self.read():
                break
        omitted_bytes = (
            self.output_byte_count - len(self.head) - len(self.tail) if self.max_output_bytes else 0
        )
        omission_marker = f"\n[{omitted_bytes} bytes left out]\n".encode() if omitted_bytes else b""
        result = {"status": os.waitstatus_to_exitcode(status), "oom_message": ""}
        if self.max_output_bytes and self.stream_id in relays_by_stream_id:
            result["oom_message"] = CommandRelay.pending_oom_message
            CommandRelay.pending_oom_message = ""
        # The pipe stays open and is drained, or a background job would get SIGPIPE.
        self.max_output_bytes = 1
        if relays_by_stream_id.pop(self.stream_id, None):
            send_response(self.stream_id, result, self.head + omission_marker + self.tail)


def report_oom_kills() -> None:
    """Report an OOM kill in each streamed output now, and in the next command's result."""
    if oom_message := watchdog.poll_oom_message():
        CommandRelay.pending_oom_message = oom_message
        for command in commands_by_pid.values():
            if not command.max_output_bytes:
                send_frame(DATA, command.stream_id, f"\n{oom_message}\n".encode())


def fork_child() -> int:
    """Fork a child whose OOM score makes the kernel kill it before the supervisor."""
    os.write(oom_score_fd, b"1000")
    pid = -1
    try:
        pid = os.fork()
    finally:
        if pid:
            os.write(oom_score_fd, supervisor_oom_score)
    return pid


def spawn_process(argv: list[str], env: dict[str, str], stdin: bytes) -> tuple[int, int]:
    stdin_fd = os.memfd_create("stdin")
    read_fd, write_fd = os.pipe()
    try:
        os.pwrite(stdin_fd, stdin, 0)
        pid = fork_child()
        if pid == 0:
            try:
                os.setsid()
                os.dup2(stdin_fd, 0)
                os.dup2(write_fd, 1)
                os.dup2(write_fd, 2)
                os.chdir("/app")
                _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
                os.execvpe(argv[0], argv, env)
            except (OSError, ValueError) as error:
                os.write(2, f"{argv[0]}: {error}\n".encode())
            finally:
                os._exit(127)
    except OSError:
        os.close(read_fd)
        raise
    finally:
        os.close(stdin_fd)
        os.close(write_fd)
    return pid, read_fd


def reap_children() -> None:
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in commands_by_pid:
            report_oom_kills()
            commands_by_pid.pop(pid).handle_exit(status)


def kill_session(session_id: int) -> None:
    """Kill a session, or all processes if `session_id` is 0, and wait until they have exited.

    Their ports and files are then free. Descendants in other sessions, such as a database's
    workers, are killed too.
    """
    target_ids = {session_id}
    for _ in range(2000):
        processes = list_processes()
        remaining_pids = [
            pid
            for pid in processes
            if not session_id or target_ids.intersection((pid, *processes[pid]))
        ]
        kill_process(-session_id or -1)
        if not remaining_pids:
            break
        target_ids.update(remaining_pids)
        for pid in remaining_pids:
            kill_process(pid)
        time.sleep(0.001)
    reap_children()
