"""Validates an explorer's route: it must run new code, and need each step and its parent."""

import re
import time
from dataclasses import dataclass

from pd_gym.errors import AppError, CrashError
from pd_gym.pipeline import app_writer
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.mine.inputs import generate_unique_name
from pd_gym.pipeline.recorder import RejectedError, RouteRecording
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.session.browser_session import SessionCheckpoint
from pd_gym.spec.coverage import SourceLine
from pd_gym.spec.trace import Route, Trace

_ERROR_MESSAGE_PATTERN = re.compile(
    r"error|invalid|required|incorrect|failed|not valid|must |cannot|unable|problem|already"
    r"|could not",
    re.I,
)


@dataclass
class RouteAttempt:
    recording: RouteRecording
    covered_lines: set[SourceLine]
    storage_changed: bool
    """Whether the app's data or the browser's storage changed."""

    @property
    def page_changed(self) -> bool:
        return any(
            self.recording.extract_step_signals(index) for index in range(len(self.recording.steps))
        )

    @property
    def navigated(self) -> bool:
        return self.recording.page_states[-1].route != self.recording.page_states[-2].route

    @property
    def input_rejected(self) -> bool:
        """Whether the app responded to the last step with a validation error."""
        before, after = self.recording.page_states[-2:]
        new_phrases = {*after.phrases, *after.notices} - {*before.phrases, *before.notices}
        has_input = any(step.action in ("type", "upload") for step in self.recording.steps)
        return (
            has_input
            and not self.storage_changed
            and any(
                _ERROR_MESSAGE_PATTERN.search(phrase) for phrase in new_phrases if phrase[0] != "["
            )
        )


class RouteValidator:
    def __init__(
        self, trace_coverage: TraceCoverage, timeout_seconds: float, max_trace_count: int
    ) -> None:
        self.trace_coverage = trace_coverage
        self.recorder = trace_coverage.recorder
        self.app = trace_coverage.app
        self._deadline = time.monotonic() + timeout_seconds
        self._max_trace_count = max_trace_count
        self._reserved_lines: set[SourceLine] = set()
        self._reserved_names: set[str] = set()

    @property
    def has_remaining_budget(self) -> bool:
        """False once the search has timed out, or the app has enough traces."""
        return time.monotonic() < self._deadline and len(self.app.traces) < self._max_trace_count

    def get_new_lines(self, covered_lines: set[SourceLine]) -> set[SourceLine]:
        return covered_lines.difference(
            self._reserved_lines, *self.trace_coverage.covered_lines.values()
        )

    async def attempt_route(self, navigator: TraceNavigator, route: Route) -> RouteAttempt:
        """Run `route` once with coverage, and leave the page at its end."""
        session, collector = navigator.session, self.trace_coverage.collector
        try:
            recording = await self.recorder.record_steps(navigator, route, [])
            self.trace_coverage.covered_lines[
                route.parent
            ] |= await collector.collect_covered_lines(session)
            before, covered_lines = await session.create_checkpoint(), set()
            for step in route.steps:
                await recording.record_step(session, step)
                covered_lines |= await collector.collect_covered_lines(session)
            if not session.tab.snapshot.url.startswith("/") or session.tab.shows_http_error:
                raise RejectedError("it leads to no page of the app")
            after = await session.create_checkpoint()
        except (CrashError, AppError) as error:
            await navigator.restart_app()
            raise RejectedError("the app crashed", error) from None
        storage_changed = bool(before and after) and _get_persisted_state(
            before
        ) != _get_persisted_state(after)
        return RouteAttempt(recording, covered_lines, storage_changed)

    async def validate_and_save_route(
        self, navigator: TraceNavigator, route: Route, attempt: RouteAttempt, origin: str
    ) -> Trace:
        """Save `route` as a trace and leave `navigator` at its end, or raise RejectedError."""
        new_lines = self.get_new_lines(attempt.covered_lines)
        if not attempt.page_changed:
            raise RejectedError("nothing visible changes")
        if not new_lines:
            raise RejectedError("it runs no new code")
        self._reserved_lines |= new_lines
        name = ""
        try:
            route = await self._remove_redundant_ancestors(
                navigator,
                await self._remove_redundant_steps(navigator, route, new_lines),
                new_lines,
            )
            self._reserved_names.add(
                name := generate_unique_name(
                    route.name, {*self.app.traces, *self._reserved_names}, "-"
                )
            )
            trace = await self.recorder.record_trace(
                route.model_copy(update={"name": name}), origin
            )
            await self.trace_coverage.measure_trace(navigator, trace)
            app_writer.save_trace(self.app, trace)
        finally:
            self._reserved_lines -= new_lines
            self._reserved_names.discard(name)
        return trace

    async def _is_coverage_preserved(
        self, navigator: TraceNavigator, route: Route, new_lines: set[SourceLine]
    ) -> bool:
        try:
            attempt = await self.attempt_route(navigator, route)
        except RejectedError:
            return False
        return new_lines <= attempt.covered_lines and attempt.page_changed

    async def _remove_redundant_steps(
        self, navigator: TraceNavigator, route: Route, new_lines: set[SourceLine]
    ) -> Route:
        """Remove each prefix step without which `route` still covers `new_lines`."""
        input_indices = (
            i for i, step in enumerate(route.steps) if step.action not in ("click", "hover")
        )
        for index in reversed(range(next(input_indices, len(route.steps) - 1))):
            shorter_route = route.model_copy(
                update={"steps": route.steps[:index] + route.steps[index + 1 :]}
            )
            if await self._is_coverage_preserved(navigator, shorter_route, new_lines):
                route = shorter_route
        return route

    async def _remove_redundant_ancestors(
        self, navigator: TraceNavigator, route: Route, new_lines: set[SourceLine]
    ) -> Route:
        """Move `route` up to its grandparent for as long as it still covers `new_lines`."""
        while route.parent is not None:
            parent = self.app.traces[route.parent]
            text = route.model_dump_json(include={"steps"})
            inherited_inputs = {
                key: variants for key, variants in parent.inputs.items() if f"${{{key}}}" in text
            }
            update = {"parent": parent.parent, "inputs": {**inherited_inputs, **route.inputs}}
            reparented_route = route.model_copy(update=update)
            if not await self._is_coverage_preserved(navigator, reparented_route, new_lines):
                break
            route = reparented_route
        return route


def _get_persisted_state(checkpoint: SessionCheckpoint | None) -> object:
    return checkpoint and (checkpoint.app_state, checkpoint.storage["web"])
