"""A test agent that uses an environment only through tool calls and their text."""

import re

from pd_gym.policies.baselines.oracle import build_tool_call
from tests.replay.pantry import MASKED_LINES

SUBMIT_ACTION = build_tool_call("submit")
FIX_TICK_ACTION = build_tool_call("edit", path="server.py", old="pass", new=MASKED_LINES["tick"])
"""The action that repairs pantry.tick."""


class GymAgent:
    def __init__(self, env, task, seed=0):
        self.env = env
        self.snapshots_by_target = {}
        self.observations = [env.reset(seed=seed, options={"task": task})[0]["text"]]

    def send_action(self, action):
        """Send `action`, assert that the episode continues, and return the text."""
        observation, *step_result = self.env.step(action)
        assert step_result == [0, False, False, {}]
        self.observations.append(observation["text"])
        return observation["text"]

    def call_tool(self, tool, **arguments):
        return self.send_action(build_tool_call(tool, **arguments))

    def call_browser(self, target, action="observe", on="", **arguments):
        if on:
            arguments["ref"] = self.find_element_ref(target, on)
        self.snapshots_by_target[target] = self.call_tool(
            "browser", target=target, action=action, **arguments
        )
        return self.snapshots_by_target[target]

    def find_element_ref(self, target, name):
        return re.search(rf'"{name}".*?\[ref=(e\d+)\]', self.snapshots_by_target[target])[1]

    def add_item(self, target, item):
        self.call_browser(target)
        self.call_browser(target, "type", "Item", text=item)
        return self.call_browser(target, "click", "Add")
