"""An event loop on its own thread, background tasks, and values that are local to a process."""

import asyncio
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Generic, TypeVar

from pd_gym.errors import ClosedError, UserError

T = TypeVar("T")

_background_tasks: set[asyncio.Task[Any]] = set()
"""Strong references, since an event loop holds only weak ones to its tasks."""


def start_background_task(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that need not be awaited. A caller that awaits it still gets its exception."""

    def release_task(task: asyncio.Task[T]) -> None:
        _background_tasks.discard(task)
        if not task.cancelled():
            task.exception()

    task = asyncio.get_running_loop().create_task(coroutine)
    _background_tasks.add(task)
    task.add_done_callback(release_task)
    return task


async def cancel_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel `tasks`, and wait until each has run its clean-up."""
    cancelled_tasks = [task for task in tasks if task.cancel()]
    if cancelled_tasks:
        await asyncio.wait(cancelled_tasks)


class EventLoopThread:
    """An event loop that accepts coroutines from any thread or loop, and starts them in order."""

    def __init__(self) -> None:
        self.exit_stack = contextlib.AsyncExitStack()
        """Unwound on the loop when it closes, after the submitted coroutines are cancelled."""
        self._owner_pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._submit_lock = threading.Lock()
        self._is_closing = False
        self._submitted_tasks: set[asyncio.Task[Any]] = set()
        self._close_requested = asyncio.Event()
        self._closed: Future[None] = Future()
        self._closed.set_running_or_notify_cancel()  # A cancelled waiter cannot cancel it now.
        self._thread = threading.Thread(target=self._run_loop, name="pd_gym", daemon=True)
        self._thread.start()

    @property
    def is_closed(self) -> bool:
        """Also true in a forked child, which inherits this object but not its thread."""
        return self._is_closing or os.getpid() != self._owner_pid

    def submit_coroutine(
        self, coroutine: Coroutine[Any, Any, T], shield: bool = False
    ) -> Future[T]:
        """Schedule `coroutine`. Cancelling the future cancels it too, unless `shield` is set."""
        if not asyncio.iscoroutine(coroutine):  # On the loop, the error would reach no caller.
            raise TypeError(f"expected a coroutine, not {coroutine!r}")
        future: Future[T] = Future()

        def start_task() -> None:
            task = start_background_task(coroutine)
            self._submitted_tasks.add(task)
            task.add_done_callback(self._submitted_tasks.discard)
            task.add_done_callback(lambda _: _copy_result(task, future))
            if not shield:
                future.add_done_callback(lambda _: propagate_cancellation(task))

        def propagate_cancellation(task: asyncio.Task[T]) -> None:
            if future.cancelled():
                self._schedule_callback(task.cancel)

        if not self._schedule_callback(start_task):
            coroutine.close()
            raise ClosedError("the engine is closed, or belongs to the parent process")
        return future

    async def await_coroutine(self, coroutine: Coroutine[Any, Any, T], shield: bool = False) -> T:
        """Run `coroutine` on this loop, and await its result from any loop."""
        return await asyncio.wrap_future(self.submit_coroutine(coroutine, shield))

    def run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on this loop, and block the calling thread until it ends."""
        if threading.current_thread() is self._thread:
            coroutine.close()
            raise UserError("a blocking call on the engine's own thread would deadlock; await it")
        future = self.submit_coroutine(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()

    def iterate_completed(
        self, coroutines: Iterable[Coroutine[Any, Any, T]], max_concurrency: int
    ) -> Generator[T, None, None]:
        """Yield results as they complete. `coroutines` is read lazily, so it may depend on them."""
        remaining = iter(coroutines)
        running: set[Future[T]] = set()
        try:
            while True:
                for coroutine in itertools.islice(remaining, max_concurrency - len(running)):
                    running.add(self.submit_coroutine(coroutine))
                if not running:
                    return
                completed = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(completed, key=lambda item: item.exception() is not None):
                    running.remove(future)
                    yield future.result()
        finally:
            for future in running:
                future.cancel()

    def close(self) -> None:
        """Cancel every task, unwind `exit_stack`, and block until every thread has ended."""
        if self._request_close():
            self._closed.result()
            self._thread.join()

    async def aclose(self) -> None:
        """Do what `close` does, without blocking the caller's loop."""
        if self._request_close():
            await asyncio.wrap_future(self._closed)
            self._thread.join()

    def _request_close(self) -> bool:
        """Return whether this process has a thread to wait for."""
        if threading.current_thread() is self._thread:
            raise UserError("an engine cannot be closed from its own thread")
        self._schedule_callback(self._close_requested.set, is_last=True)
        return os.getpid() == self._owner_pid

    def _schedule_callback(self, callback: Callable[[], object], is_last: bool = False) -> bool:
        """Return False if the loop is closed."""
        if self.is_closed:  # A forked child may have inherited the lock while it was held.
            return False
        with self._submit_lock:
            if self.is_closed:
                return False
            self._is_closing = is_last
            self._loop.call_soon_threadsafe(callback)
        return True

    def _run_loop(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve_until_closed())
        except BaseException as error:
            self._closed.set_exception(error)
        else:
            self._closed.set_result(None)

    async def _serve_until_closed(self) -> None:
        try:
            async with self.exit_stack:
                try:
                    await self._close_requested.wait()
                finally:
                    with self._submit_lock:
                        self._is_closing = True
                    await cancel_tasks(self._submitted_tasks)
        finally:  # The clean-up of one task may start another.
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                await cancel_tasks(task for task in tasks if task)


def _copy_result(task: asyncio.Task[T], future: Future[T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    if task.cancelled():  # A CancelledError would tell the caller that it was itself cancelled.
        future.set_exception(ClosedError("the call was interrupted by close()"))
    elif error := task.exception():
        future.set_exception(error)
    else:
        future.set_result(task.result())


def run_on_temporary_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Block until `coroutine` ends. Unlike `asyncio.run`, this works inside a running loop."""
    with contextlib.closing(EventLoopThread()) as loop_thread:
        return loop_thread.run_coroutine(coroutine)


class ProcessLocal(Generic[T]):
    """Caches the result of `create_value`. A forked child creates its own value."""

    def __init__(self, create_value: Callable[[], T]) -> None:
        self._create_value = create_value
        self._values_by_pid: dict[int, T] = {}
        self._create_lock()
        os.register_at_fork(after_in_child=self._create_lock)

    def __call__(self) -> T:
        with self._lock:
            if os.getpid() not in self._values_by_pid:
                self._values_by_pid[os.getpid()] = self._create_value()
            return self._values_by_pid[os.getpid()]

    def pop_value(self) -> T | None:
        """Remove and return this process's value, if it was created."""
        with self._lock:
            return self._values_by_pid.pop(os.getpid(), None)

    def _create_lock(self) -> None:
        self._lock = threading.Lock()


def get_cpu_count() -> int:
    """Return the CPUs that this process may use, given its affinity and its cgroup's quota."""
    import loky

    return int(loky.cpu_count())
