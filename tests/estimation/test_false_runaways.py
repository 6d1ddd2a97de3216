"""Searches that travel far or slowly, although nothing runs to infinity."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from jax.scipy.stats import norm

import mlefit as ml


def test_an_intercept_that_cancels_out_is_unidentified(rng):
    def choice(p, d):
        utility = p["beta"] * d["x"] + p["age"] * d["age"][:, None]
        return (d["chosen"] * jax.nn.log_softmax(utility)).sum(axis=1)

    x = rng.normal(size=(200, 3))
    chosen = np.eye(3)[(x + rng.gumbel(size=x.shape)).argmax(axis=1)]
    data = {"x": x, "chosen": chosen, "age": rng.uniform(20, 70, 200)}
    with pytest.raises(ml.FitError, match="does not change with age") as error:
        ml.fit(choice, {"beta": 0.0, "age": 0.0}, data)
    assert error.value.fit.status == "unidentified"


def test_a_gompertz_in_days_from_a_start_that_overflows(rng):
    def loglik(p, t):
        return jnp.log(p["a"]) + p["b"] * t - p["a"] / p["b"] * jnp.expm1(p["b"] * t)

    def minus_profile(b):
        return -np.log(b / np.expm1(b * t).mean()) - b * t.mean()

    t = np.log1p(5400 * rng.exponential(size=500)) / 2.7e-4
    fit = ml.fit(loglik, {"a": ml.positive(1.0), "b": ml.positive(1.0)}, t)
    best = scipy.optimize.minimize_scalar(minus_profile, bracket=(1e-4, 3e-4, 1e-3), tol=1e-10)
    assert fit.params["b"] == pytest.approx(best.x, rel=1e-5)


@pytest.mark.parametrize("seed", [3, 4, 6])
def test_the_skew_normal_passes_its_inflection_at_zero(seed):
    def loglik(p, x):
        return norm.logpdf(x, p["loc"], p["scale"]) + norm.logcdf(
            p["a"] * (x - p["loc"]) / p["scale"]
        )

    x = np.random.default_rng(seed).normal(size=200)
    fit = ml.fit(loglik, {"a": 0.0, "loc": 0.0, "scale": ml.positive(1.0)}, x)
    np.testing.assert_allclose(list(fit.params.values()), scipy.stats.skewnorm.fit(x), atol=1e-3)


def test_a_frontier_with_the_wrong_skew_is_the_normal_fit():
    def loglik(p, x):
        spread, error = jnp.hypot(p["u"], p["v"]), x - p["mu"]
        return norm.logpdf(error, 0, spread) + norm.logcdf(-error * p["u"] / p["v"] / spread)

    x = np.random.default_rng(5).normal(size=200)
    fit = ml.fit(loglik, {"mu": 0.0, "u": ml.positive(1.0), "v": ml.positive(1.0)}, x)
    assert fit.status == "boundary"
    assert fit.params == pytest.approx({"mu": x.mean(), "u": 0, "v": x.std()}, abs=1e-6)
