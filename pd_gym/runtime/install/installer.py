"""App installation: source, dependencies, seed state and bytecode, stored in the cache."""

import functools
import glob
import os
import shutil
import sys
import threading
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pd_gym import cache, concurrency
from pd_gym.errors import UserError
from pd_gym.runtime.environment import APP_START_TIMESTAMP, build_environment
from pd_gym.runtime.install import bytecode, packages
from pd_gym.runtime.install.source import load_local_source, read_tree, write_tree
from pd_gym.runtime.install.source_copies import SourceCopyDetector
from pd_gym.runtime.workspace_spec import WorkspaceSpec
from pd_gym.sandbox.backend import DEFAULT_BACKEND, HOST_PYTHON_VERSION, Runtime
from pd_gym.sandbox.box import Sandbox
from pd_gym.spec.app import AppManifest
from pd_gym.spec.catalog import App
from pd_gym.spec.serialization import FileTree

GUEST_DIRECTORY = Path(__file__).parents[1] / "guest"
_SEED_TIMEOUT_SECONDS = 300


@dataclass(frozen=True, eq=False)
class InstalledApp:
    app: App
    manifest: AppManifest
    """`app.manifest`, or for a rebuild task a manifest that runs the start script."""
    sandbox_backend: str
    runtime: Runtime
    source: FileTree
    seed_state: FileTree
    bytecode_records: FileTree = field(default_factory=dict)
    """The bytecode of each Python file of `source`."""

    @functools.cached_property
    def workspace_spec(self) -> WorkspaceSpec:
        return WorkspaceSpec(
            self.sandbox_backend,
            self.runtime,
            editable_patterns=self.manifest.source.editable,
            static_patterns=self.manifest.source.static,
            generated_directories=self.manifest.source.generated,
            writable_directories=self.manifest.source.writable,
            environment=self.manifest.env,
            build_command=self.manifest.build,
            services=self.manifest.service,
            seed_state=self.seed_state,
            system_packages=tuple(self.manifest.programs.values()),
            select_cache_files=self._select_bytecode,
        )

    @functools.cached_property
    def _maskable_paths(self) -> frozenset[str]:
        return frozenset(cut.file for mask in self.app.masks.values() for cut in mask.cuts)

    def _select_bytecode(self, files: FileTree, agent_visible: bool) -> FileTree:
        """Return the bytecode of unchanged files, selected so that it reveals no mask."""
        hidden_paths = self._maskable_paths if agent_visible and self.bytecode_records else ()
        records = b"".join(
            record
            for path, record in self.bytecode_records.items()
            if path not in hidden_paths and files.get(path) == self.source[path]
        )
        return {bytecode.BYTECODE_FILENAME: records} if records else {}


