"""The audit checks of one app, as resumable jobs."""

import asyncio
import functools
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pd_gym.pipeline.audit import leaks
from pd_gym.pipeline.audit.edits import SourceEdit, apply_edits
from pd_gym.pipeline.audit.finding_log import (
    AuditCheckName,
    AuditFinding,
    FindingLog,
    compute_job_key,
)
from pd_gym.pipeline.audit.mutants import generate_mutants
from pd_gym.pipeline.audit.probe import StageProbeResult, probe_stage
from pd_gym.pipeline.audit.rewrites import generate_rewrites
from pd_gym.pipeline.audit.strengthen import strengthen_trace
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.craft.compose import check_prefixes
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RejectedError, TraceRecorder
from pd_gym.replay.grade import RepairGrader, select_variant
from pd_gym.replay.guards.selection import list_guard_candidates
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.spec.serialization import FrozenModel
from pd_gym.spec.task import Mask, Task
from pd_gym.spec.trace import VARIANT_COUNT
from pd_gym.spec.verdict import Reward

_TIME_ZONES = ("Pacific/Kiritimati", "America/Adak", "Asia/Kathmandu", "UTC")

AuditJobResult = tuple[Counter[str], list[str]]
"""The number of attempts by kind, and a message for each error."""


class AuditOptions(FrozenModel):
    repeat_count: int = 2
    """The number of gradings of the gold patch, and of the masked app, for each task."""
    mutant_count: int = 3
    """The number of mutants of each mask for strengthening, and of held-out ones for measuring."""
    replay_prefixes: bool = True
    """Whether to replay each partial repair of a cumulative task, as `craft` does."""
    guard_interval: int = 1
    """The guards are replayed in one of every `guard_interval` gold gradings."""


class AuditJob(NamedTuple):
    check: AuditCheckName
    subject: str
    key: str
    run_check: Callable[[], Awaitable[AuditJobResult]]


class _AuditEnvironment(FrozenModel):
    """The inputs that every finding depends on, and that are part of every job key."""

    source_digest: str
    sandbox_backend: str


def _list_mask_names(tasks: Sequence[Task]) -> list[str]:
    return sorted({name for task in tasks for name in task.masks})


