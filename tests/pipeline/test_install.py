"""Installation from a local package index: concurrency, no network, and a populated cache."""

import os
import socket
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pd_gym.spec import serialization
from pd_gym.spec.task import Task, TaskList

from .support import COMMAND_TIMEOUT_SECONDS, STATIC_SERVER_COMMAND, get_modification_times

pytestmark = pytest.mark.integration

WHEEL_FILES = {
    "index.html": "<h1>Shelf</h1><button>Dust</button>",
    "shelf-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shelf\nVersion: 1.0\n",
    "shelf-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "shelf-1.0.dist-info/RECORD": "",
}


@pytest.fixture
def cache_directory():
    """A cache outside pytest's private directory, since root's sandboxes run as another user."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def run_cli(tmp_path, cache_directory):
    """A `pd-gym` runner with empty caches. The index is a directory, or offline a closed port."""
    (wheel_directory := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheel_directory / "shelf-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL_FILES.items():
            wheel.writestr(name, text)
    for name, origin in (("shelf", 'pypi = "shelf==1.0"'), ("rack", 'npm = "rack@1.0.0"')):
        (app_directory := tmp_path / "apps" / name).mkdir(parents=True)
        (app_directory / "requirements.txt").touch()
        (app_directory / "app.toml").write_text(
            f'about = ""\nseed = "echo full > /state/shelf"\n[source]\n{origin}\n'
            f'[[service]]\ncommand = "{STATIC_SERVER_COMMAND}"\nport = 8000'
        )
        task = Task(id=f"{name}.a", app=name, kind="atomic", statement="")
        serialization.save_model(TaskList(tasks=(task,)), app_directory / "tasks.json")
    (tmp_path / "suite.toml").write_text('apps = ["shelf"]')

    def run_command(*arguments, online=False, expected_status=0):
        closed_url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PD_GYM_PATH": str(tmp_path / "apps"),
            "PD_GYM_CACHE": str(cache_directory),
            "UV_CONFIG_FILE": str(tmp_path / f"uv-{online}.toml"),
            "UV_NO_CACHE": "1",
            "UV_HTTP_RETRIES": "0",
            "npm_config_registry": closed_url,
            "npm_config_cache": str(tmp_path / "npm"),
            "npm_config_noproxy": "127.0.0.1",
            "npm_config_update_notifier": "false",
        }
        command = [sys.executable, "-m", "pd_gym.cli", *map(str, arguments)]
        result = subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result

    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        (tmp_path / "uv-True.toml").write_text(
            f'no-index = true\nfind-links = ["{wheel_directory}"]'
        )
        port = closed_socket.getsockname()[1]
        (tmp_path / "uv-False.toml").write_text(f'index-url = "http://127.0.0.1:{port}"')
        yield run_command


def test_concurrent_installs_populate_cache_once(run_cli):
    with ThreadPoolExecutor(4) as executor:
        results = list(
            executor.map(lambda _: run_cli("app", "install", "shelf", online=True), range(4))
        )
    stderr = "".join(process.stderr for process in results)
    assert stderr.count("installing shelf") == stderr.count("seeding shelf") == 1
    assert all(
        "1 of 1: shelf" in process.stderr and "shelf: ready" in process.stdout
        for process in results
    )


@pytest.mark.parametrize("app", ["shelf", "rack"])
def test_offline_install_reports_error_and_leaves_no_entry(run_cli, cache_directory, app):
    assert "there is no network" in run_cli("app", "install", app, expected_status=2).stderr
    assert not [path for path in cache_directory.glob("apps/*") if not path.suffix]


def test_installed_suite_works_offline_without_cache_writes(run_cli, tmp_path, cache_directory):
    run_cli("app", "install", "shelf", expected_status=2)  # Must not block the next install.
    result = run_cli("app", "install", "--suite", tmp_path / "suite.toml", online=True)
    assert result.stdout.startswith("shelf: ready")
    for lock in cache_directory.glob("*/*.lock"):
        lock.unlink()
    modification_times = get_modification_times(cache_directory, "**/*")
    assert "ok    shows a page" in run_cli("app", "check", "shelf").stdout
    assert get_modification_times(cache_directory, "**/*") == modification_times


def test_truncated_entries_are_rebuilt(run_cli, cache_directory):
    run_cli("app", "install", "shelf", online=True)
    patterns = ("apps/*/source.zip", "seeds/*/tree.zip", "tools/python-*/bin/python3")
    paths = [next(cache_directory.glob(pattern)) for pattern in patterns]
    sizes = [path.stat().st_size for path in paths]
    for path, size in zip(paths, sizes, strict=True):
        os.truncate(path, size // 2)
    assert "ok    shows a page" in run_cli("app", "check", "shelf", online=True).stdout
    assert [path.stat().st_size for path in paths] == sizes
