"""A running copy of an app: one sandbox with its code, its data and its servers."""

import time
from dataclasses import dataclass
from typing import Self

from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.masking import patch
from pd_gym.masking.patch import FileChanges, compute_changes
from pd_gym.runtime.environment import APP_START_TIMESTAMP, build_environment
from pd_gym.runtime.install.bytecode import BYTECODE_FILENAME
from pd_gym.runtime.service import ServiceProcess, get_coverage_port
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.runtime.write_protection import WriteProtection
from pd_gym.sandbox.backend import Limits
from pd_gym.sandbox.box import Sandbox
from pd_gym.spec.serialization import FileTree

BUILD_DEADLINE = 120.0
MAX_EDIT_BYTES = 32 << 20
"""The maximum total size of the changed files in a workspace."""

_MAX_STATE_BYTES = 16 << 20
_MAX_LOG_BYTES = 3000
_SKIPPED_DIRECTORIES = ("node_modules", "__pycache__", ".git")
_READ_ONLY_CACHE_DIRECTORY = "/app/__pycache__"
_READ_ONLY_ENVIRONMENT = {
    # Python must load no code from /tmp, which is writable and is also $HOME.
    "APP_BYTECODE_PATH": f"{_READ_ONLY_CACHE_DIRECTORY}/{BYTECODE_FILENAME}",
    "PYTHONNOUSERSITE": "1",
}


@dataclass(frozen=True)
class DeterminismConfig:
    """The start time and the random seed that an app and its browser share."""

    start_time: float = APP_START_TIMESTAMP
    seed: int = 0
    coverage_enabled: bool = False


