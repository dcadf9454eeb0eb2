import html
import json
import re
import subprocess

import pytest
from pytest import approx

from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.report.render import trajectory
from pd_gym.report.render.charts import build_charts
from pd_gym.report.summary import LoadedRun, Summary
from pd_gym.spec.run import PatchEvent
from pd_gym.spec.verdict import Failure

from .synthetic_runs import TranscriptBuilder, build_record, create_run_directory

MARKUP = '</script></pre><marquee>& "{{ 1 }}"</marquee><!--<script>'


def dump_dom(page, fragment):
    """Return the DOM of `page` after its script has run in a browser."""
    flags = ["--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [find_chromium_executable(), *flags, f"--user-data-dir={page.parent / 'profile'}"]
    process = subprocess.run(
        [*command, f"{page.as_uri()}#{fragment}"], capture_output=True, check=True
    )
    return process.stdout.decode()


def read_embedded_episodes(page):
    data = re.search(r'application/json">(.*?)</script>', page.read_text())
    return json.loads(data[1])["episodes"]


@pytest.mark.integration
def test_viewer_renders_episode_with_markup_escaped(tmp_path, command):
    failure = Failure(trace="pay", step=2, reason=f"no total {MARKUP}")
    stages = [{"trace": MARKUP, "role": "target", "result": "fail"}]
    record = build_record("fail", task=MARKUP, failure=failure, stages=stages, stop_reason=MARKUP)
    builder = TranscriptBuilder(create_run_directory(tmp_path, policy=MARKUP), record, MARKUP)
    pages = f"# reference\n- button [ref=e1]\n- Total\n\n# current\n- button [ref=e9]\n{MARKUP}"
    builder.add_tool_call("browser", {"target": "both"}, pages).add_tool_call(
        "bash", {"command": MARKUP}, MARKUP, MARKUP
    )
    builder.add_tool_call("browser", {"target": "current"}, "a later page \ud83d")
    builder.event_log.record_event(PatchEvent(patch=f"--- a/x\n+++ b/x\n+{MARKUP}\udcff"))
    command("report", tmp_path)
    dom, text = dump_dom(tmp_path / "report.html", "step=1"), html.escape(MARKUP, quote=False)

    def get_element_text(name):
        return re.search(rf'<pre id="{name}"[^>]*>(.*?)</pre>', dom, re.S)[1]

    assert "<marquee" not in re.sub(r'="[^"]*"', "", dom)
    assert not re.search(r'(src|href)="[^#]|url\(|@import', dom)
    assert (
        get_element_text("assistant_text")
        == get_element_text("result")
        == get_element_text("statement")
        == text
    )
    assert get_element_text("arguments") == f"command: {text}"
    assert re.findall(
        '"only">(.*?)<', get_element_text("reference") + get_element_text("current")
    ) == ["- Total", text]
    assert f'"pass">+{text}' in get_element_text("patch")
    assert f"First failure: pay, step 2</strong><pre>no total {text}" in dom


@pytest.mark.integration
def test_viewer_handles_clicks_keys_and_filter(tmp_path, command):
    run_directory = create_run_directory(tmp_path, [build_record()])
    TranscriptBuilder(run_directory, build_record("fail", "b", group=1)).add_tool_call(
        "view"
    ).add_tool_call("view", result="the second")
    command("report", tmp_path)
    with (tmp_path / "report.html").open("a") as page:
        page.write("""<script>
            $("episodes").children[1].click();
            $("steps").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowDown"}));
            $("tabs").children[1].click();
            $("filter").value = "SHOP fail";
            $("filter").dispatchEvent(new Event("input"));
            document.title = location.hash;
        </script>""")
    dom = dump_dom(tmp_path / "report.html", "episode=7")
    assert "<title>#episode=1&amp;step=1&amp;tab=patch<" in dom and '"result">the second<' in dom
    assert re.findall(r'hidden=""><span class="title">(.*?)<', dom) == ["shop.a.d1"]
    assert '<div id="transcript" hidden="">' in dom and '<pre id="patch">' in dom


def test_page_embeds_sample_of_bounded_size(tmp_path, command):
    run_directory = create_run_directory(tmp_path, [build_record() for _ in range(30)])
    builder = TranscriptBuilder(run_directory, build_record("fail", group=30))
    for _ in range(100):
        builder.add_tool_call("bash", {"command": "c" * 9000}, "r" * 9000, "w" * 9000)
    builder.event_log.record_event(PatchEvent(patch="+p\n" * 100_000))
    run_directory.append_record(build_record("ungraded", depth=2, group=31))
    command("report", tmp_path, "--trajectories", 3)
    page = tmp_path / "report.html"
    episodes = {episode["outcome"]: episode for episode in read_embedded_episodes(page)}
    assert (
        episodes.keys() == {"pass", "fail", "ungraded"} and "3 of 32 episodes" in page.read_text()
    )
    assert len(episodes["fail"]["steps"]) == 100
    assert episodes["fail"]["steps"][-1]["result"].endswith("[7000 more characters]")
    assert page.stat().st_size < 1.5 * trajectory.MAX_TOTAL_STEP_CHARACTERS


def test_viewer_gets_full_page_for_diff_result(tmp_path, command):
    builder = TranscriptBuilder(create_run_directory(tmp_path), build_record())
    diff = 'changed (+ came, - went; observe shows all):\n title: T\n+- text "Saved"'
    builder.add_tool_call("browser", {"target": "current"}, "url: /\ntitle: T")
    builder.add_tool_call("browser", {"target": "current", "action": "press"}, diff)
    command("report", tmp_path)
    step = read_embedded_episodes(tmp_path / "report.html")[0]["steps"][1]
    assert (step["result"], step["current"]) == (diff, 'url: /\ntitle: T\n- text "Saved"')


def test_chart_points_match_means_and_intervals(tmp_path):
    depth_1_records = [
        build_record("pass" if name < "d" else "fail", name, steps=30) for name in "abcd"
    ]
    create_run_directory(
        tmp_path,
        [
            *depth_1_records,
            build_record("fail", "x", 10, steps=100),
            build_record("ungraded", "y", 2),
        ],
    )
    summary = Summary.from_run(LoadedRun.from_directory(tmp_path), 0)
    success, _, steps = build_charts([summary])
    first, last = success.lines[0].points
    interval = summary.depth["1"].success
    assert [name for _, name in success.x_ticks] == ["1", "2", "10"]
    assert (first.y, first.low, first.high) == (0.75, interval.low, interval.high)
    assert (last.x, last.y, last.high) == (success.x_ticks[2][0], 0, 0)
    assert steps.y_ticks[-1] == (1, "40")
    assert [point.y for point in steps.lines[0].points] == approx([0.75, 0.25])
