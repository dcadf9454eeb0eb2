"""Records a route as a trace: extracts its signals on the reference, and validates them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from pd_gym.browser.normalization import normalize_text
from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.families.resources import EngineResources
from pd_gym.replay.executor import perform_step, replay_trace
from pd_gym.replay.navigator import CheckpointsByTrace, TraceNavigator
from pd_gym.runtime.environment import APP_START_TIMESTAMP
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.session.browser_session import BrowserSession
from pd_gym.signals.extraction import (
    extract_signals,
    filter_stable_signals,
    get_volatile_patterns,
    remove_matching_phrases,
)
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import PageState
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import VARIANT_COUNT, Route, Signal, Step, Trace, get_inputs

DETERMINISM_CONFIGS = (
    DeterminismConfig(),
    DeterminismConfig(start_time=APP_START_TIMESTAMP + 4637, seed=1),
)
"""Each variant is recorded in both. Output that differs between them is not graded."""
RECORDING_IDLE_TIMEOUT_MS = 80

_WAIT_STEP, _RELOAD_STEP = Step(action="wait", text="10"), Step(action="reload")


class RejectedError(Exception):
    """A route or a mask failed validation."""

    def __init__(self, reason: str, detail: object = "", page: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.page_text = page
        """The rendered snapshot at the time of the error."""


@dataclass
class RouteRecording:
    """One execution of a route."""

    steps: list[Step]
    page_states: list[PageState]
    """Before the first step, and after each."""
    refs: list[int]
    inputs: Mapping[str, str]

    def get_baseline_state(self, index: int) -> PageState:
        """Return the state before step `index`. For a reload, the first, to show persistence."""
        return self.page_states[0 if self.steps[index].action == "reload" else index]

    def extract_step_signals(self, index: int) -> list[Signal]:
        action, after = self.steps[index].action, self.page_states[index + 1]
        filled_ref = self.refs[index] if action in ("type", "select") else 0
        signals = extract_signals(
            self.get_baseline_state(index), after, self.inputs.values(), filled_ref
        )
        if action == "wait":  # The duration of a toast is not part of a behavior.
            return [signal for signal in signals if signal.kind != "went"]
        return (
            filter_stable_signals(signals, self.page_states[index])
            if action == "reload"
            else signals
        )

    def extract_removal_signals(self, index: int) -> list[Signal]:
        """Return what a page has lost when step `index` returns to it from another route."""
        *earlier, last, after = self.page_states[: index + 2]
        same_route_states = [state for state in earlier if state.route == after.route != last.route]
        signals = (
            extract_signals(same_route_states[-1], after, self.inputs.values())
            if same_route_states
            else []
        )
        return [signal for signal in signals if signal.kind == "went" and not signal.least]

    async def record_step(self, session: BrowserSession, step: Step) -> None:
        try:
            self.refs.append(await perform_step(session, step.substitute_inputs(self.inputs)))
        except ToolError as error:
            detail, page = (
                f"step {len(self.steps) + 1}, {error}",
                session.tab.snapshot.render_lines(),
            )
            raise RejectedError("a step cannot be done", detail, "\n".join(page)) from None
        if any(error.status >= 500 for error in session.tab.errors):
            raise RejectedError("the server fails")
        if (grace := session.installed_app.manifest.grace) and step.action != "type":
            async with session.tab.enforce_timeout():
                await session.tab.wait_for_change(grace)
                await session.tab.wait_until_idle()
        self.steps.append(step)
        self.page_states.append(PageState(session.tab.snapshot))


class TraceRecorder:
    def __init__(self, installed_app: InstalledApp, resources: EngineResources) -> None:
        self.installed_app = installed_app
        self.resources = resources
        self._checkpoints: dict[tuple[int, DeterminismConfig], CheckpointsByTrace] = defaultdict(
            dict
        )

    def open_session(self, idle_timeout_ms: int = 0) -> AbstractAsyncContextManager[BrowserSession]:
        """Open a session for the intact app, or for a mask of it."""
        return self.resources.session_factory.open_pooled_session(
            self.installed_app, idle_timeout_ms
        )

    def create_reference_navigator(
        self,
        session: BrowserSession,
        variant: int,
        determinism: DeterminismConfig = DETERMINISM_CONFIGS[0],
    ) -> TraceNavigator:
        """Return a navigator on the intact app, which shares this recorder's checkpoints."""
        checkpoints = self._checkpoints[
            variant, DeterminismConfig(determinism.start_time, determinism.seed)
        ]
        return TraceNavigator(
            session, self.installed_app.source, variant, determinism, checkpoints=checkpoints
        )

    def create_modified_navigator(
        self,
        session: BrowserSession,
        tree: FileTree,
        variant: int,
        get_ignored_phrases: Callable[[str], Set[str]] = lambda _: frozenset(),
    ) -> TraceNavigator:
        """Return a navigator on `tree`, which uses the intact app's checkpoints if they match."""
        checkpoints = dict(self._checkpoints[variant, DETERMINISM_CONFIGS[0]])
        return TraceNavigator(
            session,
            tree,
            variant,
            get_ignored_phrases=get_ignored_phrases,
            checkpoints=checkpoints,
            allow_partial_match=True,
        )

    async def populate_checkpoints(self, variant: int) -> None:
        """Save a checkpoint after each trace that has children."""
        app = self.installed_app.app
        parents = {trace.parent for trace in app.traces.values()}
        async with self.open_session() as session:
            navigator = self.create_reference_navigator(session, variant)
            checkpoints = self._checkpoints[variant, DETERMINISM_CONFIGS[0]]
            for name in sorted(parents, key=app.get_lineage_names):
                if name not in checkpoints and not await navigator.navigate_to_trace(name):
                    await navigator.save_checkpoint()

    async def record_trace(self, route: Route, origin: str) -> Trace:
        """Record `route`, whose parent must be a trace of the app, or raise RejectedError."""
        try:
            async with self.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
                trace = await self._record_variants(session, route, origin)
            async with self.open_session() as session:
                variant = len(trace.name) % VARIANT_COUNT
                failure = await TraceNavigator(
                    session, self.installed_app.source, variant
                ).navigate_to_trace(trace.parent)
                failure = failure or await replay_trace(
                    session, trace, self.get_route_inputs(trace, variant), variant
                )
        except (CrashError, AppError) as error:
            raise RejectedError("the app crashed", error) from None
        if failure:
            raise RejectedError("a clean replay failed", f"{failure.trace}, {failure.reason}")
        return trace

    def get_route_inputs(self, route: Route, variant: int) -> dict[str, str]:
        return get_inputs([*self.installed_app.app.get_lineage(route.parent), route], variant)

    async def record_steps(
        self, navigator: TraceNavigator, route: Route, steps: list[Step]
    ) -> RouteRecording:
        if failure := await navigator.prepare_branch(route.parent):
            raise RejectedError("an ancestor failed", f"{failure.trace}, {failure.reason}")
        navigator.session.tab.errors.clear()
        recording = RouteRecording(
            [],
            [PageState(navigator.session.tab.snapshot)],
            [],
            self.get_route_inputs(route, navigator.variant),
        )
        for step in steps:
            await recording.record_step(navigator.session, step)
        return recording

    async def _record_variants(self, session: BrowserSession, route: Route, origin: str) -> Trace:
        steps = list(route.steps)
        recordings: dict[tuple[int, DeterminismConfig], RouteRecording] = {}
        for determinism in DETERMINISM_CONFIGS:
            navigator = self.create_reference_navigator(session, 0, determinism)
            for variant in range(VARIANT_COUNT):
                navigator.switch_variant(variant, self._checkpoints[variant, determinism])
                if recordings:
                    recordings[variant, determinism] = await self.record_steps(
                        navigator, route, steps
                    )
                else:
                    recordings[variant, determinism] = first_recording = await self.record_steps(
                        navigator, route, steps[:-1]
                    )
                    await _finish_recording(session, first_recording, steps[-1])
                    steps = first_recording.steps
        patterns = get_volatile_patterns(self.installed_app.manifest)
        expect = [
            _select_common_signals(
                route,
                variant,
                patterns,
                *(recordings[variant, config] for config in DETERMINISM_CONFIGS),
            )
            for variant in range(VARIANT_COUNT)
        ]
        recorded_steps = [
            step.model_copy(update={"expect": signals if any(signals) else ()})
            for step, signals in zip(steps, zip(*expect, strict=True), strict=True)
        ]
        return Trace(**{**dict(route), "steps": recorded_steps}, origin=origin)


