"""Tests that run the examples of docs/your-own-app.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pd_gym import cache
from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.spec.app import AppManifest, CrawlConfig, ServiceConfig, SourceConfig
from pd_gym.spec.catalog import App
from tests.docs.markdown_examples import PAGE_PATHS, read_examples

from .support import COMMAND_TIMEOUT_SECONDS, REPOSITORY_ROOT

PAGE_PATH = PAGE_PATHS["your-own-app.md"]


@pytest.mark.integration
@pytest.mark.slow
def test_documented_commands_produce_graded_task(tmp_path):
    env = {
        **os.environ,
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PD_GYM_CACHE": str(cache.get_cache_directory()),
        "PD_GYM_CHROMIUM": str(find_chromium_executable()),
    }
    examples = [
        code
        for marker, _, code in read_examples(PAGE_PATH.name)
        if marker.endswith(Path(__file__).name)
    ]
    command = ["sh", "-ec", "\n".join(examples)]
    result = subprocess.run(
        command,
        cwd=REPOSITORY_ROOT,
        env=env,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"^(\w+)  reward", result.stdout, re.M) == ["fail", "pass"]
    assert "exit status 1" in result.stdout
    app = App(tmp_path / "pd-gym-apps" / "reading-list")
    assert max(task.depth for task in app.tasks.values()) >= 3
    assert {task.scope for task in app.tasks.values()} == {"logic", "logic_and_ui"}
    assert {cut.file for mask in app.masks.values() for cut in mask.cuts} == {
        "server.py",
        "index.html",
    }
    assert all(task.statement.startswith("A list of books to read.") for task in app.tasks.values())


def test_page_documents_every_manifest_key():
    tables = {"source": SourceConfig, "service": ServiceConfig, "crawl": CrawlConfig}
    keys = AppManifest.model_fields.keys() - tables.keys() - {"format"}
    keys |= {f"{name}.{key}" for name, table in tables.items() for key in table.model_fields}
    assert {key for key in keys if f"`{key}`" not in PAGE_PATH.read_text()} == set()
