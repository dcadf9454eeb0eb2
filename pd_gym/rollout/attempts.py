"""The attempts at one episode, and the rules that keep an interruption from selecting outcomes."""

import json
from collections.abc import Iterable, Sequence

from pd_gym.episode.settings import StopReason
from pd_gym.spec.run import Event, Record, StartEvent, Turn
from pd_gym.spec.verdict import Failure, Verdict


def split_attempts(events: Iterable[Event]) -> list[list[Event]]:
    """Split `events` at each `StartEvent`."""
    attempts: list[list[Event]] = []
    for event in events:
        if isinstance(event, StartEvent) or not attempts:
            attempts.append([])
        attempts[-1].append(event)
    return attempts


def count_steps(events: Iterable[Event]) -> int:
    """Return the step count of the longest attempt in `events`."""
    return max(map(len, _serialize_actions(events)), default=0)


def has_discarded_actions(events: Iterable[Event]) -> bool:
    """Return whether the last attempt does not start with the actions of every earlier one.

    Such an attempt is a new sample. It replaces an episode that was long enough to be
    interrupted, so counting its outcome would favor short episodes.
    """
    *earlier_attempts, last_attempt = _serialize_actions(events) or [[]]
    return any(actions != last_attempt[: len(actions)] for actions in earlier_attempts)


def discard_interrupted_verdict(record: Record) -> Record:
    """Make `record` `ungraded` if a fault ended it, even if its workspace passed at that time.

    Keeping only the passes would select on the outcome, and the agent could still edit the files.
    """
    if record.stop_reason != StopReason.FAULT or record.outcome == "ungraded":
        return record
    return record.model_copy(update=dict(create_ungraded_verdict("a fault ended the episode")))


def create_ungraded_verdict(reason: str) -> Verdict:
    failure = Failure(trace="", reason=reason)
    return Verdict(outcome="ungraded", reward=0, chain=0, stages=(), failure=failure)


def _serialize_actions(events: Iterable[Event]) -> Sequence[list[str]]:
    """Return each attempt's actions as JSON, so that stored and live actions compare equal."""
    return [
        [json.dumps(event.action, default=repr) for event in attempt if isinstance(event, Turn)]
        for attempt in split_attempts(events)
    ]
