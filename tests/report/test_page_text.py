"""Round trips through `PageFormatter` and `PageParser`, with and without diffs."""

import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pd_gym.browser.snapshot import Download, PageSnapshot, SnapshotNode
from pd_gym.families.web.page_text import (
    PageFormatter,
    PageParser,
    format_sections,
    split_result_by_target,
)
from pd_gym.families.web.tools import BrowserCall
from pd_gym.spec.run import Turn
from tests.engine_support import get_app_digests

from .synthetic_runs import TranscriptBuilder, build_record, create_run_directory

CLICK = BrowserCall(target="reference", action="click", ref="e1")
TEXTS = st.text(max_size=12)
NODES = st.builds(
    SnapshotNode,
    st.integers(0, 5),
    st.sampled_from(["text", "button", "textbox"]),
    TEXTS,
    st.integers(0, 999),
    st.lists(st.sampled_from(["checked", "type=date", "clickable"]), max_size=2),
    TEXTS,
    st.sampled_from(["", "name=tags[]", "class=a b", "href=/x"]),
)


def build_node(name, ref=0, depth=0):
    return SnapshotNode(depth, "button" if ref else "text", name, ref, [], "", "")


def generate_snapshots(rng, snapshot_count):
    """Yield pages that differ by up to 3 inserted, replaced or deleted nodes, or entirely."""
    refs = itertools.count(1)

    def create_nodes(node_count):
        names = rng.choices(["...", "+ a", "- b", "note: c", "nothing changed"], k=node_count)
        return [build_node(name, next(refs), rng.randrange(3)) for name in names]

    nodes = create_nodes(40)
    for _ in range(snapshot_count):
        nodes = create_nodes(40) if rng.random() < 0.1 else list(nodes)
        for _ in range(rng.randrange(4)):
            index = rng.choice([0, len(nodes), rng.randrange(len(nodes))])
            nodes[index : index + rng.randrange(2)] = create_nodes(rng.randrange(3))
        dialogs = ["Sure?"] if rng.random() < 0.1 else []
        yield PageSnapshot(rng.choice("////?"), "Title", nodes, dialogs)


@given(st.lists(NODES, max_size=5), st.lists(TEXTS, max_size=2), TEXTS)
def test_full_page_round_trips(nodes, dialogs, text):
    snapshot = PageSnapshot("/a?b", "Title", nodes, dialogs, [Download(text, text)])
    assert (
        PageParser().parse_result(PageFormatter(False).format_result(CLICK, snapshot)) == snapshot
    )


@pytest.mark.parametrize("seed", range(5))
def test_page_sequence_with_diffs_round_trips(seed):
    rng = random.Random(seed)
    formatter, parser = PageFormatter(diffs=True), PageParser()
    first_words = set()
    for snapshot in generate_snapshots(rng, 100):
        text = formatter.format_result(CLICK, snapshot)
        first_words.add(text.split()[0])
        hit_line = rng.choice(["", "at 3,4: e5\n"])
        trailer = rng.choice(["", "\nnote: 5 tool calls are left", '\nserver log:\n- text "log"'])
        assert parser.parse_result(hit_line + text + trailer) == snapshot
        assert parser.parse_result("error: the app did not start") == PageSnapshot()
    assert first_words == {"url:", "changed", "nothing"}


def test_diff_without_trailing_context_applies_at_page_end():
    nodes = [build_node(name) for name in ["Total", *map(str, range(20)), "Total"]]
    formatter, parser = PageFormatter(diffs=True), PageParser()
    parser.parse_result(formatter.format_result(CLICK, PageSnapshot("/", "", nodes)))
    snapshot = PageSnapshot("/", "", [*nodes, build_node("Saved")])
    text = formatter.format_result(CLICK, snapshot)
    assert text == 'changed (+ came, - went; observe shows all):\n - text "Total"\n+- text "Saved"'
    assert parser.parse_result(text) == snapshot


def test_diff_of_unseen_part_keeps_added_nodes():
    nodes = [build_node("x" * 100, ref) for ref in range(1, 200)]
    formatter, parser = PageFormatter(diffs=True), PageParser()
    first_part = parser.parse_result(formatter.format_result(CLICK, PageSnapshot("/", "", nodes)))
    text = formatter.format_result(CLICK, PageSnapshot("/", "", [*nodes, build_node("Saved")]))
    assert parser.parse_result(text).nodes == [*first_part.nodes, nodes[-1], build_node("Saved")]


def test_sections_round_trip():
    turn = Turn(action={}, text=format_sections("url: /a", "url: /b"))
    assert turn.text == "# reference\nurl: /a\n\n# current\nurl: /b"
    sections = split_result_by_target(turn, BrowserCall(target="both"))
    assert sections == {"reference": "url: /a", "current": "url: /b"}


def test_diffs_do_not_change_report_statistics(lamps, tmp_path, command):
    """The button and the text of the target stage appear only in diffs."""
    initial_nodes = [*(build_node(f"Row {index}") for index in range(40)), build_node("Red", 1)]
    red_nodes = [*initial_nodes, build_node("The red lamp is on"), build_node("Green", 2)]
    green_nodes = [*red_nodes, build_node("The green lamp is on")]
    steps = [
        ("observe", "", initial_nodes),
        ("click", "e1", red_nodes),
        ("click", "e2", green_nodes),
    ]
    failure = {"trace": "green", "reason": "nothing was changed"}
    record = build_record("fail", "green", task="lamps.green", app="lamps", failure=failure)
    summaries = []
    for diffs in (False, True):
        run_directory = create_run_directory(tmp_path / str(diffs), apps=get_app_digests(["lamps"]))
        builder, formatter = TranscriptBuilder(run_directory, record), PageFormatter(diffs)
        for action, ref, nodes in steps:
            arguments = {"target": "reference", "action": action, "ref": ref}
            text = formatter.format_result(BrowserCall(**arguments), PageSnapshot("/", "", nodes))
            assert text.startswith("changed (") == (diffs and action == "click")
            builder.add_tool_call("browser", arguments, text)
        summaries.append(json.loads(command("report", run_directory.path, "--json")) | {"run": ""})
    assert summaries[0] == summaries[1]
    assert summaries[1]["failures"]["all"]["causes"]["not_built"] == 1