def _write_zip(tree: FileTree, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in tree.items():
            archive.writestr(name, content)


def _read_zip(path: Path) -> FileTree:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _get_cached_tree(name: str, create_tree: Callable[[], FileTree]) -> FileTree:
    return cache.read_entry(
        name,
        lambda directory: _write_zip(create_tree(), directory / "tree.zip"),
        lambda directory: _read_zip(directory / "tree.zip"),
    )


async def _run_seed_command(
    manifest: AppManifest, sandbox_backend: str, runtime: Runtime, source: FileTree
) -> FileTree:
    sandbox = await Sandbox.start(sandbox_backend, runtime)
    try:
        await sandbox.put_files("/app", source)
        env = {
            **build_environment(manifest.env, APP_START_TIMESTAMP - 86400 - time.time()),
            "APP_RANDOM_SEED": "seed",
        }
        result = await sandbox.run_command(["sh", "-ec", manifest.seed], env, _SEED_TIMEOUT_SECONDS)
        if result.exit_status:
            raise UserError(f"the seed command failed: {' '.join(result.output.split())[-700:]}")
        await sandbox.kill_processes()
        return {
            path: content or b"" for path, content in (await sandbox.scan_changes("/state")).items()
        }
    finally:
        await sandbox.close()


def _read_runtime_extras(app: App) -> dict[str, FileTree]:
    directories = (
        directory
        for directory in (GUEST_DIRECTORY, app.directory / "support")
        if directory.is_dir()
    )
    return {directory.name: read_tree(directory, obey_gitignore=False) for directory in directories}


def _get_cache_entry_name(app: App) -> str:
    origin = app.manifest.source.model_dump(include={"pypi", "npm", "root", "hidden"})
    key = cache.compute_key(
        app.manifest.python or HOST_PYTHON_VERSION,
        packages.read_dependency_files(app),
        _read_runtime_extras(app),
        origin,
    )
    return f"apps/{app.name}-{key}"


def is_installed(app: App) -> bool:
    return (cache.get_cache_directory() / _get_cache_entry_name(app)).exists()


def find_system_programs(app: App) -> list[str]:
    """Return the host paths of `manifest.programs`. Raise `UserError` if one is missing."""
    program_paths = []
    for program, package in app.manifest.programs.items():
        candidates = sorted(glob.glob(program)) if program.startswith("/") else [program]
        paths = [os.path.realpath(path) for path in map(shutil.which, candidates) if path]
        if not paths:
            raise UserError(f"{app.name} needs {program}; install the package {package}")
        program_paths += paths
    return program_paths


def _install_app_uncached(app: App, sandbox_backend: str) -> InstalledApp:
    manifest = app.manifest
    python_version = manifest.python or HOST_PYTHON_VERSION
    # Part of the seed key: a path may contain a version, and database files are version-specific.
    programs = (
        find_system_programs(app)
        if sandbox_backend == DEFAULT_BACKEND
        else [sandbox_backend] * bool(manifest.programs)
    )
    packages.write_lock_files(app, python_version)
    extras = _read_runtime_extras(app)

    def populate_entry(directory: Path) -> None:
        if packages.read_dependency_files(app) or manifest.is_third_party:
            print(f"pd_gym: installing {app.name}", file=sys.stderr)
        for name, tree in extras.items():
            write_tree(tree, directory / "runtime" / name)
        packages.install_dependencies(app, python_version, directory / "runtime")
        if manifest.is_third_party:
            _write_zip(
                packages.fetch_source(app, python_version, directory / "runtime"),
                directory / "source.zip",
            )

    def read_source(directory: Path) -> tuple[Path, FileTree]:
        return directory, _read_zip(directory / "source.zip") if manifest.is_third_party else {}

    directory, source = cache.read_entry(_get_cache_entry_name(app), populate_entry, read_source)
    if not manifest.is_third_party:
        source = load_local_source(app)
    copy_detector = SourceCopyDetector(app.name, source, manifest.source)
    source = copy_detector.exclude_copies()
    copy_detector.reject_copies(extras.get("support", {}), "support")
    commands = " ".join(
        [manifest.build, manifest.seed, *(service.command for service in manifest.service)]
    )
    needs_node = (app.directory / "package.json").exists() or "node" in commands.split()
    runtime = Runtime(directory / "runtime", python_version, needs_node)
    source_key = cache.compute_key(directory.name, manifest.is_third_party or source)

    def create_seed_state() -> FileTree:
        print(f"pd_gym: seeding {app.name}", file=sys.stderr)
        state = concurrency.run_on_temporary_loop(
            _run_seed_command(manifest, sandbox_backend, runtime, source)
        )
        copy_detector.reject_copies(state, "/state")
        return state

    seed_state: FileTree = {}
    if manifest.seed:
        key = cache.compute_key(source_key, manifest.seed, manifest.env, *programs)
        seed_state = _get_cached_tree(f"seeds/{app.name}-{key}", create_seed_state)
    bytecode_records: FileTree = {}
    if modules := {path: source[path] for path in source if path.endswith(".py")}:
        bytecode_records = _get_cached_tree(
            f"bytecode/{app.name}-{source_key}",
            lambda: concurrency.run_on_temporary_loop(
                bytecode.compile_bytecode(sandbox_backend, runtime, modules)
            ),
        )
    return InstalledApp(
        app,
        manifest,
        sandbox_backend,
        runtime,
        source,
        seed_state,
        bytecode_records=bytecode_records,
    )


@concurrency.ProcessLocal
def _get_install_registry() -> tuple[threading.Lock, dict[tuple[App, str], InstalledApp]]:
    return threading.Lock(), {}


def install_app(app: App, sandbox_backend: str = DEFAULT_BACKEND) -> InstalledApp:
    """Install `app` unless it is cached. It blocks, so do not call it on an event loop."""
    lock, installed_apps = _get_install_registry()
    with lock:
        if (app, sandbox_backend) not in installed_apps:
            installed_apps[app, sandbox_backend] = _install_app_uncached(app, sandbox_backend)
    return installed_apps[app, sandbox_backend]


def find_installed_app(app: App, sandbox_backend: str) -> InstalledApp | None:
    """Return the result of an earlier `install_app` in this process, without blocking."""
    return _get_install_registry()[1].get((app, sandbox_backend))
