"""Timeouts that do not count the time in which the awaited processes wait for a CPU.

While all of them sleep, as a hung server does, the clock runs at wall-clock speed. While one is
runnable, it advances by the CPU time that the busiest one gets. So a timeout takes the same amount
of work to expire on a slow machine as on an idle one.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pd_gym.concurrency import start_background_task

T = TypeVar("T")

MAX_SLOWDOWN = 30
"""The clock runs at least 1/MAX_SLOWDOWN as fast as the wall clock, so every timeout expires."""
_SAMPLE_INTERVAL_SECONDS = 0.5
_PROBE_TIMEOUT_SECONDS = 10.0


class CpuUsage(NamedTuple):
    seconds_by_pid: Mapping[int, float]
    """Cumulative CPU time. One entry can stand for several processes."""
    is_runnable: bool
    """Whether any thread is running, or waiting for a CPU or a disk."""


CpuProbe = Callable[[], Awaitable[CpuUsage]]
"""Samples a group of processes. If it raises, they count as asleep."""

_NO_USAGE = CpuUsage({}, False)


class Stopwatch:
    """Measures load-adjusted seconds from its creation."""

    def __init__(self, probes: Sequence[CpuProbe]) -> None:
        self.elapsed_seconds = 0.0
        self._probes = tuple(probes)
        self._sample_time = time.monotonic()
        self._samples = [_NO_USAGE] * len(probes)

    async def update_elapsed_time(self) -> None:
        samples = await asyncio.gather(*map(_run_probe, self._probes))
        now = time.monotonic()
        wall_seconds = seconds = now - self._sample_time
        if any(sample.is_runnable for sample in samples):
            cpu_seconds = (
                total - previous.seconds_by_pid.get(pid, total)
                for previous, sample in zip(self._samples, samples, strict=True)
                for pid, total in sample.seconds_by_pid.items()
            )
            seconds = min(wall_seconds, max([wall_seconds / MAX_SLOWDOWN, *cpu_seconds]))
        self.elapsed_seconds += seconds
        self._sample_time, self._samples = now, samples

    async def sleep_until(self, elapsed_seconds: float) -> None:
        while self.elapsed_seconds < elapsed_seconds:
            remaining_seconds = max(elapsed_seconds - self.elapsed_seconds, 0.05)
            await asyncio.sleep(min(remaining_seconds, _SAMPLE_INTERVAL_SECONDS))
            await self.update_elapsed_time()


@contextlib.asynccontextmanager
async def limit_duration(timeout_seconds: float, probes: Sequence[CpuProbe]) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, in load-adjusted seconds. A quick block calls none of `probes`."""
    loop, stopwatch = asyncio.get_running_loop(), Stopwatch(probes)

    async def expire_timeout() -> None:
        await stopwatch.update_elapsed_time()
        await stopwatch.sleep_until(timeout_seconds)
        timeout.reschedule(loop.time())

    def start_sampling() -> None:
        cleanup.callback(start_background_task(expire_timeout()).cancel)

    async with asyncio.timeout(None) as timeout:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(loop.call_later(timeout_seconds / 10, start_sampling).cancel)
            yield


async def wait_for_first(
    futures: Iterable[asyncio.Future[T]], timeout_seconds: float, probes: Sequence[CpuProbe]
) -> set[asyncio.Future[T]]:
    """Wait until one of `futures` is done, and return those that are. On a timeout, none."""
    with contextlib.suppress(TimeoutError):
        async with limit_duration(timeout_seconds, probes):
            return (await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED))[0]
    return set()


async def _run_probe(probe: CpuProbe) -> CpuUsage:
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
            return await probe()
    except Exception:
        return _NO_USAGE
