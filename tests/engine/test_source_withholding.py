"""An observation of the reference that contains removed source is withheld."""

import re
import shutil
from pathlib import Path

import pytest

from pd_gym import Settings
from pd_gym.policies.baselines.oracle import build_tool_call
from pd_gym.sync_engine import get_default_engine
from tests.replay.pantry import MASKED_LINES

pytestmark = pytest.mark.integration


@pytest.fixture
def episode(pantry, tmp_path_factory, monkeypatch):
    """An episode of a copy of pantry that has a page which displays server.py."""
    apps_directory = tmp_path_factory.getbasetemp() / "apps-with-viewer"
    if not apps_directory.exists():
        app_directory = shutil.copytree(pantry.directory, apps_directory / "pantry")
        shutil.copy(Path(__file__).with_name("source_viewer.html"), app_directory / "source")
    monkeypatch.setenv("PD_GYM_PATH", str(apps_directory))
    settings = Settings(screenshots=True, diffs=True)
    with get_default_engine().open_episode("pantry.tick", settings=settings) as episode:
        yield episode


def call_browser(episode, action="observe", target="reference", **arguments):
    return episode.step(build_tool_call("browser", target=target, action=action, **arguments))


def is_withheld(observation):
    assert "bought" not in observation.text or "is withheld" not in observation.text
    return "is withheld" in observation.text and "reference" not in observation.screenshots


@pytest.mark.parametrize("mode", ["page", "field", "dialog", "download"])
def test_source_is_withheld_from_every_tool_until_reset(episode, mode):
    assert is_withheld(call_browser(episode, "goto", text=f"/source_viewer.html?{mode}"))
    assert is_withheld(call_browser(episode, text="2"))
    both = call_browser(episode, target="both")
    assert is_withheld(both) and 'heading "Pantry"' in both.text
    home = call_browser(episode, "goto", text="/")
    assert not home.error and "items[" not in home.text and "reference" in home.screenshots
    assert is_withheld(episode.step(build_tool_call("compare")))
    call_browser(episode, "reset")
    assert "The pages match" in episode.step(build_tool_call("compare")).text


def test_paging_by_line_withholds_exactly_the_removed_line(episode):
    lines = episode.async_episode.grader.gold_files["server.py"].decode().split("\n")[:24]
    withheld_lines = [
        line.strip()
        for index, line in enumerate(lines)
        if is_withheld(call_browser(episode, "goto", text=f"/source_viewer.html?line={index}"))
    ]
    assert withheld_lines == [MASKED_LINES["tick"]]


def test_echo_of_typed_code_does_not_confirm_a_guess(episode):
    ref = re.search(r'"Item" \[ref=(e\d+)', call_browser(episode).text)[1]
    observation = call_browser(episode, "type", ref=ref, text=MASKED_LINES["tick"])
    assert not observation.error and "= not items[at]" in observation.text
