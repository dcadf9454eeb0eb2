"""A page that exhausts memory loses its renderer, and no other page is affected."""

import pytest

from pd_gym.browser import memory_watchdog
from tests.security.memo import FAIL, PASS

from .process_killer import find_browser_processes

pytestmark = pytest.mark.integration

ALLOCATE_BUFFERS = """
const buffers = [];
while (buffers.length < %d) buffers.push(new Uint8Array(64 << 20).fill(1));
while (true);
"""


def test_page_over_default_limit_crashes_only_its_renderer(start_agent):
    other_agent = start_agent()
    assert other_agent.add_note("reference", "first")
    other_agent.act_on_element("reference", "type", "Note", "unsaved")
    other_tab = other_agent.episode.tool_handler.reference.session.tab
    browser_processes = find_browser_processes()

    agent = start_agent()
    buffer_count = memory_watchdog.MAX_RENDERER_BYTES // (64 << 20) + 1
    agent.write_gold_files(page_suffix=ALLOCATE_BUFFERS % buffer_count)
    observation = agent.call_browser()
    assert observation.startswith("error") and "the page crashed" in observation

    assert not other_tab.browser.is_draining
    assert find_browser_processes() == browser_processes
    assert 'listitem "unsaved"' in other_agent.act_on_element("reference", "click", "Add")
    agent.write_gold_files()
    assert agent.add_note("current", "recovered")


@pytest.mark.parametrize("has_children_file", [True, False])
def test_page_over_limit_fails_grading(start_agent, monkeypatch, has_children_file):
    def raise_missing_file(pid):
        raise FileNotFoundError(pid)

    if not has_children_file:
        monkeypatch.setattr(memory_watchdog, "_list_descendants", raise_missing_file)
    monkeypatch.setattr(memory_watchdog, "MAX_RENDERER_BYTES", 320 << 20)
    gold_agent, agent = start_agent(), start_agent()
    gold_agent.write_gold_files()
    agent.write_gold_files(page_suffix=ALLOCATE_BUFFERS % 5)
    assert agent.submit_episode() == FAIL
    assert "the page crashed" in agent.failure_reason
    assert gold_agent.submit_episode() == PASS
