import json
import subprocess
import sys

import pytest
from pytest import approx

from pd_gym.cli import run_output
from pd_gym.report.metrics.statistics import estimate_proportion
from pd_gym.spec.run import Usage

from .synthetic_runs import TranscriptBuilder, build_record, create_run_directory


@pytest.fixture
def report_json(command):
    return lambda *arguments: [
        json.loads(item) for item in command("report", "--json", *arguments).splitlines()
    ]


def split_table_rows(text):
    return [line.split() for line in text.splitlines()]


def build_mixed_records():
    return [
        build_record("pass", "a", steps=10, usage=Usage(prompt_tokens=90, reply_tokens=10, cost=1)),
        build_record("fail", "a", steps=20, stop_reason="steps", usage=Usage(cost=2)),
        build_record("ungraded", "a", stop_reason="fault", usage=Usage(cost=4)),
        build_record("fail", "a", 2, chain=0.5, steps=50),
        build_record("pass", "b", app="blog", scope="logic_and_ui", steps=30),
        build_record("ungraded", "c", 3, stop_reason="fault"),
    ]


def test_ungraded_without_steps_is_counted_but_excluded_from_means(tmp_path, report_json):
    create_run_directory(tmp_path, build_mixed_records(), samples=2)
    (summary,) = report_json(tmp_path)
    assert summary["overall"]["success"] == vars(
        estimate_proportion([("a", 1), ("a", 0), ("a", 0), ("b", 1)])
    )
    assert summary["overall"]["chain"]["mean"] == 2.5 / 4
    assert summary["overall"]["ungraded"] == approx(1 / 3)
    assert [item["success"]["mean"] for item in summary["depth"].values()] == [
        approx(2 / 3),
        0,
        None,
    ]
    assert summary["app"]["blog"]["episodes"] == summary["scope"]["logic_and_ui"]["episodes"] == 1
    assert summary["k"]["1"]["pass_at_k"]["mean"] == 0.5
    k_2_scores = summary["k"]["2"]
    assert (
        k_2_scores["tasks"],
        k_2_scores["pass_at_k"]["mean"],
        k_2_scores["pass_all_k"]["mean"],
    ) == (1, 1, 0)
    assert [(c["steps"], c["cost"]) for c in summary["conduct"].values()] == [(20, 1), (25, 0)]
    assert summary["stop_reasons"] == {"submit": 3, "fault": 2, "steps": 1}
    assert (summary["prompt_tokens"], summary["reply_tokens"], summary["cost"]) == (90, 10, 7)
    assert not list(tmp_path.glob("*.html"))


def test_pass_at_1_equals_success_for_equal_sample_counts(tmp_path, report_json):
    outcomes = [
        (["pass", "fail"][n < index % 3], f"l{index}") for index in range(9) for n in range(4)
    ]
    create_run_directory(tmp_path, [build_record(*item) for item in outcomes], samples=4)
    (summary,) = report_json(tmp_path)
    assert list(summary["k"]) == ["1", "2", "4"]
    assert summary["k"]["1"]["pass_at_k"] == approx(summary["overall"]["success"])


def test_report_and_eval_tables_agree(tmp_path, command, capsys):
    create_run_directory(tmp_path, build_mixed_records(), groups=9)
    output = command("report", tmp_path)
    assert ["2", "1", "0%", "50%", "0%"] in split_table_rows(output)
    assert ["all", "6", "50%", "[1,", "99]", "62.5%", "[1,", "100]", "33.3%"] in split_table_rows(
        output
    )
    assert "6 of 9 planned episodes" in output and (tmp_path / "report.html").exists()
    title, record_stream = "openai:[/not markup]", (record for record in build_mixed_records())
    run_output.print_scores(title, run_output.collect_records(title, record_stream, 6))
    assert ["all", "6", "50%", "62.5%", "33.3%"] in split_table_rows(capsys.readouterr().out)


def test_matched_scores_exclude_lineages_with_one_depth(tmp_path, report_json):
    depth_1_records = [build_record("pass", name) for name in "xyz"]
    other_scope = build_record("fail", "x", 3, scope="logic_and_ui")
    paired_records = [
        build_record("fail", "a"),
        build_record("pass", "a", 3),
        build_record("pass", "b"),
        build_record("pass", "b", 3),
    ]
    create_run_directory(
        tmp_path, [*depth_1_records, *paired_records, other_scope, build_record("fail", "q", 2)]
    )
    ((depth, paired),) = report_json(tmp_path)[0]["matched"].items()
    assert (depth, paired["pairs"], paired["first"], paired["second"]) == ("3", 2, 0.5, 1)


def test_comparison_uses_tasks_graded_in_both_runs(tmp_path, report_json, command):
    first = zip(["fail", "pass", "fail", "pass", "pass", "pass"], "aabcde", strict=True)
    second = zip(["pass", "pass", "pass", "ungraded", "fail"], "abcdf", strict=True)
    create_run_directory(
        tmp_path / "old", [build_record(*item) for item in first], apps={"shop": "1"}
    )
    create_run_directory(
        tmp_path / "new", [build_record(*item) for item in second], apps={"shop": "2"}, max_steps=5
    )
    *_, comparison = report_json(tmp_path / "old", tmp_path / "new")
    stats = comparison["overall"]
    assert (stats["pairs"], stats["first"], stats["second"]) == (3, 0.5, 1)
    assert (stats["better"], stats["worse"]) == (2, 0)
    assert stats["success"]["mean"] == stats["chain"]["mean"] == 0.5
    assert comparison["differs"] == ["max_steps", "the traces or masks of shop"]
    assert "Better on 2 of 3 tasks" in command("report", tmp_path / "old", tmp_path / "new")
    assert "Better on 2 of 3 tasks" in (tmp_path / "new" / "comparison.html").read_text()


