"""An interrupted episode bounds a score, whichever way the run stored it."""

import json
import random

import pytest
from pytest import approx

from pd_gym.report.metrics.scores import PairedScores, Score, compute_pass_at_k_scores
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.spec.curriculum import Curriculum, StagedConfig
from pd_gym.spec.run import Job, StartEvent, Turn

from .synthetic_runs import build_record, create_run_directory


def build_interrupted_record(outcome="ungraded", lineage="a", **fields):
    return build_record(outcome, lineage, **{"stop_reason": "fault", "steps": 1, **fields})


def save_attempts(run_directory, group, *attempts, statement=""):
    """Save attempts as release 0.1.0 did. Each character of an attempt is one action."""
    job = Job(task="", group=group)
    for actions in attempts:
        run_directory.record_event(job, StartEvent(statement=statement))
        for action in actions:
            run_directory.record_event(job, Turn(action=action, text=""))


def get_bounds(estimate):
    return estimate["mean"], estimate["minimum"], estimate["maximum"]


@pytest.fixture
def report_success(command):
    def get_success_bounds(path):
        return get_bounds(json.loads(command("report", path, "--json"))["overall"]["success"])

    return get_success_bounds


@pytest.mark.parametrize("seed", range(10))
def test_bounds_contain_uninterrupted_scores(seed):
    rng = random.Random(seed)

    def simulate_run():
        """Interrupt failing episodes more often than passing ones."""
        complete, interrupted = [], []
        for lineage in "abcdefgh" * 4:
            record = build_record(rng.choice(["pass", "fail"]), lineage)
            is_interrupted = rng.random() < (0.5 if record.outcome == "fail" else 0.1)
            complete.append(record)
            interrupted.append(
                build_interrupted_record(lineage=lineage) if is_interrupted else record
            )
        return complete, interrupted

    def compute_estimates(first, second):
        score, paired = Score.from_records(first), PairedScores.from_records(first, second)
        k_scores = compute_pass_at_k_scores(first, 4)["2"]
        scores = [score.success, score.chain, k_scores.pass_at_k, k_scores.pass_all_k]
        return [*scores, paired.success, paired.chain]

    complete_runs, interrupted_runs = zip(simulate_run(), simulate_run(), strict=True)
    expected_estimates = compute_estimates(*complete_runs)
    for expected, actual in zip(
        expected_estimates, compute_estimates(*interrupted_runs), strict=True
    ):
        assert actual.mean is None and expected.minimum is None
        assert actual.low <= actual.minimum <= expected.mean <= actual.maximum <= actual.high


def test_rare_interruption_keeps_mean_at_lower_bound():
    passes = [build_record(workflows=1)] * 49
    score = Score.from_records([*passes, build_interrupted_record()])
    assert get_bounds(vars(score.success)) == (0.98, 0.98, 1) and score.workflows == 0.98
    score = Score.from_records([*passes[1:], build_interrupted_record()])
    assert score.success.mean is score.workflows is None


def test_interruption_before_first_step_is_omitted():
    score = Score.from_records([build_record(), build_interrupted_record(steps=0)])
    assert (score.success.mean, score.censored, score.ungraded) == (1, 0, 0.5)


def test_stored_pass_of_interrupted_episode_is_censored(tmp_path, report_success):
    records = [build_interrupted_record("pass"), *[build_interrupted_record()] * 4]
    create_run_directory(tmp_path, records)
    assert report_success(tmp_path) == (None, 0, 1)


def test_text_html_and_comparison_show_range(tmp_path, command):
    first, second = tmp_path / "first", tmp_path / "second"
    create_run_directory(first, [build_record(), *[build_record("fail")] * 4])
    create_run_directory(second, [build_record(), *[build_interrupted_record()] * 4])
    for output in (command("report", first, second), (second / "comparison.html").read_text()):
        text = " ".join(output.split())
        assert "20% to 100%" in text and "4 interrupted episodes" in text
        assert "+0.0 to +80.0" in text and "Better on 0 of 1 tasks" in text


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        (["ab", "abc"], (1, None, None)),
        (["", "x"], (1, None, None)),
        (["ab", "ax"], (None, 0, 1)),
        (["abc", "a", "ab"], (None, 0, 1)),
    ],
)
def test_restart_counts_only_if_it_repeats_lost_actions(
    tmp_path, report_success, attempts, expected
):
    save_attempts(create_run_directory(tmp_path, [build_record()]), 0, *attempts)
    assert report_success(tmp_path) == expected


def test_record_that_0_1_0_retried_is_censored(tmp_path, report_success):
    run_directory = create_run_directory(tmp_path, [build_record(), build_interrupted_record()])
    with run_directory.open_run(run_directory.plan()):
        run_directory.append_record(build_record(group=1))
    assert report_success(tmp_path) == (None, 0.5, 1)


def test_lost_worker_record_of_0_1_0_is_censored(tmp_path, report_success):
    records = [build_record(), build_interrupted_record(steps=0)]
    save_attempts(create_run_directory(tmp_path, records), 1, "a", "a", "a")
    assert report_success(tmp_path) == (None, 0.5, 1)


def test_episode_without_record_is_censored_but_not_ended(tmp_path, command):
    tasks = ("shop.a.d1", "uninstalled.b.d1", "uninstalled.c.d1")
    run_directory = create_run_directory(tmp_path, [build_record()], tasks=tasks, groups=3)
    save_attempts(run_directory, 1, "ab")
    save_attempts(run_directory, 2, "")
    overall = json.loads(command("report", tmp_path, "--json"))["overall"]
    assert get_bounds(overall["success"]) == approx((None, 0.5, 1))
    assert (overall["episodes"], overall["censored"], overall["ungraded"]) == (1, 1, 0)


@pytest.mark.parametrize("curriculum", [None, Curriculum(staged=StagedConfig())])
def test_task_of_unfinished_0_1_0_episode_is_recovered(tmp_path, lamps, curriculum):
    task_ids = [task.id for task in lamps]
    run_directory = create_run_directory(tmp_path, tasks=task_ids, curriculum=curriculum)
    save_attempts(run_directory, 2, "a", statement=lamps[2].statement)
    (record,) = load_started_episodes(run_directory)
    assert (record.task, record.depth, record.is_censored) == (lamps[2].id, 3, True)
