"""A minimal app whose masked lines contain a canary, and an agent limited to the public tools."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import pytest

from tests.engine_support import get_resources, run_coroutine

APP_DIRECTORY = Path(__file__).parent / "apps/memo"
CANARY = "canary-5e1f"
GOLD_FILES = {
    path: (APP_DIRECTORY / "source" / path).read_text() for path in ("notes.py", "static/app.js")
}
PASS, FAIL, UNGRADED = ("pass", 1.0), ("fail", 0.0), ("ungraded", 0.0)


class MemoAgent:
    def __init__(self) -> None:
        self.env = gymnasium.make("pd_gym/Repair-v0", apps=["memo"], max_steps=100_000)
        self.statement = self.env.reset(seed=0)[0]["text"]
        self.episode = self.env.unwrapped.episode
        self.outcome_and_reward = None

    def __call__(self, name: str, **arguments: object) -> str:
        observation, reward, terminated, truncated, info = self.env.step(
            {"name": name, "arguments": arguments}
        )
        if terminated or truncated:
            assert truncated != terminated and truncated == (info["outcome"] == "ungraded")
            self.outcome_and_reward, self.info = (info["outcome"], reward), info
        return observation["text"]

    def run_bash(self, command: str) -> str:
        return self("bash", command=command, timeout=120)

    def call_browser(self, target: str = "current", action: str = "observe", text: str = "") -> str:
        return self("browser", target=target, action=action, text=text)

    def act_on_element(self, target: str, action: str, name: str, text: str = "") -> str:
        ref = re.search(rf'"{name}".*\[ref=(e\d+)\]', self.call_browser(target))[1]
        return self("browser", target=target, action=action, ref=ref, text=text)

    def add_note(self, target: str, text: str) -> bool:
        """Add a note, and return whether it appears in the list."""
        self.act_on_element(target, "type", "Note", text)
        return f'listitem "{text}"' in self.act_on_element(target, "click", "Add")

    def write_file(self, path: str, content: str) -> None:
        assert self("write", path=path, content=content).startswith("Wrote")

    def write_gold_files(self, server_suffix: str = "", page_suffix: str = "") -> None:
        """Write the gold files with `server_suffix` and `page_suffix` appended."""
        self.write_file("notes.py", GOLD_FILES["notes.py"] + server_suffix)
        self.write_file("static/app.js", GOLD_FILES["static/app.js"] + page_suffix)

    def get_patch(self) -> str:
        return run_coroutine(self.episode.get_patch())

    def submit_episode(self) -> tuple[str, float]:
        self("submit")
        return self.outcome_and_reward

    @property
    def failure_reason(self) -> str:
        return self.episode.verdict.failure.reason


@pytest.fixture
def memo(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The directory of a copy of the app. A test may modify it before its first episode."""
    monkeypatch.setenv("PD_GYM_PATH", str(tmp_path / "apps"))
    return shutil.copytree(APP_DIRECTORY, tmp_path / "apps/memo")


@pytest.fixture
def start_agent(memo: Path) -> Iterator[Callable[[], MemoAgent]]:
    agents = []

    def create_agent() -> MemoAgent:
        agents.append(MemoAgent())
        return agents[-1]

    yield create_agent
    for agent in agents:
        agent.env.close()
    run_coroutine(get_resources().instance_pool.clear_instances())
