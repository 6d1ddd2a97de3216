"""If the value is right, the fit is right, whatever JAX makes of the derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from jax.experimental.ode import odeint
from jax.scipy import special, stats
from numpy.testing import assert_allclose

import mlefit as ml

SHAPES = {"a": ml.positive(1.0), "b": ml.positive(1.0)}


def assert_maximises(fit, reference):
    """Check the value, slope and curvature by differences of a function written in SciPy."""
    top, se = (np.array(list(part.values())) for part in (fit.params, fit.se))
    steps = np.diag(se) * 2e-3

    def slope(point):
        return np.array([reference(*point + h) - reference(*point - h) for h in steps]) / 4e-3

    cov = np.linalg.inv([(slope(top - h) - slope(top + h)) / 4e-3 for h in steps])
    assert fit.status == "converged"
    assert fit.loglik == pytest.approx(reference(*top), abs=1e-3)
    assert slope(top) @ cov @ slope(top) < 1e-6
    assert_allclose(cov.diagonal(), 1, rtol=1e-3)


def test_where_over_a_branch_that_is_not_finite(rng):
    x = np.where(rng.random(300) < 0.3, 0, rng.lognormal(1, 2, 300))
    fit = ml.fit(
        lambda p, x: jnp.where(x > 0, stats.norm.logpdf(jnp.log(x), p["a"], p["b"]), 0.0), SHAPES, x
    )
    logs = np.log(x[x > 0])
    assert fit.params == pytest.approx({"a": logs.mean(), "b": logs.std()})
    assert fit.se["a"] == pytest.approx(logs.std() / np.sqrt(len(logs)))
    assert fit.derivatives == "autodiff"


def test_a_cdf_at_infinity(rng):
    edges = np.array([-np.inf, 1, 2, 3, np.inf])
    bins = np.digitize(rng.normal(2.2, 1.3, 300), edges)
    low, high = edges[bins - 1], edges[bins]

    def loglik(p, d):
        return jnp.log(stats.norm.cdf(d[1], p["a"], p["b"]) - stats.norm.cdf(d[0], p["a"], p["b"]))

    cdf = scipy.stats.norm.cdf
    fit = ml.fit(loglik, SHAPES, (low, high))
    assert_maximises(fit, lambda a, b: np.log(cdf(high, a, b) - cdf(low, a, b)).sum())
    assert fit.derivatives == "autodiff"


def test_gammainc_in_its_shape(rng):
    x = np.minimum(rng.gamma(2.5, 3, 300), 10)

    def terms(gamma, a, b):
        return gamma.logpdf(x, a, scale=b), gamma.logsf(x, a, scale=b)

    fit = ml.fit(lambda p: jnp.where(x < 10, *terms(stats.gamma, **p)), SHAPES)
    assert_maximises(fit, lambda a, b: np.where(x < 10, *terms(scipy.stats.gamma, a, b)).sum())


def test_betainc_in_its_shapes(rng):
    x = rng.beta(2, 5, 300)
    x = x[x < 0.5]

    def loglik(p, x):
        return stats.beta.logpdf(x, p["a"], p["b"]) - jnp.log(special.betainc(p["a"], p["b"], 0.5))

    beta = scipy.stats.beta
    fit = ml.fit(loglik, SHAPES, x)
    assert_maximises(fit, lambda a, b: np.sum(beta.logpdf(x, a, b) - beta.logcdf(0.5, a, b)))


@pytest.mark.parametrize("shape", [1, 3, 20])
def test_betaln_where_its_arguments_are_equal(rng, shape):
    x = rng.beta(shape, shape, 300)
    x = np.r_[x, 1 - x]
    fit = ml.fit(lambda p, x: stats.beta.logpdf(x, p["a"], p["b"]), SHAPES, x)
    a = scipy.stats.beta.fit(x, floc=0, fscale=1)[0]
    own, shared = scipy.special.polygamma(1, [a, 2 * a])
    assert fit.params == pytest.approx({"a": a, "b": a}, rel=1e-5)
    assert_allclose(fit.cov, np.linalg.inv(600 * (own * np.eye(2) - shared)), rtol=1e-3)


@jax.custom_jvp
def miswritten(mu):
    return 2 * mu


miswritten.defjvps(lambda tangent, *_: 3 * tangent)

DOUBLINGS = {
    "no slope": lambda mu: 2 * jax.lax.stop_gradient(mu),
    "wrong rule": miswritten,
    "callback": lambda mu: jax.pure_callback(lambda mu: mu + mu, mu, mu),
}


@pytest.mark.parametrize("kind", DOUBLINGS)
def test_missing_or_wrong_derivatives_give_way_to_differences(rng, kind):
    x = rng.normal(3, size=100)
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, DOUBLINGS[kind](p["mu"])), {"mu": 1.0}, x)
    assert fit.params["mu"] == pytest.approx(x.mean() / 2)
    assert fit.se["mu"] == pytest.approx(0.05, rel=1e-4)
    assert fit.derivatives == "differences"
    assert "differences" in fit.summary()


def test_a_wrong_hessian_on_large_data_never_becomes_a_standard_error(rng):
    x = rng.normal(3, size=250_000)
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, miswritten(p["mu"])), {"mu": 1.0}, x)
    assert fit.se["mu"] == pytest.approx(0.001, rel=1e-4)


def test_a_while_loop_on_a_parameter(rng):
    def loglik(p, x):
        root = jax.lax.while_loop(
            lambda r: abs(r**2 - p["a"]) > 1e-13, lambda r: (r + p["a"] / r) / 2, 7.0
        )
        return stats.norm.logpdf(x, root)

    x = rng.normal(3, size=100)
    fit = ml.fit(loglik, {"a": ml.positive(1.0)}, x)
    assert fit.params["a"] == pytest.approx(x.mean() ** 2)
    assert fit.se["a"] == pytest.approx(x.mean() / 5, rel=1e-4)


def test_a_rule_for_reverse_mode_only(rng):
    double = jax.custom_vjp(lambda mu: 2 * mu)
    double.defvjp(lambda mu: (2 * mu, None), lambda _, cotangent: (2 * cotangent,))
    x = rng.normal(3, size=100)
    fit = ml.fit(lambda p, x: stats.norm.logpdf(x, double(p["mu"])), {"mu": 1.0}, x)
    assert fit.params["mu"] == pytest.approx(x.mean() / 2)
    assert fit.se["mu"] == pytest.approx(0.05, rel=1e-4)


def test_a_differential_equation(rng):
    times = np.linspace(0, 3, 30)
    y = rng.normal(np.exp(-0.7 * times), 0.05)

    def loglik(p, y):
        return stats.norm.logpdf(y, odeint(lambda level, _: -p["a"] * level, 1.0, times), p["b"])

    fit = ml.fit(loglik, SHAPES, y)
    assert_maximises(fit, lambda a, b: scipy.stats.norm.logpdf(y, np.exp(-a * times), b).sum())
