"""A running sandbox, independent of its backend."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from pd_gym.errors import CrashError, SandboxRequestError, UserError
from pd_gym.masking.patch import FileChanges, is_safe_relative_path
from pd_gym.sandbox import bootstrap
from pd_gym.sandbox.backend import BASE_ENV, Limits, Runtime, build_start_error, get_backend
from pd_gym.sandbox.channel import Channel, ChannelResponse, ChannelStream
from pd_gym.timeouts import CpuProbe, CpuUsage, wait_for_first

DEADLINE = 60.0
"""The timeout in seconds for a supervisor request that runs no command."""

_started_backends: set[str] = set()


class CommandResult(NamedTuple):
    exit_status: int
    """The negated signal number if a signal killed the command."""
    output: str
    timed_out: bool
    oom_message: str


class Sandbox:
    """The client of a sandbox's supervisor.

    A failed request raises `SandboxRequestError`. A dead or hung sandbox raises `CrashError`.
    """

    def __init__(self, channel: Channel, limits: Limits) -> None:
        self._channel = channel
        self.limits = limits

    @classmethod
    async def start(cls, backend_name: str, runtime: Runtime, limits: Limits | None = None) -> Self:
        """Start a sandbox.

        Raise `SetupError` if `backend_name` has never started in this process and fails twice.
        After its first success, raise `CrashError` on failure.
        """
        limits = limits or Limits()
        await get_backend(backend_name).prepare(runtime)
        for _ in range(2):
            try:
                sandbox = await cls._launch_supervisor(backend_name, runtime, limits)
            except CrashError as error:
                if backend_name in _started_backends:
                    raise
                last_error = error
            else:
                _started_backends.add(backend_name)
                return sandbox
        raise build_start_error(backend_name, last_error)

    @classmethod
    async def _launch_supervisor(cls, backend_name: str, runtime: Runtime, limits: Limits) -> Self:
        backend = get_backend(backend_name)
        program = bootstrap.build_supervisor_program(
            0 if backend.counts_processes else limits.processes, limits.memory
        )
        transport = await backend.launch(runtime, limits, bootstrap.build_python_arguments(program))
        transport.write(program)
        sandbox = cls(Channel(transport), limits)
        try:
            python_version = (await sandbox._send_request("ping"))[0]["python"]
            if python_version != runtime.python:
                raise UserError(
                    f"the app needs Python {runtime.python}; {backend_name} has {python_version}"
                )
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def close(self) -> None:
        await self._channel.close()

    async def check_health(self) -> None:
        """Ping the supervisor. On return, every earlier command exit has been reported."""
        await self._send_request("ping")

    async def sample_cpu_usage(self) -> CpuUsage:
        """Return the total for all processes, so that many busy ones cannot delay a timeout."""
        result, _ = await self._send_request("cpu")
        return CpuUsage({0: result["seconds"]}, result["is_runnable"])

    def spawn_command(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        on_output: Callable[[bytes], None] = lambda _: None,
        max_output_bytes: int = 0,
        stdin: bytes = b"",
    ) -> ChannelStream:
        """Start a command in /app. Writing to the stream kills it."""
        request = {
            "op": "run",
            "argv": argv,
            "env": {**BASE_ENV, **env},
            "max_output_bytes": max_output_bytes,
        }
        return self._channel.open_stream(request, stdin, on_output)

    async def run_command(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        timeout_seconds: float,
        max_output_bytes: int = 8000,
        stdin: bytes = b"",
        adjust_for_load: bool = False,
    ) -> CommandResult:
        """Run a command and wait for it. Keep the first and last `max_output_bytes` of output.

        With `adjust_for_load`, time in which it waits for a CPU does not count for the timeout.
        """
        stream = self.spawn_command(argv, env, max_output_bytes=max_output_bytes, stdin=stdin)
        probes: list[CpuProbe] = [self.sample_cpu_usage] if adjust_for_load else []
        timed_out = not await wait_for_first([stream.response_future], timeout_seconds, probes)
        if timed_out:
            stream.write(b"stop")
        result, body = await self.wait_for_response(stream)
        return CommandResult(
            result["status"], body.decode(errors="replace"), timed_out, result["oom_message"]
        )

    def open_connection(
        self,
        address: int | str,
        on_data: Callable[[bytes], None],
        initial_data: bytes = b"",
        wait_until_listening: bool = False,
    ) -> ChannelStream:
        """Connect to a TCP port or an abstract socket. `on_data` receives b"" on connection."""
        request = {
            "op": "connect",
            "address": address,
            "wait_until_listening": wait_until_listening,
        }
        return self._channel.open_stream(request, initial_data, on_data)

    async def kill_processes(self, session_id: int = 0) -> None:
        """Kill the processes of the session `session_id`, or all processes if it is 0."""
        await self._send_request("stop", session_id=session_id)

    async def put_files(
        self, root: str, files: Mapping[str, bytes | None], clear_directories: Sequence[str] = ()
    ) -> None:
        """Empty `clear_directories`, then write `files` under `root`. None removes a file.

        The files become the baseline of `scan_changes`.
        """
        paths = sorted(files, key=lambda path: (files[path] is not None, path))
        sizes = [(path, -1 if (content := files[path]) is None else len(content)) for path in paths]
        body = b"".join(files[path] or b"" for path in paths)
        await self._send_request(
            "put", body, root=root, files=sizes, clear_directories=clear_directories
        )

    async def scan_changes(
        self, root: str, skip_directories: Sequence[str] = (), max_bytes: int = 512 << 20
    ) -> FileChanges:
        """Return the regular files changed since `put_files`, and all directories as `path/`.

        `skip_directories` has directory names, or paths under `root` that start with a slash.
        """
        result, body = await self._send_request(
            "scan", root=root, skip_directories=skip_directories, max_bytes=max_bytes
        )
        changes: FileChanges = {}
        offset = 0
        for path, size in result["files"]:
            if not is_safe_relative_path(path.removesuffix("/")):
                raise CrashError("the sandbox named a file outside the folder that was scanned")
            changes[path] = None if size < 0 else body[offset : offset + size]
            offset += max(size, 0)
        return changes

    async def read(self, path: str, max_bytes: int) -> bytes:
        absolute_path = os.path.join("/app", path)
        _, content = await self._send_request("read", path=absolute_path, max_bytes=max_bytes)
        return content

    async def write(self, path: str, content: bytes) -> None:
        await self._send_request("write", content, path=os.path.join("/app", path))

    async def wait_for_response(self, stream: ChannelStream) -> ChannelResponse:
        try:
            async with asyncio.timeout(DEADLINE):
                result, body = await stream.wait_for_response()
        except TimeoutError:
            raise CrashError("the sandbox stopped answering") from None
        if "error" in result:
            raise SandboxRequestError(str(result["error"]), result.get("errno", 0))
        return result, body

    async def _send_request(
        self, operation: str, body: bytes = b"", **arguments: Any
    ) -> ChannelResponse:
        return await self.wait_for_response(
            self._channel.open_stream({"op": operation, **arguments}, body)
        )
