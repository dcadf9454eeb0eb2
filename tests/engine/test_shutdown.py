"""After `close`, an engine leaves no process, thread, socket or temporary directory."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.docs.markdown_examples import REPOSITORY_ROOT, read_code_blocks

pytestmark = pytest.mark.integration

PROLOGUE = """
import gc
from tests.engine.leak_check import list_resources
gc.disable()  # A finalizer must not do what `close` should.
initial_resources = list_resources()
"""
EPILOGUE = """
assert list_resources() == initial_resources, list_resources()
"""

CLOSE_WHILE_BUSY = """
import asyncio, random
from pd_gym import ClosedError, Engine
from tests.gym.agent import FIX_TICK_ACTION

async def run_episodes(engine):
    while True:
        episode = await engine.open_episode("pantry.tick")
        await episode.step({"name": "browser", "arguments": {"target": "both"}})
        await episode.step(FIX_TICK_ACTION)
        await episode.step({"name": "compare", "arguments": {}})
        await episode.finish()

async def close_after(delay):
    engine = Engine(max_episodes=2)
    callers = asyncio.gather(*(run_episodes(engine) for _ in range(3)), return_exceptions=True)
    await asyncio.sleep(delay)
    await asyncio.gather(engine.close(), engine.close())
    errors = await callers
    assert all(isinstance(error, ClosedError) for error in errors), errors

rng = random.Random(0)
for index in range(10):
    asyncio.run(close_after(rng.uniform(0, 0.4 * index)))
    assert list_resources() == initial_resources, (index, list_resources())
"""

DEFAULT_ENGINE = """
import os, gymnasium, pd_gym

env = gymnasium.make("pd_gym/Repair-v0", apps=["pantry"])

def observe_apps():
    env.reset(seed=0)
    text = env.step({"name": "browser", "arguments": {"target": "both"}})[0]["text"]
    assert text.count('heading "Pantry"') == 2

observe_apps()
if not os.fork():
    observe_apps()
    pd_gym.shutdown()
    os._exit(0)
assert os.wait()[1] == 0
assert "Pantry" in env.step({"name": "browser", "arguments": {"target": "reference"}})[0]["text"]
pd_gym.shutdown()
observe_apps()
pd_gym.shutdown()
env.close()
"""


def run_with_leak_check(code, temp_directory):
    """Run `code` in a new interpreter, and return its output."""
    marker = {"TMPDIR": str(temp_directory)}
    result = subprocess.run(
        [sys.executable, "-c", PROLOGUE + code + EPILOGUE],
        cwd=REPOSITORY_ROOT,
        env=os.environ | marker,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    orphans = [
        process.info["cmdline"]
        for process in psutil.process_iter(["cmdline"])
        if str(temp_directory) in " ".join(process.info["cmdline"] or ())
    ]
    assert orphans == []
    return result.stdout


@pytest.mark.parametrize("episode_count", [16, pytest.param(200, marks=pytest.mark.slow)])
def test_documented_episodes_leak_nothing(tmp_path, episode_count):
    code = read_code_blocks("api.md", "python")[0].replace("range(200)", f"range({episode_count})")
    assert run_with_leak_check(code, tmp_path) == f"{episode_count} 0.0\n"


@pytest.mark.parametrize("code", [CLOSE_WHILE_BUSY, DEFAULT_ENGINE], ids=["busy", "default"])
def test_close_releases_all_resources(pantry, code, tmp_path):
    run_with_leak_check(code, tmp_path)
