"""The explorer that needs no model: a best-first search over each trace's candidate actions."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pd_gym.errors import CrashError, ToolError
from pd_gym.pipeline.mine import naming
from pd_gym.pipeline.mine.action_candidates import ActionCandidate, CandidateExtractor
from pd_gym.pipeline.mine.validation import RouteAttempt, RouteValidator
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS, RejectedError
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.spec.trace import InputVariants, Route, Step, get_input_variants

_MAX_PREFIX_STEP_COUNT = 4
"""Steps through menus, dialogs and pages before a candidate."""
_NEW_PAGE_MIN_CANDIDATE_COUNT = 4
"""A click that reveals this many new candidates counts as a behavior, not as a prefix step."""
_MAX_CONSECUTIVE_FAILURE_COUNT = 150
"""The crawl ends after this many attempts in a row that save no trace."""


@dataclass(frozen=True)
class FrontierEntry:
    """A candidate, and the steps to the page that offers it."""

    parent: str | None
    prefix_steps: tuple[Step, ...]
    candidate: ActionCandidate
    depth: int
    is_first_occurrence: bool
    """Whether no earlier page offered the candidate."""
    input_rejected: bool = False
    """The app rejected the input. That is a behavior too, but successful ones come first."""


class Crawler:
    def __init__(self, validator: RouteValidator, progress: ProgressTracker) -> None:
        self._validator = validator
        self._app = validator.app
        self._progress = progress
        self._frontier: list[FrontierEntry] = []
        self._enqueued_signatures: set[str] = set()
        self._attempt_counts: Counter[str] = Counter()
        self._failure_counts: Counter[str] = Counter()
        self._consecutive_failure_count = self._active_worker_count = 0

    async def explore_app(self, worker_count: int) -> None:
        coverage = self._validator.trace_coverage
        await coverage.measure_all_traces(self._progress)
        async with self._validator.recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            navigator = coverage.create_navigator(session)
            for name in list(coverage.covered_lines):
                if not await navigator.navigate_to_trace(name):
                    self._enqueue_candidates(
                        name, (), await self._list_candidates(navigator, name), allow_repeats=True
                    )
        await asyncio.gather(*(self._run_worker() for _ in range(worker_count)))

    async def _run_worker(self) -> None:
        async with self._validator.recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            navigator = self._validator.trace_coverage.create_navigator(session)
            while self._can_continue():
                if not self._frontier:
                    await asyncio.sleep(0.05)
                    continue
                self._frontier.remove(entry := min(self._frontier, key=self._compute_cost))
                self._attempt_counts[entry.candidate.signature] += 1
                self._progress.increase_total(1)
                self._active_worker_count += 1
                try:
                    self._progress.record_acceptance(await self._explore_entry(navigator, entry))
                    self._consecutive_failure_count = 0
                except (CrashError, ToolError):
                    await navigator.restart_app()
                    self._progress.record_rejection(
                        entry.candidate.signature, RejectedError("the app crashed"), quiet=True
                    )
                except RejectedError as rejection:
                    self._consecutive_failure_count += 1
                    self._failure_counts[entry.candidate.css_path] += 1
                    self._progress.record_rejection(
                        f"{entry.parent} > {self._build_route(entry).name}", rejection, quiet=True
                    )
                    if entry.candidate.fallback:
                        self._frontier.append(replace(entry, candidate=entry.candidate.fallback))
                finally:
                    self._active_worker_count -= 1

    def _can_continue(self) -> bool:
        has_work = self._consecutive_failure_count < _MAX_CONSECUTIVE_FAILURE_COUNT and bool(
            self._frontier or self._active_worker_count
        )
        return has_work and self._validator.has_remaining_budget

    def _compute_cost(self, entry: FrontierEntry) -> float:
        """Return the priority: untried candidates, then forms, deep lineages and lineage data."""
        candidate = entry.candidate
        uses_lineage_data = any(
            s.on and "${" in s.on.name + s.on.near for s in (*entry.prefix_steps, *candidate.steps)
        )
        cost = (
            4 * self._attempt_counts[candidate.signature]
            + min(self._failure_counts[candidate.css_path], 16) / 2
        )
        return (
            cost
            + 2 * (not entry.is_first_occurrence)
            + len(entry.prefix_steps) / 2
            - entry.depth / 2
            - uses_lineage_data
            - candidate.is_form
        )

    async def _list_candidates(
        self,
        navigator: TraceNavigator,
        parent: str | None,
        extra_inputs: Mapping[str, InputVariants] | None = None,
    ) -> list[ActionCandidate]:
        inputs = {**get_input_variants(self._app.get_lineage(parent)), **(extra_inputs or {})}
        extractor = await CandidateExtractor.from_tab(
            navigator.session.tab, inputs, self._app.manifest.crawl
        )
        return [candidate for candidate in extractor.list_candidates() if candidate.steps]

    def _enqueue_candidates(
        self,
        parent: str | None,
        prefix_steps: tuple[Step, ...],
        candidates: list[ActionCandidate],
        allow_repeats: bool,
    ) -> None:
        """With `allow_repeats`, enqueue known candidates too, since new data may run new code."""
        depth = len(self._app.get_lineage(parent))
        for candidate in candidates:
            is_first = candidate.signature not in self._enqueued_signatures
            if is_first or allow_repeats:
                self._enqueued_signatures.add(candidate.signature)
                self._frontier.append(
                    FrontierEntry(parent, prefix_steps, candidate, depth, is_first)
                )

    async def _explore_entry(self, navigator: TraceNavigator, entry: FrontierEntry) -> str:
        route = self._build_route(entry)
        attempt = await self._validator.attempt_route(navigator, route)
        if attempt.input_rejected and not entry.input_rejected:
            if self._validator.get_new_lines(attempt.covered_lines):
                self._frontier.append(
                    replace(
                        entry,
                        candidate=replace(entry.candidate, fallback=None),
                        input_rejected=True,
                    )
                )
            raise RejectedError("the app refuses the input")
        next_candidates = await self._list_candidates(navigator, entry.parent, route.inputs)
        if not attempt.storage_changed and not entry.candidate.is_form:
            new_candidates = [
                candidate
                for candidate in next_candidates
                if candidate.signature not in self._enqueued_signatures
            ]
            opens_form = (
                any(candidate.is_form for candidate in new_candidates)
                and len(new_candidates) < _NEW_PAGE_MIN_CANDIDATE_COUNT
            )
            new_phrase_count = len(
                set(attempt.recording.page_states[-1].phrases)
                - set(attempt.recording.page_states[-2].phrases)
            )
            is_menu = (
                bool(new_candidates)
                and len(self._validator.get_new_lines(attempt.covered_lines)) < 2 * new_phrase_count
                and not attempt.navigated
            )
            try:
                if opens_form or is_menu:
                    raise RejectedError("it only opens a form or a menu")
                return await self._save_route(navigator, route, attempt)
            except RejectedError:
                if len(route.steps) <= _MAX_PREFIX_STEP_COUNT:
                    self._enqueue_candidates(
                        entry.parent, route.steps, new_candidates, allow_repeats=False
                    )
                raise
        if same_form := next(
            (item for item in next_candidates if item.signature == entry.candidate.signature), None
        ):
            route, attempt = await self._submit_form_twice(navigator, route, attempt, same_form)
        return await self._save_route(navigator, route, attempt)

    async def _submit_form_twice(
        self,
        navigator: TraceNavigator,
        route: Route,
        attempt: RouteAttempt,
        same_form: ActionCandidate,
    ) -> tuple[Route, RouteAttempt]:
        """Submit a form that adds an item twice, so that order and selection can be graded."""
        phrase_sequence = attempt.recording.page_states[-1].phrase_sequence
        adds_item = attempt.storage_changed and any(
            phrase_sequence.count_phrase(variants[0]) for variants in route.inputs.values()
        )
        if (
            not (
                adds_item
                and same_form.inputs
                and self._validator.get_new_lines(attempt.covered_lines)
            )
            or len(same_form.steps) > 3
        ):
            return route, attempt
        extended_route = route.model_copy(
            update={
                "steps": route.steps + same_form.steps,
                "inputs": {**route.inputs, **same_form.inputs},
            }
        )
        try:
            second_attempt = await self._validator.attempt_route(navigator, extended_route)
        except RejectedError:
            return route, attempt
        shows_both = all(
            second_attempt.recording.page_states[-1].phrase_sequence.count_phrase(variants[0])
            for variants in extended_route.inputs.values()
        )
        return (extended_route, second_attempt) if shows_both else (route, attempt)

    async def _save_route(
        self, navigator: TraceNavigator, route: Route, attempt: RouteAttempt
    ) -> str:
        name = f"refuse-{route.name}" if attempt.input_rejected else route.name
        route = route.model_copy(
            update={"name": name, "purpose": naming.generate_route_purpose(attempt)}
        )
        trace = await self._validator.validate_and_save_route(navigator, route, attempt, "crawler")
        candidates = await self._list_candidates(navigator, trace.name)
        if route.inputs and not attempt.storage_changed:  # Search results differ by variant.
            candidates = [candidate for candidate in candidates if candidate.is_form]
        self._enqueue_candidates(
            trace.name, (), [] if attempt.input_rejected else candidates, allow_repeats=True
        )
        return " > ".join(self._app.get_lineage_names(trace.name))

    def _build_route(self, entry: FrontierEntry) -> Route:
        steps, inputs = entry.prefix_steps + entry.candidate.steps, dict(entry.candidate.inputs)
        return Route(
            name=naming.generate_route_name(steps),
            parent=entry.parent,
            purpose="",
            inputs=inputs,
            steps=steps,
        )
