"""Load every episode that a run has started, including those whose outcome is unknown."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pd_gym.errors import UserError
from pd_gym.rollout import attempts
from pd_gym.rollout.folder import Folder
from pd_gym.spec import catalog
from pd_gym.spec.run import UNFINISHED, Job, Plan, Record, StartEvent


def load_started_episodes(run_directory: Folder) -> list[Record]:
    """Return the stored records, then an `UNFINISHED` one for each started episode with none."""
    records, retried_records = run_directory.records(), run_directory.read_retried_records()
    retried_keys = {record.key for record in retried_records if record.steps}
    return [
        *(
            _infer_interruption_fields(run_directory, record, record.key in retried_keys)
            if record.restarted is None
            else record
            for record in records
        ),
        *_create_unfinished_records(run_directory, records, retried_records),
    ]


def _infer_interruption_fields(run_directory: Folder, record: Record, was_retried: bool) -> Record:
    """Derive `restarted`, and `steps` after a lost worker, which release 0.1.0 did not store."""
    needs_events = record.outcome == "ungraded" or run_directory.has_multiple_attempts(record)
    events = run_directory.read_events(record) if needs_events else []
    return record.model_copy(
        update={
            "restarted": was_retried or attempts.has_discarded_actions(events),
            "steps": record.steps or attempts.count_steps(events),
        }
    )


def _create_unfinished_records(
    run_directory: Folder, records: Sequence[Record], retried_records: Sequence[Record]
) -> Iterator[Record]:
    plan = run_directory.plan()
    record_by_group = {record.group: record for record in (*retried_records, *records)}
    ended_episodes = {(record.group, record.sample) for record in records}
    for group, sample in sorted(set(run_directory.list_started_episodes()) - ended_episodes):
        job = Job(task="", group=group, sample=sample)
        if not (events := run_directory.read_events(job)):
            continue
        start_events = [event for event in events if isinstance(event, StartEvent)]
        yield Record(
            **dict(attempts.create_ungraded_verdict("the episode has not ended")),
            **_get_task_fields(plan, group, record_by_group.get(group), start_events),
            group=group,
            sample=sample,
            policy=plan.agent.policy,
            privileged=False,
            stop_reason=UNFINISHED,
            steps=attempts.count_steps(events),
        )


def _get_task_fields(
    plan: Plan, group: int, group_record: Record | None, start_events: Sequence[StartEvent]
) -> dict[str, Any]:
    """Return the fields of `Record` that describe the task of `group`."""
    names = ("app", "kind", "scope", "depth", "lineage", "targets")
    if group_record:
        return {name: getattr(group_record, name) for name in ("task", *names)}
    task_id = ""
    with contextlib.suppress(UserError):  # A report must not need the app on this machine.
        task_id = _find_task_id(plan, group, start_events)
        task = catalog.get_task(task_id)
        return {"task": task_id, **{name: getattr(task, name) for name in names}}
    app = task_id.partition(".")[0]
    return {"task": task_id, **dict(zip(names, (app, "", None, 0, (), ()), strict=True))}


def _find_task_id(plan: Plan, group: int, start_events: Sequence[StartEvent]) -> str:
    if start_events and start_events[-1].task:
        return start_events[-1].task
    if plan.tasks and not plan.curriculum:
        return plan.tasks[group % len(plan.tasks)]
    statements = {event.statement for event in start_events}  # All that release 0.1.0 stored.
    return next((name for name in plan.tasks if catalog.get_task(name).statement in statements), "")
