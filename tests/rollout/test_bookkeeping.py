"""The run directory, the schedule and the request limiter, none of which needs Ray."""

import asyncio
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pd_gym.errors import UserError
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.pool import Pool
from pd_gym.rollout.run import Run
from pd_gym.rollout.schedule import JobSchedule
from pd_gym.rollout.workers.request_limiter import RequestLimiter
from pd_gym.spec import catalog
from pd_gym.spec.run import Job, PatchEvent, Record, StartEvent, Turn
from pd_gym.spec.verdict import Verdict


def build_job_record(job: Job, outcome: str) -> Record:
    verdict = Verdict(outcome=outcome, reward=outcome == "pass", chain=0, stages=())
    policy_fields = {"policy": "noop", "privileged": False, "stop_reason": "submit"}
    return Record.from_verdict(job, catalog.get_task(job.task), verdict, **policy_fields)


@pytest.fixture
def run(lamps, tmp_path):
    return Run(tmp_path, Pool("noop"), lamps, samples=2)


def test_truncated_last_line_is_ignored_at_any_length(run):
    first, second, *_ = (
        build_job_record(job, "fail")
        for job in JobSchedule(run.plan, None, ()).iterate_pending_jobs()
    )
    path = run.folder.path / "episodes.jsonl"
    run.folder.append_record(first)
    line = path.read_bytes()
    for length in range(1, len(line) - 1, 37):
        path.write_bytes(line + line[:length])
        assert run.folder.records() == [first]
        run.folder.append_record(second)
        assert run.folder.records() == [first, second]


@pytest.mark.parametrize(
    ("separator", "suffix"), [(b"\n", b""), (b"\r\n \r\n", b"\n\n"), (b"\r", b"\r")]
)
def test_records_survive_changed_line_endings(run, separator, suffix):
    *saved_records, new_record = [
        build_job_record(job, "fail")
        for job in JobSchedule(run.plan, None, ()).iterate_pending_jobs()
    ][:3]
    for record in saved_records:
        run.folder.append_record(record)
    path = run.folder.path / "episodes.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + separator.join(path.read_bytes().splitlines()) + suffix)
    assert run.folder.records() == saved_records
    run.folder.append_record(new_record)
    assert run.folder.records() == [*saved_records, new_record]


def test_transcript_has_last_attempt_and_preserves_unusual_text(tmp_path):
    run_directory, job = Folder(tmp_path), Job(task="any")
    unusual_turn = Turn(action={"name": "\ud83d"}, text="a\u2028b\r\n")
    lost_events = [
        StartEvent(statement="s"),
        Turn(action="x", text="lost"),
        PatchEvent(patch="lost"),
    ]
    for event in [*lost_events, StartEvent(statement="s"), unusual_turn]:
        run_directory.record_event(job, event)
    assert (run_directory.transcript(job).turns, run_directory.patch(job)) == ((unusual_turn,), "")
    run_directory.record_event(job, PatchEvent(patch="+\udcff\r\n"))
    assert run_directory.transcript(job).patch == "+\udcff\r\n"


def test_run_directory_rejects_second_writer_and_changed_plan(run, lamps):
    with run.folder.open_run(run.plan):
        run.folder.append_record(record := build_job_record(Job(task=lamps[0].id), "ungraded"))
        with pytest.raises(UserError, match="in use"):
            next(run.play())
    with pytest.raises(UserError, match="samples is 2, not 3"):
        next(Run(run.folder.path, Pool("noop"), lamps, samples=3).play())
    with pytest.raises(UserError, match=r"agent\.policy is 'noop', not 'oracle'"):
        next(Run(run.folder.path, Pool("oracle"), lamps, samples=2).play())
    assert run.folder.records() == [record]


def test_group_shares_task_and_seed(run, lamps):
    jobs = list(JobSchedule(run.plan, None, ()).iterate_pending_jobs())
    assert len({job.key for job in jobs}) == 6
    assert len({(job.task, job.seed) for job in jobs}) == len({job.seed for job in jobs}) == 3


@pytest.mark.parametrize(
    ("passing_depths", "expected_pass_count"), [({1, 2, 3}, 6), ({1}, 6), (set(), 0)]
)
def test_until_passed_completes_groups_and_stops_without_progress(
    run, passing_depths, expected_pass_count
):
    schedule, scheduled_jobs = JobSchedule(run.plan, 5, ()), []
    for job in schedule.iterate_pending_jobs():
        scheduled_jobs.append(job)
        schedule.observe_record(
            build_job_record(
                job, "pass" if catalog.get_task(job.task).depth in passing_depths else "fail"
            )
        )
    assert schedule.pass_count == expected_pass_count
    assert len({job.seed for job in scheduled_jobs}) == len(scheduled_jobs) / 2 >= 3


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 5))),
    st.integers(0, 30),
)
def test_limiter_keeps_charges_within_max_cost(requests, max_cost):
    charges, paid_costs = [], []

    async def send_request(limiter, cost, margin, delay):
        if not await limiter.reserve_budget(cost + margin):
            assert sum(charges) <= max_cost
            for _ in range(delay):
                await asyncio.sleep(0)
            paid_costs.append(cost)
            limiter.report_cost(cost + margin, cost)

    async def send_all_requests():
        limiter = RequestLimiter(max_cost, on_charge=charges.append)
        await asyncio.gather(*(send_request(limiter, *numbers) for numbers in requests))
        return limiter.close_reason

    close_reason = asyncio.run(send_all_requests())
    assert sum(charges) == sum(paid_costs)
    assert bool(close_reason) == (len(paid_costs) < len(requests))
    assert (
        not close_reason
        or sum(paid_costs) + max(cost + margin for cost, margin, _ in requests) > max_cost
    )


def test_limiter_delays_request_over_rate_limit():
    async def reserve_twice():
        limiter = RequestLimiter(per_minute=0.1)
        await limiter.reserve_budget(0)
        await asyncio.wait_for(limiter.reserve_budget(0), 0.05)

    with pytest.raises(TimeoutError):
        asyncio.run(reserve_twice())


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ("--policy noop --curriculum stagd", "the nearest is 'staged'"),
        ("--policy noop --address ray://head", "takes the head's HOST:PORT"),
        ("--policy openai:m --base-url {url} --max-cost 1", "needs --prices"),
        ("--policy openai:m --base-url {url} --prices 1,x", "prices.reply"),
    ],
)
@pytest.mark.integration
def test_invalid_eval_option_prints_one_line(options, expected_error, lamps, model, tmp_path):
    command = [sys.executable, "-m", "pd_gym.cli", "eval", "--app", "lamps", "--out", str(tmp_path)]
    process = subprocess.run(
        [*command, *options.format(url=model.url).split()], capture_output=True, text=True
    )
    assert (
        process.returncode == 2
        and expected_error in process.stderr
        and process.stderr.count("\n") == 1
    )
