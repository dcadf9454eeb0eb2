"""The client of gym_worker.py. BrowserGym pins its Playwright, so it runs in a subprocess."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmark.baseline_server import BaselineServer
from benchmark.playwright_runner import PlaywrightStep
from benchmark.timing import TimingSamples, read_system_cpu_seconds
from pd_gym.browser.actions import UPLOAD_FILES
from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.spec.serialization import FileTree


class BrowserGymClient:
    def __init__(self, python: Path) -> None:
        command = [
            python,
            "-P",
            Path(__file__).parent / "gym_worker.py",
            find_chromium_executable(),
        ]
        pipe = subprocess.PIPE
        self._worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.observation_texts: list[str] = []
        self.overhead_cpu_seconds = 0.0
        """CPU seconds spent on element lookup and tree flattening, which are not charged."""

    def send_request(self, *request: object):
        print(json.dumps(request), file=self._worker.stdin)
        return json.loads(self._worker.stdout.readline())

    def reset_environment(
        self, server: BaselineServer, tree: FileTree, is_tuned: bool, samples: TimingSamples
    ) -> None:
        with samples.measure_duration("reset"):
            server.start_app(tree)
            server.wait_until_ready()
            self.send_request("reset_environment", server.url, server.clock_script, is_tuned)

    def run_steps(
        self, server: BaselineServer, steps: Sequence[PlaywrightStep], samples: TimingSamples
    ) -> None:
        """Run `steps`. Sample only those that succeed, since a failure waits for a timeout."""
        for step in steps:
            start_cpu_seconds = read_system_cpu_seconds()
            action = self._format_action(server, step)
            self.overhead_cpu_seconds += read_system_cpu_seconds() - start_cpu_seconds
            if action is None:
                samples["missed"].append(1)
                return
            with samples.measure_duration("step"):
                error = self.send_request("execute_action", action, step.text)
            start_cpu_seconds = read_system_cpu_seconds()
            self.observation_texts.append(self.send_request("get_observation_text"))
            self.overhead_cpu_seconds += read_system_cpu_seconds() - start_cpu_seconds
            if error:
                samples["missed"].append(samples["step"].pop())

    def _format_action(self, server: BaselineServer, step: PlaywrightStep) -> str | None:
        bid, drop_bid = (
            selector and self.send_request("find_bid", selector) for selector in (step.on, step.to)
        )
        if bid is None or drop_bid is None:
            return None
        text, key = step.text, step.text or "Enter"
        return {
            "click": f"dblclick({bid!r})" if text == "double" else f"click({bid!r})",
            "type": f"fill({bid!r}, {text!r})",
            "select": f"select_option({bid!r}, {text!r})",
            "press": f"press({bid or self.send_request('find_bid', 'body')!r}, {key!r})",
            "hover": f"hover({bid!r})",
            "focus": f"focus({bid!r})",
            "drag": f"drag_and_drop({bid!r}, {drop_bid!r})",
            "upload": f"upload_file({bid!r}, {str(UPLOAD_FILES.get(text))!r})",
            "back": "go_back()",
            "reload": f"goto({self.send_request('get_url')!r})",
            "goto": f"goto({server.origin + text!r})",
        }.get(step.action, "noop(0)")

    def close(self) -> None:
        self._worker.communicate()
