"""CPU and wall-clock measurements."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np


def read_system_cpu_seconds() -> float:
    """Return the machine's CPU seconds, which include processes that have exited."""
    with open("/proc/stat") as stat:
        user, nice, system, _idle, _wait, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / 100


class TimingSamples(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    @contextlib.contextmanager
    def measure_duration(self, name: str) -> Iterator[None]:
        """Append the duration of the block, in milliseconds, to the samples of `name`."""
        start_time = time.perf_counter()
        yield
        self[name].append(1000 * (time.perf_counter() - start_time))

    def get_percentile(self, name: str, percentile: int = 50) -> float:
        return float(np.percentile(self[name], percentile))
