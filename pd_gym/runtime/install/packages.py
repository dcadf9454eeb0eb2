"""Installation of pinned packages from PyPI and npm. No package's install script is run."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from uv import find_uv_bin

from pd_gym.errors import UserError
from pd_gym.runtime.install.source import read_tree
from pd_gym.sandbox import interpreters
from pd_gym.spec.catalog import App
from pd_gym.spec.serialization import FileTree, read_text, write_atomically

_DEPENDENCY_FILENAMES = ("requirements.txt", "package.json", "package-lock.json")
_NETWORK_ERROR_PATTERN = re.compile(
    "dns error|tcp connect error|Network is unreachable"  # From uv.
    "|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|ECONNREFUSED"  # From npm.
)
_INSTALLER_ENVIRONMENT = {
    "UV_SYSTEM_CERTS": "1",
    "UV_NO_PROGRESS": "1",
    "NO_COLOR": "1",
    # By default npm retries for 70 s.
    "npm_config_fetch_retry_mintimeout": "500",
    "npm_config_fetch_retry_maxtimeout": "2000",
}


def _run_command(command: list[str], cwd: Path, stdin: str = "") -> str:
    if not shutil.which(command[0]):
        raise UserError(f"{command[0]} is not on PATH; installing this app requires it")
    env = {**_INSTALLER_ENVIRONMENT, **os.environ}
    process = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True)
    if process.returncode and _NETWORK_ERROR_PATTERN.search(process.stderr):
        raise UserError(
            "there is no network to the package index; run pd-gym app install where there is one"
        )
    if process.returncode:
        raise UserError(
            f"{Path(command[0]).name} failed: {' '.join(process.stderr.split())[-500:]}"
        )
    return process.stdout


def _run_uv_pip(subcommand: str, python_version: str, requirements: str, *options: str) -> str:
    command = [
        find_uv_bin(),
        "pip",
        subcommand,
        "--python",
        str(interpreters.find_python(python_version)),
        *options,
    ]
    if sys.platform != "linux":
        command += [
            "--python-platform",
            f"{os.uname().machine.replace('arm', 'aarch')}-manylinux_2_28",
        ]
    return _run_command([*command, "-"], Path("/"), requirements)


def _install_python_packages(
    python_version: str, requirements: str, target_directory: Path, *options: str
) -> None:
    # Copy: by default uv hard-links files from a cache that other projects share.
    target_options = ("--target", str(target_directory), "--link-mode", "copy")
    _run_uv_pip(
        "install", python_version, requirements, "--no-deps", *target_options, *options, "-r"
    )
    shutil.rmtree(target_directory / "bin", ignore_errors=True)
    (target_directory / ".lock").unlink(missing_ok=True)


def read_dependency_files(app: App) -> FileTree:
    paths = (app.directory / name for name in _DEPENDENCY_FILENAMES)
    return {path.name: path.read_bytes() for path in paths if path.exists()}


def write_lock_files(app: App, python_version: str) -> None:
    """Write requirements.txt and package-lock.json to `app.directory` if they are missing."""
    manifest, requirements_path = app.manifest, app.directory / "requirements.txt"
    requirements = [*filter(None, [manifest.source.pypi]), *manifest.requires]
    if requirements and not requirements_path.exists():
        app_package = manifest.source.pypi.partition("==")[0].partition("[")[0]
        options = [
            "--no-header",
            "--no-annotate",
            *(["--no-emit-package", app_package] if app_package else []),
        ]
        write_atomically(
            requirements_path,
            _run_uv_pip("compile", python_version, "\n".join(requirements), *options).encode(),
        )
    npm_lock_path = app.directory / "package-lock.json"
    if (app.directory / "package.json").exists() and not npm_lock_path.exists():
        options = ["--package-lock-only", "--ignore-scripts", "--omit-lockfile-registry-resolved"]
        _run_command(["npm", "install", *options], app.directory)


def install_dependencies(app: App, python_version: str, runtime_directory: Path) -> None:
    requirements_path = app.directory / "requirements.txt"
    if requirements_path.exists() and (requirements := read_text(requirements_path).strip()):
        _install_python_packages(
            python_version, requirements, runtime_directory / "site", "--compile-bytecode"
        )
    if (app.directory / "package.json").exists():
        for name in ("package.json", "package-lock.json"):
            shutil.copy(app.directory / name, runtime_directory)
        _run_command(["npm", "ci", "--ignore-scripts", "--os=linux"], runtime_directory)
        if package := app.manifest.source.npm:
            package_directory = runtime_directory / "node_modules" / package.rpartition("@")[0]
            shutil.rmtree(package_directory, ignore_errors=True)


def fetch_source(app: App, python_version: str, runtime_directory: Path) -> FileTree:
    """Return the source of a third-party app. Install only its metadata in `runtime_directory`."""
    source = app.manifest.source
    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory)
        if source.pypi:
            _install_python_packages(python_version, source.pypi, root)
            for metadata_directory in root.glob("*.dist-info"):
                ignore = shutil.ignore_patterns("RECORD")
                shutil.copytree(
                    metadata_directory,
                    runtime_directory / "site" / metadata_directory.name,
                    ignore=ignore,
                )
        else:
            _run_command(["npm", "pack", "--ignore-scripts", "--loglevel=error", source.npm], root)
            with tarfile.open(next(root.glob("*.tgz"))) as archive:
                archive.extractall(root / "unpacked", filter="data")
            root = next((root / "unpacked").iterdir())
        if not (root / source.root).is_dir():
            raise UserError(
                f"{app.name}: source.root {source.root!r} is not a directory in the package"
            )
        tree = read_tree(root / source.root, source.hidden, obey_gitignore=False)
    installed_root = runtime_directory / "site" / source.root
    for path in tree:
        if (installed_root / path).exists() and not path.endswith("__init__.py"):
            raise UserError(
                f"{app.name}: requirements.txt installs the app's own {path}; remove that pin"
            )
    return tree
