"""Sandboxes that build a program and run it. Expected results never enter them."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from pd_gym.errors import AppError, CrashError, ToolError, UserError
from pd_gym.families.program import filters, terminal
from pd_gym.families.program.reference import ReferenceProgram
from pd_gym.families.program.result import ProgramResult
from pd_gym.masking import patch
from pd_gym.runtime.instance import BUILD_DEADLINE
from pd_gym.sandbox import bootstrap
from pd_gym.sandbox.backend import BASE_ENV
from pd_gym.sandbox.box import DEADLINE, Sandbox
from pd_gym.sandbox.channel import ChannelResponse
from pd_gym.spec.program import Invocation
from pd_gym.spec.serialization import FileTree

CASE_TIMEOUT_SECONDS, TERMINAL_CASE_TIMEOUT_SECONDS = 5.0, 10.0
MAX_BUILD_BYTES = 64 << 20
MAX_WORKER_COUNT = 8
"""The maximum number of sandboxes that run one set of cases."""

_RUNNER_ADDRESS = "runner"
_RUNNER_TIMEOUT_SECONDS = 15
"""Added to a case's timeout, for the runner's setup and clean-up."""
_GUEST_MODULES = (
    *(f"sandbox.guest.{name}" for name in ("watchdog", "files")),
    *(f"families.program.guest.{name}" for name in ("seccomp", "output_capture", "disk", "runner")),
)
_FIND_COPY_SCRIPT = (
    'for p in "$(command -v "$0")" "$@"; do case $p in /*) test -s "$p" && echo "$p"; esac; done'
)


async def build_program(reference: ReferenceProgram, tree: FileTree) -> FileTree:
    """Run `sh build.sh` and return all files. Raise AppError if it leaves no executable."""
    name = reference.program.name
    if "build.sh" not in tree:
        raise AppError("there is no build.sh")
    sandbox = await Sandbox.start(reference.sandbox_backend, reference.runtime)
    try:
        search_result = await sandbox.run_command(
            ["sh", "-c", _FIND_COPY_SCRIPT, name, *reference.system_paths], {}, DEADLINE
        )
        if search_result.output:
            copy_path = search_result.output.split()[0]
            raise UserError(
                f"the sandbox has a copy of {name}, {copy_path}; use an image without it"
            )
        await sandbox.put_files("/app", tree)
        build_result = await sandbox.run_command(
            ["sh", "build.sh"], reference.env, BUILD_DEADLINE, max_output_bytes=1500
        )
        if build_result.exit_status:
            error_class = CrashError if build_result.timed_out else AppError
            raise error_class(f"the build failed\n{build_result.output.strip()}".strip())
        await sandbox.kill_processes()
        built_files = patch.apply_changes(
            tree, await sandbox.scan_changes("/app", max_bytes=MAX_BUILD_BYTES)
        )
    except ToolError as error:
        raise AppError(f"the build failed: {error}") from None
    finally:
        await sandbox.close()
    if f"build/{name}" not in built_files:
        raise AppError(f"the build left no plain file build/{name}")
    return built_files


def _build_runner_exit_error(response: ChannelResponse) -> CrashError:
    last_lines = response[1].decode(errors="replace").strip().splitlines()[-1:]
    return CrashError(": ".join(["the run broke its sandbox", *last_lines]))


class ProgramExecutor:
    """A sandbox that runs only `built_files`, or only the reference if that is None."""

    def __init__(self, reference: ReferenceProgram, built_files: FileTree | None = None) -> None:
        self._reference = reference
        self._built_files = built_files
        self._sandbox: Sandbox | None = None
        self._receive_queue: asyncio.Queue[bytes | CrashError] = asyncio.Queue()

    async def start_runner(self) -> None:
        if self._sandbox:
            return
        reference, is_reference = self._reference, self._built_files is None
        env = (
            BASE_ENV
            | reference.env
            | ({"LD_LIBRARY_PATH": "/app/lib:/runtime/lib"} if is_reference else {})
        )
        executable_fd = filters.EXECUTABLE_FD if is_reference else 0
        runner_arguments = (
            _RUNNER_ADDRESS,
            reference.program.name,
            env,
            filters.build_seccomp_filters(is_reference),
            executable_fd,
        )
        loader_source = bootstrap.build_loader(_GUEST_MODULES, runner_arguments)
        sandbox = self._sandbox = await Sandbox.start(reference.sandbox_backend, reference.runtime)
        receive_queue = self._receive_queue = asyncio.Queue()
        async with self._close_on_error():
            await sandbox.put_files("/app", self._built_files or reference.reference_files)
            runner = sandbox.spawn_command(
                ["python3", *bootstrap.build_python_arguments(loader_source)],
                {},
                max_output_bytes=200,
                stdin=loader_source,
            )
            runner.response_future.add_done_callback(
                lambda future: receive_queue.put_nowait(_build_runner_exit_error(future.result()))
            )
            self._stream = sandbox.open_connection(
                _RUNNER_ADDRESS, receive_queue.put_nowait, wait_until_listening=True
            )
            await self._receive_chunk()

    async def run_case(self, case: Invocation) -> ProgramResult:
        """Run `case`. After a CrashError, the next call starts a new sandbox."""
        await self.start_runner()
        request = case.model_dump(include=set(Invocation.model_fields))
        request["timeout_seconds"] = (
            TERMINAL_CASE_TIMEOUT_SECONDS if case.terminal else CASE_TIMEOUT_SECONDS
        )
        async with self._close_on_error(request["timeout_seconds"]):
            self._stream.write(json.dumps(request).encode() + b"\n")
            chunks = [await self._receive_chunk()]
            while not chunks[-1].endswith(b"\n"):
                chunks.append(await self._receive_chunk())
        response = json.loads(b"".join(chunks))
        if stages := response.pop("stages"):
            try:
                response["snapshots"] = await asyncio.to_thread(
                    terminal.render_snapshots, stages, case.rows, case.columns
                )
            except terminal.OutputLimitError:
                return ProgramResult(ending="output_limit")
        return ProgramResult(**response)

    async def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            await sandbox.close()

    async def _receive_chunk(self) -> bytes:
        if isinstance(data := await self._receive_queue.get(), CrashError):
            raise data
        return data

    @contextlib.asynccontextmanager
    async def _close_on_error(self, case_timeout_seconds: float = 0) -> AsyncIterator[None]:
        """Close the sandbox if a request is interrupted, since its state is then unknown."""
        try:
            async with asyncio.timeout(case_timeout_seconds + _RUNNER_TIMEOUT_SECONDS):
                yield
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise CrashError("the sandbox stopped answering") from None
            raise


async def distribute_cases(
    reference: ReferenceProgram,
    built_files: FileTree | None,
    cases: Mapping[str, Invocation],
    process_case: Callable[[ProgramExecutor, str], Awaitable[None]],
) -> dict[str, str]:
    """Call `process_case` for each case, adding sandboxes while cases remain.

    Return the message of each CrashError, by case name.
    """
    pending_names, crashes, queue_drained = list(reversed(list(cases))), {}, asyncio.Event()
    stagger_seconds = 0.05 if any(case.terminal for case in cases.values()) else 2.0

    async def run_worker(worker_index: int) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(queue_drained.wait(), worker_index * stagger_seconds)
        executor = ProgramExecutor(reference, built_files)
        try:
            while pending_names:
                name = pending_names.pop()
                try:
                    await process_case(executor, name)
                except CrashError as error:
                    crashes[name] = str(error)
        finally:
            queue_drained.set()
            await executor.close()

    workers = (
        run_worker(worker_index) for worker_index in range(min(MAX_WORKER_COUNT, len(cases)))
    )
    for error in await asyncio.gather(*workers, return_exceptions=True):
        if error:
            raise error
    return crashes
