"""The default optimiser against closed forms, from poor starts and in any units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy import stats
from numpy.testing import assert_allclose, assert_array_equal

import mlefit as ml

NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
SIZES = [(30, 1e-6), (1_000_000, 1e-4)]

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
generators = st.integers(0, 2**16).map(np.random.default_rng)
factors = st.floats(-9, 9).map(lambda power: 10**power)
signs = st.sampled_from([-1, 1])


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def linear(p, d):
    return stats.norm.logpdf(d[1], d[0] @ p["beta"], p["sigma"])


def logit(p, d):
    eta = d[0] @ p["beta"]
    return d[1] * eta - jnp.logaddexp(0, eta)


def fit_linear(X, y):
    return ml.fit(linear, {"beta": np.zeros(3), "sigma": ml.positive(1.0)}, (X, y))


def draw_design(rng, n):
    return np.c_[np.ones(n), rng.normal(size=(n, 2))]


def draw_logit(rng, n):
    X = draw_design(rng, n)
    return X, 1.0 * rng.binomial(1, scipy.special.expit(X @ [0.3, -0.5, 0.2]))


def least_squares(X, y):
    """The coefficients and their covariance."""
    beta = np.linalg.lstsq(X, y)[0]
    return beta, np.mean((y - X @ beta) ** 2) * np.linalg.inv(X.T @ X)


def reweighted_least_squares(X, y):
    """The coefficients of a logit and their covariance."""
    beta = np.zeros(X.shape[1])
    for _ in range(8):
        chance = scipy.special.expit(X @ beta)
        cov = np.linalg.inv(X.T * (chance * (1 - chance)) @ X)
        beta += cov @ (X.T @ (y - chance))
    return beta, cov


def assert_coefficients(fit, beta, cov, tolerance=1e-4):
    se = np.sqrt(cov.diagonal())
    assert fit.status == "converged"
    assert_allclose((fit.params["beta"] - beta) / se, 0, atol=tolerance)
    assert_allclose(fit.se["beta"], se, rtol=1e-4)


def assert_normal(fit, x, tolerance=1e-4):
    se = x.std() / np.sqrt([len(x), 2 * len(x)])
    errors = np.array([fit.params["mu"] - x.mean(), fit.params["sigma"] - x.std()])
    assert fit.status == "converged"
    assert_allclose(errors / se, 0, atol=tolerance)
    assert_allclose([fit.se["mu"], fit.se["sigma"]], se, rtol=1e-4)


@pytest.mark.parametrize(("n", "tolerance"), SIZES)
def test_normal(rng, n, tolerance):
    x = rng.normal(80, 10, n)
    assert_normal(ml.fit(normal, NORMAL, x), x, tolerance)


@pytest.mark.parametrize(("n", "tolerance"), SIZES)
def test_linear_regression(rng, n, tolerance):
    X = draw_design(rng, n)
    y = rng.normal(X @ [5, -2, 0], 3)
    assert_coefficients(fit_linear(X, y), *least_squares(X, y), tolerance)


@pytest.mark.parametrize(("n", "tolerance"), SIZES)
def test_logistic_regression(rng, n, tolerance):
    data = draw_logit(rng, n)
    fit = ml.fit(logit, {"beta": np.zeros(3)}, data)
    assert_coefficients(fit, *reweighted_least_squares(*data), tolerance)


def test_an_outlier_that_a_subsample_would_miss(rng):
    x = np.r_[rng.normal(size=300_000), 1e6]
    assert_normal(ml.fit(normal, NORMAL, x), x)


def test_a_repeat_fit_is_identical_and_another_seed_is_as_good(rng):
    x = rng.normal(80, 10, 300_007)
    first, second = (ml.fit(normal, NORMAL, x) for _ in range(2))
    assert first.params == second.params
    assert_array_equal(first.cov, second.cov)
    assert_normal(ml.fit(normal, NORMAL, x, seed=1), x)


def test_a_quadratic_in_calendar_years(rng):
    year = np.arange(1990, 2021.0)
    y = rng.normal(0.01 * (year - 2000) ** 2)
    beta, cov = np.polyfit(year, y, 2, cov=True)
    assert_coefficients(fit_linear(np.vander(year, 3), y), beta, cov * 28 / 31)


def test_a_start_far_from_the_maximum(rng):
    data = draw_logit(rng, 300)
    fit = ml.fit(logit, {"beta": [30, -50, 100]}, data)
    assert_coefficients(fit, *reweighted_least_squares(*data))


def test_a_start_where_the_likelihood_underflows(rng):
    x = rng.normal(1e4, size=50)
    fit = ml.fit(lambda p, x: jnp.log(stats.norm.pdf(x, p["mu"], p["sigma"])), NORMAL, x)
    assert_normal(fit, x)


def test_nan_is_a_wall(rng):
    x = rng.normal(5, 1e-3, 50)
    fit = ml.fit(
        lambda p, x: -jnp.log(p["sigma"]) - ((x - p["mu"]) / p["sigma"]) ** 2 / 2,
        {"mu": 0.0, "sigma": -1.0},
        x,
    )
    assert_normal(fit, x)


def test_a_start_on_a_saddle(rng):
    def loglik(p, x):
        return jax.nn.logsumexp(stats.norm.logpdf(x[:, None], p["mu"]), axis=1)

    clusters = rng.normal([-10, 10], size=(100, 2))
    fit = ml.fit(loglik, {"mu": np.full(2, clusters.mean())}, clusters.ravel())
    assert_allclose(np.sort(fit.params["mu"]), clusters.mean(axis=0))


def test_more_than_a_thousand_parameters(rng):
    level = np.arange(6_000) % 1_200
    y = rng.poisson(20 + level / 50)
    fit = ml.fit(
        lambda p, d: d[1] * p["beta"][d[0]] - jnp.exp(p["beta"][d[0]]),
        {"beta": np.zeros(1_200)},
        (level, y),
    )
    totals = np.bincount(level, y)
    assert_coefficients(fit, np.log(totals / 5), np.diag(1 / totals))


@seeded
@given(generators, factors)
def test_rescaling_a_sample(rng, factor):
    x = rng.normal(3, 2, 50) * factor
    assert_normal(ml.fit(normal, NORMAL, x), x, 1e-6)


@seeded
@given(generators, st.floats(0, 9), signs)
def test_shifting_a_sample(rng, power, sign):
    x = rng.normal(size=50) + sign * 10**power
    assert_normal(ml.fit(normal, NORMAL, x), x)


@seeded
@given(generators, factors, factors, factors)
def test_rescaling_covariates_and_response(rng, first, second, factor):
    X, units = draw_design(rng, 50), np.array([1, first, second])
    y = rng.normal(X @ [1, 2, 3])
    beta, cov = least_squares(X, y)
    back = factor / units
    assert_coefficients(fit_linear(X * units, y * factor), beta * back, cov * np.outer(back, back))


@seeded
@given(generators, st.floats(0, 4), signs, factors)
def test_shifting_and_rescaling_a_covariate(rng, power, sign, factor):
    X, y = draw_logit(rng, 200)
    beta, cov = reweighted_least_squares(X, y)
    change = np.diag([1, factor, 1])
    change[0, 1] = sign * 10**power * factor
    back = scipy.linalg.solve_triangular(change, np.eye(3))
    fit = ml.fit(logit, {"beta": np.zeros(3)}, (X @ change, y))
    assert_coefficients(fit, back @ beta, back @ cov @ back.T)


@seeded
@given(generators, st.permutations(["beta", "sigma"]))
def test_reordering_rows_columns_and_parameters(rng, names):
    X = draw_design(rng, 50)
    y = rng.normal(X @ [1, 2, 3])
    beta, cov = least_squares(X, y)
    rows, columns = rng.permutation(50), rng.permutation(3)
    starts = {"beta": np.zeros(3), "sigma": ml.positive(1.0)}
    fit = ml.fit(linear, {name: starts[name] for name in names}, (X[rows][:, columns], y[rows]))
    assert list(fit.params) == names
    assert_coefficients(fit, beta[columns], cov[columns][:, columns], 1e-6)


@pytest.mark.parametrize("shift", [1e11, 1e13, 1e15, 1e17])
def test_beyond_float64_a_fit_is_right_or_refused(rng, shift):
    x = rng.normal(size=300) + shift
    fit = ml.fit(normal, NORMAL, x, on_failure="return")
    if fit.converged:
        assert fit.params["mu"] - shift == pytest.approx(np.mean(x - shift), abs=0.1 * fit.se["mu"])
        assert fit.params["sigma"] == pytest.approx(np.std(x - shift), abs=0.1 * fit.se["sigma"])
