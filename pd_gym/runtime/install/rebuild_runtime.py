"""An app without its source, for a rebuild task: dependencies, seed state and a start script."""

import functools
import hashlib
import os
import re
import shlex
import shutil
from pathlib import Path

from pd_gym import cache
from pd_gym.errors import UserError
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.install.source import read_tree, write_tree
from pd_gym.runtime.workspace_spec import create_path_matcher
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec.app import AppManifest, ServiceConfig, SourceConfig
from pd_gym.spec.rebuild import START_SCRIPT
from pd_gym.spec.serialization import FileTree

_SUPPORT_DIRECTORY = "support"
_ORIGINAL_PREFIX = ".original"
"""The prefix, in the gold submission, of the original's support/ and of its own start.sh."""


@functools.cache
def load_scaffold() -> FileTree:
    return read_tree(Path(__file__).parents[1] / "scaffold")


@functools.cache
def create_rebuild_app(original: InstalledApp) -> InstalledApp:
    """Return the app of the rebuild task. Its `source` is `original` as a gold submission."""
    original_manifest = original.manifest
    manifest = AppManifest(
        about=original_manifest.about,
        source=SourceConfig(generated=original_manifest.source.generated),
        programs=original_manifest.programs,
        env={"PORT": str(original_manifest.port)},
        service=(
            *original_manifest.persistent_services,
            ServiceConfig(command=f"bash {START_SCRIPT}", port=original_manifest.port),
        ),
        start=original_manifest.start,
        grace=original_manifest.grace,
        long_polls=original_manifest.long_polls,
    )
    directory = _create_rebuild_runtime(
        original.runtime.directory, original_manifest.rebuild.support
    )
    for service in original_manifest.persistent_services:
        for path in re.findall(rf"/runtime/{_SUPPORT_DIRECTORY}/(\S+)", service.command):
            if not (directory / _SUPPORT_DIRECTORY / path).exists():
                raise UserError(
                    f"{original.app.name}: a rebuild is given the service on port {service.port}, "
                    f"which needs support/{path}; list that under `support` in [rebuild]"
                )
    runtime = Runtime(directory, original.runtime.python, node=True)
    gold_files = _build_gold_submission(original)
    return InstalledApp(
        original.app, manifest, original.sandbox_backend, runtime, gold_files, original.seed_state
    )


def _create_rebuild_runtime(directory: Path, support_patterns: tuple[str, ...]) -> Path:
    """Return a copy of the runtime `directory` with only `support_patterns` of support/.

    The rest of support/ holds launchers, settings and even pages of the app.
    """
    if not (directory / _SUPPORT_DIRECTORY).exists():
        return directory

    def populate_entry(entry_directory: Path) -> None:
        shutil.copytree(
            directory, entry_directory / "runtime", symlinks=True, copy_function=os.link
        )
        shutil.rmtree(entry_directory / "runtime" / _SUPPORT_DIRECTORY)
        support_files = read_tree(directory / _SUPPORT_DIRECTORY, obey_gitignore=False)
        selected_paths = filter(create_path_matcher(support_patterns), support_files)
        if selected_files := {path: support_files[path] for path in selected_paths}:
            write_tree(selected_files, entry_directory / "runtime" / _SUPPORT_DIRECTORY)

    key = hashlib.sha256(repr(support_patterns).encode()).hexdigest()[:8]
    return (
        cache.ensure_entry(f"bare/bare-{directory.parent.name}-{key}", populate_entry) / "runtime"
    )


def _build_gold_submission(original: InstalledApp) -> FileTree:
    tree, support_directory = dict(original.source), original.runtime.directory / _SUPPORT_DIRECTORY
    script = _build_start_script(original.manifest)
    if START_SCRIPT in tree:
        tree[_ORIGINAL_PREFIX + START_SCRIPT] = tree[START_SCRIPT]
        script = re.sub(
            rf"(?<=\s)(\./|/app/)?{re.escape(START_SCRIPT)}",
            _ORIGINAL_PREFIX + START_SCRIPT,
            script,
        )
    added_files = {START_SCRIPT: script.encode()}
    if support_directory.exists():
        added_files |= {
            f"{_ORIGINAL_PREFIX}/{path}": content
            for path, content in read_tree(support_directory, (), False).items()
        }
    old_path, new_path = (
        f"/runtime/{_SUPPORT_DIRECTORY}".encode(),
        f"/app/{_ORIGINAL_PREFIX}".encode(),
    )
    return tree | {
        path: content.replace(old_path, new_path) for path, content in added_files.items()
    }


def _build_start_script(manifest: AppManifest) -> str:
    """Return a shell script that is equivalent to `Instance.start_services` for `manifest`."""
    env = dict(manifest.env)
    python_path = [
        "/runtime/guest",
        f"/runtime/{_SUPPORT_DIRECTORY}",
        "/app",
        env.get("PYTHONPATH", ""),
    ]
    env["PYTHONPATH"] = ":".join(filter(None, python_path))
    lines = [
        "set -e",
        "unset PORT",
        *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
    ]
    if manifest.build:
        lines.append(f"env -u APP_RANDOM_SEED sh -ec {shlex.quote(manifest.build)}")
    services = (
        service for service in manifest.service if service not in manifest.persistent_services
    )
    *background_services, main_service = (
        (shlex.join(shlex.split(service.command)), service.port) for service in services
    )
    for command, port in background_services:
        lines.append(f"{command} &")
        lines.append(f"until (: </dev/tcp/127.0.0.1/{port}) 2>&-; do kill -0 $!; sleep 0.02; done")
    return "\n".join([*lines, f"exec {main_service[0]}", ""])
