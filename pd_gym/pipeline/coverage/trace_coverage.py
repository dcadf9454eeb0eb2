"""Measures the source lines that each trace of an app runs."""

import asyncio
import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence, Set

from pd_gym.errors import AppError, CrashError, ToolError
from pd_gym.pipeline.coverage.collector import CoverageCollector
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import DETERMINISM_CONFIGS, RejectedError, TraceRecorder
from pd_gym.replay.executor import check_signals, replay_trace
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.coverage import SourceLine, StoredCoverage, TraceLines
from pd_gym.spec.trace import VARIANT_COUNT, Signal, Trace

COVERAGE_CONFIG = dataclasses.replace(DETERMINISM_CONFIGS[0], coverage_enabled=True)


class TraceCoverage:
    def __init__(self, recorder: TraceRecorder, variant: int = 0) -> None:
        self.recorder = recorder
        self.app = recorder.installed_app.app
        self.collector = CoverageCollector(recorder.installed_app)
        self.covered_lines: dict[str | None, set[SourceLine]] = {}
        """By trace name. None has the lines that start the servers and show the first page."""
        self._variant = variant

    def create_navigator(self, session: BrowserSession) -> TraceNavigator:
        return self.recorder.create_reference_navigator(session, self._variant, COVERAGE_CONFIG)

    def get_lineage_lines(self, parent: str | None) -> set[SourceLine]:
        """Return the lines that have run by the time that a child of `parent` starts."""
        return self.covered_lines[None].union(
            *(self.covered_lines[name] for name in self.app.get_lineage_names(parent))
        )

    def get_introduced_lines(self, name: str) -> set[SourceLine]:
        return self.covered_lines[name] - self.get_lineage_lines(self.app.traces[name].parent)

    def get_all_covered_lines(self) -> set[SourceLine]:
        return set().union(*self.covered_lines.values())

    @functools.cached_property
    def introducing_trace_counts(self) -> Counter[SourceLine]:
        """For each line, the number of traces that are the first in their lineage to run it."""
        return Counter(
            line for name in self.covered_lines if name for line in self.get_introduced_lines(name)
        )

    async def measure_and_checkpoint_traces(self, progress: ProgressTracker) -> None:
        """Measure every trace, and concurrently create the checkpoints of the other variants."""
        checkpoint_jobs = map(self.recorder.populate_checkpoints, range(1, VARIANT_COUNT))
        await asyncio.gather(self.measure_all_traces(progress), *checkpoint_jobs)

    async def measure_all_variants(self, progress: ProgressTracker) -> StoredCoverage:
        """Measure every trace in every variant, and return the union for guard selection.

        A trace that fails in any variant is left out, so a grader always selects it.
        """
        others = [TraceCoverage(self.recorder, variant) for variant in range(1, VARIANT_COUNT)]
        await asyncio.gather(
            self.measure_all_traces(progress),
            *(other.measure_all_traces(ProgressTracker()) for other in others),
        )
        union = TraceCoverage(self.recorder)
        union.covered_lines = {
            name: lines.union(*(other.covered_lines[name] for other in others))
            for name, lines in self.covered_lines.items()
            if all(name in other.covered_lines for other in others)
        }
        entries = [TraceLines.from_lines(None, union.covered_lines[None])]
        for name in sorted(filter(None, union.covered_lines)):
            lines = union.get_introduced_lines(name)
            entries.append(TraceLines.from_lines(self.app.traces[name], lines))
        return StoredCoverage(source_digest=compute_source_digest(self.app), traces=tuple(entries))

    async def measure_all_traces(self, progress: ProgressTracker) -> None:
        """Measure each trace. One that no longer replays is left out, with its descendants."""
        async with self.recorder.open_session() as session:
            navigator = self.create_navigator(session)
            await navigator.restart_app()
            await navigator.save_checkpoint()
            self.covered_lines[None] = await self.collector.collect_covered_lines(session)
            for name in sorted(self.app.traces, key=self.app.get_lineage_names):
                trace = self.app.traces[name]
                if name not in self.covered_lines and trace.parent in self.covered_lines:
                    try:
                        await self.measure_trace(navigator, trace)
                    except RejectedError as rejection:
                        progress.record_rejection(name, rejection)

    async def measure_trace(self, navigator: TraceNavigator, trace: Trace) -> None:
        session, variant = navigator.session, navigator.variant
        inputs = self.recorder.get_route_inputs(trace, variant)
        covered_lines: set[SourceLine] = set()

        async def check_and_collect(
            session: BrowserSession, signals: Sequence[Signal], ignored_phrases: Set[str]
        ) -> str | None:
            if not (mismatch := await check_signals(session, signals, ignored_phrases)):
                covered_lines.update(await self.collector.collect_covered_lines(session))
            return mismatch

        try:
            if not navigator.is_at_trace(trace.parent):
                # Restart the servers, or code that runs once per process (a lazy import, a cached
                # function) would be attributed only to the first of the branches that need it.
                await session.instance.replace_state({})
            if not (failure := await navigator.prepare_branch(trace.parent)):
                # The lines that restored the checkpoint and loaded its page are the parent's.
                restore_lines = await self.collector.collect_covered_lines(session)
                self.covered_lines[trace.parent] |= restore_lines
                failure = await replay_trace(
                    session, trace, inputs, variant, check=check_and_collect
                )
            if failure:
                raise ToolError(failure.reason)
        except (ToolError, CrashError, AppError) as error:
            await navigator.restart_app()
            raise RejectedError("it no longer replays on the intact app", error) from None
        self.covered_lines[trace.name] = covered_lines
        navigator.set_position(trace.name)
        await navigator.save_checkpoint()
