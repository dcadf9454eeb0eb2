"""The order, cancellation and end of an episode's calls."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pd_gym import ClosedError, Engine, Reward, Settings, StopReason, SyncEngine, UserError
from pd_gym.browser import tab
from pd_gym.masking.patch import create_diff
from pd_gym.policies.baselines.oracle import build_tool_call
from tests.gym.agent import FIX_TICK_ACTION, SUBMIT_ACTION

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("pantry")]

TASK_ID = "pantry.tick"
LINEAGE_ONLY = Settings(reward=Reward(guards=False))


@pytest.fixture(scope="module")
def engine():
    with SyncEngine() as sync_engine:
        yield sync_engine.async_engine


def build_append_action(number):
    return build_tool_call("bash", command=f"echo {number} >> /tmp/log; cat /tmp/log")


@pytest.mark.parametrize("seed", range(6))
def test_concurrent_steps_run_in_order_and_stop_at_the_limit_or_at_submit(engine, seed):
    rng = random.Random(seed)
    max_steps, submit_index = rng.randint(1, 8), rng.randrange(8)
    actions = [build_append_action(number) for number in range(10)]
    actions[submit_index] = SUBMIT_ACTION
    expected_count = min(max_steps, submit_index + 1)

    async def run_steps():
        async with engine.open_episode(TASK_ID, settings=Settings(max_steps=max_steps)) as episode:
            steps = map(episode.step, actions)
            return episode, await asyncio.gather(*steps, return_exceptions=True)

    episode, results = asyncio.run(run_steps())
    observations = results[:expected_count]
    assert episode.step_count == expected_count
    assert [item.done for item in observations] == [False] * (expected_count - 1) + [True]
    assert all(isinstance(error, ClosedError) for error in results[expected_count:])
    for index, observation in enumerate(observations[:submit_index]):
        assert observation.text.split()[: index + 1] == [str(n) for n in range(index + 1)]
    assert episode.result.stop_reason == ("submit" if submit_index < max_steps else "steps")


def test_fault_gives_ungraded_even_if_the_workspace_passes(engine):
    async def run_episode():
        async with engine.open_episode(TASK_ID, settings=LINEAGE_ONLY) as episode:
            await episode.step(FIX_TICK_ACTION)
            return await episode.finish(StopReason.FAULT), episode.is_interrupted

    result, is_interrupted = asyncio.run(run_episode())
    assert (result.outcome, result.reward, is_interrupted) == ("ungraded", None, True)


def test_cancelled_step_completes_and_rejected_step_raises(engine):
    async def run_episode():
        async with engine.open_episode(TASK_ID, settings=LINEAGE_ONLY) as episode:
            reported_results = []
            episode.result_listeners.append(reported_results.append)
            cancelled_step = asyncio.create_task(episode.step(FIX_TICK_ACTION))
            await asyncio.sleep(0)
            cancelled_step.cancel()
            assert "+++ b/server.py" in await episode.get_patch()
            episode.reject_new_steps()
            with pytest.raises(ClosedError):
                await episode.step(build_tool_call("bash", command="rm *.py"))
            result = await episode.finish()
            assert await episode.finish(StopReason.FAULT) is result is episode.result
            assert reported_results == [result] and episode.step_count == 1
            return result

    result = asyncio.run(run_episode())
    assert (result.outcome, result.reward, result.stop_reason) == ("pass", 1, "submit")


def test_close_interrupts_a_running_step_and_never_grades(engine):
    async def run_episode():
        episode = await engine.open_episode(TASK_ID)
        await episode.step(FIX_TICK_ACTION)
        step = episode.step(build_tool_call("bash", command="sleep 600", timeout=600))
        step_task = asyncio.create_task(step)
        await asyncio.sleep(0.1)
        await asyncio.gather(episode.close(), episode.close())
        for call in (step_task, episode.step(SUBMIT_ACTION), episode.finish()):
            with pytest.raises(ClosedError):
                await call
        return episode

    assert asyncio.run(asyncio.wait_for(run_episode(), 120)).result is None


def test_fault_turns_fail_into_ungraded(engine):
    async def run_episode():
        async with engine.open_episode(TASK_ID) as episode:
            with pytest.raises(UserError, match="the nearest is 'fault'"):
                await episode.finish("faulty")
            return await episode.finish("fault")

    result = asyncio.run(run_episode())
    assert (result.outcome, result.reward) == ("ungraded", None)


def test_blocked_caller_loop_causes_no_page_timeout(engine, monkeypatch):
    observe = build_tool_call("browser", target="reference")

    async def run_episode():
        async with engine.open_episode(TASK_ID) as episode:
            await episode.step(observe)
            monkeypatch.setattr(tab, "DEADLINE", 3)
            step_task = asyncio.create_task(episode.step(observe))
            await asyncio.sleep(0)
            time.sleep(4)
            return await step_task

    assert 'heading "Pantry"' in asyncio.run(run_episode()).text


def test_max_episodes_makes_callers_wait_and_cancelled_callers_keep_no_slot():
    async def open_episodes():
        async with Engine(max_episodes=1) as engine:
            first = await engine.open_episode(TASK_ID)
            pending_open = asyncio.create_task(engine.open_episode(TASK_ID))
            assert not (await asyncio.wait([pending_open], timeout=0.3))[0]
            await first.finish()
            await (await pending_open).close()
            rng = random.Random(0)
            for _ in range(20):
                open_task = asyncio.create_task(engine.open_episode(TASK_ID))
                await asyncio.sleep(0)
                time.sleep(rng.choice([0, 0.001, 0.02]))
                open_task.cancel()
            async with engine.open_episode(TASK_ID) as last:
                return await last.finish()

    assert asyncio.run(asyncio.wait_for(open_episodes(), 120)).outcome == "fail"


def test_grade_patch_agrees_with_an_episode_and_refuses_an_oversized_patch():
    with SyncEngine() as engine:
        with engine.open_episode(TASK_ID, 3, LINEAGE_ONLY) as episode:
            episode.step(FIX_TICK_ACTION)
            patch, result = episode.get_patch(), episode.finish()
        assert engine.grade_patch(TASK_ID, patch, 3, LINEAGE_ONLY) == result and result.reward == 1
        assert engine.grade_patch(TASK_ID, "").reward == 0
        oversized_patch = create_diff({}, {"large.txt": b"x" * (33 << 20)})
        for text in (oversized_patch, "+x\n" * (30 << 20)):
            with pytest.raises(UserError, match="exceed 32 MB"):
                engine.grade_patch(TASK_ID, text)


def test_one_blocking_engine_serves_several_threads():
    def run_episode(action):
        with engine.open_episode(TASK_ID, settings=LINEAGE_ONLY) as episode:
            episode.step(action)
            return episode.finish().reward

    with SyncEngine(max_episodes=2, max_gradings=1) as engine, ThreadPoolExecutor(4) as threads:
        engine.install_tasks([TASK_ID])
        rewards = threads.map(run_episode, [FIX_TICK_ACTION, "not JSON"] * 2)
        assert list(rewards) == [1, 0, 1, 0]
    with pytest.raises(ClosedError):
        engine.open_episode(TASK_ID)
