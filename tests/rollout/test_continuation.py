"""The replay of saved replies, and the schedule of a resumed run."""

import asyncio

import pytest

from pd_gym.policies.chat import Reply
from pd_gym.policies.history import MessageHistory
from pd_gym.policies.journal import EventLog
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.rollout.pool import Pool
from pd_gym.rollout.run import Run
from pd_gym.rollout.schedule import JobSchedule
from pd_gym.rollout.workers.continuation import ReplayingModel, extract_saved_replies
from pd_gym.spec.run import Job, StartEvent, TokenRecord, Turn, Usage
from tests.report.synthetic_runs import build_record


def save_attempt(replies):
    """Return the events and the usage of an attempt that replays `replies`."""
    events, event_log = [StartEvent(statement="")], EventLog()
    event_log.record_event = events.append
    model, history = ReplayingModel(None, replies, event_log), MessageHistory("", "", 0, event_log)
    for _ in replies:
        reply = asyncio.run(model.complete([], []))
        history.add_reply(reply.message, 0, reply.tokens)
    return events, event_log.usage


def test_saved_replies_round_trip_from_longest_attempt():
    replies = [
        Reply(
            {"role": "assistant", "content": str(length)},
            Usage(reply_tokens=length),
            TokenRecord(prompt=tuple(range(length)), reply=(length,)),
        )
        for length in (2, 5, 9)
    ]
    events, usage = save_attempt(replies)
    assert usage.reply_tokens == 16
    assert extract_saved_replies([*events, *save_attempt(replies[:1])[0]]) == replies


@pytest.fixture
def staged_run(lamps, tmp_path):
    (curriculum_path := tmp_path / "staged.toml").write_text("window = 2\n[staged]\nreview = 0")
    run = Run(tmp_path, Pool("noop"), lamps, limit=9, curriculum=str(curriculum_path))
    with run.folder.open_run(run.plan):
        yield run


def save_unfinished_episode(run, group, task):
    for event in (StartEvent(statement="", task=task.id), Turn(action="view", text="")):
        run.folder.record_event(Job(task=task.id, group=group), event)


def restore_schedule(run):
    schedule = JobSchedule(run.plan, None, ())
    schedule.restore_records(load_started_episodes(run.folder))
    return schedule


@pytest.mark.parametrize(("outcome", "expected_stage"), [("fail", 0), ("pass", 2)])
def test_curriculum_waits_for_interrupted_episode(staged_run, lamps, outcome, expected_stage):
    for group in (0, 2):
        staged_run.folder.append_record(build_record(task=lamps[0].id, group=group))
    save_unfinished_episode(staged_run, 1, lamps[0])
    schedule = restore_schedule(staged_run)
    assert schedule.teacher.progress.stage == 0

    record = build_record(outcome, task=lamps[0].id, group=1)
    staged_run.folder.append_record(record)
    schedule.observe_record(record)
    assert schedule.teacher.progress.stage == expected_stage
    assert restore_schedule(staged_run).teacher.progress == schedule.teacher.progress


def test_unfinished_episode_keeps_its_task(staged_run, lamps):
    save_unfinished_episode(staged_run, 0, lamps[2])
    jobs = restore_schedule(staged_run).iterate_pending_jobs()
    assert [next(jobs).task for _ in range(2)] == [lamps[2].id, lamps[0].id]
