"""The estimate behind histograms and probability plots, against independent solutions."""

import numpy as np
import pytest
from scipy import optimize, stats

from mlefit._plots.nonparametric import Rows, estimate

INF = np.inf


def cdf(at, lower, upper, first=-INF, last=INF, weights=None):
    weights = np.ones(len(lower)) if weights is None else weights
    masses = estimate(Rows(*(np.asarray(a, float) for a in (lower, upper, first, last, weights))))
    return np.append(0, masses.mass.cumsum())[np.searchsorted(masses.upper, at, "right")], masses


def test_right_censoring_with_ties_and_weights(rng):
    time, event = rng.integers(1, 15, 80).astype(float), rng.random(80) < 0.6
    counts = rng.integers(1, 4, 80)
    repeated = stats.CensoredData.right_censored(time.repeat(counts), ~event.repeat(counts))
    found, masses = cdf(time, time, np.where(event, time, INF), weights=counts)
    assert masses.method == "Kaplan-Meier"
    np.testing.assert_allclose(found, stats.ecdf(repeated).cdf.evaluate(time), atol=1e-12)


def test_left_censoring_mirrors_right_censoring(rng):
    value, seen = rng.normal(size=60), rng.random(60) < 0.7
    mirror = stats.ecdf(stats.CensoredData.right_censored(-value, ~seen))
    found, _ = cdf(value + 1e-9, np.where(seen, value, -INF), value)
    np.testing.assert_allclose(found, mirror.sf.evaluate(-value - 1e-9), atol=1e-12)


def test_delayed_entry_counts_only_those_at_risk(rng):
    entry = rng.integers(0, 5, 200).astype(float)
    time, event = entry + rng.integers(1, 9, 200), rng.random(200) < 0.7
    times = np.unique(time[event])
    hazards = [(event & (time == t)).sum() / ((entry < t) & (time >= t)).sum() for t in times]
    found, _ = cdf(times, time, np.where(event, time, INF), first=entry)
    np.testing.assert_allclose(found, 1 - np.cumprod(1 - np.array(hazards)), atol=1e-12)


@pytest.mark.parametrize(("rows", "tolerance"), [(400, 1e-5), (30_000, 0.04)])
def test_one_inspection_each_gives_the_isotonic_regression(rng, rows, tolerance):
    visit = np.sort(rng.uniform(0, 2, rows))
    failed = rng.exponential(size=rows) < visit
    _, masses = cdf(visit, np.where(failed, 0, visit), np.where(failed, visit, INF))
    at = np.searchsorted(visit, masses.upper[:-1])
    expected = optimize.isotonic_regression(failed.astype(float)).x[at]
    assert masses.method == "Turnbull"
    np.testing.assert_allclose(masses.mass.cumsum()[:-1], expected, atol=tolerance)
    assert abs(np.mean(masses.mass.cumsum()[:-1] - expected)) < tolerance / 5


def test_intervals_in_windows_reach_the_self_consistent_estimate(rng):
    value, first = rng.integers(1, 11, 600), rng.integers(-4, 7, 600)
    last = first + rng.integers(4, 10, 600)
    lower = np.maximum(value - rng.integers(1, 4, 600), np.maximum(first, 0))
    upper = np.minimum(value + rng.integers(0, 3, 600), np.minimum(last, 10))
    rows = [column[(first < value) & (value <= last)] for column in (lower, upper, first, last)]
    points, mass = np.arange(1, 11), np.full(10, 0.1)
    holds, sees = ((a[:, None] < points) & (points <= b[:, None]) for a, b in (rows[:2], rows[2:]))
    for _ in range(3000):  # Turnbull's own iteration
        mass *= (1 / (holds @ mass)) @ holds + (1 / (sees @ mass)) @ ~sees
        mass /= mass.sum()
    np.testing.assert_allclose(cdf(points, *rows)[0], mass.cumsum(), atol=1e-5)


def test_a_failure_before_anyone_else_enters_does_not_take_all_the_mass():
    time = [1, 3, 4, 5, 6]
    found, masses = cdf(time, time, time, first=[0, 2, 2, 2, 2])
    np.testing.assert_allclose(found, [0, 0.25, 0.5, 0.75, 1])
    assert (masses.unlinked, masses.window) == (1, (2, INF))


def test_merging_cells_keeps_the_tails_of_a_large_mixed_sample(rng):
    life, width = rng.weibull(1.8, 50_000), rng.uniform(0.05, 0.4, 50_000)
    lower, exact = life - width * rng.random(50_000), rng.random(50_000) < 0.3
    _, masses = cdf([], np.where(exact, life, lower), np.where(exact, life, lower + width))
    found, true = masses.mass.cumsum(), stats.weibull_min.cdf(masses.upper, 1.8)
    assert len(found) <= 200
    assert (abs(found - true) < 4 * np.sqrt(true * (1 - true) / exact.sum()) + 1e-4).all()
