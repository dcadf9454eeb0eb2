import json

import pytest

from pd_gym import get_tool_schemas
from pd_gym.spec import catalog

from .synthetic_runs import TranscriptBuilder, build_record, create_run_directory

INITIAL_MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Mend it."},
]


@pytest.fixture
def run_directory(tmp_path):
    return create_run_directory(tmp_path / "run")


@pytest.fixture
def export_rows(run_directory, tmp_path, command):
    def export_rows(format_name, *options):
        output_path = tmp_path / "new" / "rows.jsonl"
        export_rows.output = command(
            "export", run_directory.path, "--format", format_name, "--out", output_path, *options
        )
        return [json.loads(line) for line in output_path.read_bytes().decode().split("\n")[:-1]]

    return export_rows


def add_named_episode(run_directory, name, outcome="pass", **fields):
    """Add an episode whose only reply has the text `name`."""
    fields = {"group": len(run_directory.records()), **fields}
    return TranscriptBuilder(run_directory, build_record(outcome, **fields)).add_tool_call(
        "submit", reply_text=name
    )


def add_compacted_turns(builder):
    for index in range(6):
        builder.add_tool_call("view", {"path": f"{index}.py"}, "x" * 900)
    assert builder.history.compact_messages(2000)
    return builder.add_tool_call("submit")


def test_trl_row_has_messages_and_tools(run_directory, export_rows):
    TranscriptBuilder(run_directory, build_record()).add_tool_call(
        "view", {"path": "é"}, "1 x", "I look \ud83d"
    ).add_tool_call("submit", "")

    def build_reply(text, name, arguments):
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "content": text, "tool_calls": [call]}

    result = {"role": "tool", "name": "view", "content": "1 x"}
    messages = [
        *INITIAL_MESSAGES,
        build_reply("I look \\ud83d", "view", {"path": "é"}),
        result,
        build_reply("", "submit", {}),
    ]
    assert export_rows("trl") == [{"messages": messages, "tools": get_tool_schemas()}]


def test_each_row_matches_a_context_sent_to_model(run_directory, export_rows):
    builder = add_compacted_turns(TranscriptBuilder(run_directory, build_record()))
    builder.add_tool_call("view", result="x" * 900).add_tool_call("view", result="x" * 900)
    assert builder.history.compact_messages(
        1000
    )  # The episode ends before the model sees this one.
    rows, trained_prefixes = export_rows("openai"), []
    for messages in (row["messages"] for row in rows):
        weights = [message.pop("weight", None) for message in messages]
        trained_prefixes += [
            messages[: index + 1] for index, weight in enumerate(weights) if weight
        ]
        assert weights[-1] == 1
    assert trained_prefixes == builder.requests and 0 in weights
    assert len(rows) == len(export_rows("trl")) == 2


def test_filters_select_episodes(run_directory, export_rows, lamps, tmp_path):
    add_named_episode(run_directory, "red", task="lamps.red")
    add_named_episode(run_directory, "deep", task="lamps.blue", depth=3)
    add_named_episode(run_directory, "half", "fail", reward=0.5)
    add_named_episode(run_directory, "zero", "fail")
    add_named_episode(run_directory, "lost", "ungraded")
    add_named_episode(run_directory, "told", privileged=True)
    run_directory.append_record(build_record(group=9))
    (suite := tmp_path / "mine.toml").write_text('tasks = ["lamps.blue"]')

    def export_reply_texts(*options):
        return " ".join(row["messages"][-1]["content"] for row in export_rows("trl", *options))

    assert export_reply_texts() == "red deep"
    assert all(
        f"1 {reason}" in export_rows.output
        for reason in ("ungraded", "privileged", "episodes with no")
    )
    assert export_reply_texts("--min-reward", 0.5) == "red deep half"
    assert export_reply_texts("--min-reward", 0, "--privileged") == "red deep half zero told"
    assert export_reply_texts("--depth", "2-8") == export_reply_texts("--suite", suite) == "deep"
    assert export_reply_texts("--app", "lamps", "--min-reward", 0) == "red deep"


def test_default_filter_excludes_test_suite_apps(run_directory, export_rows):
    for app in ("kanban", "teamchat"):
        add_named_episode(run_directory, app, app=app, task=catalog.tasks(app)[0].id)
    add_named_episode(run_directory, "own")

    def export_reply_texts(*options):
        return [row["messages"][-1]["content"] for row in export_rows("trl", *options)]

    assert (
        export_reply_texts() == ["kanban", "own"]
        and "1 episodes of apps in the suite test" in export_rows.output
    )
    assert (
        export_reply_texts("--suite", "test")
        == export_reply_texts("--app", "teamchat")
        == ["teamchat"]
    )
    assert export_reply_texts("--suite", "train") == ["kanban"]


def test_non_object_arguments_export_only_as_openai_text(run_directory, export_rows):
    add_named_episode(run_directory, "fine")
    TranscriptBuilder(run_directory, build_record(group=1)).add_tool_call(
        "view", '{"path": ', error=True
    ).add_tool_call("submit")
    assert len(export_rows("trl")) == 1 and "1 contexts with arguments" in export_rows.output
    assert export_rows("openai")[1]["messages"][2]["tool_calls"][0]["function"] == {
        "name": "view",
        "arguments": '{"path": ',
    }


def test_preference_pairs_share_group_and_differ_in_rank(run_directory, export_rows):
    groups = [
        [("good", "pass", 1), ("bad", "fail", 0), ("half", "fail", 0.5), ("bit", "fail", 0.2)],
        [("alone", "pass", 1), ("lost", "ungraded", 0)],
        [("same", "pass", 1), ("alike", "pass", 1)],
        [("guarded", "pass", 1), ("careless", "fail", 1)],
        [("short", "fail", 0)],
    ]
    for group, members in enumerate(groups):
        for sample, (name, outcome, reward) in enumerate(members):
            add_named_episode(
                run_directory, name, outcome, reward=reward, group=group, sample=sample
            )
    add_compacted_turns(TranscriptBuilder(run_directory, build_record(group=4, sample=1)))

    def export_pairs(*options):
        rows = export_rows("preference", *options)
        assert all(row["prompt"] == INITIAL_MESSAGES and row["tools"] for row in rows)
        return [tuple(m["content"] for m in row["chosen"] + row["rejected"]) for row in rows]

    assert export_pairs() == [("good", "bad"), ("guarded", "careless")]
    assert (
        "6 episodes with no partner" in export_rows.output
        and "1 episodes with more" in export_rows.output
    )
    assert export_pairs("--min-reward", 0) == [
        ("good", "bad"),
        ("half", "bit"),
        ("guarded", "careless"),
    ]


def test_failed_export_preserves_existing_file(run_directory, tmp_path, command):
    add_named_episode(run_directory, "first")
    add_named_episode(run_directory, "second")
    run_directory.get_episode_path(build_record(group=1), "jsonl").write_text("{\n")
    (output_path := tmp_path / "rows.jsonl").write_text("kept")
    for options, expected_error in [
        (["--format", "trl"], "000001-0.jsonl, line 1"),
        (["--format", "tlr"], "the nearest is 'trl'"),
        (["--format", "trl", "--depth", "5"], "no rows; left out: 2 episodes at other depths"),
        (["--format", "trl", "--suite", "smoek"], "the nearest is 'smoke'"),
    ]:
        assert expected_error in command(
            "export", run_directory.path, "--out", output_path, *options, status=2
        )
        assert output_path.read_text() == "kept" and set(tmp_path.iterdir()) == {
            output_path,
            run_directory.path,
        }
