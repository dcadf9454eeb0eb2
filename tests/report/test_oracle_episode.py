"""Report and export a real episode of the oracle."""

import json

import pytest
from pytest import approx

from pd_gym.policies.baselines.oracle import OraclePolicy
from pd_gym.report.analysis.restored_lines import MaskedLineIndex
from pd_gym.rollout.workers.episode_runner import EpisodeRunner
from pd_gym.spec.run import Job
from tests.engine_support import get_app_digests, run_job

from .synthetic_runs import PersistentEventLog, build_record, create_run_directory


@pytest.mark.integration
def test_oracle_episode_is_reported_and_exported(lamps, tmp_path, command):
    run_directory, job = (
        create_run_directory(tmp_path, apps=get_app_digests(["lamps"])),
        Job(task="lamps.green"),
    )
    runner = EpisodeRunner("oracle", OraclePolicy(), True)
    run_directory.append_record(run_job(runner, job, PersistentEventLog(run_directory, job)).record)
    summary = json.loads(command("report", tmp_path, "--json"))
    behavior_stats = summary["conduct"]["2"]
    assert summary["privileged"] and summary["overall"]["success"]["mean"] == 1
    assert behavior_stats["restored"] == behavior_stats["checked"] == 1
    assert behavior_stats["reference"] == behavior_stats["current"] >= 1

    deeper_record, patch = build_record(app="lamps", task="lamps.blue"), run_directory.patch(job)
    assert MaskedLineIndex(run_directory.plan()).compute_restored_fraction(
        deeper_record, patch
    ) == approx(2 / 3)
    assert MaskedLineIndex(run_directory.plan()).compute_restored_fraction(deeper_record, "") == 0
    stale_plan = run_directory.plan().model_copy(update={"apps": {"lamps": "older"}})
    assert MaskedLineIndex(stale_plan).compute_restored_fraction(deeper_record, patch) is None

    export_arguments = ("export", tmp_path, "--format", "trl", "--out", tmp_path / "rows.jsonl")
    assert "--privileged" in command(*export_arguments, status=2)
    command(*export_arguments, "--privileged")
    messages = json.loads((tmp_path / "rows.jsonl").read_text())["messages"]
    turns = run_directory.transcript(job).turns
    assert [message["content"] for message in messages[:2]] == ["Be brief.", lamps[1].statement]
    assert [message["tool_calls"][0]["function"] for message in messages[2::2]] == [
        {"arguments": {}, **turn.action} for turn in turns
    ]
    assert [message["content"] for message in messages[3::2]] == [t.text for t in turns[:-1]]
