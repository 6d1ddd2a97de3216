"""Errors and intervals for functions of the parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml

Z = stats.norm.ppf(0.975)


def two_means(a, b):
    """Two estimates, each with a standard error of 1."""
    return ml.fit(lambda p, x: -((x - p["m"]) ** 2) / 2, {"m": np.ones(2)}, np.array([a, b], float))


def ratio(p):
    return p["m"][0] / p["m"][1]


@pytest.mark.parametrize("cov", ["hessian", "sandwich"])
def test_the_delta_method_along_a_curve(logit, cov):
    fit, grid = logit.fit(cov=cov), logit.X[:6].reshape(2, 3, 3)
    band = fit.derive(lambda p: jax.nn.sigmoid(grid @ p["b"]), level=0.9)
    chance = stats.logistic.cdf(grid @ fit.params["b"])
    se = chance * (1 - chance) * np.sqrt(np.sum(grid @ fit.cov * grid, axis=-1))
    assert_allclose([band.estimate, band.se], [chance, se], rtol=1e-7)
    assert_allclose([band.lower, band.upper], stats.norm.interval(0.9, chance, se), rtol=1e-7)


def test_a_function_may_be_plain_numpy_or_scipy(fit_normal, sample):
    level = fit_normal(sample).derive(lambda p: stats.norm.ppf(0.975, p["mu"], p["sigma"]))
    assert_allclose(level.se, sample.std() / 5 * np.sqrt(1 + Z**2 / 2), rtol=1e-6)


def test_the_profile_of_a_ratio_is_fiellers_interval():
    derived = two_means(3, 4).derive(ratio, method="profile")
    fieller = np.sort(np.roots([16 - Z**2, -24, 9 - Z**2]))
    assert_allclose([derived.lower, derived.upper], fieller, atol=1e-4)


def test_a_ratio_is_unbounded_where_its_denominator_may_be_zero():
    derived = two_means(5, 1).derive(ratio, method="profile")
    assert derived.upper == np.inf
    # Fieller's set is two rays. The one with the estimate and the hull of both are each right.
    assert derived.lower in (
        pytest.approx(np.roots([1 - Z**2, -10, 25 - Z**2]).max(), 1e-3),
        -np.inf,
    )


@pytest.mark.parametrize("estimate", [3, 1, 1e-3, 0])
def test_the_profile_of_a_square_ends_with_its_range(estimate):
    derived = two_means(estimate, 1).derive(lambda p: p["m"][0] ** 2, method="profile")
    exact = max(estimate - Z, 0) ** 2, (estimate + Z) ** 2
    assert_allclose([derived.lower, derived.upper], exact, atol=1e-3)


def test_profiles_follow_monotone_functions(logit):
    fit = logit.fit()
    odds = fit.derive(lambda p: jnp.exp(-5 * p["b"]), method="profile")
    ends = np.exp(-5 * fit.confint(method="profile")["b"])
    assert_allclose([odds.upper, odds.lower], ends.T, rtol=1e-4)


@pytest.mark.parametrize("k", [2, 4, 12])
def test_profiles_of_steep_and_flat_functions(k):
    derived = two_means(0, 1).derive(lambda p: jnp.exp(k * p["m"][0]), method="profile")
    assert_allclose(np.log([derived.lower, derived.upper]) / k, [-Z, Z], atol=1e-3)


def test_only_what_rests_on_a_bound_lacks_an_error(fit_normal, sample):
    fit = fit_normal(x := sample - 2, {"mu": ml.interval(1.0, 0, np.inf)})
    derived = fit.derive(lambda p: [p["mu"] + p["sigma"], 2 * p["sigma"]])
    assert_allclose(derived.se, [np.nan, 2 * np.sqrt(np.mean(x**2) / 50)], rtol=1e-6)


def test_a_constant_has_no_spread():
    for method in "delta", "profile":
        derived = two_means(3, 4).derive(lambda p: 2.0, method=method)
        assert (derived.se, derived.lower, derived.upper) == (0, 2, 2)


@pytest.mark.parametrize(
    ("function", "method", "words"),
    [
        (lambda p: p["wrong"], "delta", "wrong"),
        (lambda p: "text", "delta", "numbers"),
        (lambda p: None, "delta", "numbers|None"),
        (lambda p: np.exp(p["m"][0]), "profile", "jax.numpy|jnp"),
        (ratio, "wald", "delta"),
    ],
)
def test_mistaken_functions(function, method, words):
    with pytest.raises(ml.InputError, match=words):
        two_means(3, 4).derive(function, method=method)
