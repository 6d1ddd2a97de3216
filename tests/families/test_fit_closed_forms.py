"""The generic optimiser reaches what is known analytically."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml

NIST = Path(__file__).resolve().parents[3] / "shared" / "data" / "nist_univariate"
N = 200
BIVARIATE = ml.MultivariateNormal([1, -1], [[1, 0.5], [0.5, 2]])


# Each of these gives the estimates, and their standard errors for a single observation.


def normal(x):
    return [x.mean(), x.std()], [x.std(), x.std() / np.sqrt(2)]


def known_mean(x):
    sigma = np.sqrt(np.mean((x - 3) ** 2))
    return [sigma], [sigma / np.sqrt(2)]


def shares(p, trials=1):
    return p, np.sqrt(p * (1 - p) / trials)


def bivariate(x):
    cov = np.cov(x.T, bias=True)
    errors = np.sqrt(cov**2 + np.outer(cov.diagonal(), cov.diagonal()))
    return np.append(x.mean(axis=0), cov), np.append(np.sqrt(cov.diagonal()), errors)


def inverse_gaussian(x):
    mu, shape = x.mean(), 1 / np.mean(1 / x - 1 / x.mean())
    return [mu, shape], [np.sqrt(mu**3 / shape), shape * np.sqrt(2)]


def laplace(x):
    scale = np.mean(abs(x - np.median(x)))
    return [np.median(x), scale], [np.nan, scale]


def pareto(x):
    shape = 1 / np.mean(np.log(x / x.min()))
    return [x.min(), shape], [np.nan, shape]


def scale_alone(scale, information):
    return [scale], [scale / np.sqrt(information)]


CLOSED_FORMS = [
    (ml.Normal(3, 2), ml.Normal(), normal),
    (ml.Normal(3, 2), ml.Normal(mu=3), known_mean),
    (ml.LogNormal(3, 2), ml.LogNormal(), lambda x: normal(np.log(x))),
    (BIVARIATE, ml.MultivariateNormal(), bivariate),
    (ml.Bernoulli(0.2), ml.Bernoulli(), lambda x: shares(x.mean())),
    (ml.Binomial(7, 0.3), ml.Binomial(7), lambda x: shares(x.mean() / 7, 7)),
    (
        ml.Categorical([0.2, 0.5, 0.3]),
        ml.Categorical(),
        lambda x: shares(np.bincount(x.astype(int)) / len(x)),
    ),
    (ml.Poisson(3), ml.Poisson(), lambda x: (x.mean(), np.sqrt(x.mean()))),
    (ml.Geometric(0.3), ml.Geometric(), lambda x: shares(1 / x.mean(), x.mean())),
    (ml.Exponential(3), ml.Exponential(), lambda x: scale_alone(1 / x.mean(), 1)),
    (ml.InverseGaussian(3, 2), ml.InverseGaussian(), inverse_gaussian),
    (ml.Laplace(3, 2), ml.Laplace(), laplace),
    (ml.Pareto(3, 2), ml.Pareto(), pareto),
    (ml.Uniform(1, 4), ml.Uniform(), lambda x: ([x.min(), x.max()], [np.nan, np.nan])),
    (ml.Gamma(3, 2), ml.Gamma(shape=3), lambda x: scale_alone(x.mean() / 3, 3)),
    (ml.Weibull(3, 2), ml.Weibull(shape=3), lambda x: scale_alone(np.cbrt(np.mean(x**3)), 9)),
]


@pytest.mark.parametrize(
    ("truth", "family", "analytic"), CLOSED_FORMS, ids=[repr(case[1]) for case in CLOSED_FORMS]
)
def test_closed_forms_are_reached_from_a_neutral_start(truth, family, analytic):
    x = truth.sample(N, seed=1)
    check, (exact, errors) = family.verify(x), analytic(x)
    assert check.ok
    assert_allclose(check.exact, exact, rtol=1e-12)
    assert_allclose(check.max_error_in_se, 0, atol=1e-4)
    assert_allclose(check.se, np.divide(errors, np.sqrt(N)), rtol=1e-5)


@pytest.mark.parametrize(
    "optimizer", [optax.sgd(0.1), optax.adam(0.1), optax.lbfgs()], ids=["sgd", "adam", "lbfgs"]
)
@pytest.mark.parametrize("truth", [ml.Normal(3, 2), ml.Bernoulli(0.2), BIVARIATE], ids=repr)
def test_optax_optimizers_reach_the_closed_form(truth, optimizer):
    check = type(truth)().verify(truth.sample(N, seed=1), optimizer=optimizer)
    assert check.ok
    assert_allclose(check.max_error_in_se, 0, atol=0.01)


def test_an_optimizer_that_never_moves_fails_the_check():
    x = ml.Normal(3, 2).sample(N, seed=1)
    check = ml.Normal().verify(x, optimizer=optax.set_to_zero(), max_steps=50)
    assert not check.ok
    assert check.max_error_in_se > 1
    assert "NOT" in str(check)


def test_a_family_without_a_closed_form_says_so():
    with pytest.raises(ml.InputError, match="closed form"):
        ml.Gamma().verify([1.0, 2.0, 4.0])


def test_one_observation_with_a_known_deviation():
    fit = ml.Normal(sigma=1).fit([20])
    assert_allclose([fit.params["mu"], fit.se["mu"]], [20, 1], rtol=1e-9)
    assert (fit.status, fit.nobs, fit.nparams) == ("converged", 1, 1)


def test_a_million_rows_are_fitted_to_a_ten_thousandth_of_an_error(rng):
    check = ml.Normal().verify(x := rng.normal(80, 10, 1_000_000))
    exact, errors = normal(x)
    assert_allclose((check.estimate - exact) / check.se, 0, atol=1e-4)
    assert_allclose(check.se, np.divide(errors, 1000), rtol=1e-5)


def test_censoring_and_truncation_of_an_exponential(rng):
    entry = rng.random(N)
    time, failed = entry + rng.exponential(2, N), rng.random(N) < 0.7
    fit = ml.Exponential().fit(time, event=failed, truncated=(entry, np.inf))
    rate = failed.sum() / (time - entry).sum()
    assert_allclose([fit.params["rate"], fit.se["rate"]], [rate, rate / failed.sum() ** 0.5], 1e-6)


@pytest.mark.skipif(not NIST.exists(), reason="../shared/data is absent")
@pytest.mark.parametrize(
    "name", ["Lew", "Lottery", "Mavro", "Michelso", "PiDigits", *(f"NumAcc{i}" for i in "1234")]
)
def test_nist_means_and_deviations_keep_their_digits(name):
    text = (NIST / f"{name}.dat").read_text()
    certified = np.array([re.search(rf" {key}: +(\S+)", text)[1] for key in ("ybar", "s")], float)
    x = np.array(text.rsplit("Data:", 1)[1].split("--\n")[1].split(), float)

    def digits(mean, deviation):
        return -np.log10(np.maximum(abs([mean, deviation] / certified - 1), 1e-15))

    p = ml.Normal().fit(x).params
    ours = digits(p["mu"], p["sigma"] * np.sqrt(len(x) / (len(x) - 1)))
    assert_allclose(np.maximum(digits(x.mean(), x.std(ddof=1)) - ours, 0), 0, atol=1)


class Rayleigh(ml.Family):
    domains = {"scale": ml.positive}
    support = (0, np.inf)

    @staticmethod
    def log_density(x, scale):
        return jnp.log(x / scale**2) - (x / scale) ** 2 / 2

    @staticmethod
    def log_upper_tail(x, scale):
        return -((x / scale) ** 2) / 2

    @staticmethod
    def solve(x):
        return {"scale": np.sqrt(np.mean(x**2) / 2)}


def test_a_family_of_ones_own_samples_fits_and_is_censored(rng):
    x, failed = Rayleigh(2).sample(N, seed=0), rng.random(N) < 0.7
    assert stats.kstest(x, stats.rayleigh(scale=2).cdf).pvalue > 0.01
    assert Rayleigh().verify(x).ok
    fit, scale = Rayleigh().fit(x, event=failed), np.sqrt(np.sum(x**2) / 2 / failed.sum())
    assert_allclose(fit.params["scale"], scale, rtol=1e-7)
    assert_allclose(fit.se["scale"], scale / 2 / np.sqrt(failed.sum()), rtol=1e-6)
    with pytest.raises(ml.InputError, match=r"Rayleigh.*row|row.*Rayleigh"):
        Rayleigh().fit([1.0, -2.0])
