"""The tools. Every failure gives an error observation, and the episode continues."""

import json

import pytest

from pd_gym.browser.tab import Tab
from pd_gym.episode.tools.pagination import MAX_PAGE_LENGTH
from pd_gym.policies.baselines.oracle import build_tool_call
from tests.gym.agent import FIX_TICK_ACTION, SUBMIT_ACTION, GymAgent

pytestmark = pytest.mark.integration


def test_malformed_action_gives_error_observation(agent):
    for action, message in [
        ("", "the action is not JSON"),
        ('{"name": "view"', "the action is not JSON"),
        ("[" * 100_000, "the action is not JSON"),
        (None, "must be a JSON object"),
        ("[1]", "must be a JSON object"),
        ({"tool": "view"}, 'an action is {"name": TOOL'),
        ({"name": "veiw"}, "unknown tool 'veiw'; the nearest is 'view'"),
        ({"name": "view", "arguments": [1]}, "`arguments` must be a JSON object"),
        (build_tool_call("view", pth="."), "unknown key 'pth'; the nearest is 'path'"),
        (build_tool_call("view", path="sever.py"), "the nearest is 'server.py'"),
        (build_tool_call("view", path="a\0b"), "a\0b: "),
        (build_tool_call("bash"), "command: Field required"),
        (build_tool_call("bash", command="ls", timeout=-1), "timeout: "),
        (build_tool_call("write", path="a", content="\ud800"), "half of a surrogate pair"),
        (build_tool_call("edit", path="app.js", old="make", new=""), "it must occur once"),
        (build_tool_call("search", pattern="("), "Unmatched"),
        (build_tool_call("browser", target="current", action="tap"), "'click'"),
        (build_tool_call("browser", target="both", action="back"), "`both` is for observe alone"),
        (
            build_tool_call("browser", target="current", action="click", ref="Add"),
            "there is no ref Add",
        ),
    ]:
        text = agent.send_action(action)
        assert text.startswith("error: ") and message in text and len(text) < 500
    assert "1\timport json" in agent.send_action(
        json.dumps(build_tool_call("view", path="server.py"))
    )


def test_nul_in_command_leaves_sandbox_running(agent):
    agent.call_tool("bash", command="echo kept > /state/note")
    for action in (
        build_tool_call("bash", command="echo \0"),
        build_tool_call("search", pattern="\0"),
    ):
        assert "null" in agent.send_action(action).lower()
    assert agent.call_tool("bash", command="cat /state/note") == "kept\n[exit 0]"


def test_stale_ref_gives_error(agent):
    agent.add_item("reference", "Figs")
    ref = agent.find_element_ref("reference", "Remove")
    assert "Figs" not in agent.call_browser("reference", "click", ref=ref)
    text = agent.call_browser("reference", "click", ref=ref)
    assert text == f"error: there is no ref {ref} on this page now; observe it again"
    assert "Kale" in agent.add_item("reference", "Kale")


def test_reset_restores_data_of_one_app(agent):
    for target in ("reference", "current"):
        agent.add_item(target, f"For {target}")
    agent.call_browser("current", "reset")
    pages = agent.call_browser("both")
    assert "For reference" in pages and "For current" not in pages and pages.count('"Pantry"') == 2
    assert "For reference" not in agent.call_browser("reference", "reset")


def test_edits_take_effect_at_the_next_action_and_keep_the_data(agent):
    agent.add_item("current", "Figs")
    assert "[checked]" not in agent.call_browser("current", "click", "Bought")
    agent.send_action(FIX_TICK_ACTION)
    agent.call_tool("edit", path="app.js", old='"Raise"', new='"Lift"')
    page = agent.call_browser("current", "click", "Bought")
    assert "Figs" in page and "[checked]" in page and '"Lift"' in page


def test_syntax_error_is_reported_and_recoverable(agent):
    agent.add_item("current", "Figs")
    for path, valid_code in [("server.py", "def load():"), ("app.js", "function row(")]:
        agent.call_tool("edit", path=path, old=valid_code, new=f"{valid_code} ) (")
        text = agent.call_browser("current")
        assert "SyntaxError" in text and path in text
        agent.call_tool("edit", path=path, old=f"{valid_code} ) (", new=valid_code)
        page = agent.call_browser("current")
        assert "Figs" in page and "Error" not in page
    agent.send_action(FIX_TICK_ACTION)
    assert agent.env.step(SUBMIT_ACTION)[1] == 1


def test_bash_timeout_kills_command(agent):
    text = agent.call_tool("bash", command="trap '' TERM; while :; do sleep 987; done", timeout=0.5)
    assert text.endswith("[stopped after 0.5 s]")
    output = agent.call_tool("bash", command="grep -la '^sleep.98[7]' /proc/*/cmdline; echo alive")
    assert output == "alive\n[exit 0]"


def test_bash_truncates_gigabyte_of_output(agent):
    text = agent.call_tool("bash", command="echo first; yes | head -c 1G; echo last", timeout=300)
    assert text.startswith("first\ny\n") and text.endswith("y\nlast\n[exit 0]")
    assert len(text) < MAX_PAGE_LENGTH + 200
    assert agent.call_tool("bash", command="pwd; exit 3") == "/app\n[exit 3]"


def test_edit_preserves_bom_and_crlf(agent):
    agent.call_tool("write", path="note.txt", content="\ufeffone\r\ntwo\r\n")
    assert agent.call_tool("view", path="note.txt") == "1\tone\n2\ttwo"
    agent.call_tool("edit", path="note.txt", old="one\ntwo", new="one\nand\ntwo")
    output = agent.call_tool("bash", command="cat -v note.txt")
    assert output == "M-oM-;M-?one^M\nand^M\ntwo^M\n[exit 0]"


