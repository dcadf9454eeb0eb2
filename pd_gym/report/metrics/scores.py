"""Compute scores from records.

Long episodes are interrupted more often and pass less often, so omitting the interrupted ones would
inflate a score. Each score is therefore computed twice, with every censored episode counted as 0
and as 1. Only an episode that is `ungraded` before its first step is omitted.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, harmonic_mean
from typing import Self

from pd_gym.report.metrics.groups import get_lineage_key, group_by_field, group_by_key
from pd_gym.report.metrics.statistics import (
    MAX_BOUND_WIDTH,
    Estimate,
    combine_bounds,
    compute_mean,
    compute_pass_all_k,
    compute_pass_at_k,
    estimate_difference,
    estimate_proportion,
)
from pd_gym.spec.run import UNFINISHED, Record

_Metric = Callable[[Record, int], float]
"""The value of a record, given the value (0 or 1) that is imputed if it is censored."""
_RecordPair = tuple[Sequence[Record], Sequence[Record]]


def _get_success(record: Record, imputed_value: int) -> int:
    return imputed_value if record.is_censored else int(record.outcome == "pass")


def _get_chain(record: Record, imputed_value: int) -> float:
    return imputed_value if record.is_censored else record.chain


def _filter_scored_records(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.outcome != "ungraded" or record.is_censored]


def _estimate_metric(records: Sequence[Record], get_value: _Metric) -> Estimate:
    lower, upper = (
        estimate_proportion(
            (get_lineage_key(record), get_value(record, imputed_value)) for record in records
        )
        for imputed_value in (0, 1)
    )
    return combine_bounds(lower, upper, lower.mean)


def _compute_optional_mean(records: Sequence[Record], field: str) -> float | None:
    """Return the lower bound of the mean of `field`, or None if its bounds are too wide."""
    values = [getattr(record, field) for record in records if not record.is_censored]
    censored_count = len(records) - len(values)
    if compute_mean(values) is None or censored_count > MAX_BOUND_WIDTH * len(records):
        return None
    return compute_mean([*values, *[0] * censored_count])


@dataclass(frozen=True)
class Score:
    episodes: int
    """The number of episodes that have ended."""
    lineages: int
    """The number of lineages with a graded or censored episode."""
    success: Estimate
    chain: Estimate
    ungraded: float | None
    """The fraction of the ended episodes that are `ungraded`."""
    workflows: float | None
    visual: float | None
    """Like `workflows`, a mean over the graded episodes that have the value."""
    censored: int
    """The number of interrupted episodes, ended or not, whose outcome is unknown."""

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> Self:
        ended_records = [record for record in records if record.stop_reason != UNFINISHED]
        scored_records = _filter_scored_records(records)
        return cls(
            episodes=len(ended_records),
            lineages=len(set(map(get_lineage_key, scored_records))),
            success=_estimate_metric(scored_records, _get_success),
            chain=_estimate_metric(scored_records, _get_chain),
            ungraded=compute_mean(record.outcome == "ungraded" for record in ended_records),
            workflows=_compute_optional_mean(scored_records, "workflows"),
            visual=_compute_optional_mean(scored_records, "visual"),
            censored=sum(record.is_censored for record in records),
        )


def compute_scores_by_field(field: str, records: Sequence[Record]) -> dict[str, Score]:
    return {
        value: Score.from_records(group) for value, group in group_by_field(field, records).items()
    }


@dataclass(frozen=True)
class PassAtKScores:
    """Means over the tasks that have at least k graded or censored episodes."""

    tasks: int
    pass_at_k: Estimate
    pass_all_k: Estimate


def compute_pass_at_k_scores(records: Sequence[Record], samples: int) -> dict[str, PassAtKScores]:
    """Return the scores for k = `samples` and for each smaller power of two."""
    task_groups = group_by_field("task", _filter_scored_records(records)).values()
    scores = {}
    for k in sorted({samples, *(1 << power for power in range(samples.bit_length()))}):
        if eligible_groups := [group for group in task_groups if len(group) >= k]:
            scores[str(k)] = PassAtKScores(
                len(eligible_groups),
                _estimate_over_k_draws(eligible_groups, k, compute_pass_at_k),
                _estimate_over_k_draws(eligible_groups, k, compute_pass_all_k),
            )
    return scores


def _estimate_over_k_draws(
    task_groups: Sequence[Sequence[Record]],
    k: int,
    compute_probability: Callable[[int, int, int], float],
) -> Estimate:
    def estimate_bound(imputed_value: int) -> Estimate:
        values = []
        for group in task_groups:
            pass_count = sum(_get_success(record, imputed_value) for record in group)
            values.append(
                (get_lineage_key(group[0]), compute_probability(k, pass_count, len(group)))
            )
        return estimate_proportion(values, harmonic_mean([len(group) / k for group in task_groups]))

    lower, upper = estimate_bound(0), estimate_bound(1)
    return combine_bounds(lower, upper, lower.mean)


@dataclass(frozen=True)
class PairedScores:
    """A comparison of two sets of episodes on their common keys. Pairs have equal weight."""

    pairs: int
    first: float | None
    second: float | None
    """Like `first`, the success rate of one side, under the rule of `Estimate.mean`."""
    success: Estimate
    chain: Estimate
    """Like `success`, the second side minus the first."""
    better: int
    worse: int
    """The number of pairs in which the second side's success is certainly lower (or higher)."""

    @classmethod
    def from_records(
        cls,
        first: Sequence[Record],
        second: Sequence[Record],
        key: Callable[[Record], Hashable] = lambda record: record.task,
    ) -> Self:
        first_groups, second_groups = (
            group_by_key(_filter_scored_records(records), key) for records in (first, second)
        )
        pairs = [
            (first_groups[name], second_groups[name])
            for name in first_groups
            if name in second_groups
        ]
        return cls(
            pairs=len(pairs),
            first=_compute_side_success([group for group, _ in pairs]),
            second=_compute_side_success([group for _, group in pairs]),
            success=_estimate_gain(pairs, _get_success),
            chain=_estimate_gain(pairs, _get_chain),
            better=sum(_compute_gain(pair, _get_success, (1, 0)) > 0 for pair in pairs),
            worse=sum(_compute_gain(pair, _get_success, (0, 1)) < 0 for pair in pairs),
        )


