"""One service process of an app, spawned directly or forked with its dependencies loaded."""

import contextlib
import json
import re
import shlex
from collections.abc import Callable, Mapping

from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.runtime.write_protection import LANDLOCK_ARGV
from pd_gym.sandbox.box import Sandbox
from pd_gym.sandbox.channel import ChannelStream
from pd_gym.spec.app import ServiceConfig
from pd_gym.timeouts import wait_for_first

START_DEADLINE = 40.0

_MAX_OUTPUT_BYTES = 3000
_PERMISSION_ERROR_PATTERN = re.compile("permission denied|unable to open database", re.I)
_READ_ONLY_HINT = (
    "/app is read-only for the reference; write data to /state and caches to /tmp, "
    "and list build output in source.generated"
)


def get_coverage_port(service: ServiceConfig) -> int:
    """Return the port on which a Python or Node service reports coverage. It is not ephemeral."""
    return 21000 + service.port % 9973


class ServiceProcess:
    def __init__(
        self, sandbox: Sandbox, service: ServiceConfig, on_output: Callable[[bytes], None]
    ) -> None:
        self._sandbox = sandbox
        self.service = service
        self._on_output = on_output
        self._argv = shlex.split(service.command)
        self._stream: ChannelStream | None = None
        self._forkserver_stream: ChannelStream | None = None
        self._forked_pid = 0
        self._output_tail = b""

    @property
    def is_running(self) -> bool:
        return self._stream is not None and not self._stream.response_future.done()

    def preload_dependencies(self, env: Mapping[str, str]) -> None:
        """Start the fork server, if the service has `preload` modules."""
        if self.service.preload and (
            self._forkserver_stream is None or self._forkserver_stream.response_future.done()
        ):
            forkserver_argv = ["python", "/runtime/guest/app_forkserver.py", self._socket_name]
            self._forkserver_stream = self._sandbox.spawn_command(
                [*forkserver_argv, *self.service.preload], env, self._handle_output
            )

    async def start_process(
        self,
        env: Mapping[str, str],
        start_env: Mapping[str, str],
        writable_paths: list[str] | None = None,
    ) -> None:
        """Start the service and wait until its port accepts connections.

        `start_env` is specific to this start. With `writable_paths`, Landlock denies other writes.
        """
        self._output_tail = b""
        self.preload_dependencies(env)
        if self._forkserver_stream:
            request = json.dumps(
                {"argv": self._argv, "env": {**env, **start_env}, "writable_paths": writable_paths}
            ).encode()
            self._forked_pid = 0
            self._stream = self._sandbox.open_connection(
                self._socket_name,
                self._handle_forked_output,
                request + b"\n",
                wait_until_listening=True,
            )
        else:
            launcher = [] if writable_paths is None else [*LANDLOCK_ARGV, *writable_paths, "--"]
            self._stream = self._sandbox.spawn_command(
                [*launcher, *self._argv], {**env, **start_env}, self._handle_output
            )
        probe: ChannelStream = self._sandbox.open_connection(
            self.service.port, lambda _: probe.close(), wait_until_listening=True
        )
        futures = [
            stream.response_future
            for stream in (probe, self._stream, self._forkserver_stream)
            if stream
        ]
        done_futures = await wait_for_first(
            futures, START_DEADLINE, [self._sandbox.sample_cpu_usage]
        )
        probe.close()
        if (
            done_futures == {probe.response_future}
            and "closed" in probe.response_future.result()[0]
        ):
            return
        with contextlib.suppress(ToolError):  # An OOM kill is reported when a command exits.
            await self._sandbox.run_command(["true"], {}, START_DEADLINE)
        await self.stop_process()
        command, port = self.service.command, self.service.port
        output = self._output_tail.decode(errors="replace").strip()
        if writable_paths is not None and _PERMISSION_ERROR_PATTERN.search(output):
            output += f"\n{_READ_ONLY_HINT}"
        if not done_futures:
            raise CrashError(f"`{command}` did not open port {port} in time\n{output}")
        raise AppError(f"`{command}` exited before it opened port {port}\n{output}")

    async def stop_process(self) -> None:
        stream, self._stream = self._stream, None
        if stream is None:
            return
        if self._forkserver_stream is None:
            stream.close()
            await self._sandbox.check_health()
        else:
            if self._forked_pid > 1:
                await self._sandbox.kill_processes(self._forked_pid)
            stream.close()

    @property
    def _socket_name(self) -> str:
        return f"fork-{self.service.port}"

    def _handle_forked_output(self, data: bytes) -> None:
        if data and not self._forked_pid:
            line, _, data = data.partition(b"\n")
            self._forked_pid = int(line) if line.isdigit() and len(line) < 9 else -1
        self._handle_output(data)

    def _handle_output(self, data: bytes) -> None:
        self._output_tail = (self._output_tail + data[-_MAX_OUTPUT_BYTES:])[-_MAX_OUTPUT_BYTES:]
        self._on_output(data)