async def _finish_recording(session: BrowserSession, recording: RouteRecording, last: Step) -> None:
    """Record the step `last`, a wait for pending timers, and a reload if a change persists."""
    network = session.tab.network
    initial_document_count = network.document_request_count
    await recording.record_step(session, last)
    if session.tab.pending_timer_count and last.action != "wait":
        await recording.record_step(session, _WAIT_STEP)
    if (
        network.document_request_count > initial_document_count
        and not network.last_document_was_post
    ) or last.action == "reload":
        return
    await recording.record_step(session, _RELOAD_STEP)
    start, end, reloaded = (
        {item.phrase for item in recording.page_states[i].page_phrases} for i in (0, -2, -1)
    )
    is_same_page = len(reloaded & (start | end)) >= 0.8 * len(reloaded)
    if not (
        is_same_page
        and any(
            find_mismatch(signal, recording.page_states[0])
            for signal in recording.extract_step_signals(len(recording.steps) - 1)
        )
    ):
        del recording.steps[-1], recording.page_states[-1], recording.refs[-1]


def _select_common_signals(
    route: Route,
    variant: int,
    patterns: list[re.Pattern[str]],
    recording: RouteRecording,
    other_recording: RouteRecording,
) -> list[tuple[Signal, ...]]:
    """Return, for each step, the signals that hold in both recordings."""
    expect = []
    for index in range(len(recording.steps)):
        signals = filter_stable_signals(
            remove_matching_phrases(recording.extract_step_signals(index), patterns),
            other_recording.page_states[index + 1],
        )
        signals = [
            signal
            for signal in signals
            if signal.kind != "went"
            or find_mismatch(signal, other_recording.get_baseline_state(index))
        ]
        is_distinguishing = any(
            find_mismatch(signal, recording.get_baseline_state(index))
            and find_mismatch(signal, other_recording.get_baseline_state(index))
            for signal in signals
        )
        removal_signals = filter_stable_signals(
            remove_matching_phrases(recording.extract_removal_signals(index), patterns),
            other_recording.page_states[index + 1],
        )
        expect.append(tuple(dict.fromkeys(signals + removal_signals)) if is_distinguishing else ())
    if not any(expect):
        raise RejectedError("nothing visible changes")
    # A page that prints what every variant expects must not pass.
    all_inputs = [
        normalize_text(text)
        for variants in route.inputs.values()
        for text in variants
        if len(text) > 5
    ]
    absent = (Signal(kind="went", text=text, least=0, most=0) for text in dict.fromkeys(all_inputs))
    last = max(index for index, signals in enumerate(expect) if signals)
    variant_inputs = {normalize_text(variants[variant]) for variants in route.inputs.values()}
    final_states = (recording.page_states[last + 1], other_recording.page_states[last + 1])
    expect[last] += tuple(
        filter_stable_signals(
            (signal for signal in absent if signal.text not in variant_inputs), *final_states
        )
    )
    return expect
