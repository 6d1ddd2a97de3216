"""Families with every parameter given: against scipy.stats, at the edges, and in a trace."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mlefit as ml
from mlefit._errors import InputError
from mlefit._parameters.constraints import positive
from mlefit._runtime import float64

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)

PAIRS = [
    (ml.Normal(80, 10), stats.norm(80, 10)),
    (ml.StudentT(4, 1, 2), stats.t(4, 1, 2)),
    (ml.StudentT(np.inf, 1, 2), stats.norm(1, 2)),
    (ml.Logistic(1, 2), stats.logistic(1, 2)),
    (ml.Laplace(1, 2), stats.laplace(1, 2)),
    (ml.Exponential(4), stats.expon(scale=0.25)),
    (ml.Gamma(2.5, 3), stats.gamma(2.5, scale=3)),
    (ml.Weibull(1.5, 3), stats.weibull_min(1.5, scale=3)),
    (ml.LogNormal(1, 0.5), stats.lognorm(0.5, scale=np.e)),
    (ml.LogLogistic(3, 2), stats.fisk(3, scale=2)),
    (ml.InverseGaussian(2, 5), stats.invgauss(2 / 5, scale=5)),
    (ml.Gumbel(1, 2), stats.gumbel_r(1, 2)),
    *((ml.GEV(1, 2, shape), stats.genextreme(-shape, 1, 2)) for shape in (-0.3, 0, 0.3)),
    *((ml.GeneralizedPareto(2, shape), stats.genpareto(shape, 0, 2)) for shape in (-0.3, 0, 0.3)),
    (ml.Pareto(2, 3), stats.pareto(3, scale=2)),
    (ml.Uniform(-1, 3), stats.uniform(-1, 4)),
    (ml.Beta(2, 5), stats.beta(2, 5)),
    *((ml.Bernoulli(p), stats.bernoulli(p)) for p in (0, 0.3, 1)),
    *((ml.Binomial(12, p), stats.binom(12, p)) for p in (0, 0.3, 1)),
    (ml.BetaBinomial(12, 2, 3), stats.betabinom(12, 2, 3)),
    (ml.Geometric(0.3), stats.geom(0.3)),
    (ml.Geometric(1), stats.bernoulli(1)),
    (ml.Categorical([0.2, 0, 0.5, 0.3]), stats.rv_discrete(values=(range(4), [0.2, 0, 0.5, 0.3]))),
    *((ml.Poisson(rate), stats.poisson(rate)) for rate in (0, 4)),
    (ml.NegativeBinomial(4, 2), stats.nbinom(2, 1 / 3)),
    (ml.NegativeBinomial(4, np.inf), stats.poisson(4)),
]
LEVELS = np.array([1e-6, 0.01, 0.25, 0.6, 0.99, 1 - 1e-6])


@jax.jit
def everything(family, x):
    """In one compilation, to keep the suite quick."""
    return family.logpdf(x), *family.tails(x), family.quantile(LEVELS), family.mean()


@pytest.mark.parametrize(("family", "peer"), PAIRS, ids=[repr(family) for family, _ in PAIRS])
def test_agrees_with_scipy_inside_and_outside_the_support(family, peer):
    with float64():
        x = np.concatenate([peer.ppf(LEVELS), [-np.inf, -9, -1, 0, 0.5, 1, 2, 12, 13, np.inf]])
        density, lower, upper, quantiles, mean = map(np.array, everything(family, x))
        expected = peer.pmf(x) if family.discrete else peer.pdf(x)
        np.testing.assert_allclose(np.exp(density), np.where(np.isinf(x), 0, expected), rtol=1e-9)
        x = np.floor(x) if family.discrete else x
        np.testing.assert_allclose(np.exp(lower), peer.cdf(x), rtol=1e-9, atol=1e-15)
        np.testing.assert_allclose(np.exp(upper), peer.sf(x), rtol=1e-9, atol=1e-15)
        np.testing.assert_allclose(quantiles, peer.ppf(LEVELS), rtol=1e-8)
        np.testing.assert_allclose(mean, peer.mean(), rtol=1e-12)
        shares = (family.sample(4000, seed=0)[:, None] <= quantiles).mean(axis=0)
        np.testing.assert_allclose(shares, peer.cdf(quantiles), atol=0.03)


def test_multivariate_families_agree_with_scipy():
    mu, cov, alpha = [1, -2], [[2, 0.6], [0.6, 1]], [2, 0.5, 4]
    x = ml.MultivariateNormal(mu, cov).sample(4000, seed=0)
    np.testing.assert_allclose(np.cov(x.T), cov, atol=0.1)
    expected = stats.multivariate_normal(mu, cov).logpdf(x)
    np.testing.assert_allclose(ml.MultivariateNormal(mu, cov).logpdf(x), expected, rtol=1e-12)
    shares = ml.Dirichlet(alpha).sample(4000, seed=0)
    np.testing.assert_allclose(shares.mean(axis=0), ml.Dirichlet(alpha).mean(), atol=0.01)
    expected = stats.dirichlet(alpha).logpdf(shares.T)
    np.testing.assert_allclose(ml.Dirichlet(alpha).logpdf(shares), expected, atol=1e-12)
    assert ml.Dirichlet(alpha).logpdf([0.5, 0.4, 0.3]) == -np.inf


def test_concrete_calls_return_numpy_float64_and_broadcast():
    value = ml.Gamma(shape=2, scale=1).logsf(800)
    assert type(value) is np.float64
    assert value == pytest.approx(np.log(801) - 800, rel=1e-14)
    assert ml.Normal([0, 1, 2], 1).cdf([[0], [1]]).shape == (2, 3)
    assert ml.Normal(0, [1, 2]).mean().shape == ml.Normal(0, [1, 2]).sample(seed=0).shape == (2,)
    assert not jax.config.jax_enable_x64


def test_nan_stays_nan_and_quantiles_end_at_the_support():
    assert np.isnan([ml.Uniform(0, 1).logpdf(np.nan), ml.Bernoulli(0.5).cdf(np.nan)]).all()
    assert ml.Pareto(2, 3).quantile([0, 1]).tolist() == [2, np.inf]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.Normal(0, 0), "sigma must be finite and above 0"),
        (lambda: ml.Normal(np.nan), "mu must be finite"),
        (lambda: ml.Normal("a"), "mu must be a number"),
        (lambda: ml.Normal(sd=1), "has no sd: it takes mu and sigma"),
        (lambda: ml.Normal(0, 1, 2), "takes mu and sigma"),
        (lambda: ml.Normal(0).logpdf(1), "no value for sigma"),
        (lambda: ml.Normal(0, 1).quantile(2), "between 0 and 1"),
        (lambda: ml.Normal([0, 1], [1, 2, 3]), "do not broadcast"),
        (lambda: ml.Normal([0, 1], 1).sample(3), "size must be"),
        (lambda: ml.Bernoulli(1.5), "between 0 and 1"),
        (lambda: ml.Binomial(p=0.5), "needs n"),
        (lambda: ml.Binomial(2.5, 0.5), "whole number"),
        (lambda: ml.Uniform(2, 1), "low below high"),
        (lambda: ml.Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: ml.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: ml.MultivariateNormal([0, 0], np.eye(2)).logpdf([1, 2, 3]), "2 entries"),
        (lambda: ml.Dirichlet([1, 2]).cdf([0.5, 0.5]), "univariate"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_traced_invalid_parameters_give_nan():
    def values(bad):
        families = ml.Normal(0, bad), ml.Poisson(bad), ml.Uniform(0, bad), ml.Bernoulli(bad)
        return jnp.stack([family.logpdf(0) for family in families] + [families[0].logsf(np.inf)])

    with float64():
        assert np.isnan(jax.jit(values)(-1.0)).all()


def test_a_float32_trace_stays_float32():
    slope = jax.jit(jax.grad(lambda shape: ml.Gamma(shape, 1.0).logsf(3.0)))(2.0)
    assert slope.dtype == np.float32
    assert slope == pytest.approx(0.9921, abs=1e-3)


@pytest.mark.parametrize(
    "family",
    [ml.Gumbel(1000, 1), ml.GEV(0, 1, 0.5), ml.Weibull(90, 1e-5), ml.Uniform(0, 1), ml.Poisson(0)],
    ids=repr,
)
def test_points_outside_the_support_leave_derivatives_finite(family):
    def total(family):
        x = np.array([-np.inf, -2, 0, 1, 1e3, np.inf])
        logs = jnp.stack([family.logpdf(x), family.logcdf(x), family.logsf(x)])
        return jnp.where(jnp.isfinite(logs), logs, 0).sum()

    with float64():
        assert np.isfinite(jax.tree.leaves(jax.jit(jax.hessian(total))(family))).all()


@pytest.mark.parametrize(
    ("build", "x"),
    [
        (lambda u: ml.StudentT(1 / u, 0, 1), [0.3, 4]),
        (lambda u: ml.NegativeBinomial(3, 1 / u), [1, 9]),
    ],
    ids=["StudentT", "NegativeBinomial"],
)
def test_the_slope_beside_a_limit_is_not_noise(build, x):
    def logs(u):
        return jnp.stack([build(u).logpdf(x), build(u).logsf(x)])

    with float64():
        both = jax.jit(lambda u: jax.jvp(logs, (u,), (1.0,)))
        (limit, slope), (nearby, _) = map(np.array, (both(1e-20), both(1e-8)))
    np.testing.assert_allclose(slope, (nearby - limit) / 1e-8, rtol=1e-4)


class Rayleigh(ml.Family):
    domains = {"scale": positive}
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


def test_a_users_family_gets_every_method():
    x = Rayleigh(2).sample(4000, seed=0)
    assert Rayleigh(2).cdf(3) == pytest.approx(stats.rayleigh(scale=2).cdf(3))
    assert Rayleigh().closed_form(x)["scale"] == pytest.approx(2, abs=0.05)
    assert Rayleigh().start(x)["scale"].value == Rayleigh().closed_form(x)["scale"]
    with pytest.raises(InputError, match="Rayleigh has no mean"):
        Rayleigh(2).mean()


def test_a_quantile_found_by_search_has_two_exact_derivatives():
    def derivatives(quantile):
        return np.array(
            jax.jit(jax.hessian(lambda p: quantile(p[0] ** 2, p[1])))(jnp.array([2, 0.99]))
        )

    with float64():
        found = derivatives(lambda scale, q: Rayleigh(scale).quantile(q))
        expected = derivatives(lambda scale, q: scale * jnp.sqrt(-2 * jnp.log1p(-q)))
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_gev_mean_and_quantile_are_smooth_through_shape_zero():
    def summary(shape):
        return ml.GEV(0, 1, shape).mean() + ml.GEV(0, 1, shape).quantile(0.99)

    with float64():
        curvature = float(jax.jit(jax.hessian(summary))(0.0))
    expected = (summary(1e-4) - 2 * summary(0.0) + summary(-1e-4)) / 1e-8
    assert curvature == pytest.approx(expected, rel=1e-6)


@quick
@given(st.floats(-1, 4), st.floats(-6, 6), st.floats(1e-9, 1 - 1e-9))
def test_quantile_inverts_cdf(log_shape, log_scale, q):
    family = ml.Gamma(10**log_shape, 10**log_scale)
    assert family.cdf(family.quantile(q)) == pytest.approx(q, rel=1e-10)


@quick
@given(st.floats(5, 50), st.integers(0, 20))
def test_a_discrete_quantile_of_a_cdf_is_the_count_itself(rate, count):
    assert ml.Poisson(rate).quantile(ml.Poisson(rate).cdf(count)) == count
