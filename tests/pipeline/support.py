"""Builders of small apps, and helpers that run the CLI in a subprocess."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.install.source import write_tree
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec.app import AppManifest
from pd_gym.spec.catalog import App
from pd_gym.spec.trace import Locator, Step

APPS_DIRECTORY = Path(__file__).parent / "apps"
REPOSITORY_ROOT = Path(__file__).parents[2]
STATIC_SERVER_COMMAND = "python -m http.server 8000"
COMMAND_TIMEOUT_SECONDS = 900
"""Seconds after which a command counts as hung."""

_PD_GYM_COMMAND = [sys.executable, "-m", "pd_gym.cli"]


def run_cli(home: Path, *arguments: object, status: int = 0) -> subprocess.CompletedProcess:
    result = subprocess.run(
        [*_PD_GYM_COMMAND, *map(str, arguments)],
        env={**os.environ, "PD_GYM_PATH": str(home)},
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def kill_cli_after_write(home: Path, pattern: str, *arguments: str) -> dict[Path, int]:
    """Kill the command once a file matches `pattern`. Return the matches' modification times."""
    env, deadline = (
        {**os.environ, "PD_GYM_PATH": str(home)},
        time.monotonic() + COMMAND_TIMEOUT_SECONDS,
    )
    with subprocess.Popen([*_PD_GYM_COMMAND, *arguments], env=env) as process:
        try:
            while not any(home.glob(pattern)):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            process.kill()
    return get_modification_times(home, pattern)


def get_modification_times(home: Path, pattern: str) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in home.glob(pattern)}


def build_file_tree(files: dict[str, str]) -> dict[str, bytes]:
    return {path: textwrap.dedent(text).lstrip("\n").encode() for path, text in files.items()}


def create_app(
    home: Path, files: dict[str, str], command: str = STATIC_SERVER_COMMAND, extra_toml: str = ""
) -> App:
    directory = home / "sample"
    write_tree(build_file_tree(files), directory / "source")
    service = f'[[service]]\ncommand = "{command}"\nport = 8000\n'
    (directory / "app.toml").write_text(f'about = "A sample."\n{extra_toml}\n{service}')
    return App(directory)


def copy_app(home: Path, name: str) -> App:
    return App(shutil.copytree(APPS_DIRECTORY / name, home / name))


def build_installed_app(files: dict[str, str], **source: object) -> InstalledApp:
    """Build an app whose source can be parsed but not run."""
    app = App(Path("sample"))
    app.manifest = AppManifest(
        about="", source=source, service=[{"command": STATIC_SERVER_COMMAND, "port": 8000}]
    )
    return InstalledApp(
        app, app.manifest, "bubblewrap", Runtime(Path()), build_file_tree(files), {}
    )


def build_click_step(name: str) -> Step:
    return Step(action="click", on=Locator(role="button", name=name))


def build_type_step(name: str, text: str) -> Step:
    return Step(action="type", on=Locator(role="textbox", name=name), text=text)