def test_search_returns_matching_lines(agent):
    assert agent.call_tool("search", pattern="def l.ad") == "server.py:10:def load():"
    assert agent.call_tool("search", pattern="def l.ad", path="app.js") == "No line matches."


def test_long_page_and_file_are_paginated(agent):
    agent.call_tool(
        "write", path="index.html", content="".join(f"<p>Row {n}\n" for n in range(1000))
    )
    first, last = agent.call_browser("current"), agent.call_browser("current", text="3")
    assert "[part 1 of 3;" in first and "Row 999" in last and "Row 999" not in first
    assert "parts 1 to 3" in agent.call_browser("current", text="4")
    assert "[1000 lines in all; go on with start=" in agent.call_tool("view", path="index.html")
    assert agent.call_tool("view", path="index.html", start=999, end=999) == "999\t<p>Row 998"


def test_compare_shows_first_difference_until_fixed(agent):
    assert "act on `reference` first" in agent.call_tool("compare")
    agent.add_item("reference", "Figs")
    assert agent.call_tool("compare") == "The pages match after each of 2 actions."
    agent.call_browser("reference", "click", "Bought")
    difference = agent.call_tool("compare")
    assert 'action 3 (click checkbox "Bought")' in difference
    assert "-[Bought is checked]" in difference
    agent.send_action(FIX_TICK_ACTION)
    assert agent.call_tool("compare") == "The pages match after each of 3 actions."
    assert "Figs" not in agent.call_browser("current")
    agent.call_browser("reference", "reset")
    assert agent.call_tool("compare") == "The pages match after each of 0 actions."


def test_compare_can_be_disabled(make_env):
    env = make_env(compare=False)
    assert "compare" not in [tool["function"]["name"] for tool in env.unwrapped.tools]
    assert "unknown tool 'compare'" in GymAgent(env, "pantry.tick").call_tool("compare")


def test_observation_warns_of_step_limit(make_env):
    agent = GymAgent(make_env(max_steps=12), "pantry.tick")
    has_reminder = ["10 tool calls are left" in agent.call_tool("view") for _ in range(3)]
    assert has_reminder == [False, True, False]


def test_prerequisites_replay_on_both_apps_and_after_reset(make_env):
    agent = GymAgent(make_env(prerequisites=True), "pantry.tick")
    assert agent.call_browser("both").count('"Walnuts"') == 2
    assert agent.env.unwrapped.episode.step_count == 1
    for target in ("reference", "current"):
        assert '"Rice"' in agent.add_item(target, "Rice")
        page = agent.call_browser(target, "reset")
        assert page.count('"Walnuts"') == 1 and "Rice" not in page
    assert agent.call_tool("compare") == "The pages match after each of 5 actions."
    agent.call_tool("edit", path="index.html", old=">Add<", new=">Put<")
    assert 'could not all be played: there is no button "Add"' in agent.call_browser(
        "current", "reset"
    )
    assert "Walnuts" not in GymAgent(make_env(prerequisites=True), "pantry.all").call_browser(
        "both"
    )


def test_diffs_show_added_and_removed_lines(make_env):
    agent = GymAgent(make_env(diffs=True), "pantry.tick")

    def type_text(text):
        return agent.call_tool(
            "browser", target="reference", action="type", ref=textbox_ref, text=text
        )

    agent.call_browser("reference")
    textbox_ref = agent.find_element_ref("reference", "Item")
    for item in "ABCDEFGH":
        type_text(item)
        agent.call_browser("reference", "click", "Add")
        full_page = agent.call_browser("reference")
    diff_lines = type_text("Rice").splitlines()
    assert diff_lines[0].startswith("changed") and len(diff_lines) < full_page.count("\n") / 2
    assert any(line.startswith("-") and f"[ref={textbox_ref}]" in line for line in diff_lines)
    assert any(line.startswith("+") and "Rice" in line for line in diff_lines)
    assert type_text("Rice") == "nothing changed"


def test_prewarmed_reference_equals_fresh_reference(make_env):
    env, pages = make_env(), []
    for _ in range(4):
        agent = GymAgent(env, "pantry.tick")
        pages.append((agent.call_browser("reference"), agent.add_item("reference", "Rice")))
    assert "Rice" not in pages[0][0] and pages == [pages[0]] * 4


def test_edit_clears_browser_cache_only_if_assets_change(make_env, monkeypatch):
    cleared_tabs, clear_cache = [], Tab.clear_cache
    monkeypatch.setattr(
        Tab, "clear_cache", lambda tab: cleared_tabs.append(tab) or clear_cache(tab)
    )
    agent = GymAgent(make_env(), "pantry.tick")
    agent.call_browser("current")
    agent.call_tool("bash", command="echo '# a note' >> server.py")
    assert "Pantry" in agent.call_browser("current") and not cleared_tabs
    agent.call_tool("bash", command="echo 'document.title = `Edited`' >> app.js")
    assert "Edited" in agent.call_browser("current") and len(cleared_tabs) == 1
    agent.call_tool(
        "write", path="other.js", content="fetch('x.txt').then(r => r.text()).then(alert)"
    )
    agent.call_tool("write", path="x.txt", content="First")
    route = "Handler.translate_path = lambda _, p: p[1:].replace('app.', 'other.') or 'index.html'"
    start = 'ThreadingHTTPServer(("'
    agent.call_tool("edit", path="server.py", old=start, new=f"{route}\n{start}")
    assert "First" in agent.call_browser("current")
    agent.call_tool("write", path="x.txt", content="Second")
    assert "Second" in agent.call_browser("current")
