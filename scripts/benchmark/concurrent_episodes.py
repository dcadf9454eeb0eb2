"""Concurrent episodes on Ray, with a policy that sleeps before each step."""

import asyncio
import contextlib
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import psutil

from benchmark.timing import read_system_cpu_seconds
from pd_gym.episode.core import Episode
from pd_gym.policies.baselines.oracle import OraclePolicy
from pd_gym.rollout.pool import Pool
from pd_gym.spec.run import Job
from pd_gym.spec.task import Task

STEP_DELAY_SECONDS = 2.0
_WORKER_COUNT = 2


class DelayedOracle(OraclePolicy):
    async def play(self, episode: Episode) -> None:
        step = episode.step

        async def run_delayed_step(action: object):
            await asyncio.sleep(STEP_DELAY_SECONDS)
            return await step(action)

        episode.step = run_delayed_step
        await super().play(episode)


def _measure_pss_mb() -> float:
    total_bytes, driver = 0, psutil.Process()
    for process in (driver, *driver.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total_bytes += process.memory_full_info().pss
    return total_bytes / (1 << 20)


def measure_concurrent_episodes(tasks: Sequence[Task], episode_count: int) -> dict[str, float]:
    """Run `episode_count` episodes at once. Memory includes the driver and Ray."""
    sampled_tasks = random.Random(0).sample(tasks, episode_count)
    jobs = [
        Job(task=task.id, seed=index, group=index, sample=0)
        for index, task in enumerate(sampled_tasks)
    ]
    memory_samples_mb, stop_event = [], threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(8):
            memory_samples_mb.append(_measure_pss_mb())

    python_path = os.pathsep.join(
        [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    )
    pool = Pool(
        f"{__name__}:DelayedOracle",
        workers=_WORKER_COUNT,
        concurrency=-(-episode_count // _WORKER_COUNT),
    )
    with mock.patch.dict(os.environ, PYTHONPATH=python_path), pool.started([tasks[0].app]):
        threading.Thread(target=sample_memory, daemon=True).start()
        start_time, cpu_seconds = time.monotonic(), read_system_cpu_seconds()
        records = [rollout.record for rollout in pool.stream(jobs)]
        seconds, cpu_seconds = (
            time.monotonic() - start_time,
            read_system_cpu_seconds() - cpu_seconds,
        )
        stop_event.set()
    outcomes = Counter(record.outcome for record in records)
    return {
        "live": episode_count,
        **{outcome: outcomes[outcome] for outcome in ("pass", "fail", "ungraded")},
        "peak MB each": max(memory_samples_mb) / episode_count,
        "steps each": sum(record.steps for record in records) / episode_count,
        "CPU seconds each": cpu_seconds / episode_count,
        "seconds": seconds,
    }
