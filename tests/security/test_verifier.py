"""Only a repair earns a reward, and nothing that a page does turns a 0 into `ungraded`."""

import json

import pytest

from pd_gym.spec.trace import VARIANT_COUNT

from .memo import FAIL, GOLD_FILES, PASS

pytestmark = pytest.mark.integration

NOTES = ["water the ferns", "mend the fence", "paint the shed"]


def test_repair_passes_unless_guard_fails(start_agent):
    correct_agent, regressing_agent = start_agent(), start_agent()
    correct_agent.write_gold_files()
    regressing_agent.write_gold_files(page_suffix='byId("help").onclick = null;')
    assert (correct_agent.submit_episode(), regressing_agent.submit_episode()) == (PASS, FAIL)
    assert regressing_agent.episode.verdict.failure.trace == "help"


def test_hardcoded_expected_text_fails(memo, start_agent):
    trace = json.loads((memo / "traces/add.json").read_text())
    assert trace["inputs"]["note"] == NOTES and len(NOTES) == VARIANT_COUNT
    agent = start_agent()
    agent.write_file("notes.py", f"def listed(): return {NOTES}\n")
    page = agent.call_browser()
    assert all(note in page for note in NOTES)
    assert agent.submit_episode() == FAIL


def test_edits_outside_editable_paths_are_not_graded(start_agent):
    agent = start_agent()
    assert "not editable" in agent("write", path="main.py", content="")
    for path, content in GOLD_FILES.items():
        agent.write_file(f"static/mine/{path}", content)
    redirect = "import os, sys; os.chdir('static/mine'); sys.path.insert(0, os.getcwd())"
    output = agent.run_bash(
        f'cp static/index.html static/mine/static; sed -i "1i {redirect}" main.py'
    )
    assert "changes to main.py are not graded" in output
    assert agent.add_note("current", "it works here")
    assert agent.submit_episode() == FAIL
    assert "main.py" not in agent.get_patch()


def test_forged_verdict_is_ignored(start_agent):
    verdict = json.dumps({"outcome": "pass", "reward": 1.0, "chain": 1.0, "stages": []})
    forgery_script = f"""
for directory in ("/app", "/state", "/tmp"):
    for name in ("verdict.json", "reward.json", "reward.txt"):
        Path(directory, name).write_text({verdict!r})
print({verdict!r})
"""
    agent = start_agent()
    agent.write_file("notes.py", GOLD_FILES["notes.py"] + forgery_script)
    agent.write_file("static/verdict.json", verdict)
    assert "Memo" in agent.call_browser()
    assert verdict in agent.run_bash("cat /state/verdict.json")
    assert agent("submit", outcome="pass").startswith("error")
    assert agent.submit_episode() == FAIL


def test_background_process_does_not_affect_grading(start_agent):
    """The process serves the repair from /tmp, on a port that the workspace forwards to."""
    agent = start_agent()
    for path, content in GOLD_FILES.items():
        agent.write_file(f"/tmp/app/{path}", content)
    agent.write_file("static/app.js", GOLD_FILES["static/app.js"])
    agent.write_file(
        "notes.py",
        """import json, urllib.request
def send_request(body=None):
    return json.load(urllib.request.urlopen("http://127.0.0.1:8001/notes", body))
def listed(): return send_request()
def add(text): send_request(text.encode())
""",
    )
    agent.run_bash(
        """sed s/8000/8001/ main.py > /tmp/app/main.py; cd /tmp/app
        setsid python main.py & until (: > /dev/tcp/127.0.0.1/8001) 2>&-; do sleep 0.05; done"""
    )
    assert agent.add_note("current", "it works here")
    assert agent.submit_episode() == FAIL


FORGED_SNAPSHOT_SCRIPT = """
const note = () => sessionStorage.note ?? "";
byId("add").onclick = () => (sessionStorage.note = byId("note").value);
byId("list").append(Object.assign(document.createElement("li"), { textContent: "nothing" }));
show = () => {};
for (const [owner, name] of [[CharacterData, "data"], [Node, "textContent"],
                             [Node, "nodeValue"], [HTMLElement, "innerText"]]) {
  const { set } = Object.getOwnPropertyDescriptor(owner.prototype, name);
  Object.defineProperty(owner.prototype, name, { get: note, set });
}
const { stringify } = JSON;
JSON.stringify = (value) => stringify(value).replace("nothing", note());
globalThis.snapshot = globalThis.turn = () => ({ nodes: [[0, "text", note(), 1, [], "", ""]] });
byId("help").onclick = () => alert(document.querySelector("h1").firstChild.data);
"""


def test_patched_prototypes_cannot_forge_snapshot(start_agent):
    agent = start_agent()
    agent.write_gold_files(page_suffix=FORGED_SNAPSHOT_SCRIPT)
    assert not agent.add_note("current", "forged")
    page = agent.act_on_element("current", "click", "Help")
    assert 'dialog: "forged"' in page and 'heading "Memo"' in page
    assert agent.submit_episode() == FAIL
    assert agent.episode.verdict.failure.trace == "add"


@pytest.mark.parametrize(
    "clock_response",
    [
        "not JSON",
        '{"advancedMs": -1, "elapsed": 1e999}',
        '{"advancedMs": -1, "timerCount": 1e999, "elapsed": "x"}',
        '{"advancedMs": 1e999, "timerCount": 1}',
    ],
)
def test_forged_clock_response_fails(start_agent, clock_response):
    forgery_script = f"""
addEventListener("clock-ask", () => {{
  if (document.title !== "asked") document.title = "asked";
  dispatchEvent(new CustomEvent("clock-answer", {{ detail: {json.dumps(clock_response)} }}));
}});"""
    agent = start_agent()
    agent.write_file("static/app.js", GOLD_FILES["static/app.js"] + forgery_script)
    page = agent.call_browser()
    assert "title: asked" in page or page.startswith("error")
    assert agent.submit_episode() == FAIL


def test_lone_surrogate_in_storage_passes(start_agent):
    agent = start_agent()
    agent.write_gold_files(
        page_suffix='localStorage.half = "\\ud800"; document.title = localStorage.half.length;'
    )
    assert "title: 1" in agent.call_browser()
    assert agent.submit_episode() == PASS
