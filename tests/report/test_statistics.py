import itertools
import math
import random

import pytest
from pytest import approx

from pd_gym.report.metrics.statistics import (
    Estimate,
    compute_pass_all_k,
    compute_pass_at_k,
    compute_t_quantile,
    compute_wilson_interval,
    estimate_difference,
    estimate_proportion,
)


def test_pass_at_k_and_pass_all_k_match_enumeration():
    assert compute_pass_at_k(5, 3, 10) == approx(1 - 21 / 252)
    assert compute_pass_all_k(2, 3, 10) == approx(3 / 45)
    for pass_count, k in itertools.product(range(7), range(1, 7)):
        draws = list(itertools.combinations([index < pass_count for index in range(6)], k))
        assert compute_pass_at_k(k, pass_count, 6) == approx(sum(map(any, draws)) / len(draws))
        assert compute_pass_all_k(k, pass_count, 6) == approx(sum(map(all, draws)) / len(draws))


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected_quantile"),
    [(1, 12.7062), (2, 4.3027), (3, 3.1824), (9, 2.2622), (30, 2.0423), (10_000, 1.9602)],
)
def test_t_quantile_matches_table(degrees_of_freedom, expected_quantile):
    assert compute_t_quantile(degrees_of_freedom) == approx(expected_quantile, abs=1e-4)


@pytest.mark.parametrize(
    ("pass_count", "count", "expected_limits"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_interval_matches_known_values(pass_count, count, expected_limits):
    assert compute_wilson_interval(pass_count / count, count, 1.959964) == approx(
        expected_limits, abs=1e-4
    )


def test_clustered_proportion_matches_manual_calculation():
    # The residuals sum to 1, 0, 0 and -1, so the variance is 4/3 x 2/64 and the sample size 6.
    estimate = estimate_proportion(zip("aabbccdd", [1, 1, 1, 0, 0, 1, 0, 0], strict=True))
    margin = 3.1824 / 2 / math.sqrt(6 + 3.1824**2)
    assert (estimate.mean, estimate.low, estimate.high) == approx(
        (0.5, 0.5 - margin, 0.5 + margin), 1e-3
    )


def test_clustered_difference_matches_manual_calculation():
    # The residuals sum to 1.5, -0.25, -1.25 and 0.
    estimate = estimate_difference(zip("aabcd", [1, 1, 0, -1, 0.25], strict=True))
    assert (estimate.mean, estimate.low, estimate.high) == (0.25, -1, 1)
    estimate = estimate_difference((index // 2, index < 10) for index in range(20))
    margin = 2.2622 * math.sqrt(10 / 9 * 10 / 400 + 1 / 100)
    assert (estimate.mean, estimate.low, estimate.high) == approx(
        (0.5, 0.5 - margin, 0.5 + margin), 1e-3
    )


@pytest.mark.parametrize("pass_count", [0, 4, 10])
def test_duplicates_within_cluster_do_not_narrow_interval(pass_count):
    values = [(index, index < pass_count) for index in range(10)]
    original, duplicated = estimate_proportion(values), estimate_proportion(values * 20)
    assert (duplicated.low, duplicated.high) == approx((original.low, original.high))
    assert original.high - original.low > 0.3


def test_fewer_than_two_clusters_give_no_interval():
    assert estimate_proportion([]) == estimate_difference([]) == Estimate()
    assert (
        estimate_proportion([("a", 1), ("a", 0)])
        == estimate_difference([("a", 1), ("a", 0)])
        == Estimate(0.5)
    )


def test_interval_coverage_holds_for_heterogeneous_lineages():
    rng, covered_count = random.Random(0), 0
    for _ in range(1000):
        rates = [rng.betavariate(0.3, 0.7) for _ in range(15)]
        estimate = estimate_proportion(
            (index, rng.random() < p) for index, p in enumerate(rates) for _ in range(index + 4)
        )
        covered_count += estimate.low <= 0.3 <= estimate.high
    assert 930 <= covered_count <= 985
