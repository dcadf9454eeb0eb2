"""Generation of an app's masks and tasks from its traces. Saved results are reused."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterator, Sequence

from pd_gym.masking import spans
from pd_gym.pipeline import app_writer
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.craft import compose, controls
from pd_gym.pipeline.craft.mask_builder import MaskSpec
from pd_gym.pipeline.craft.plan import plan_mask
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.pipeline.craft.validation import (
    MIN_REMOVED_LINE_COUNT,
    count_removed_lines,
    validate_mask,
)
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RejectedError, TraceRecorder
from pd_gym.spec.task import SCOPES, FileCut, Mask, Scope, Task, TaskList
from pd_gym.spec.trace import Trace

CutProposer = Callable[[Trace, Scope], Awaitable[Sequence[FileCut]]]

_SHARING_TRACE_LIMITS = (0, 1, 2, 1000)
"""Successive limits on the number of other traces that also introduce a masked line."""
_PREFERRED_MIN_LINE_COUNT = 10
_MAX_ATTEMPTS = 6


class Crafter:
    def __init__(self, recorder: TraceRecorder, worker_count: int) -> None:
        self.recorder = recorder
        self.app = recorder.installed_app.app
        self.project = ParsedProject(recorder.installed_app)
        self.trace_coverage = TraceCoverage(recorder)
        self.proposer: tuple[str, CutProposer] | None = None
        """The origin label and the fallback source of cuts, used if coverage yields no mask."""
        self._semaphore = asyncio.Semaphore(worker_count)

    async def create_masks(self, progress: ProgressTracker) -> None:
        source = self.recorder.installed_app.source
        for name, mask in list(self.app.masks.items()):
            is_stale = any(
                spans.compute_sha256(source.get(cut.file, b"")) != cut.sha256 for cut in mask.cuts
            )
            if is_stale or mask.trace not in self.app.traces:
                (self.app.directory / "masks" / f"{name}.json").unlink()
                del self.app.masks[name]
        # A task whose mask is regenerated must be validated again.
        self._save_tasks(
            [task for task in self.app.task_list.tasks if self.app.masks.keys() >= set(task.masks)]
        )
        missing_masks = [
            (trace, scope)
            for trace in self.app.traces.values()
            for scope in SCOPES
            if f"{trace.name}.{scope}" not in self.app.masks
        ]
        progress.increase_total(len(missing_masks))
        app_writer.save_coverage(self.app, await self.trace_coverage.measure_all_variants(progress))

        async def create_and_save_mask(trace: Trace, scope: Scope) -> None:
            name = f"{trace.name}.{scope}"
            try:
                async with self._semaphore:
                    mask = await self._create_mask(trace, scope)
            except RejectedError as error:
                progress.record_rejection(name, error)
            else:
                app_writer.save_mask(self.app, name, mask)
                progress.record_acceptance(f"{name}: {mask.lines} lines")

        await asyncio.gather(
            *(
                create_and_save_mask(trace, scope)
                for trace, scope in missing_masks
                if trace.name in self.trace_coverage.covered_lines
            )
        )

    async def create_tasks(self, progress: ProgressTracker) -> None:
        validated_keys = {(task.id, task.masks) for task in self.app.task_list.tasks}
        candidates = list(compose.compose_tasks(self.app))
        accepted_tasks = [
            task
            for task in candidates
            if task.kind == "atomic" or (task.id, task.masks) in validated_keys
        ]
        self._save_tasks(accepted_tasks)

        async def validate_and_save_task(task: Task) -> None:
            try:
                async with self._semaphore:
                    await compose.check_prefixes(self.recorder, task)
            except RejectedError as error:
                progress.record_rejection(task.id, error)
            else:
                accepted_tasks.append(task)
                self._save_tasks(accepted_tasks)
                progress.record_acceptance(task.id)

        pending_tasks = [task for task in candidates if task not in accepted_tasks]
        progress.increase_total(len(pending_tasks))
        await asyncio.gather(*map(validate_and_save_task, pending_tasks))

    def _save_tasks(self, tasks: Sequence[Task]) -> None:
        sorted_tasks = tuple(sorted(tasks, key=lambda task: (task.depth, task.id)))
        task_ids = {task.id for task in sorted_tasks}
        withdrawn = {
            task_id: reason
            for task_id, reason in self.app.task_list.withdrawn.items()
            if task_id in task_ids
        }
        app_writer.save_tasks(self.app, TaskList(tasks=sorted_tasks, withdrawn=withdrawn))

    async def _create_mask(self, trace: Trace, scope: Scope) -> Mask:
        last_error = RejectedError("it runs too little code of its own")
        if scope != "logic":
            last_error = RejectedError("no control or page exclusive to the trace is in the source")
        for _, cuts in zip(
            range(_MAX_ATTEMPTS), self._generate_candidate_cuts(trace, scope), strict=False
        ):
            try:
                return await self._validate_unique_mask(trace, scope, cuts, "craft")
            except RejectedError as error:
                last_error = error
        if self.proposer:
            name, propose = self.proposer
            return await self._validate_unique_mask(trace, scope, await propose(trace, scope), name)
        raise last_error

    async def _validate_unique_mask(
        self, trace: Trace, scope: Scope, cuts: Sequence[FileCut], origin: str
    ) -> Mask:
        mask = await validate_mask(self.recorder, trace, scope, cuts, origin)
        for name, existing_mask in self.app.masks.items():
            if existing_mask.cuts == mask.cuts:
                raise RejectedError("another mask removes the same code", name)
        return mask

    def _generate_candidate_cuts(self, trace: Trace, scope: Scope) -> Iterator[tuple[FileCut, ...]]:
        """Yield cuts from narrowest to widest, then those under `_PREFERRED_MIN_LINE_COUNT`."""
        coverage, source = self.trace_coverage, self.recorder.installed_app.source
        introduced_lines = coverage.get_introduced_lines(trace.name)
        ancestor_lines = coverage.get_lineage_lines(trace.parent)
        ancestor_controls = controls.collect_control_names(self.app.get_lineage(trace.parent))
        target_controls = controls.collect_control_names([trace]) - ancestor_controls
        traces = self.app.traces.values()
        shared_controls = controls.collect_control_names(
            other_trace
            for other_trace in traces
            if trace not in self.app.get_lineage(other_trace.name)
        )
        lineage_lines = ancestor_lines | introduced_lines
        other_trace_lines = coverage.get_all_covered_lines() - lineage_lines
        seen_cuts, small_candidates = set(), []
        line_sets = (
            frozenset(
                line
                for line in introduced_lines
                if coverage.introducing_trace_counts[line] <= limit + 1
            )
            for limit in _SHARING_TRACE_LIMITS
        )
        for lines in filter(None, dict.fromkeys(line_sets)):
            logic_spec = MaskSpec(
                lines,
                ancestor_lines,
                lineage_lines,
                other_trace_lines,
                target_controls,
                ancestor_controls,
                shared_controls,
            )
            cuts = plan_mask(self.project, logic_spec).span_editor.build_cuts()
            removed_line_count = count_removed_lines(source, spans.apply_cuts(source, cuts))
            broadest_spec = dataclasses.replace(logic_spec, remove_ui=scope != "logic")
            shared_controls_spec = dataclasses.replace(
                broadest_spec, shared_controls=target_controls
            )
            no_branches_spec = dataclasses.replace(shared_controls_spec, remove_branches=False)
            for mask_spec in (
                broadest_spec,
                shared_controls_spec,
                no_branches_spec,
                dataclasses.replace(no_branches_spec, remove_definitions=False),
            ):
                builder = plan_mask(self.project, mask_spec)
                cuts = builder.span_editor.build_cuts()
                # The interface alone is not a mask: code that the trace runs must be removed too.
                if cuts in seen_cuts or (mask_spec.remove_ui and not builder.removes_interface):
                    continue
                seen_cuts.add(cuts)
                if removed_line_count >= _PREFERRED_MIN_LINE_COUNT:
                    yield cuts
                elif removed_line_count >= MIN_REMOVED_LINE_COUNT or mask_spec.remove_ui:
                    small_candidates.append((removed_line_count, cuts))
        yield from (
            cuts for _, cuts in sorted(small_candidates, key=lambda candidate: -candidate[0])
        )
