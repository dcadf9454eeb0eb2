"""Timeouts count a process's work, and not the time in which it waits for a CPU."""

import asyncio
import contextlib
import os
import subprocess
import sys

import pytest

from pd_gym import timeouts
from pd_gym.browser import tab
from pd_gym.sandbox.guest.cpu_usage import sample_cpu_usage
from pd_gym.timeouts import CpuUsage, limit_duration
from tests.replay.pantry import apply_replacements, create_task_grader
from tests.replay.support import grade_tree

CPU = max(os.sched_getaffinity(0))
PIN_CODE = f"import os, time; os.sched_setaffinity(0, [{CPU}])"


@contextlib.contextmanager
def run_pinned_process(code):
    process = subprocess.Popen(
        [sys.executable, "-S", "-c", f"{PIN_CODE}\n{code}"], start_new_session=True
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def busy_cpu():
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(run_pinned_process("while True: pass"))
        yield


async def wait_for_exit(process, timeout_seconds):
    async def sample_process():
        return CpuUsage(*sample_cpu_usage(process.pid))

    async with limit_duration(timeout_seconds, [sample_process]):
        while process.poll() is None:
            await asyncio.sleep(0.02)


@pytest.mark.integration
@pytest.mark.parametrize("code", ["time.sleep(600)", "while True: pass"], ids=["hung", "spinning"])
def test_process_that_never_ends_times_out_under_load(busy_cpu, code):
    with run_pinned_process(code) as process, pytest.raises(TimeoutError):
        asyncio.run(wait_for_exit(process, 0.2))


def test_process_that_never_gets_a_cpu_times_out(monkeypatch):
    async def sample_starved_process():
        return CpuUsage({1: 0.0}, is_runnable=True)

    async def wait_forever():
        async with limit_duration(0.05, [sample_starved_process]):
            await asyncio.Event().wait()

    monkeypatch.setattr(timeouts, "MAX_SLOWDOWN", 3)
    with pytest.raises(TimeoutError):
        asyncio.run(wait_forever())


@pytest.mark.integration
def test_starved_server_passes_although_its_wall_time_exceeds_the_timeout(
    pantry, request, monkeypatch
):
    work_code = (
        f"        {PIN_CODE}\n"
        "        start_time = time.thread_time()\n"
        "        while not STORE.exists() and time.thread_time() < start_time + 0.9: pass\n"
    )
    grader = create_task_grader("pantry.add")
    line = "        items = load()\n"
    tree = apply_replacements(grader.gold_files, (line, work_code + line))
    monkeypatch.setattr(tab, "DEADLINE", 2)
    request.getfixturevalue("busy_cpu")
    assert grade_tree(grader, tree, "paper").outcome == "pass"
