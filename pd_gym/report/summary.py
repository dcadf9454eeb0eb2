"""All statistics of a report. The tables, the charts and the JSON only display them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.report.analysis.behavior import BehaviorStats, compute_behavior_stats
from pd_gym.report.analysis.failures import FailureStats, compute_failure_stats
from pd_gym.report.metrics.contamination import TrainingOverlap, compute_scores_by_origin
from pd_gym.report.metrics.groups import group_by_field
from pd_gym.report.metrics.scores import (
    PairedScores,
    PassAtKScores,
    Score,
    compute_matched_depth_scores,
    compute_pass_at_k_scores,
    compute_scores_by_field,
)
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.rollout.folder import Folder
from pd_gym.spec.run import UNFINISHED, Plan, Record
from pd_gym.spec.task import Family

_COMPARED_PLAN_FIELDS = (*Settings.model_fields, "tools", "seed")


@dataclass(frozen=True)
class LoadedRun:
    """The plan and the current records of a run, which may be incomplete."""

    directory: Folder
    plan: Plan
    started_records: Sequence[Record]
    """`records`, and one record for each episode that has started but not ended."""

    @classmethod
    def from_directory(cls, path: Path) -> Self:
        run_directory = Folder(path)
        run = cls(run_directory, run_directory.plan(), load_started_episodes(run_directory))
        if not run.records:
            raise UserError(f"{path}: no episode has ended yet")
        return run

    @property
    def records(self) -> list[Record]:
        """The records of the episodes that have ended."""
        return [record for record in self.started_records if record.stop_reason != UNFINISHED]

    @property
    def name(self) -> str:
        return str(self.directory.path)


@dataclass(frozen=True)
class Summary:
    run: str
    family: Family
    policy: str
    privileged: bool
    planned: int
    retried: int
    """The number of `ungraded` records that a resume moved to retried.jsonl."""
    overall: Score
    depth: dict[str, Score]
    app: dict[str, Score]
    scope: dict[str, Score]
    origin: dict[str, Score]
    overlaps: list[TrainingOverlap]
    """The overlap with each training run that used any of this run's apps."""
    k: dict[str, PassAtKScores]
    matched: dict[str, PairedScores]
    conduct: dict[str, BehaviorStats]
    failures: dict[str, FailureStats]
    stop_reasons: dict[str, int]
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    cost: float
    """The total cost, including lost attempts."""

    @classmethod
    def from_run(
        cls, run: LoadedRun, max_transcript_count: int, training_runs: Sequence[LoadedRun] = ()
    ) -> Self:
        records, started_records = run.records, run.started_records
        overlaps = (
            TrainingOverlap.from_records(records, training_run.name, training_run.records)
            for training_run in training_runs
        )
        return cls(
            run=run.name,
            family=run.plan.family,
            policy=run.plan.agent.policy,
            privileged=any(record.privileged for record in records),
            planned=run.plan.groups * run.plan.samples,
            retried=len(run.directory.read_retried_records()),
            overall=Score.from_records(started_records),
            depth=compute_scores_by_field("depth", started_records),
            app=compute_scores_by_field("app", started_records),
            scope=compute_scores_by_field(
                "scope", [record for record in started_records if record.scope]
            ),
            origin=compute_scores_by_origin(started_records),
            overlaps=[overlap for overlap in overlaps if overlap.apps],
            k=compute_pass_at_k_scores(started_records, run.plan.samples),
            matched=compute_matched_depth_scores(started_records),
            conduct=compute_behavior_stats(run.directory, records, max_transcript_count),
            failures=compute_failure_stats(run.directory, records, max_transcript_count),
            stop_reasons=dict(Counter(record.stop_reason for record in records).most_common()),
            prompt_tokens=sum(record.usage.prompt_tokens for record in records),
            cached_tokens=sum(record.usage.cached_tokens for record in records),
            reply_tokens=sum(record.usage.reply_tokens for record in records),
            cost=run.directory.read_total_cost() or sum(record.usage.cost for record in records),
        )


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    differs: list[str]
    """The conditions, other than the agent, that differ between the runs."""
    overall: PairedScores
    depth: dict[str, PairedScores]

    @classmethod
    def from_runs(cls, first: LoadedRun, second: LoadedRun) -> Self:
        overall = PairedScores.from_records(first.started_records, second.started_records)
        if not overall.pairs:
            raise UserError(
                f"{first.name} and {second.name} have no graded task in common; report each alone"
            )
        first_plan, second_plan = first.plan, second.plan
        unknown_fields = first_plan.unknown_fields | second_plan.unknown_fields
        differences = [
            name
            for name in _COMPARED_PLAN_FIELDS
            if name not in unknown_fields
            and getattr(first_plan, name) != getattr(second_plan, name)
        ]
        changed_apps = [
            app
            for app, digest in first_plan.apps.items()
            if second_plan.apps.get(app, digest) != digest
        ]
        differences += [f"the traces or masks of {app}" for app in changed_apps]
        first_sources, second_sources = first_plan.sources or {}, second_plan.sources or {}
        differences += [
            f"the source of {app}"
            for app, digest in first_sources.items()
            if second_sources.get(app, digest) != digest
        ]
        scores_by_depth = {
            depth: PairedScores.from_records(group, second.started_records)
            for depth, group in group_by_field(
                "depth", (record for record in first.started_records if record.depth)
            ).items()
        }
        shared_depth_scores = {
            depth: scores for depth, scores in scores_by_depth.items() if scores.pairs
        }
        return cls(first.name, second.name, differences, overall, shared_depth_scores)
