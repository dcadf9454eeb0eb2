"""Keep a number of workers alive and allocate their slots, on the engine's event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from pd_gym.errors import CrashError, UserError
from pd_gym.rollout.workers.bundle import WorkerBundle
from pd_gym.rollout.workers.worker import RolloutWorker

_WORKER_START_TIMEOUT_SECONDS = 900
"""Seconds that a job waits while no worker is alive."""
_MAX_START_ATTEMPTS = 3
"""Consecutive start failures after which a worker is no longer replaced."""

_WorkerActor: Any = ray.remote(RolloutWorker)


@dataclass(eq=False)
class WorkerHandle:
    actor: Any
    ready: bool = False
    active_job_count: int = 0
    disconnected: asyncio.Event = field(default_factory=asyncio.Event)
    """Set it to have the worker killed and replaced."""

    async def wait_for_disconnect(self) -> None:
        async def watch_actor() -> None:
            with contextlib.suppress(RayError):
                await self.actor.wait_forever.remote()
            self.disconnected.set()

        watch_task = asyncio.create_task(watch_actor())
        try:
            await self.disconnected.wait()
        finally:
            watch_task.cancel()


def unwrap_ray_error(error: BaseException) -> BaseException:
    """Return the exception that a worker raised, without Ray's wrapper."""
    return error.cause if isinstance(error, RayTaskError) else error


def summarize_error(error: BaseException) -> str:
    lines = str(unwrap_ray_error(error)).strip().splitlines() or [""]
    return f"{type(unwrap_ray_error(error)).__name__}: {lines[-1][:300]}"


class WorkerSupervisor:
    def __init__(self, bundle: WorkerBundle, worker_count: int, slots_per_worker: int) -> None:
        self._bundle_ref = ray.put(bundle)
        self._slots_per_worker = slots_per_worker
        self._worker_handles: list[WorkerHandle] = []
        self._state_changed = asyncio.Event()
        self._worker_count = worker_count
        self._manager_tasks: list[asyncio.Task[BaseException]] = []

    async def start_workers(self) -> None:
        self._manager_tasks = [
            asyncio.create_task(self._manage_worker()) for _ in range(self._worker_count)
        ]
        for manager_task in self._manager_tasks:
            manager_task.add_done_callback(lambda _: self._state_changed.set())

    @contextlib.asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[WorkerHandle]:
        """Reserve a slot on the worker with the fewest active jobs."""
        worker = await self._wait_for_available_worker()
        worker.active_job_count += 1
        try:
            yield worker
        finally:
            worker.active_job_count -= 1
            self._state_changed.set()

    async def close(self) -> None:
        close_calls = [worker.actor.close.remote() for worker in self._get_live_workers()]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*close_calls, return_exceptions=True), 5)
        for manager_task in self._manager_tasks:
            manager_task.cancel()
        await asyncio.gather(*self._manager_tasks, return_exceptions=True)

    def _get_live_workers(self) -> list[WorkerHandle]:
        return [
            worker
            for worker in self._worker_handles
            if worker.ready and not worker.disconnected.is_set()
        ]

    async def _wait_for_available_worker(self) -> WorkerHandle:
        while True:
            live_workers = self._get_live_workers()
            if available_workers := [
                worker
                for worker in live_workers
                if worker.active_job_count < self._slots_per_worker
            ]:
                return min(available_workers, key=lambda worker: worker.active_job_count)
            if all(manager_task.done() for manager_task in self._manager_tasks):
                error = self._manager_tasks[0].result()
                if isinstance(unwrap_ray_error(error), UserError):
                    raise unwrap_ray_error(error)
                raise CrashError(f"no worker could start: {summarize_error(error)}")
            self._state_changed.clear()
            try:
                await asyncio.wait_for(
                    self._state_changed.wait(),
                    None if live_workers else _WORKER_START_TIMEOUT_SECONDS,
                )
            except TimeoutError:
                raise CrashError(
                    f"no worker started in {_WORKER_START_TIMEOUT_SECONDS} s; "
                    "each needs a free CPU in the cluster"
                ) from None

    async def _manage_worker(self) -> BaseException:
        """Replace one worker whenever it is lost. Return the error that prevents a restart."""
        failure_count = 0
        while True:
            worker = WorkerHandle(
                _WorkerActor.options(num_cpus=1, scheduling_strategy="SPREAD").remote()
            )
            self._worker_handles.append(worker)
            try:
                await worker.actor.load_bundle.remote(self._bundle_ref)
                worker.ready, failure_count = True, 0
                self._state_changed.set()
                await worker.wait_for_disconnect()
            except RayError as error:
                failure_count += 1
                if failure_count == _MAX_START_ATTEMPTS or isinstance(
                    unwrap_ray_error(error), UserError
                ):
                    return error
            finally:
                self._worker_handles.remove(worker)
                ray.kill(worker.actor)
