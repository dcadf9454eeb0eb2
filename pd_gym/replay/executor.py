"""Replays steps on a session. A step fails only after the page has finished its work."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence, Set

from pd_gym.browser.actions import ViewportPoint, perform_action
from pd_gym.browser.locators import find_node
from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.browser.tab import Tab
from pd_gym.errors import ToolError
from pd_gym.session.browser_session import BrowserSession
from pd_gym.signals import classification
from pd_gym.signals.matching import iter_mismatch_messages
from pd_gym.signals.page_state import PageState
from pd_gym.spec.trace import Locator, Route, Signal, Step
from pd_gym.spec.verdict import Failure
from pd_gym.timeouts import Stopwatch

LATE_TIMER_BUDGET_MS = 10_000
"""Virtual time for which the page's timers run before a step fails."""
ASYNC_GRACE_PERIOD_SECONDS = 2.0
"""The wait for a page with asynchronous sources, such as a WebSocket."""
_MIN_WAIT_SECONDS = 0.05
"""The wait for any other page, which is enough for an animation frame."""


async def poll_page(session: BrowserSession) -> AsyncIterator[None]:
    """Yield immediately, and again each time that the snapshot may have changed."""
    yield
    tab, grace = session.tab, session.installed_app.manifest.grace
    timer_budget_ms: float = LATE_TIMER_BUDGET_MS
    for is_last_round in (False, True):
        stopwatch = Stopwatch(tab.cpu_probes)
        timeout_seconds = max(
            grace, ASYNC_GRACE_PERIOD_SECONDS if tab.has_async_sources else _MIN_WAIT_SECONDS
        )
        while (elapsed_seconds := stopwatch.elapsed_seconds) < timeout_seconds:
            # The interval doubles, and a change of the page ends it early.
            async with tab.enforce_timeout():
                await tab.wait_for_change(
                    min(max(elapsed_seconds, _MIN_WAIT_SECONDS), timeout_seconds - elapsed_seconds)
                )
                await tab.wait_until_idle()
            yield
            await stopwatch.update_elapsed_time()
        timer_run_count = 0
        while tab.pending_timer_count and timer_run_count < 1000 and not is_last_round:
            batch_size = 1 + timer_run_count // 4
            async with tab.enforce_timeout():
                timer_budget_ms, unused_run_count = await tab.wait_until_idle(
                    LATE_TIMER_BUDGET_MS, timer_budget_ms, batch_size
                )
            if unused_run_count == batch_size:
                break
            timer_run_count += batch_size
            yield
        if not (timer_run_count and (tab.has_async_sources or grace)):
            return


def _resolve_locator(tab: Tab, locator: Locator | None) -> int:
    if locator is None:
        return 0
    node = find_node(tab.snapshot.nodes, locator)
    if node is None:
        raise ToolError(f"there is no {locator}")
    return node.ref


async def perform_step(
    session: BrowserSession,
    step: Step,
    on: ViewportPoint | None = None,
    to: ViewportPoint | None = None,
) -> int:
    """Perform `step`, whose inputs are substituted, and return its ref, or raise ToolError.

    The points `on` and `to` replace locators that `step` lacks.
    """
    async for _ in poll_page(session):
        try:
            ref = _resolve_locator(session.tab, step.on)
            await perform_action(
                session.tab,
                step.action,
                on or ref,
                step.text,
                to or _resolve_locator(session.tab, step.to),
            )
        except ToolError as error:
            last_error = error
        else:
            return ref
    raise last_error


async def check_signals(
    session: BrowserSession, signals: Sequence[Signal], ignored_phrases: Set[str]
) -> str | None:
    """Return the message of the first of `signals` that fails, or None if all hold."""
    mismatch = None
    if signals:
        async for _ in poll_page(session):
            page_state = PageState(session.tab.snapshot)
            if not any(iter_mismatch_messages(signals, page_state, ignored_phrases)):
                return None
            mismatch = mismatch or next(
                iter_mismatch_messages(signals, page_state, ignored_phrases)
            )
    return mismatch


SignalChecker = Callable[[BrowserSession, Sequence[Signal], Set[str]], Awaitable[str | None]]


async def replay_trace(
    session: BrowserSession,
    trace: Route,
    inputs: Mapping[str, str],
    variant: int,
    ignored_phrases: Set[str] = frozenset(),
    check: SignalChecker = check_signals,
    snapshots: list[PageSnapshot] | None = None,
) -> Failure | None:
    """Replay the steps of `trace`. Raise CrashError if a failure may be the infrastructure's.

    `check` runs after each step. The snapshot before each step is appended to `snapshots`.
    """
    tab = session.tab
    for step_number, step in enumerate(trace.steps, 1):
        concrete_step, signals, snapshot_before = (
            step.substitute_inputs(inputs),
            step.get_signals(variant),
            tab.snapshot,
        )
        if snapshots is not None:
            snapshots.append(snapshot_before)
        try:
            await perform_step(session, concrete_step)
            first_snapshot = tab.snapshot
            if not (mismatch := await check(session, signals, ignored_phrases)):
                continue
            effect = classification.StepEffect(
                snapshot_before, (first_snapshot, tab.snapshot), bool(tab.errors)
            )
            symptom = classification.classify_signal_failure(
                concrete_step, signals, effect, inputs.values(), ignored_phrases
            )
        except ToolError as error:
            mismatch = f"{step.action}: {error}"
            symptom = classification.classify_action_failure(
                concrete_step, tab.snapshot, inputs.values()
            )
        await session.check_health()
        return Failure(trace=trace.name, step=step_number, reason=mismatch, symptom=symptom)
    return None
