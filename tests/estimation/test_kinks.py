"""Maxima where the log-likelihood has no derivative."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy import optimize

import mlefit as ml

LAPLACE = {"loc": 0.0, "scale": ml.positive(1.0)}


def laplace(p, x):
    return stats.laplace.logpdf(x, p["loc"], p["scale"])


def quantile_loss(p, d):
    residual = d[1] - d[0] @ p["beta"]
    return -residual * (p["level"] - (residual < 0))


def median_regression(p, d):
    return stats.laplace.logpdf(d[1], d[0] @ p["beta"], p["scale"])


def linear_program(X, y, level):
    """Quantile regression coefficients, as the multipliers of the dual problem."""
    dual = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(X.shape[1]), bounds=(level - 1, level))
    return -dual.eqlin.marginals


def draw_regression(rng, k):
    X = np.c_[np.ones(201), rng.normal(1, 10.0 ** rng.integers(-2, 3, k - 1), (201, k - 1))]
    return X, X @ rng.normal(size=k) + rng.standard_t(3, 201)


@pytest.mark.parametrize("n", [3, 101, 100_001])
def test_the_median_has_no_standard_error_but_the_scale_has(rng, n):
    x = rng.laplace(3, 2, n)
    fit = ml.fit(laplace, LAPLACE, x)
    scale = np.mean(abs(x - np.median(x)))
    assert fit.status == "converged"
    assert fit.params == pytest.approx({"loc": np.median(x), "scale": scale})
    assert np.isnan(fit.se["loc"])
    assert fit.se["scale"] == pytest.approx(scale / n**0.5, rel=1e-4)
    assert "kink" in fit.summary()


@pytest.mark.parametrize("n", [2, 10, 1_000])
def test_the_flat_top_of_an_even_sample_counts_as_a_maximum(rng, n):
    x = np.sort(rng.laplace(3, 2, n))
    fit = ml.fit(laplace, LAPLACE, x)
    assert fit.status == "converged"
    assert x[n // 2 - 1] <= fit.params["loc"] <= x[n // 2]
    assert fit.verify({"loc": x[n // 2]}).ok
    assert not fit.verify({"loc": x[-1] + 1}).ok


def test_tied_values(rng):
    assert ml.fit(laplace, LAPLACE, 1.0 * rng.integers(0, 3, 300)).params["loc"] == pytest.approx(1)


def test_a_kink_far_from_the_start(rng):
    x = rng.laplace(1e6, 1e-2, 101)
    assert ml.fit(laplace, LAPLACE, x).params["loc"] == pytest.approx(np.median(x), abs=1e-6)


@pytest.mark.parametrize("k", [3, 10])
def test_median_regression(rng, k):
    X, y = draw_regression(rng, k)
    fit = ml.fit(median_regression, {"beta": np.zeros(k), "scale": ml.positive(1.0)}, (X, y))
    assert_allclose(fit.params["beta"], linear_program(X, y, 0.5), rtol=1e-6)
    assert np.isnan(fit.se["beta"]).all()


@pytest.mark.parametrize("level", [0.1, 0.8, 0.99])
def test_quantile_regression(rng, level):
    X, y = draw_regression(rng, 4)
    fit = ml.fit(quantile_loss, {"beta": np.zeros(4), "level": ml.fixed(level)}, (X, y))
    assert_allclose(fit.params["beta"], linear_program(X, y, level), rtol=1e-6)


def test_collinear_median_regression_is_unidentified(rng):
    X, y = draw_regression(rng, 2)
    params = {"beta": np.zeros(3), "scale": ml.positive(1.0)}
    fit = ml.fit(median_regression, params, (np.c_[X, 2 * X[:, 1]], y), on_failure="return")
    assert fit.status == "unidentified"
    assert "beta[1] and beta[2]" in fit.message


def test_a_lasso_penalty_thresholds_the_means(rng):
    x = rng.normal([1, 0, 0, -2], size=(100, 4))
    fit = ml.fit(
        lambda p, x: (stats.norm.logpdf(x, p["mu"]), -30 * jnp.abs(p["mu"]).sum()),
        {"mu": np.zeros(4)},
        x,
    )
    means = x.mean(axis=0)
    assert_allclose(fit.params["mu"], means - means.clip(-0.3, 0.3), atol=1e-7)
    assert_allclose(fit.se["mu"], [0.1, np.nan, np.nan, 0.1], rtol=1e-5)
