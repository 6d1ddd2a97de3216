"""Blocks and subsamples never change the meaning of a function, even on large data."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy import signal, special
from scipy.stats import norm

import mlefit as ml

N = 300_007
TREND = np.linspace(-1, 1, N)


@pytest.fixture
def x(rng):
    """Drifts, so that no block resembles the whole."""
    return rng.normal(3 + 2 * TREND)


def assert_slope(fit, y, z):
    """The fit is that of y ~ N(b z, 1)."""
    slope, se = y @ z / (z @ z), (z @ z) ** -0.5
    assert fit.params["b"] == pytest.approx(slope, abs=1e-4 * se)
    assert fit.se["b"] == pytest.approx(se, rel=1e-6)
    assert fit.loglik == pytest.approx(norm.logpdf(y, slope * z).sum(), rel=1e-11)


def test_the_mean_of_the_data(x):
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, p["b"] * (x - x.mean())), {"b": 0.0}, x)
    assert_slope(fit, x, x - x.mean())


def test_the_length_of_the_data(x):
    def loglik(p, x):
        return stats.norm.logpdf(x, p["b"] / len(x))

    for rows in (x, x[:100_003]):
        assert_slope(ml.fit(loglik, {"b": 0.0}, rows), rows, np.full(len(rows), 1 / len(rows)))


def test_the_row_number(x):
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, p["b"] * jnp.arange(len(x))), {"b": 0.0}, x)
    assert_slope(fit, x, np.arange(N, dtype=float))


def test_a_lag(x):
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x[1:], p["b"] * x[:-1]), {"b": 0.0}, x)
    assert_slope(fit, x[1:], x[:-1])
    assert fit.nobs == N - 1


def test_a_scan(x):
    def loglik(p, x):
        def step(level, value):
            return 0.9 * level + 0.1 * value, stats.norm.logpdf(value, p["b"] * level)

        return jax.lax.scan(step, 0.0, x)[1]

    assert_slope(ml.fit(loglik, {"b": 0.0}, x), x, signal.lfilter([0, 0.1], [1, -0.9], x))


def test_an_array_in_a_closure(x):
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, p["b"] * TREND), {"b": 0.0}, x)
    assert_slope(fit, x, TREND)


def test_all_the_data_in_a_closure(x):
    assert_slope(ml.fit(lambda p: stats.norm.logpdf(x, p["b"] * TREND), {"b": 0.0}), x, TREND)


def test_a_total(x):
    def loglik(p, d):
        return jnp.sum(stats.norm.logpdf(d[0], p["b"] * d[1]))

    fit = ml.fit(loglik, {"b": 0.0}, (x, TREND))
    assert_slope(fit, x, TREND)
    assert (fit.nobs, fit.bic) == (None, None)
    counted = ml.fit(loglik, {"b": 0.0}, (x, TREND), nobs=N)
    assert counted.bic == pytest.approx(np.log(N) - 2 * fit.loglik)


def test_a_sorted_design_with_a_level_that_occurs_six_times(rng):
    level = np.repeat([0, 1, 2], [200_000, N - 200_006, 6])
    y = np.r_[rng.binomial(1, 0.3, N - 6), 1, 1, 0, 1, 1, 1]
    fit = ml.fit(
        lambda p, d: jax.nn.log_sigmoid((2 * d[1] - 1) * p["b"][d[0]]),
        {"b": np.zeros(3)},
        (level, y),
    )
    counts = np.bincount(level)
    share = np.bincount(level, y) / counts
    se = (counts * share * (1 - share)) ** -0.5
    assert_allclose((fit.params["b"] - special.logit(share)) / se, 0, atol=1e-4)
    assert_allclose(fit.se["b"], se, rtol=1e-4)


def test_a_fit_makes_no_copy_of_the_data(rng):
    x = rng.standard_normal(4_000_000, np.float32)
    model = lambda p, x: stats.norm.logpdf(x, p["b"]), {"b": 0.0}
    ml.fit(*model, x[:N])  # compiles
    tracemalloc.start()
    try:
        ml.fit(*model, x)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()
