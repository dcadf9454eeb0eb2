"""Classify failed traces and measure reference exploration, without a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from pd_gym.errors import UserError
from pd_gym.report.analysis.exploration import ReferenceExploration
from pd_gym.report.metrics.groups import filter_graded_records, sample_records
from pd_gym.report.metrics.statistics import compute_mean
from pd_gym.rollout.folder import Folder
from pd_gym.spec import catalog
from pd_gym.spec.run import Plan, Record, Turn
from pd_gym.spec.trace import Trace
from pd_gym.spec.verdict import FailureCategory

FailureCause = Literal["never_observed", "not_built", "wrong_result", "wrong_form", "broke_other"]
FAILURE_CAUSES: tuple[FailureCause, ...] = get_args(FailureCause)
_CAUSE_BY_FAILURE_CATEGORY: dict[FailureCategory, FailureCause] = {
    "absent": "not_built",
    "result": "wrong_result",
    "form": "wrong_form",
}


def _load_matching_traces(plan: Plan, name: str) -> Mapping[str, Trace]:
    """Return the traces of app `name`, or {} unless its local digest matches `plan`."""
    try:
        app = catalog.get_app(name)
        return app.traces if app.digest == plan.apps.get(name) else {}
    except UserError:
        return {}


@dataclass(frozen=True)
class EpisodeDiagnosis:
    """The failure causes and the exploration of one graded episode."""

    causes: dict[str, FailureCause]
    """The cause for each failed trace. Its descendants were not run, and have no cause."""
    explored_fraction: float
    """The fraction of the target traces that were observed on the reference."""

    @classmethod
    def from_episode(
        cls, record: Record, turns: Sequence[Turn], traces: Mapping[str, Trace]
    ) -> Self:
        exploration = ReferenceExploration(turns)
        targets = record.targets or tuple(traces)
        observed_targets = {name for name in targets if exploration.has_covered_trace(traces[name])}
        causes: dict[str, FailureCause] = {}
        for name, category in _iterate_failed_traces(record, traces):
            if name not in targets:
                causes[name] = "broke_other"
            else:
                causes[name] = (
                    _CAUSE_BY_FAILURE_CATEGORY[category]
                    if name in observed_targets
                    else "never_observed"
                )
        return cls(causes, len(observed_targets) / len(targets))


def _iterate_failed_traces(
    record: Record, traces: Mapping[str, Trace]
) -> Iterator[tuple[str, FailureCategory]]:
    if record.failure is None:
        return
    if not any(stage.result != "not_run" for stage in record.stages):  # Nothing was changed.
        first_traces = record.targets[:1] or [
            name for name in traces if traces[name].parent is None
        ]
        yield from ((name, "absent") for name in first_traces)
        return
    for failure in [stage.failure for stage in record.stages if stage.failure] or [record.failure]:
        yield failure.trace, failure.symptom


@dataclass(frozen=True)
class FailureStats:
    episodes: int
    explored: float | None
    failed: int
    """The number of failed traces."""
    causes: dict[FailureCause, float | None]
    """The fraction of the failed traces with each cause."""

    @classmethod
    def from_diagnoses(cls, diagnoses: Sequence[EpisodeDiagnosis]) -> Self:
        cause_counts = Counter(
            cause for diagnosis in diagnoses for cause in diagnosis.causes.values()
        )
        failure_count = cause_counts.total()
        fractions = {
            cause: cause_counts[cause] / failure_count if failure_count else None
            for cause in FAILURE_CAUSES
        }
        return cls(
            len(diagnoses),
            compute_mean(diagnosis.explored_fraction for diagnosis in diagnoses),
            failure_count,
            fractions,
        )


def compute_failure_stats(
    run_directory: Folder, records: Sequence[Record], max_transcript_count: int
) -> dict[str, FailureStats]:
    """Return statistics by app and for `all`, reading at most `max_transcript_count` episodes."""
    plan = run_directory.plan()
    traces = {
        name: _load_matching_traces(plan, name) for name in {record.app for record in records}
    }
    records_with_transcript = (
        record
        for record in filter_graded_records(records)
        if traces[record.app] and run_directory.get_episode_path(record, "jsonl").exists()
    )
    diagnoses_by_app: dict[str, list[EpisodeDiagnosis]] = {}
    for record in sample_records(
        records_with_transcript, lambda record: (record.app, record.depth), max_transcript_count
    ):
        diagnosis = EpisodeDiagnosis.from_episode(
            record, run_directory.transcript(record).turns, traces[record.app]
        )
        diagnoses_by_app.setdefault(record.app, []).append(diagnosis)
    stats_by_app = {
        name: FailureStats.from_diagnoses(diagnoses_by_app[name])
        for name in sorted(diagnoses_by_app)
    }
    all_diagnoses = [
        diagnosis for diagnoses in diagnoses_by_app.values() for diagnosis in diagnoses
    ]
    return (
        {**stats_by_app, "all": FailureStats.from_diagnoses(all_diagnoses)} if all_diagnoses else {}
    )
