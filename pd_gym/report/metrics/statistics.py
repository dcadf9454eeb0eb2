"""Means with cluster-robust 95% confidence intervals, pass@k and pass^k."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

ClusteredValues = Iterable[tuple[Hashable, float]]
"""Pairs of a cluster key and a value."""


MAX_BOUND_WIDTH = 0.02
"""The largest effect of censored episodes on a mean at which that mean is still reported."""


@dataclass(frozen=True)
class Estimate:
    mean: float | None = None
    """None if there are no values, or `maximum` - `minimum` exceeds `MAX_BOUND_WIDTH`."""
    low: float | None = None
    high: float | None = None
    """Like `low`, None for fewer than two clusters."""
    minimum: float | None = None
    maximum: float | None = None
    """The bounds of the mean over all outcomes of the censored episodes. None if they are equal."""


def combine_bounds(lower: Estimate, upper: Estimate, mean: float | None) -> Estimate:
    """Merge the worst-case and the best-case estimate. Keep `mean` only if they are close."""
    if lower.mean is None or upper.mean is None or lower.mean == upper.mean:
        return lower
    is_narrow = round(upper.mean - lower.mean, 9) <= MAX_BOUND_WIDTH
    return Estimate(mean if is_narrow else None, lower.low, upper.high, lower.mean, upper.mean)


def estimate_proportion(values: ClusteredValues, draws_per_value: float = 1) -> Estimate:
    """Return the mean of `values` in [0, 1], with Wilson's interval at the effective sample size.

    That size follows from the variance, and is at most `draws_per_value` for each value.
    """
    mean, variance, sizes = _compute_cluster_moments(values)
    if mean is None or len(sizes) < 2:
        return Estimate(mean)
    value_count = sum(sizes)
    if 0 < mean < 1:
        effective_size = min(
            value_count * draws_per_value, mean * (1 - mean) / variance if variance else math.inf
        )
    else:  # The correlation within a cluster is unknown, so each cluster counts once.
        effective_size = value_count**2 / sum(size**2 for size in sizes)
    return Estimate(
        mean, *compute_wilson_interval(mean, effective_size, compute_t_quantile(len(sizes) - 1))
    )


def estimate_difference(values: ClusteredValues) -> Estimate:
    """Return the mean of paired differences in [-1, 1], with Student's interval.

    The variance includes one extra cluster with a residual of 1. Otherwise a few equal clusters
    would give an interval of zero width.
    """
    mean, variance, sizes = _compute_cluster_moments(values)
    if mean is None or len(sizes) < 2:
        return Estimate(mean)
    margin = compute_t_quantile(len(sizes) - 1) * math.sqrt(variance + len(sizes) ** -2)
    return Estimate(mean, max(mean - margin, -1.0), min(mean + margin, 1.0))


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, or None if there are none."""
    known_values = [value for value in values if value is not None]
    return sum(known_values) / len(known_values) if known_values else None


def compute_pass_at_k(k: int, pass_count: int, episode_count: int) -> float:
    """Return the probability that any of `k` episodes, drawn without replacement, passes."""
    return 1 - compute_pass_all_k(k, episode_count - pass_count, episode_count)


def compute_pass_all_k(k: int, pass_count: int, episode_count: int) -> float:
    """Return the probability that all of `k` episodes, drawn without replacement, pass."""
    return math.comb(pass_count, k) / math.comb(episode_count, k)


def compute_wilson_interval(
    mean: float, sample_size: float, quantile: float
) -> tuple[float, float]:
    weight = quantile**2 / sample_size

    def compute_lower_limit(proportion: float) -> float:
        margin = math.sqrt(weight * proportion * (1 - proportion) + weight**2 / 4)
        return max(0.0, (proportion + weight / 2 - margin) / (1 + weight)) if proportion else 0.0

    return compute_lower_limit(mean), 1 - compute_lower_limit(1 - mean)


@functools.cache
def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t with n = `degrees_of_freedom`.

    As a function of the angle atan(t / √n), its density is proportional to cos^(n - 1).
    """
    edges = np.linspace(0, math.pi / 2, 1 << 15)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1))
    return math.sqrt(degrees_of_freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def _compute_cluster_moments(values: ClusteredValues) -> tuple[float | None, float, list[int]]:
    """Return the mean, its cluster-robust variance, and the size of each cluster."""
    clusters: dict[Hashable, list[float]] = defaultdict(list)
    for cluster, value in values:
        clusters[cluster].append(value)
    sizes = [len(cluster) for cluster in clusters.values()]
    if not sizes:
        return None, 0, sizes
    mean = sum(map(sum, clusters.values())) / sum(sizes)
    squared_residual_sum = sum(
        (sum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters.values()
    )
    return mean, squared_residual_sum / sum(sizes) ** 2 * len(sizes) / max(len(sizes) - 1, 1), sizes
