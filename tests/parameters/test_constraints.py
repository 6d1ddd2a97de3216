"""Each constraint, inside its set and on its edge, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy import optimize

import mlefit as ml

X = np.array([9, 9.5, 11])
SIGMA = X.std()


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def multinomial(p, counts):
    return jnp.sum(counts * jnp.log(p["share"]))


def means(p, x):
    return stats.norm.logpdf(x, p["mu"])


def centred(p, x):
    return stats.multivariate_normal.logpdf(x, jnp.zeros(2), p["cov"])


@pytest.mark.parametrize(
    "mu",
    [
        0,
        np.float32(2),
        ml.real(0.0),
        ml.positive(1.0),
        ml.positive(0.0),
        ml.interval(1.0, 0, 20),
        ml.interval(20.0, 0, 20),
        ml.interval(0.0, -np.inf, 20),
        ml.interval(0.0, -5, np.inf),
        ml.interval(0.0, -np.inf, np.inf),
        ml.interval(0.0, -1e12, 1e12),
    ],
)
def test_a_bound_that_does_not_bind_changes_nothing(mu):
    fit = ml.fit(normal, {"mu": mu, "sigma": ml.positive(1.0)}, X)
    assert fit.status == "converged"
    assert fit.params == pytest.approx({"mu": X.mean(), "sigma": SIGMA}, rel=1e-8)
    assert fit.se == pytest.approx({"mu": SIGMA / 3**0.5, "sigma": SIGMA / 6**0.5}, rel=1e-5)


@pytest.mark.parametrize(
    ("mu", "bound"),
    [
        (ml.interval(0.0, -np.inf, 9), 9),
        (ml.interval(12.0, 10, np.inf), 10),
        (ml.interval(0.5, 0, 1), 1),
        (ml.interval(10.0, 10, 11), 10),
    ],
)
def test_an_estimate_on_a_bound_is_exact_and_held_for_the_other_errors(mu, bound):
    fit = ml.fit(normal, {"mu": mu, "sigma": ml.positive(1.0)}, X)
    sigma = np.sqrt(np.mean((X - bound) ** 2))
    assert (fit.status, fit.converged) == ("boundary", True)
    assert fit.params["mu"] == bound
    assert fit.params["sigma"] == pytest.approx(sigma, rel=1e-8)
    assert np.isnan(fit.se["mu"])
    assert fit.se["sigma"] == pytest.approx(sigma / 6**0.5, rel=1e-5)
    assert "mu" in fit.message


@pytest.mark.parametrize("distance", [1e-3, 1e-5])
def test_an_estimate_near_a_bound_is_not_on_it(distance):
    params = {"mu": ml.positive(1.0), "sigma": ml.positive(1.0)}
    fit = ml.fit(normal, params, X - X.mean() + distance)
    assert fit.status == "converged"
    assert fit.params["mu"] == pytest.approx(distance, abs=1e-7)
    assert fit.se["mu"] == pytest.approx(SIGMA / 3**0.5, rel=1e-5)


def test_each_entry_can_have_its_own_bounds(rng):
    x = rng.normal(size=(100, 3))
    low, high = [1, -np.inf, -5], [2, -1, 5]
    fit = ml.fit(means, {"mu": ml.interval([1.5, -2, 0], low, high)}, x)
    assert_allclose(fit.params["mu"], np.clip(x.mean(axis=0), low, high))
    assert_allclose(fit.se["mu"], [np.nan, np.nan, 0.1])


def test_non_negative_least_squares(rng):
    design = rng.normal(size=(300, 12))
    y = design @ np.r_[np.ones(4), np.zeros(8)] + rng.normal(size=300)
    fit = ml.fit(
        lambda p, d: stats.norm.logpdf(d[1], d[0] @ p["beta"]),
        {"beta": ml.positive(np.ones(12))},
        (design, y),
    )
    exact = optimize.nnls(design, y)[0]
    assert_allclose(fit.params["beta"], exact, atol=1e-8)
    assert (np.isnan(fit.se["beta"]) == (exact == 0)).all()


def test_simplex():
    counts = np.array([5, 1, 3, 11])
    fit = ml.fit(multinomial, {"share": ml.simplex(np.full(4, 0.25))}, counts)
    share = counts / 20
    assert_allclose(fit.params["share"], share)
    assert_allclose(fit.cov, (np.diag(share) - np.outer(share, share)) / 20, rtol=1e-5)
    assert fit.nparams == 3


@pytest.mark.parametrize("counts", [[5, 0, 3, 2], [0, 5, 3, 2], [5, 3, 0, 0], [0, 0, 0, 4]])
def test_simplex_with_empty_categories(counts):
    fit = ml.fit(multinomial, {"share": ml.simplex(np.full(4, 0.25))}, counts)
    share = np.divide(counts, sum(counts))
    se = np.sqrt(share * (1 - share) / sum(counts))
    assert fit.status == "boundary"
    assert_allclose(fit.params["share"], share)
    assert_allclose(fit.se["share"], np.where(se > 0, se, np.nan), rtol=1e-5)


def test_each_row_of_a_transition_matrix_is_a_simplex(rng):
    states = rng.integers(0, 3, 400)
    fit = ml.fit(
        lambda p, s: jnp.log(p["move"][s[:-1], s[1:]]),
        {"move": ml.simplex(np.full((3, 3), 1 / 3))},
        states,
    )
    counts = np.zeros((3, 3))
    np.add.at(counts, (states[:-1], states[1:]), 1)
    assert_allclose(fit.params["move"], counts / counts.sum(axis=1, keepdims=True))
    assert (fit.nparams, fit.nobs) == (6, 399)


def test_ordered(rng):
    x = rng.normal([-1, 0, 3], size=(100, 3))
    fit = ml.fit(means, {"mu": ml.ordered([0, 1, 2])}, x)
    assert_allclose(fit.params["mu"], x.mean(axis=0))
    assert_allclose(fit.cov, np.eye(3) / 100, atol=1e-10)


def test_ordered_entries_that_tie_give_isotonic_regression(rng):
    x = rng.normal([1, 0, 3], size=(100, 3))
    fit = ml.fit(means, {"mu": ml.ordered([0, 1, 2])}, x)
    assert fit.status == "boundary"
    assert_allclose(fit.params["mu"], optimize.isotonic_regression(x.mean(axis=0)).x)
    assert fit.se["mu"][2] == pytest.approx(0.1)


def test_covariance(rng):
    x = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]], 200)
    fit = ml.fit(centred, {"cov": ml.covariance(np.eye(2))}, x)
    cov = x.T @ x / 200
    variances = cov.diagonal()
    assert_allclose(fit.params["cov"], cov)
    assert_allclose(fit.se["cov"] ** 2, (cov**2 + np.outer(variances, variances)) / 200, rtol=1e-5)
    assert fit.nparams == 3


def test_a_covariance_may_end_singular(rng):
    x = rng.normal(size=(200, 2)) @ [[2, 2], [0.4, -0.4]]
    fit = ml.fit(
        lambda p, x: centred({"cov": p["effects"] + jnp.eye(2)}, x),
        {"effects": ml.covariance(np.eye(2))},
        x,
    )
    values, axes = np.linalg.eigh(x.T @ x / 200)
    assert fit.status == "boundary"
    assert_allclose(fit.params["effects"], axes * np.maximum(values - 1, 0) @ axes.T, rtol=1e-6)


@pytest.mark.parametrize("rho", [-0.6, 0.0, 0.999])
def test_correlation(rng, rho):
    x = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200)
    x /= np.sqrt(np.mean(x**2, axis=0))
    fit = ml.fit(centred, {"cov": ml.correlation(np.eye(2))}, x)
    r = np.mean(x[:, 0] * x[:, 1])
    se = (1 - r**2) / np.sqrt(200 * (1 + r**2))
    assert_allclose(fit.params["cov"], [[1, r], [r, 1]])
    assert_allclose(fit.se["cov"], [[0, se], [se, 0]], rtol=1e-5)
    assert fit.nparams == 1


@pytest.mark.parametrize("mu", [8.0, 10])
def test_a_held_value(mu):
    fit = ml.fit(normal, {"mu": ml.fixed(mu), "sigma": ml.positive(1.0)}, X)
    sigma = np.sqrt(np.mean((X - mu) ** 2))
    assert fit.params == pytest.approx({"mu": mu, "sigma": sigma})
    assert fit.se == pytest.approx({"mu": 0, "sigma": sigma / 6**0.5})
    assert (fit.status, fit.nparams) == ("converged", 1)


def test_holding_everything_evaluates_the_likelihood():
    fit = ml.fit(normal, {"mu": ml.fixed(10.0), "sigma": ml.fixed(1.0)}, X)
    assert fit.loglik == pytest.approx(np.sum(-((X - 10) ** 2) - np.log(2 * np.pi)) / 2)
    assert (fit.converged, fit.nparams) == (True, 0)
    assert "held" in fit.summary()


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (ml.positive(-1.0), "lie in"),
        (ml.interval(2.0, 0, 1), r"lie in \[0, 1\]"),
        (ml.interval(0.5, 1, 0), "lower bound below"),
        (ml.interval([0.5, 0.5], [0, 0, 0], 1), "shape"),
        (ml.interval(0.5, np.nan, 1), "bound"),
        (ml.simplex([0.5, 0.6]), "sum to 1"),
        (ml.simplex([1.5, -0.5]), "non-negative"),
        (ml.simplex(1.0), "vector"),
        (ml.ordered([1, 0]), "rising"),
        (ml.covariance([[1, 2], [2, 1]]), "positive definite"),
        (ml.covariance([[1, 0.5], [0, 1]]), "symmetric"),
        (ml.covariance([1, 1]), "square"),
        (ml.correlation(2 * np.eye(2)), "diagonal"),
        (ml.real([0, 0], names=["a"]), "names"),
        (ml.real([0, 0], names=["a", "a"]), "distinct"),
        (ml.fixed(np.nan), "finite"),
        (np.nan, "finite"),
        (np.inf, "finite"),
        (None, "finite|number"),
        ("one", "number"),
        ([[1, 2], [3]], "number"),
    ],
)
def test_a_bad_start_is_named(start, words):
    with pytest.raises(ml.InputError, match=words) as error:
        ml.fit(normal, {"mu": 0.0, "theta": start}, X)
    assert "theta" in str(error.value)
