"""pd_gym/Repair-v0 as Gymnasium and trainers use it."""

import asyncio
import functools
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pd_gym import Settings
from pd_gym.episode.tools import definitions
from pd_gym.errors import UserError
from pd_gym.families.web.family import RepairFamily
from pd_gym.gym.spaces import ToolCall
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.spec import catalog
from tests.gym.agent import FIX_TICK_ACTION, SUBMIT_ACTION, GymAgent

pytestmark = pytest.mark.integration


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("screenshots", [False, True])
def test_env_passes_gymnasium_checker(make_env, screenshots):
    check_env(make_env(screenshots=screenshots).unwrapped)


def test_sampled_actions_are_well_formed_and_cover_the_tools():
    space = ToolCall(seed=0)
    tools = RepairFamily.get_tool_classes(Settings())
    sampled_classes = {type(definitions.parse_action(space.sample(), tools)) for _ in range(100)}
    assert sampled_classes == set(tools.values()) - {definitions.SubmitCall}


@pytest.mark.parametrize(
    "create_vector_env",
    [SyncVectorEnv, functools.partial(AsyncVectorEnv, shared_memory=False)],
    ids=["sync", "async"],
)
def test_vector_env_steps_and_autoresets(pantry, create_vector_env):
    envs = create_vector_env(
        [lambda: gymnasium.make("pd_gym/Repair-v0", apps=["pantry"], reward="paper")] * 2
    )
    try:
        observations, infos = envs.reset(seed=0, options={"task": "pantry.tick"})
        assert observations["text"] == ("Mend tick.",) * 2 and list(infos["depth"]) == [1, 1]
        observations, *_ = envs.step(
            (FIX_TICK_ACTION, build_tool_call("browser", target="reference"))
        )
        assert 'heading "Pantry"' in observations["text"][1]
        _, rewards, terminated, truncated, infos = envs.step((SUBMIT_ACTION, SUBMIT_ACTION))
        assert list(rewards) == [1, 0] and list(infos["outcome"]) == ["pass", "fail"]
        assert terminated.all() and not truncated.any()
        observations, *_ = envs.step(envs.action_space.sample())
        assert all(text.startswith("Mend ") for text in observations["text"])
    finally:
        envs.close()


def run_repair_episode(env, item):
    agent = GymAgent(env, "pantry.tick")
    page = agent.add_item("current", item)
    assert item in page and page.count("listitem") == 1
    agent.send_action(FIX_TICK_ACTION)
    return env.step(SUBMIT_ACTION)[1:]


PASS_RESULT = (1, True, False, {"outcome": "pass", "chain": 1, "stop_reason": "submit"})


def test_envs_run_in_thread_pool(make_env):
    envs = [make_env(reward="paper") for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert (
            list(threads.map(run_repair_episode, envs, ["Figs", "Kale", "Salt"]))
            == [PASS_RESULT] * 3
        )


def test_env_runs_inside_asyncio_loop(make_env):
    async def main():
        return run_repair_episode(make_env(), "Figs")

    assert asyncio.run(main()) == PASS_RESULT


def test_seed_selects_task_within_filter(make_env):
    env = make_env(depth=1)
    task_ids = [env.reset(seed=seed)[1]["task"] for seed in [*range(5), *range(5)]]
    assert task_ids[:5] == task_ids[5:] and len(set(task_ids)) > 1 and "pantry.all" not in task_ids


@pytest.mark.parametrize("keyword", ["max_steps", "max_episode_steps"])
def test_step_limit_grades_workspace(make_env, keyword):
    agent = GymAgent(make_env(reward="paper", **{keyword: 2}), "pantry.tick")
    agent.send_action(FIX_TICK_ACTION)
    assert agent.env.step("")[1:] == (*PASS_RESULT[:3], {**PASS_RESULT[3], "stop_reason": "steps"})
    with pytest.raises(gymnasium.error.ResetNeeded):
        agent.env.step(SUBMIT_ACTION)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"apps": ["pantri"]}, "the nearest is 'pantry'"),
        ({"depth": 7}, "no task has depth 7; the nearest is 3"),
        ({"reward": "papr"}, "the nearest is 'paper'"),
        ({"max_step": 5}, "the nearest is 'max_steps'"),
    ],
)
def test_invalid_setting_suggests_nearest_name(make_env, settings, message):
    with pytest.raises(UserError, match=message):
        make_env(**settings)


def test_observation_has_screenshot_of_last_window(make_env):
    env = make_env(screenshots=True)
    assert not env.reset(seed=0)[0]["screenshot"].any()
    red = "<body style='background: red'>"
    env.step(build_tool_call("write", path="index.html", content=red))
    for target, color in [("reference", (255, 255, 255)), ("current", (255, 0, 0))]:
        observation = env.step(build_tool_call("browser", target=target))[0]
        assert observation in env.observation_space
        assert observation["screenshot"].shape == (800, 1280, 3)
        assert list(observation["screenshot"][400, 640]) == pytest.approx(color, abs=5)


@pytest.fixture
def kanban_task():
    """A task whose mask leaves sign-up and the boards page intact."""
    return max(catalog.tasks(["kanban"], depth=1), key=lambda task: len(task.lineage)).id


def create_board(agent, target):
    agent.call_browser(target)
    agent.call_browser(target, "type", "Username", text="robin")
    agent.call_browser(target, "type", "Password", text="a-long-password")
    agent.call_browser(target, "click", "Sign up")
    agent.call_browser(target, "click", "New board")
    agent.call_browser(target, "type", "Board title", text="Garden")
    assert "Garden" in agent.call_browser(target, "click", "Create board")


def test_observations_are_deterministic(make_env, kanban_task):
    def collect_observations(env):
        agent = GymAgent(env, kanban_task, seed=5)
        for target in ("reference", "current"):
            create_board(agent, target)
            agent.call_browser(target, "reload")
        env.action_space.seed(5)
        for _ in range(25):
            agent.send_action(env.action_space.sample())
        return agent.observations

    env = make_env(["kanban"])
    assert (
        collect_observations(env)
        == collect_observations(env)
        == collect_observations(make_env(["kanban"]))
    )


@pytest.mark.slow
def test_2000_steps_leak_no_memory_or_descriptors(make_env, kanban_task):
    agent = GymAgent(make_env(["kanban"], max_steps=2100), kanban_task)
    agent.call_browser("reference")
    agent.call_browser("current")

    def run_steps(steps):
        for _ in range(steps // 50):
            agent.call_browser("current", "reload")
            agent.call_tool("bash", command="ls")
            agent.call_tool("write", path="static/note.txt", content=str(len(agent.observations)))
            agent.call_browser("reference", "type", "Username", text="robin")
            agent.call_browser("reference", "click", "I already have an account")
            agent.call_browser("reference", "back")
            for _ in range(11):
                agent.call_browser("both")
                agent.call_tool("view", path="server.py")
                agent.call_tool("view", path="static/note.txt")
                agent.send_action("{")
        assert sum(text.startswith("error") for text in agent.observations) == steps // 50 * 11
        agent.observations.clear()
        gc.collect()
        return sys.getallocatedblocks(), psutil.Process().num_fds()

    (block_count, fd_count), (final_block_count, final_fd_count) = run_steps(200), run_steps(1800)
    assert final_block_count - block_count < 1800, "each step leaks memory"
    assert final_fd_count - fd_count < 10
