"""The driver's limiter, which applies the cost cap, the rate limit and pauses to all requests."""

import asyncio
import time
from collections.abc import Callable


class RequestLimiter:
    """A limiter that charges each request's maximum cost first, and corrects it afterwards."""

    def __init__(
        self,
        max_cost: float | None = None,
        per_minute: float | None = None,
        initial_cost: float = 0,
        on_charge: Callable[[float], None] = lambda _: None,
    ) -> None:
        self.total_cost = initial_cost
        self.close_reason = ""
        """The reason that requests are rejected, or "" while they are admitted."""
        self._max_cost = max_cost
        self._request_interval_seconds = 60 / per_minute if per_minute else 0
        self._next_request_time = 0.0
        self._on_charge = on_charge
        self._active_request_count = 0
        self._state_changed = asyncio.Event()

    def close(self, reason: str) -> None:
        self.close_reason = self.close_reason or reason
        self._state_changed.set()

    async def reserve_budget(self, max_request_cost: float) -> str:
        """Charge `max_request_cost` and return "", or return the reason for the rejection.

        After a successful reservation the caller must call `report_cost`.
        """
        while not self.close_reason:
            if self._max_cost is not None and self.total_cost + max_request_cost > self._max_cost:
                if not self._active_request_count:
                    self.close(
                        f"{self.total_cost:.4g} is spent, and the next request could exceed "
                        f"--max-cost {self._max_cost:g}"
                    )
                    break
                self._state_changed.clear()
                await self._state_changed.wait()
            elif (delay_seconds := self._next_request_time - time.monotonic()) > 0:
                await asyncio.sleep(delay_seconds)
            else:
                self._next_request_time = time.monotonic() + self._request_interval_seconds
                self._record_charge(max_request_cost)
                self._active_request_count += 1
                break
        return self.close_reason

    def report_cost(self, max_request_cost: float, cost: float) -> None:
        self._active_request_count -= 1
        self._state_changed.set()
        self._record_charge(cost - max_request_cost)

    def _record_charge(self, amount: float) -> None:
        if amount:
            self._on_charge(amount)
            self.total_cost += amount