def test_overlapping_training_run_gives_warning(tmp_path, report_json, command):
    run_path, training_path, unrelated_path = tmp_path / "run", tmp_path / "near", tmp_path / "far"
    create_run_directory(run_path, build_mixed_records())
    create_run_directory(training_path, [build_record("fail", "a"), build_record(lineage="z")])
    create_run_directory(unrelated_path, [build_record(app="wiki", task="wiki.a")])
    (overlap,) = report_json(
        run_path, "--trained-on", training_path, "--trained-on", unrelated_path
    )[0]["overlaps"]
    assert overlap == {
        "training": str(training_path),
        "apps": ["shop"],
        "played": 4,
        "same": 1,
        "exposed": 3,
    }
    warning = f"Warning: 3 of 4 tasks are of apps that {training_path} trained on (shop), "
    warning += "and it played 1 "
    assert warning in command("report", run_path, "--trained-on", training_path)
    assert warning in (run_path / "report.html").read_text()
    assert "Warning" not in command("report", run_path, "--trained-on", unrelated_path)
    assert "is not a run directory" in command(
        "report", run_path, "--trained-on", tmp_path, status=2
    )


def test_scores_are_split_by_app_origin(tmp_path, command):
    app_outcomes = [
        ("kanban", "fail"),
        ("teamchat", "pass"),
        ("ihatemoney", "pass"),
        ("gone", "fail"),
    ]
    create_run_directory(
        tmp_path, [build_record(outcome, app=app) for app, outcome in app_outcomes]
    )
    row_prefixes = [row[:4] for row in split_table_rows(command("report", tmp_path))]
    assert ["public", "1", "100%", "100%"] in row_prefixes and [
        "written",
        "here",
        "2",
        "50%",
    ] in row_prefixes


def test_behavior_stats_count_tool_calls(tmp_path, report_json):
    run_directory, edit = create_run_directory(tmp_path), {"path": "a", "old": "b", "new": "c"}
    checked_episode = TranscriptBuilder(run_directory, build_record(depth=2)).add_tool_call(
        "browser", {"target": "reference"}
    )
    checked_episode.add_tool_call("edit", edit).add_tool_call(
        "browser", {"target": "both"}
    ).add_tool_call("edit", edit, error=True)
    unchecked_episode = TranscriptBuilder(
        run_directory, build_record(depth=2, group=1)
    ).add_tool_call("browser", {"target": "current"})
    unchecked_episode.add_tool_call("write", {"path": "a", "content": ""}).add_tool_call(
        "browser", {"target": "reference"}
    )
    TranscriptBuilder(run_directory, build_record("fail", depth=2, group=2)).add_tool_call(
        "browser", "{"
    ).add_tool_call("submit")
    TranscriptBuilder(run_directory, build_record(group=3)).add_tool_call(
        "edit", edit
    ).add_tool_call("compare")
    depth_1_stats, stats = report_json(tmp_path)[0]["conduct"].values()
    assert depth_1_stats["checked"] == 1
    values = [
        stats[key] for key in ("read", "reference", "current", "edits", "checked", "restored")
    ]
    assert values == [3, 0.5, approx(1 / 3), approx(1 / 3), 0.5, None]
    assert [c["read"] for c in report_json(tmp_path, "--sample", 3)[0]["conduct"].values()] == [
        1,
        2,
    ]


def test_invalid_input_prints_one_line_and_changes_no_file(tmp_path, command):
    run_path, other, empty = tmp_path / "run", tmp_path / "other", tmp_path / "empty"
    TranscriptBuilder(create_run_directory(run_path), build_record()).add_tool_call("submit")
    create_run_directory(other, [build_record(lineage="z")])
    create_run_directory(empty)
    (tmp_path / "link").symlink_to(run_path / "run.json")
    original_files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments, expected_error in [
        ([tmp_path], "is not a run directory"),
        ([empty], "no episode has ended"),
        ([run_path, other], "no graded task in common"),
        ([run_path, "--out", other], "not a regular file"),
        ([run_path, "--out", other / "episodes.jsonl"], "belongs to a run directory"),
        (
            [run_path, "--out", run_path / "episodes" / "000000-0.diff"],
            "belongs to a run directory",
        ),
        ([run_path, "--out", tmp_path / "link"], "belongs to a run directory"),
        ([run_path, "--out", run_path / "run.json" / "page.html"], "cannot write"),
    ]:
        assert expected_error in command("report", *arguments, status=2)
    assert {
        path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    } == original_files


def test_cli_import_does_not_import_report_package():
    code = "import sys, pd_gym.cli; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pd_gym.cli.report" in module_names and "pd_gym.report" not in module_names
