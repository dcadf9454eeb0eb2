"""The thread on which an engine runs."""

import asyncio
import contextlib
import threading

import pytest

from pd_gym.concurrency import EventLoopThread, start_background_task
from pd_gym.errors import ClosedError, UserError


@pytest.fixture
def loop_thread():
    with contextlib.closing(EventLoopThread()) as thread:
        yield thread


@pytest.mark.parametrize("shield", [False, True])
def test_cancelling_a_future_cancels_its_coroutine_unless_it_is_shielded(loop_thread, shield):
    release, completions = asyncio.Event(), []

    async def wait_for_release():
        await release.wait()
        completions.append(True)

    async def release_waiter():
        await asyncio.sleep(0.01)
        release.set()
        await asyncio.sleep(0.01)

    loop_thread.submit_coroutine(wait_for_release(), shield).cancel()
    loop_thread.run_coroutine(release_waiter())
    assert len(completions) == shield


def test_close_fails_pending_calls_and_ends_tasks_that_a_clean_up_starts():
    initial_threads, events = set(threading.enumerate()), []

    async def wait_forever(successor_count):
        try:
            await asyncio.to_thread(events.append, "started")
            await asyncio.Event().wait()
        finally:
            if successor_count:
                start_background_task(wait_forever(successor_count - 1))

    loop_thread = EventLoopThread()
    loop_thread.exit_stack.callback(events.append, "unwound")
    future = loop_thread.submit_coroutine(wait_forever(3))
    loop_thread.close()
    assert isinstance(future.exception(0), ClosedError) and "unwound" in events
    assert set(threading.enumerate()) <= initial_threads
    with pytest.raises(ClosedError):
        loop_thread.run_coroutine(asyncio.sleep(0))


def test_blocking_call_on_loop_thread_raises(loop_thread):
    async def call_blocking():
        loop_thread.run_coroutine(asyncio.sleep(0))

    with pytest.raises(UserError, match="would deadlock"):
        loop_thread.run_coroutine(call_blocking())
