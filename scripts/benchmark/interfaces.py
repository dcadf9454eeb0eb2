"""The same oracle episode through each interface that users call."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator

import gymnasium

from benchmark.cases import EPISODE_SEED
from benchmark.timing import TimingSamples
from pd_gym.policies.baselines.oracle import OraclePolicy
from pd_gym.rollout.pool import Pool, group
from pd_gym.spec.task import Task
from pd_gym.sync_engine import get_default_engine


def measure_interface_overheads(task: Task, rounds: int) -> Iterator[dict[str, object]]:
    samples, actions = TimingSamples(), []

    async def record_action(action: object, _: object) -> None:
        actions.append(action)

    async def run_engine_episode() -> str:
        episode = await get_default_engine().async_engine.open_episode(task, EPISODE_SEED)
        actions.clear()
        episode.step_listeners.append(record_action)
        await OraclePolicy().play(episode)
        return episode.verdict.outcome

    def run_gymnasium_episode() -> str:
        env.reset(seed=EPISODE_SEED, options={"task": task.id})
        return [env.step(action) for action in actions][-1][-1]["outcome"]

    def run_cli_episode() -> str:
        command = [sys.executable, "-m", "pd_gym.cli", "play", task.id, "--seed", str(EPISODE_SEED)]
        lines = "\n".join(map(json.dumps, actions))
        process = subprocess.run(command, input=lines, text=True, capture_output=True, check=True)
        return json.loads(process.stdout.splitlines()[-1])["outcome"]

    def run_ray_episode() -> str:
        (rollout,) = pool.stream(group(task.id, 1, EPISODE_SEED))
        return rollout.record.outcome

    env, pool = gymnasium.make("pd_gym/Repair-v0"), Pool("oracle", workers=1)
    runners: dict[str, Callable[[], str]] = {
        "bare episode": lambda: get_default_engine().run_coroutine(run_engine_episode()),
        "Gymnasium": run_gymnasium_episode,
        "Ray pool": run_ray_episode,
        "pd-gym play, a process each": run_cli_episode,
    }
    with pool.started([task.app]):
        for name, run_episode in runners.items():
            for _ in range(2 + 4 * rounds):
                with samples.measure_duration(name):
                    assert run_episode() == "pass", name
            del samples[name][:2]
    for name in runners:
        overhead_ms = samples.get_percentile(name) - samples.get_percentile("bare episode")
        yield {
            "interface": name,
            "calls": len(actions),
            "ms": samples.get_percentile(name),
            "more, ms": overhead_ms,
        }