class Auditor:
    def __init__(
        self,
        recorder: TraceRecorder,
        finding_log: FindingLog,
        options: AuditOptions,
        worker_count: int,
    ) -> None:
        self._recorder = recorder
        self._installed_app = recorder.installed_app
        self._app = recorder.installed_app.app
        self._finding_log = finding_log
        self._options = options
        self._environment = _AuditEnvironment(
            source_digest=compute_source_digest(self._app),
            sandbox_backend=self._installed_app.sandbox_backend,
        )
        self._semaphore = asyncio.Semaphore(worker_count)
        self._project = ParsedProject(recorder.installed_app)
        self._trace_coverage = TraceCoverage(recorder)
        self._reference_results: dict[str, StageProbeResult] = {}

    async def audit_tasks(
        self, progress: ProgressTracker, tasks: Sequence[Task], strengthen_traces: bool
    ) -> list[AuditFinding]:
        """Run or reuse every job. Strengthening modifies the traces, so it runs first."""
        jobs = self.create_strengthening_jobs(tasks) if strengthen_traces else []
        findings = await self._run_jobs(jobs, progress)
        return findings + await self._run_jobs(self.create_measurement_jobs(tasks), progress)

    def create_strengthening_jobs(self, tasks: Sequence[Task]) -> list[AuditJob]:
        """Create one job for each mask. Keys omit the traces, which these jobs modify."""
        jobs = []
        for name in _list_mask_names(tasks):
            key = self._compute_key(
                "strengthen", (name, self._options.mutant_count), self._app.masks[name].cuts
            )
            run_check = functools.partial(self._strengthen_mask_trace, name)
            jobs.append(AuditJob("strengthen", name, key, run_check))
        return jobs

    def create_measurement_jobs(self, tasks: Sequence[Task]) -> list[AuditJob]:
        return [*self._create_mask_jobs(_list_mask_names(tasks)), *self._create_task_jobs(tasks)]

    def _compute_key(
        self, check: AuditCheckName, parameters: object, dependencies: Iterable[FrozenModel]
    ) -> str:
        return compute_job_key(check, parameters, [self._environment, *dependencies])

    def _create_mask_jobs(self, mask_names: Sequence[str]) -> Iterator[AuditJob]:
        check_functions: dict[AuditCheckName, Callable[[Mask], Awaitable[AuditJobResult]]] = {
            "mutant": self._check_held_out_mutants,
            "rewrite": self._check_rewrites,
            "leak": self._check_code_leaks,
        }
        for name in mask_names:
            mask = self._app.masks[name]
            for check, run_check in check_functions.items():
                key = self._compute_key(
                    check,
                    (name, self._options.mutant_count),
                    [mask, *self._app.get_lineage(mask.trace)],
                )
                yield AuditJob(check, name, key, functools.partial(run_check, mask))

    def _create_task_jobs(self, tasks: Sequence[Task]) -> Iterator[AuditJob]:
        for repeat_index in range(self._options.repeat_count):
            for task_index, task in enumerate(tasks):
                dependencies = [
                    *self._app.get_masks(task),
                    *self._app.get_lineage(task.lineage[-1]),
                ]
                if not repeat_index:
                    key = self._compute_key("leak", task.id, [task, *dependencies])
                    yield AuditJob(
                        "leak", task.id, key, functools.partial(self._check_statement_leaks, task)
                    )
                if not repeat_index and task.kind == "cumulative" and self._options.replay_prefixes:
                    key = self._compute_key("prefixes", task.id, dependencies)
                    yield AuditJob(
                        "prefixes", task.id, key, functools.partial(self._check_task_prefixes, task)
                    )
                replay_guards = (task_index + repeat_index) % self._options.guard_interval == 0
                # `replay_guards` depends on `task_index` too, which --limit and --seed change.
                parameters = (task.id, repeat_index, self._options.guard_interval, replay_guards)
                guard_names = list_guard_candidates(self._app, task) if replay_guards else []
                guard_traces = [self._app.traces[name] for name in guard_names]
                key = self._compute_key("repeat", parameters, [*dependencies, *guard_traces])
                run_check = functools.partial(
                    self._check_repeatability, task, repeat_index, replay_guards
                )
                yield AuditJob("repeat", task.id, key, run_check)

    async def _run_jobs(
        self, jobs: Sequence[AuditJob], progress: ProgressTracker
    ) -> list[AuditFinding]:
        async def run_job(job: AuditJob) -> None:
            async with self._semaphore:
                attempt_counts, errors = await job.run_check()
            finding = AuditFinding(
                check=job.check,
                subject=job.subject,
                key=job.key,
                tried=attempt_counts,
                wrong=tuple(errors),
            )
            self._finding_log.append_finding(finding)
            progress.record_completion(
                "\n".join(f"{job.check} {job.subject}: {text}" for text in errors)
            )

        pending_jobs = [job for job in jobs if job.key not in self._finding_log.findings]
        progress.increase_total(len(pending_jobs))
        if not self._trace_coverage.covered_lines and any(
            job.check != "repeat" for job in pending_jobs
        ):
            await self._trace_coverage.measure_and_checkpoint_traces(progress)
        await asyncio.gather(*map(run_job, pending_jobs))
        return [self._finding_log.findings[job.key] for job in jobs]

    async def _get_reference_result(self, mask: Mask) -> StageProbeResult:
        if mask.trace not in self._reference_results:
            trace = self._app.traces[mask.trace]
            self._reference_results[mask.trace] = await probe_stage(
                self._recorder, trace, self._installed_app.source, 0
            )
        return self._reference_results[mask.trace]

    async def _find_surviving_mutants(
        self, mask: Mask, held_out: bool
    ) -> tuple[Counter[str], list[SourceEdit]]:
        """Count the mutants that change a page snapshot, and return those that still pass."""
        mutants = generate_mutants(
            self._project, mask, self._trace_coverage.covered_lines.get(mask.trace, set())
        )
        attempt_counts: Counter[str] = Counter()
        survivors = []
        reference = await self._get_reference_result(mask)
        if reference.failure:  # It fails from the checkpoint, so every mutant would fail too.
            return attempt_counts, []
        for edit in mutants[held_out::2][: self._options.mutant_count]:
            tree = apply_edits(self._installed_app.source, [edit])
            probe_result = await probe_stage(self._recorder, self._app.traces[mask.trace], tree, 0)
            if probe_result.failure or probe_result.snapshot_lines != reference.snapshot_lines:
                attempt_counts[edit.kind] += 1
                survivors += [edit] * (not probe_result.failure)
        return attempt_counts, survivors

    async def _strengthen_mask_trace(self, name: str) -> AuditJobResult:
        mask, source = self._app.masks[name], self._installed_app.source
        attempt_counts, survivors = await self._find_surviving_mutants(mask, held_out=False)
        signal_counts = [
            await strengthen_trace(self._recorder, mask.trace, apply_edits(source, [edit]))
            for edit in survivors
        ]
        return Counter(
            mutants=attempt_counts.total(), survivors=len(survivors), signals=sum(signal_counts)
        ), []

    async def _check_held_out_mutants(self, mask: Mask) -> AuditJobResult:
        attempt_counts, survivors = await self._find_surviving_mutants(mask, held_out=True)
        return attempt_counts, [
            f"passed: {edit.format_description(self._installed_app.source)}" for edit in survivors
        ]

    async def _check_rewrites(self, mask: Mask) -> AuditJobResult:
        """Apply all rewrites together. On failure, apply each kind alone to identify the cause."""

        async def find_failure(edits: Sequence[SourceEdit]) -> str:
            """Confirm a failure by a full replay, since a checkpoint may lack required state."""
            probe_arguments = (
                self._app.traces[mask.trace],
                apply_edits(self._installed_app.source, edits),
                1,
            )
            checkpoint_result = await probe_stage(self._recorder, *probe_arguments)
            return (
                checkpoint_result.failure
                and (
                    await probe_stage(self._recorder, *probe_arguments, DeterminismConfig())
                ).failure
            )

        rewrites = generate_rewrites(
            self._project, mask, self._trace_coverage.covered_lines.get(mask.trace, set())
        )
        kind_counts = Counter(dict.fromkeys((edit.kind for edit in rewrites), 1))
        if not rewrites or not (combined_failure := await find_failure(rewrites)):
            return kind_counts, []
        failure_by_kind = {
            kind: await find_failure([edit for edit in rewrites if edit.kind == kind])
            for kind in kind_counts
        }
        return kind_counts, [
            f"{kind} failed: {reason}" for kind, reason in failure_by_kind.items() if reason
        ] or [combined_failure]

    @functools.cached_property
    def _leak_detector(self) -> leaks.LeakDetector:
        return leaks.LeakDetector(self._installed_app)

    async def _check_code_leaks(self, mask: Mask) -> AuditJobResult:
        page_texts = [
            node.name + node.value
            for snapshot in (await self._get_reference_result(mask)).snapshots
            for node in snapshot.nodes
        ]
        leak_reports = await asyncio.to_thread(
            set, self._leak_detector.find_mask_leaks(mask, ["".join(page_texts)])
        )
        return Counter(masks=1), sorted(leak_reports)

    async def _check_statement_leaks(self, task: Task) -> AuditJobResult:
        return Counter(statements=1), sorted(set(leaks.find_statement_leaks(self._app, task)))

    async def _check_task_prefixes(self, task: Task) -> AuditJobResult:
        try:
            await check_prefixes(self._recorder, task)
        except RejectedError as error:
            return Counter(prefixes=task.depth), [str(error)]
        return Counter(prefixes=task.depth), []

    async def _check_repeatability(
        self, task: Task, repeat_index: int, replay_guards: bool
    ) -> AuditJobResult:
        """Grade the gold patch and the masked app.

        `repeat_index` selects the variant and the host's time zone.
        """
        os.environ["TZ"] = _TIME_ZONES[(repeat_index + task.depth) % len(_TIME_ZONES)]
        time.tzset()
        seed = next(
            candidate
            for candidate in range(repeat_index * 100, 1 << 30)
            if select_variant(task, candidate) == (repeat_index + task.depth) % VARIANT_COUNT
        )
        resources, errors = self._recorder.resources, []
        grader = RepairGrader(
            resources.session_factory, resources.retry_policy, self._installed_app, task
        )
        gold = await grader.grade_submission(
            self._installed_app.source, seed, Reward(guards=replay_guards, all_guards=True)
        )
        if gold.outcome != "pass":
            errors.append(f"the gold patch gave {gold.outcome} with seed {seed}: {gold.failure}")
        masked = await grader.grade_submission(grader.initial_files, seed, Reward())
        if not (
            masked.outcome == "fail" and masked.failure and masked.failure.trace == task.targets[0]
        ):
            errors.append(
                f"the masked app gave {masked.outcome} with seed {seed}: {masked.failure}"
            )
        return Counter({"gold with guards" if replay_guards else "gold": 1, "masked": 1}), errors
