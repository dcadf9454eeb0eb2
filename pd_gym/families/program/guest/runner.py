"""The server that runs one program repeatedly, resetting all state before each run.

Requests and responses are JSON lines. In responses, bytes are encoded as Latin-1 text. The host has
put the program in /app: a build, or the reference as `executable` and `lib/`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import fcntl
import json
import os
import struct
import termios
import time

from pd_gym.families.program.guest.disk import get_signatures, populate_directory, read_contents
from pd_gym.families.program.guest.output_capture import (
    FINAL_FRAME_COUNT,
    INTERMEDIATE_FRAME_COUNT,
    OutputCapture,
    RunAbortedError,
)
from pd_gym.families.program.guest.seccomp import SleepInterceptor, install_filter, set_undumpable
from pd_gym.sandbox.guest.files import clear_directory
from pd_gym.sandbox.guest.watchdog import kill_process, list_processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WORKING_DIRECTORY, PRELOAD_FIFO_PATH = "/state", "/app/gate"
TerminalStages = list[tuple[str, list[bytes]]]


def decode_latin1(data: bytes) -> str:
    return data.decode("latin-1")


class CaseRunner:
    def __init__(
        self, name: str, env: dict[str, str], filters: tuple[int, bytes, bytes], executable_fd: int
    ) -> None:
        """Load /app. `executable_fd` is the descriptor for the reference, or 0 for a build."""
        self.name, self.env, self.executable_fd = name, env, executable_fd
        self.seccomp_syscall_number, self.deny_filter, self.sleep_filter = filters
        self.files = read_contents("/app", 1 << 30)
        self.app_signatures: object = None
        self.uses_preload_fifo = False
        if executable_fd:
            # The kernel makes a process undumpable if it may not read its own executable. That
            # closes /proc/self/mem to it, as the mode closes /proc/self/exe.
            with open(os.memfd_create(name), "wb") as file:
                file.write(self.files.pop("executable"))
                os.fchmod(file.fileno(), 0o100)
                os.dup2(file.fileno(), executable_fd, inheritable=False)
            if libraries := list(filter(None, map(os.path.basename, self.files))):
                self.env, self.uses_preload_fifo = (
                    {**env, "LD_PRELOAD": " ".join([*libraries, PRELOAD_FIFO_PATH])},
                    True,
                )

    def run_case(self, case: dict[str, Any]) -> dict[str, Any]:
        if get_signatures("/app") != self.app_signatures:
            populate_directory("/app", self.files, {}, executable=True)
            self.app_signatures = get_signatures("/app")
        populate_directory("/tmp", {}, {})
        populate_directory("/dev/shm", {}, {})
        populate_directory(
            WORKING_DIRECTORY,
            {path: text.encode() for path, text in case["files"].items()},
            case["links"],
        )
        files_before = read_contents(WORKING_DIRECTORY, 1 << 30)
        result = self.execute_program(case)
        try:
            files_after = read_contents(WORKING_DIRECTORY)
        except RunAbortedError:
            return {**result, "ending": "output_limit"}
        result["files"] = {
            decode_latin1(os.fsencode(path)): decode_latin1(files_after[path])
            if path in files_after
            else None
            for path in sorted(files_before | files_after)
            if files_before.get(path) != files_after.get(path)
        }
        return result

    def execute_program(self, case: dict[str, Any]) -> dict[str, Any]:
        if case["terminal"]:
            output_fd, slave_fd = os.openpty()
            window_size = struct.pack("HHHH", case["rows"], case["columns"], 0, 0)
            fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, window_size)
            os.set_blocking(output_fd, False)
            child_fds, input_fds, error_fd = [slave_fd] * 3, [], output_fd
        else:
            child_stdin, input_fd = os.pipe()
            output_fd, child_stdout = os.pipe()
            error_fd, child_stderr = os.pipe()
            child_fds, input_fds = [child_stdin, child_stdout, child_stderr], [input_fd]
        if self.uses_preload_fifo:
            os.mkfifo(PRELOAD_FIFO_PATH)
        interceptor = SleepInterceptor() if case["terminal"] else None
        pid = os.fork()
        if not pid:
            self.exec_child(case, child_fds, interceptor)
        if interceptor:
            interceptor.receive_listener()
        for fd in set(child_fds):
            os.close(fd)
        capture = OutputCapture(pid, case["timeout_seconds"])
        if self.uses_preload_fifo:
            self.remove_libraries(error_fd)
        capture.add_fd(output_fd)
        capture.add_fd(error_fd)
        stages: TerminalStages = []
        try:
            if interceptor:
                ending = self.send_keys(capture, output_fd, interceptor, case["keys"], stages)
            else:
                capture.capture_until_exit(input_fds, case["input"].encode())
                ending = "exit"
        except RunAbortedError as error:
            ending = str(error)
        kill_process(-1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        while len(list_processes()) > 1:
            kill_process(-1)
            time.sleep(0.001)
        for fd in {
            capture.pidfd,
            output_fd,
            error_fd,
            *input_fds,
            interceptor.fd if interceptor else output_fd,
        }:
            os.close(fd)
        result: dict[str, Any] = {"ending": ending, "status": status if ending == "exit" else None}
        result["stages"] = [(state, list(map(decode_latin1, frames))) for state, frames in stages]
        if not case["terminal"]:
            result |= {
                "stdout": decode_latin1(capture.outputs[output_fd]),
                "stderr": decode_latin1(capture.outputs[error_fd]),
            }
        return result

    def send_keys(
        self,
        capture: OutputCapture,
        terminal_fd: int,
        interceptor: SleepInterceptor,
        keys: list[str],
        stages: TerminalStages,
    ) -> str:
        for index, key in enumerate(["", *keys]):
            os.write(terminal_fd, key.encode())
            frames: list[bytes] = []
            state = capture.capture_frames(
                terminal_fd,
                interceptor,
                INTERMEDIATE_FRAME_COUNT if index < len(keys) else FINAL_FRAME_COUNT,
                frames,
            )
            stages.append((state, frames))
            if state == "ended":
                return "exit"
        return "running"

    def remove_libraries(self, error_fd: int) -> None:
        """Remove the reference's libraries once they are mapped, before any of its code runs.

        The dynamic loader blocks on the FIFO, which is last in LD_PRELOAD. It then skips the FIFO
        and prints one warning line, which is discarded.
        """
        fifo_fd = os.open(PRELOAD_FIFO_PATH, os.O_WRONLY)
        clear_directory("/app")
        os.close(fifo_fd)
        was_blocking = os.get_blocking(error_fd)
        os.set_blocking(error_fd, True)
        while os.read(error_fd, 1) not in (b"\n", b""):
            pass
        os.set_blocking(error_fd, was_blocking)

    def exec_child(
        self, case: dict[str, Any], child_fds: list[int], interceptor: SleepInterceptor | None
    ) -> None:
        try:
            os.setsid()
            install_filter(self.seccomp_syscall_number, self.deny_filter)
            if interceptor:
                interceptor.send_listener(self.seccomp_syscall_number, self.sleep_filter)
                fcntl.ioctl(child_fds[0], termios.TIOCSCTTY, 0)
            for number, fd in enumerate(child_fds):
                os.dup2(fd, number)
            os.chdir(WORKING_DIRECTORY)
            for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
                _signal.signal(number, _signal.SIG_DFL)
            program = self.executable_fd or f"/app/build/{self.name}"
            os.execve(program, [self.name, *case["args"]], self.env)
        except RuntimeError as error:  # A run without filters must not produce a result.
            os.write(2, f"seccomp is refused: {error}\n".encode())
            os.kill(os.getppid(), _signal.SIGKILL)
        except OSError as error:
            os.write(2, f"{self.name} cannot be run: {error.strerror}\n".encode())
        finally:
            os._exit(127)


def main(address: str, *runner_arguments: Any) -> None:
    set_undumpable()
    os.umask(0o022)
    runner = CaseRunner(*runner_arguments)
    listener: Any = _socket.socket(_socket.AF_UNIX)
    listener.bind(f"\0{address}")
    listener.listen(1)
    host_fd = listener._accept()[0]
    listener.close()
    with open(host_fd, "rb") as requests, open(host_fd, "wb", closefd=False) as responses:
        for line in requests:
            responses.write(json.dumps(runner.run_case(json.loads(line))).encode() + b"\n")
            responses.flush()
