"""Cached minimal copies of interpreters, for sandboxes that use the host's system programs."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from pd_gym import cache
from pd_gym.errors import SetupError, SetupErrorCode
from pd_gym.sandbox.backend import HOST_PYTHON_VERSION

_EXCLUDED_PATTERNS = ("site-packages", "dist-packages", "test", "idlelib", "sitecustomize*", "*.a")


def _run_uv_python(*arguments: str, version: str) -> str:
    command = [find_uv_bin(), "python", *arguments, version]
    env = {**os.environ, "PYENV_VERSION": version}  # pyenv's shims run only the chosen version.
    return subprocess.run(command, capture_output=True, text=True, cwd="/", env=env).stdout.strip()


@functools.cache
def find_python(version: str) -> Path:
    """Return the running interpreter if it has `version`, else one that uv finds or installs."""
    if version == HOST_PYTHON_VERSION:
        return Path(sys.executable).resolve()
    executable_path = _run_uv_python("find", "--system", version=version)
    if not executable_path:
        _run_uv_python("install", "--no-bin", version=version)
        executable_path = _run_uv_python("find", "--system", version=version)
    if not executable_path:
        raise SetupError(
            f"Python {version} is needed and could not be fetched; put it on PATH",
            SetupErrorCode.INTERPRETER_NOT_FOUND,
        )
    return Path(executable_path).resolve()


def _compute_cache_key(executable: Path) -> str:
    return hashlib.sha256(executable.read_bytes() + bytes(executable)).hexdigest()[:12]


@functools.cache
def ensure_python_prefix(version: str) -> Path:
    """Return a prefix with bin/python3 and the standard library, and no site packages."""
    executable = find_python(version)

    def populate_prefix(prefix: Path) -> None:
        command = [
            str(executable),
            "-I",
            "-S",
            "-c",
            "import os; print(os.path.dirname(os.__file__))",
        ]
        stdlib_directory = Path(subprocess.check_output(command, text=True).strip())
        lib_directory = prefix / stdlib_directory.parent.name
        ignore = shutil.ignore_patterns(*_EXCLUDED_PATTERNS, "*.opt-?.pyc")
        shutil.copytree(
            stdlib_directory,
            lib_directory / stdlib_directory.name,
            ignore=ignore,
            ignore_dangling_symlinks=True,
        )
        (prefix / "bin").mkdir()
        shutil.copy(executable, prefix / "bin" / "python3")
        (prefix / "bin" / "python").symlink_to("python3")
        (prefix / "libpython").mkdir()
        if stdlib_directory.parents[1] != Path("/usr"):
            for shared_library in stdlib_directory.parent.glob("*.so*"):
                shutil.copy(shared_library, lib_directory, follow_symlinks=False)
                if shared_library.name.startswith("libpython"):
                    (prefix / "libpython" / shared_library.name).symlink_to(
                        f"../{lib_directory.name}/{shared_library.name}"
                    )

    return cache.ensure_entry(
        f"tools/python-{version}-{_compute_cache_key(executable)}", populate_prefix
    )


@functools.cache
def ensure_node_prefix() -> Path | None:
    """Return a prefix with bin/node, or None if node is in /usr/bin and so already mounted."""
    executable_path = shutil.which("node")
    if not executable_path:
        raise SetupError(
            "this app needs Node.js 18 or later; put node and npm on PATH",
            SetupErrorCode.INTERPRETER_NOT_FOUND,
        )
    executable = Path(executable_path).resolve()
    if executable.parent == Path("/usr/bin"):
        return None

    def populate_prefix(prefix: Path) -> None:
        (prefix / "bin").mkdir()
        shutil.copy(executable, prefix / "bin" / "node")

    return cache.ensure_entry(f"tools/node-{_compute_cache_key(executable)}", populate_prefix)
