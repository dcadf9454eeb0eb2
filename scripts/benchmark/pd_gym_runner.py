"""Consecutive Gymnasium episodes, with each phase timed."""

from typing import Any

import gymnasium

from benchmark.cases import EPISODE_SEED
from benchmark.timing import TimingSamples
from pd_gym.browser.locators import find_node
from pd_gym.masking.patch import compute_changes
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.replay.grade import select_variant
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task
from pd_gym.spec.trace import get_inputs


class PdGymRunner:
    def __init__(self, app: str, **settings: Any) -> None:
        self.env = gymnasium.make("pd_gym/Repair-v0", apps=[app], max_steps=10_000, **settings)
        self.samples = TimingSamples()
        self.observation_texts: list[str] = []
        """The observation of each timed step."""

    def explore_reference(self, task: Task) -> None:
        """Reset, observe both apps, and replay the lineage of `task` on the reference."""
        with self.samples.measure_duration("reset"):
            self.env.reset(seed=EPISODE_SEED, options={"task": task.id})
            self.env.step(build_tool_call("browser", target="both"))
        self._replay_lineage(task, "reference")

    def run_episode(self, task: Task, repaired_files: FileTree, expected_outcome: str) -> None:
        self.explore_reference(task)
        masked_files = self.env.unwrapped.episode.grader.initial_files
        with self.samples.measure_duration("edit"):
            for path, content in compute_changes(masked_files, repaired_files).items():
                self.env.step(build_tool_call("write", path=path, content=content.decode()))
            self.env.step(build_tool_call("browser", target="current"))
        if expected_outcome == "pass":
            self._replay_lineage(task, "current")
        with self.samples.measure_duration(f"grade_{expected_outcome}"):
            info = self.env.step(build_tool_call("submit"))[-1]
        if info["outcome"] != expected_outcome:
            verdict = self.env.unwrapped.episode.verdict
            raise SystemExit(f"{task.id}: expected {expected_outcome}, got {verdict}")

    def _replay_lineage(self, task: Task, target: str) -> None:
        episode = self.env.unwrapped.episode
        window = getattr(episode.tool_handler, target)
        lineage = episode.grader.installed_app.app.get_lineage(task.lineage[-1])
        inputs = get_inputs(lineage, select_variant(task, EPISODE_SEED))
        for step in (step.substitute_inputs(inputs) for trace in lineage for step in trace.steps):
            locators = {
                key: locator for key, locator in (("ref", step.on), ("to", step.to)) if locator
            }
            if not all(find_node(window.snapshot.nodes, locator) for locator in locators.values()):
                self.env.step(build_tool_call("browser", target=target, action="wait", text="1"))
            refs = {
                key: f"e{find_node(window.snapshot.nodes, locator).ref}"
                for key, locator in locators.items()
            }
            action = build_tool_call(
                "browser", target=target, action=step.action, text=step.text, **refs
            )
            with self.samples.measure_duration("step"):
                text = self.env.step(action)[0]["text"]
            if text.startswith("error"):
                raise SystemExit(f"{task.id} on {target}: {text}")
            self.observation_texts.append(text)
