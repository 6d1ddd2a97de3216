"""Where no regular maximum exists, the fit says why and names the parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from jax.scipy import special, stats
from numpy.testing import assert_allclose

import mlefit as ml

NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
BETA = {"beta": ml.real(np.zeros(3), names=["const", "age", "dose"])}
SIZES = [300, 1_000_000]


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def logit(p, d):
    eta = d[0] @ p["beta"]
    return d[1] * eta - jnp.logaddexp(0, eta)


def textbook_logit(p, d):
    chance = 1 / (1 + jnp.exp(-d[0] @ p["beta"]))
    return d[1] * jnp.log(chance) + (1 - d[1]) * jnp.log(1 - chance)


def student(p, x):
    df, z = p["df"], (x - p["mu"]) / p["sigma"]
    constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - jnp.log(np.pi * df) / 2
    return constant - jnp.log(p["sigma"]) - (df + 1) / 2 * jnp.log1p(z**2 / df)


def design(age, dose):
    return np.c_[np.ones(len(age)), age, dose]


def coin_flips(rng, n):
    return 1.0 * rng.integers(0, 2, n)


def refusal(status, *args, **options):
    """The message of a fit that must fail with this status."""
    with pytest.raises(ml.FitError) as error:
        ml.fit(*args, **options)
    assert (error.value.fit.status, error.value.fit.converged) == (status, False)
    return str(error.value)


@pytest.mark.parametrize("loglik", [logit, textbook_logit])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_complete_separation(rng, loglik, unit):
    age, dose = rng.normal(size=(2, 300))
    message = refusal("unbounded", loglik, BETA, (design(age * unit, dose), 1.0 * (age > 0)))
    assert "beta[age] runs to inf" in message
    assert "separation" in message


@pytest.mark.parametrize("n", SIZES)
def test_one_separated_level(rng, n):
    dosed = np.arange(n) < 6
    data = design(rng.normal(size=n), dosed), np.where(dosed, 0, coin_flips(rng, n))
    message = refusal("unbounded", logit, BETA, data)
    assert "beta[dose] runs to -inf" in message
    assert "beta[age]" not in message


def test_a_large_finite_estimate_is_not_separation(rng, assert_agrees_with_jax):
    age = np.repeat(np.linspace(-1, 1, 300), 2)
    y = 1.0 * (age > 0)
    y[298:302] = 1 - y[298:302]
    data = design(age, np.tile([-1, 1], 300)), y
    fit = ml.fit(logit, BETA, data)
    assert fit.params["beta"][1] > 50
    assert_agrees_with_jax(fit, logit, data)


@pytest.mark.parametrize("n", SIZES)
def test_a_collinear_pair(rng, n):
    age = rng.normal(size=n)
    message = refusal("unidentified", logit, BETA, (design(age, 2.2 * age), coin_flips(rng, n)))
    assert "beta[age] and beta[dose]" in message
    assert "beta[const]" not in message
    assert "collinear" in message


def test_a_nearly_collinear_pair_is_identified(rng):
    age, noise = rng.normal(size=(2, 300))
    X = design(age, age + 1e-5 * noise)
    fit = ml.fit(logit, BETA, (X, coin_flips(rng, 300)))
    chance = scipy.special.expit(X @ fit.params["beta"])
    root = np.linalg.pinv(X * np.sqrt(chance * (1 - chance))[:, None])
    assert_allclose(fit.se["beta"], np.linalg.norm(root, axis=1), rtol=1e-3)


def test_a_column_of_zeros(rng):
    data = design(rng.normal(size=300), np.zeros(300)), coin_flips(rng, 300)
    assert "does not change with beta[dose]." in refusal("unidentified", logit, BETA, data)


@pytest.mark.parametrize("spare", [1.0, ml.positive(1.0), ml.interval(0.3, 0, 1)])
def test_a_parameter_that_is_never_used(rng, spare):
    message = refusal("unidentified", normal, NORMAL | {"spare": spare}, rng.normal(size=50))
    assert "spare" in message
    assert "sigma" not in message


@pytest.mark.parametrize("combine", [jnp.multiply, jnp.hypot])
def test_parameters_that_enter_only_together(rng, combine):
    def loglik(p, x):
        return stats.norm.logpdf(x, p["mu"], combine(p["within"], p["between"]))

    params = {"mu": 0.0, "within": ml.positive(1.0), "between": ml.positive(3.0)}
    assert "within and between" in refusal("unidentified", loglik, params, rng.normal(size=300))


def test_a_softmax_without_a_reference_level(rng):
    message = refusal(
        "unidentified",
        lambda p, x: jax.nn.log_softmax(p["a"])[x],
        {"a": np.zeros(3)},
        rng.integers(0, 3, 300),
    )
    assert "a[0], a[1] and a[2]" in message


@pytest.mark.parametrize("x", [[2.5], [0.0, 0.0], [3.3] * 10, [1e9 + 0.1] * 7])
def test_a_collapsing_variance(x):
    assert "sigma runs to 0" in refusal("unbounded", normal, NORMAL, x)


def test_a_lifetime_with_every_row_censored():
    message = refusal("unbounded", lambda p, t: -t / p["mean"], {"mean": ml.positive(1.0)}, [1, 2])
    assert "mean runs to inf" in message


@pytest.mark.parametrize("n", [50, 5_000])
def test_rounding_noise_at_a_huge_df_is_not_a_maximum(rng, n):
    params = NORMAL | {"df": ml.positive(5.0)}
    assert "df runs to inf" in refusal("unbounded", student, params, rng.uniform(size=n))


def test_a_start_in_the_noise_of_a_huge_df(rng):
    x = rng.standard_t(4, 500)
    fit = ml.fit(student, NORMAL | {"df": ml.positive(1e9)}, x)
    df, mu, sigma = scipy.stats.t.fit(x)
    assert fit.params == pytest.approx({"mu": mu, "sigma": sigma, "df": df}, abs=1e-3)


def test_a_negative_binomial_on_underdispersed_counts(rng):
    def loglik(p, x):
        return stats.nbinom.logpmf(x, p["size"], p["size"] / (p["size"] + p["mu"]))

    params = {"size": ml.positive(1.0), "mu": ml.positive(1.0)}
    assert "size runs to inf" in refusal("unbounded", loglik, params, rng.binomial(10, 0.4, 400))


@pytest.mark.parametrize(("loglik", "params"), [(normal, NORMAL), (logit, BETA)])
def test_a_negative_log_likelihood(rng, loglik, params):
    z = rng.normal(size=(2, 300))
    data = z[0] if loglik is normal else (design(*z), coin_flips(rng, 300))
    message = refusal("unbounded", lambda p, d: -loglik(p, d), params, data)
    assert "negative log-likelihood" in message


def test_an_undeclared_wall(rng):
    def uniform(p, x):
        return jnp.where(x <= p["top"], -jnp.log(p["top"]), -jnp.inf)

    message = refusal("stalled", uniform, {"top": ml.positive(2.0)}, rng.uniform(size=50))
    assert "top" in message
    assert "ml.interval" in message


def test_a_rate_of_zero_is_on_its_bound():
    fit = ml.fit(lambda p, x: stats.poisson.logpmf(x, p["rate"]), {"rate": ml.positive(1)}, [0] * 9)
    assert (fit.status, fit.params["rate"]) == ("boundary", 0)
    assert fit.loglik == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("mean", "status"), [(-1e-4, "boundary"), (1e-4, "converged")])
def test_on_and_near_a_bound_at_a_million_rows(rng, mean, status):
    x = rng.normal(size=1_000_000)
    fit = ml.fit(normal, NORMAL | {"mu": ml.positive(1.0)}, x - x.mean() + mean)
    assert fit.status == status
    assert fit.params["mu"] == pytest.approx(max(mean, 0), abs=1e-7)
    assert np.isnan(fit.se["mu"]) == (status == "boundary")


@pytest.mark.parametrize("steps", [0, 2])
def test_running_out_of_steps(rng, steps):
    x = rng.normal(80, 10, 50)
    assert "max_steps" in refusal("max_steps", normal, NORMAL, x, max_steps=steps)
    fit = ml.fit(normal, NORMAL, x, max_steps=steps, on_failure="return")
    assert fit.steps == steps
    assert fit.loglik == fit.history.loglik[-1]
    assert fit.loglik == pytest.approx(scipy.stats.norm.logpdf(x, *fit.params.values()).sum())
    assert np.isnan(list(fit.se.values())).all()


def test_a_loose_tolerance_is_met(rng):
    x = rng.normal(80, 10, 50)
    fit = ml.fit(normal, NORMAL, x, tol=0.1)
    assert fit.params["mu"] == pytest.approx(x.mean(), abs=0.1 * x.std() / 50**0.5)


def test_a_rounded_parameter_is_right_or_refused(rng):
    x = rng.binomial(12, 0.4, 50)
    fit = ml.fit(
        lambda p, x: stats.binom.logpmf(x, jnp.round(p["trials"]), 0.4),
        {"trials": ml.positive(20.0)},
        x,
        on_failure="return",
    )
    best = scipy.stats.binom.logpmf(x[:, None], np.arange(40), 0.4).sum(axis=0).argmax()
    assert not fit.converged or round(fit.params["trials"]) == best
