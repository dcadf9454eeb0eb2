"""Run many episodes in one process, and exit with 1 if memory, open files or disk grow.

    python scripts/soak.py [--episodes 1000] [--every 100] [--task ID]

The browser's memory grows until it is recycled, and caches fill in the first episodes. So the
first sample is ignored, and the median of the second half is compared with that of the first.
"""

import argparse
import contextlib
import gc
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import gymnasium
import psutil

from pd_gym.masking.patch import compute_changes
from pd_gym.spec import catalog

GOLD_INTERVAL_EPISODES = 10
BYTES_PER_MB = 1 << 20


class ResourceSample(NamedTuple):
    pss_mb: float
    worker_pss_mb: float
    open_files: float
    worker_open_files: float
    processes: float
    temp_disk_mb: float


GROWTH_TOLERANCE = ResourceSample(30, 5, 20, 2, 1, 1)
"""The growth of each metric that is treated as noise."""


def measure_resources() -> ResourceSample:
    time.sleep(1)  # Closed sandboxes and renderers need time to exit.
    gc.collect()
    worker = psutil.Process()
    process_usages = []
    for process in (worker, *worker.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process_usages.append(
                (process.memory_full_info().pss / BYTES_PER_MB, process.num_fds())
            )
    disk_bytes = 0
    for path in Path(tempfile.gettempdir()).glob(f"pd_gym-*-{worker.pid}-*/**/*"):
        with contextlib.suppress(FileNotFoundError):
            disk_bytes += path.lstat().st_size
    memory_sizes, file_counts = zip(*process_usages, strict=True)
    return ResourceSample(
        sum(memory_sizes),
        memory_sizes[0],
        sum(file_counts),
        file_counts[0],
        len(process_usages),
        disk_bytes / BYTES_PER_MB,
    )


def run_episode(env: Any, task: str, episode_number: int) -> bool:
    """Observe both apps, edit and submit. Return whether the outcome is the expected one."""

    def call_tool(name: str, **arguments: str) -> Any:
        return env.step({"name": name, "arguments": arguments})[-1]

    env.reset(seed=episode_number, options={"task": task})
    grader = env.unwrapped.episode.grader
    uses_gold = episode_number % GOLD_INTERVAL_EPISODES == 0
    call_tool("browser", target="both")
    for path, content in compute_changes(grader.initial_files, grader.installed_app.source).items():
        text = content if uses_gold else grader.initial_files.get(path, b"") + b"\n"
        call_tool("write", path=path, content=(text or b"").decode())
    outcome = call_tool("submit")["outcome"]
    env.close()
    return bool(outcome == ("pass" if uses_gold else "fail"))


def find_growing_metrics(samples: list[ResourceSample]) -> list[str]:
    middle = (len(samples) + 1) // 2
    early_samples, late_samples = samples[1:middle], samples[middle:]
    return [
        name
        for index, name in enumerate(ResourceSample._fields)
        if median(sample[index] for sample in late_samples)
        > median(sample[index] for sample in early_samples) + GROWTH_TOLERANCE[index]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--every", type=int, default=100, help="episodes between two samples")
    parser.add_argument("--task", help="by default, the kanban task with the shortest lineage")
    options = parser.parse_args()
    if not 0 < 3 * options.every <= options.episodes:
        parser.error("--episodes must be at least 3 times --every, which must be positive")
    task_id = options.task or min(catalog.tasks(["kanban"]), key=lambda t: len(t.lineage)).id
    task = catalog.get_task(task_id)

    env = gymnasium.make("pd_gym/Repair-v0", apps=[task.app])
    samples, wrong_verdict_count, start_time = [], 0, time.monotonic()
    print(task.id)
    print("episodes", *ResourceSample._fields, "seconds", sep="  ")
    for episode_number in range(1, options.episodes + 1):
        wrong_verdict_count += not run_episode(env, task.id, episode_number)
        if episode_number % options.every == 0:
            samples.append(measure_resources())
            cells = (f"{value:{len(name)}.1f}" for name, value in samples[-1]._asdict().items())
            print(
                f"{episode_number:8}",
                *cells,
                f"{time.monotonic() - start_time:7.0f}",
                sep="  ",
                flush=True,
            )

    growing_metrics = find_growing_metrics(samples)
    print(f"wrong verdicts: {wrong_verdict_count}; grew: {', '.join(growing_metrics) or 'nothing'}")
    return int(bool(wrong_verdict_count or growing_metrics))


if __name__ == "__main__":
    sys.exit(main())