class Instance:
    def __init__(self, spec: WorkspaceSpec, sandbox: Sandbox) -> None:
        self.spec = spec
        self.sandbox = sandbox
        self.determinism = DeterminismConfig()
        self.agent_visible = True
        """Whether an agent may see the sandbox's files or output."""
        self.read_only = False
        """Whether the services are denied write access to /app. Set it before `load_source`."""
        self._write_protection = WriteProtection(sandbox, spec)
        self.clock_offset = APP_START_TIMESTAMP - time.time()
        self._loaded_tree: FileTree = {}
        self._written_state: FileTree = {}
        self._service_processes = [
            ServiceProcess(sandbox, service, self._append_log) for service in spec.services
        ]
        self.start_count = 0
        """Service starts since the last reset. Each start gets a different random seed."""
        self._is_built = False
        self._has_served = False
        self._log = b""

    @classmethod
    async def create_instance(cls, spec: WorkspaceSpec, limits: Limits | None = None) -> Self:
        """Start an instance with an empty /app."""
        return cls(spec, await Sandbox.start(spec.sandbox_backend, spec.runtime, limits))

    @property
    def env(self) -> dict[str, str]:
        env = build_environment(self.spec.environment, self.clock_offset)
        return env | _READ_ONLY_ENVIRONMENT if self.read_only else env

    @property
    def current_time(self) -> float:
        """The Unix time on the app's shifted clock."""
        return time.time() + self.clock_offset

    @property
    def is_running(self) -> bool:
        return all(process.is_running for process in self._service_processes)

    def preload_dependencies(self) -> None:
        for process in self._service_processes:
            process.preload_dependencies(self.env)

    async def load_source(
        self, tree: FileTree, determinism: DeterminismConfig | None = None
    ) -> None:
        """Load `tree` and the seed state, and remove every file left by an earlier run."""
        try:
            await self.reset_state(determinism)
            if self._write_protection.requires_full_reload:
                await self._write_protection.unlock_directories()
                self._loaded_tree, self._write_protection.requires_full_reload = {}, False
            is_incremental = self._has_served and self._loaded_tree
            modified_files = await self.collect_edits() if is_incremental else {}
            changes = {
                path: self._loaded_tree.get(path) for path in modified_files
            } | compute_changes(self._loaded_tree, tree)
            await self.sandbox.put_files(
                "/app", changes, clear_directories=() if self._loaded_tree else ("/app",)
            )
            temp_directories = ("/tmp", "/dev/shm") if self._has_served else ()
            cache_files = self.spec.select_cache_files(tree, self.agent_visible)
            if self.read_only:
                await self.sandbox.put_files(_READ_ONLY_CACHE_DIRECTORY, cache_files)
            await self.sandbox.put_files(
                "/tmp", {} if self.read_only else cache_files, clear_directories=temp_directories
            )
        except ToolError as error:
            raise AppError(f"the files could not be written to the sandbox: {error}") from None
        self._is_built = self._is_built and tree == self._loaded_tree
        self._loaded_tree = tree

    async def reset_state(self, determinism: DeterminismConfig | None = None) -> None:
        """Stop the services, and reset /state and the clock."""
        await self.replace_state(self.spec.seed_state)
        self.determinism = determinism or self.determinism
        self.clock_offset = self.determinism.start_time - time.time()
        self.start_count, self._log = 0, b""

    async def read_state(self) -> FileTree:
        """Return all of /state. Raise `ToolError` if its changes exceed `_MAX_STATE_BYTES`."""
        changes = await self.sandbox.scan_changes("/state", max_bytes=_MAX_STATE_BYTES)
        state = {**self._written_state, **changes}
        return {path: content for path, content in state.items() if content is not None}

    async def replace_state(self, state: FileTree) -> None:
        """Stop the services and replace /state with `state`."""
        for process in reversed(self._service_processes):
            await process.stop_process()
        await self.sandbox.put_files("/state", state, clear_directories=("/state",))
        self._written_state = {path: state[path] for path in state if not path.endswith("/")}

    async def hot_swap_state(self, current_state: FileTree, state: FileTree) -> None:
        """Change /state from `current_state` to `state` in place, so open files stay valid."""
        changes = compute_changes(current_state, state)
        rewritten_files = {
            path: state[path] for path in changes if path in current_state and path in state
        }
        added_or_removed_files = {
            path: changes[path]
            for path in changes
            if path not in rewritten_files and not path.endswith("/")
        }
        await self.sandbox.put_files("/state", added_or_removed_files)
        for path, content in rewritten_files.items():
            await self.sandbox.write(f"/state/{path}", content)
        self._written_state = patch.apply_changes(self._written_state, added_or_removed_files)

    async def invalidate_paths(self, paths: list[str]) -> None:
        """Make `start_services` rebuild, and restart unless all changed `paths` are static."""
        self._is_built = False
        if not all(map(self.spec.is_static, paths)):
            for process in reversed(self._service_processes):
                if not process.service.keep:
                    await process.stop_process()

    async def start_services(self) -> None:
        """Run the build command if the code changed, and start each stopped service."""
        self._has_served = True
        if not self.read_only:
            await self._run_build_command()
            await self._start_stopped_services(None)
            return
        if not (self._is_built and self.is_running):
            await self._write_protection.unlock_directories()
            await self._run_build_command()
            await self._write_protection.create_directories()
            await self._start_stopped_services(self._write_protection.landlock_paths)
        await self._write_protection.lock_directories()

    async def _run_build_command(self) -> None:
        if self.spec.build_command and not self._is_built:
            result = await self.sandbox.run_command(
                ["sh", "-ec", self.spec.build_command],
                self.env,
                BUILD_DEADLINE,
                max_output_bytes=1500,
                adjust_for_load=True,
            )
            if result.exit_status:
                error_class = CrashError if result.timed_out else AppError
                raise error_class(f"the build failed\n{result.output.strip()}")
        self._is_built = True

    async def _start_stopped_services(self, writable_paths: list[str] | None) -> None:
        for process in self._service_processes:
            if not process.is_running:
                self.start_count += 1
                start_env = {"APP_RANDOM_SEED": f"{self.determinism.seed}.{self.start_count}"}
                if self.determinism.coverage_enabled:
                    start_env["APP_COVERAGE"] = str(get_coverage_port(process.service))
                await process.start_process(self.env, start_env, writable_paths)
                self._log = b""

    async def collect_edits(self) -> FileChanges:
        """Return the regular files in /app that differ from the loaded tree."""
        generated_paths = (f"/{name.strip('/')}" for name in self.spec.generated_directories)
        changes = await self.sandbox.scan_changes(
            "/app", [*_SKIPPED_DIRECTORIES, *generated_paths], MAX_EDIT_BYTES
        )
        return {
            path: content
            for path, content in changes.items()
            if not path.endswith("/") and self._loaded_tree.get(path) != content
        }

    def drain_log(self) -> str:
        """Return the tail of the services' output since the last call."""
        log, self._log = self._log, b""
        return log.decode(errors="replace").strip()

    async def close(self) -> None:
        await self.sandbox.close()

    def _append_log(self, output: bytes) -> None:
        self._log = (self._log + output[-_MAX_LOG_BYTES:])[-_MAX_LOG_BYTES:]