def _compute_group_mean(group: Sequence[Record], get_value: _Metric, imputed_value: int) -> float:
    return fmean(get_value(record, imputed_value) for record in group)


def _compute_side_success(groups: Sequence[Sequence[Record]]) -> float | None:
    lower, upper = (
        Estimate(compute_mean(_compute_group_mean(group, _get_success, value) for group in groups))
        for value in (0, 1)
    )
    return combine_bounds(lower, upper, lower.mean).mean


def _compute_gain(pair: _RecordPair, get_value: _Metric, imputed_values: tuple[int, int]) -> float:
    """Return the second side's mean minus the first's, each with its own imputed value."""
    first_mean, second_mean = (
        _compute_group_mean(group, get_value, imputed_value)
        for group, imputed_value in zip(pair, imputed_values, strict=True)
    )
    return second_mean - first_mean


def _estimate_gain(pairs: Sequence[_RecordPair], get_value: _Metric) -> Estimate:
    lower, point, upper = (
        estimate_difference(
            (get_lineage_key(pair[0][0]), _compute_gain(pair, get_value, imputed_values))
            for pair in pairs
        )
        for imputed_values in ((1, 0), (0, 0), (0, 1))
    )
    return combine_bounds(lower, upper, point.mean)


def compute_matched_depth_scores(records: Sequence[Record]) -> dict[str, PairedScores]:
    """Compare depth 1 with each other depth, on the lineages and scopes that both have."""
    depths = group_by_field("depth", records)
    depth_1_records = depths.pop("1", [])
    scores = {
        depth: PairedScores.from_records(
            depth_1_records, depth_records, lambda record: (get_lineage_key(record), record.scope)
        )
        for depth, depth_records in depths.items()
    }
    return {depth: paired for depth, paired in scores.items() if paired.pairs}
