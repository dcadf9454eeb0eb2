"""Replay of one stage on edited code, with a page snapshot of each step."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from pd_gym.browser.normalization import normalize_text
from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.errors import AppError, CrashError
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS, TraceRecorder
from pd_gym.replay.executor import check_signals, replay_trace
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import Signal, Trace


@dataclass
class StageProbeResult:
    snapshots: list[PageSnapshot] = field(default_factory=list)
    """The snapshot after each step that passed."""
    failure: str = ""

    @property
    def snapshot_lines(self) -> list[list[str]]:
        """The lines of each observation, without element refs and the time of day."""
        return [
            [normalize_text(re.sub(r" \[ref=e\d+\]", "", line)) for line in snapshot.render_lines()]
            for snapshot in self.snapshots
        ]


async def probe_stage(
    recorder: TraceRecorder,
    trace: Trace,
    tree: FileTree,
    variant: int,
    determinism_config: DeterminismConfig | None = None,
) -> StageProbeResult:
    result, inputs = StageProbeResult(), recorder.get_route_inputs(trace, variant)

    async def check_and_capture(
        session: BrowserSession, signals: Sequence[Signal], ignored_phrases: Set[str]
    ) -> str | None:
        if not (mismatch := await check_signals(session, signals, ignored_phrases)):
            result.snapshots.append(session.tab.snapshot)
        return mismatch

    try:
        async with recorder.open_session(RECORDING_IDLE_TIMEOUT_MS) as session:
            if determinism_config:
                navigator = TraceNavigator(session, tree, variant, determinism_config)
            else:
                navigator = recorder.create_modified_navigator(session, tree, variant)
            if failure := await navigator.navigate_to_trace(trace.parent):
                return StageProbeResult(failure=f"{failure.trace}: {failure.reason}")
            if failure := await replay_trace(
                session, trace, inputs, variant, check=check_and_capture
            ):
                result.failure = failure.reason
    except (AppError, CrashError) as error:
        result.failure = str(error)
    return result
