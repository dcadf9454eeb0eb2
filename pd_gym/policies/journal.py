"""The event log, through which a policy records messages and reserves budget from its run."""

import contextlib
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass

from pd_gym.spec.run import Event, Usage


class Unavailable(Exception):
    """The model cannot continue this episode. The workspace is graded in its current state."""


class Pause(Unavailable):
    """No episode can continue until the user acts, as after a rejected key or exhausted quota."""


@dataclass
class UsageRecord:
    usage: Usage


class EventLog:
    """The event log outside a run, which only sums usage. A run overrides the empty methods."""

    def __init__(self) -> None:
        self.usage = Usage()

    def record_event(self, event: Event) -> None:
        """Save an event in the episode's transcript."""

    @contextlib.asynccontextmanager
    async def meter_request(self, max_cost: float = 0) -> AsyncIterator[UsageRecord]:
        """Wrap one model request. It costs `max_cost` unless the yielded record's usage is set."""
        await self._reserve_budget(max_cost)
        usage_record = UsageRecord(Usage(cost=max_cost))
        try:
            yield usage_record
        finally:
            self.usage += usage_record.usage
            self._report_cost(usage_record.usage.cost)

    async def _reserve_budget(self, max_cost: float) -> None:
        """Reserve `max_cost` from the run's budget. Raise `Unavailable` if that is denied."""

    def _report_cost(self, cost: float) -> None:
        """Replace the request's reservation with its actual `cost`."""


ACTIVE_EVENT_LOG: ContextVar[EventLog] = ContextVar("event_log")


def get_event_log() -> EventLog:
    """Return the event log of the current task's episode."""
    return ACTIVE_EVENT_LOG.get(None) or EventLog()
