"""With no start given, every family recovers its own samples, or says why it cannot."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml

N = 200
AT_ZERO = {"floc": 0}

# The truth at a scale, SciPy's version of the family, and what SciPy must hold.
SCALED = {
    "Normal": (lambda s: ml.Normal(3 * s, s), stats.norm, {}),
    "StudentT": (lambda s: ml.StudentT(3, 3 * s, s), stats.t, {}),
    "Logistic": (lambda s: ml.Logistic(3 * s, s), stats.logistic, {}),
    "Laplace": (lambda s: ml.Laplace(3 * s, s), stats.laplace, {}),
    "Exponential": (lambda s: ml.Exponential(1 / s), stats.expon, AT_ZERO),
    "Gamma": (lambda s: ml.Gamma(0.3, s), stats.gamma, AT_ZERO),
    "Weibull": (lambda s: ml.Weibull(0.5, s), stats.weibull_min, AT_ZERO),
    "LogNormal": (lambda s: ml.LogNormal(np.log(s), 2), stats.lognorm, AT_ZERO),
    "LogLogistic": (lambda s: ml.LogLogistic(2, s), stats.fisk, AT_ZERO),
    "InverseGaussian": (lambda s: ml.InverseGaussian(s, s / 3), stats.invgauss, AT_ZERO),
    "Gumbel": (lambda s: ml.Gumbel(3 * s, s), stats.gumbel_r, {}),
    "short GEV": (lambda s: ml.GEV(3 * s, s, -0.3), stats.genextreme, {}),
    "heavy GEV": (lambda s: ml.GEV(3 * s, s, 0.8), stats.genextreme, {}),
    "short GPD": (lambda s: ml.GeneralizedPareto(s, -0.3), stats.genpareto, AT_ZERO),
    "heavy GPD": (lambda s: ml.GeneralizedPareto(s, 0.8), stats.genpareto, AT_ZERO),
    "Pareto": (lambda s: ml.Pareto(s, 2), stats.pareto, AT_ZERO),
    "Uniform": (lambda s: ml.Uniform(s, 3 * s), stats.uniform, {}),
}


def assert_recovers(fit, truth):
    assert fit.converged
    for name, estimate in fit.params.items():
        room = np.where(np.isnan(fit.se[name]), 0.1 * abs(estimate), 4 * fit.se[name])
        assert np.all(abs(estimate - truth.held[name]) <= room), name


@pytest.mark.parametrize("name", SCALED)
def test_scales_from_a_millionth_to_a_million_and_never_below_scipy(name):
    at_scale, theirs, held = SCALED[name]
    for scale in 1e-6, 1e-3, 1, 1e3, 1e6:
        x = (truth := at_scale(scale)).sample(N, seed=3)
        fit = type(truth)().fit(x)
        assert_recovers(fit, truth)
        with np.errstate(all="ignore"):
            height = theirs.logpdf(x, *theirs.fit(x, **held)).sum()
        assert_allclose(max(height - fit.loglik, 0), 0, atol=1e-8)


@pytest.mark.parametrize(
    ("truth", "family", "logpdf"),
    [
        (ml.Beta(0.5, 3), ml.Beta(), lambda x, a, b: stats.beta.logpdf(x, a, b)),
        (
            ml.Dirichlet([0.5, 3, 2]),
            ml.Dirichlet(),
            lambda x, alpha: stats.dirichlet.logpdf(x.T, alpha),
        ),
        (
            ml.BetaBinomial(9, 2, 3),
            ml.BetaBinomial(9),
            lambda x, a, b, n=9: stats.betabinom.logpmf(x, n, a, b),
        ),
        *(
            (
                ml.NegativeBinomial(mu, 2),
                ml.NegativeBinomial(),
                lambda x, mu, size: stats.nbinom.logpmf(x, size, size / (size + mu)),
            )
            for mu in (3, 1e6)
        ),
        (ml.Poisson(1e6), ml.Poisson(), lambda x, rate: stats.poisson.logpmf(x, rate)),
        *(
            (
                ml.MultivariateNormal([s, 1], [[s * s, s / 2], [s / 2, 1]]),
                ml.MultivariateNormal(),
                None,
            )
            for s in (1e-6, 1e6)
        ),
    ],
    ids=lambda value: value.name if isinstance(value, ml.Family) else "",
)
def test_the_other_families(truth, family, logpdf):
    fit = family.fit(x := truth.sample(N, seed=3))
    assert_recovers(fit, truth)
    if logpdf:
        assert_allclose(fit.loglik, logpdf(x, **fit.params).sum(), rtol=1e-8)


def test_a_censored_gamma_matches_scipy(rng):
    x = np.minimum(rng.gamma(2, 3, N), 8)
    fit = ml.Gamma().fit(x, event=x < 8)
    shape, _, scale = stats.gamma.fit(stats.CensoredData.right_censored(x, x == 8), floc=0)
    assert_allclose([fit.params["shape"], fit.params["scale"]], [shape, scale], rtol=1e-3)
    assert fit.se["shape"] > 0


def test_light_tails_end_at_the_normal_limit(rng):
    fit = ml.StudentT().fit(x := rng.uniform(size=N))
    assert (fit.status, fit.params["df"]) == ("boundary", np.inf)
    assert np.isnan(fit.se["df"])
    assert_allclose([fit.params["loc"], fit.params["scale"]], [x.mean(), x.std()], rtol=1e-6)
    assert_allclose(fit.se["loc"], stats.sem(x, ddof=0), rtol=1e-5)
    lower, upper = fit.confint(method="profile")["df"]
    assert upper == np.inf
    height = stats.t.logpdf(x, *stats.t.fit(x, fdf=lower)).sum()
    assert_allclose(2 * (fit.loglik - height), stats.chi2.ppf(0.95, 1), atol=2e-3)


def test_underdispersion_ends_at_the_poisson_limit(rng):
    fit = ml.NegativeBinomial().fit(x := rng.binomial(6, 0.5, N).astype(float))
    assert (fit.status, fit.params["size"]) == ("boundary", np.inf)
    assert_allclose(fit.loglik, stats.poisson.logpmf(x, x.mean()).sum(), rtol=1e-10)


def test_poisson_is_a_null_on_the_bound_of_the_negative_binomial(rng):
    x = rng.negative_binomial(10, 0.7, N).astype(float)
    test = ml.lr_test(ml.Poisson().fit(x), ml.NegativeBinomial().fit(x))
    assert test.statistic > 1
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, 1) / 2)


def test_the_ends_of_a_uniform_are_the_extremes_with_one_sided_intervals(rng):
    fit = ml.Uniform().fit(x := rng.uniform(1, 4, N))
    assert (fit.status, fit.params) == ("boundary", {"low": x.min(), "high": x.max()})
    far = x.min() + np.ptp(x) * np.exp(stats.chi2.ppf(0.95, 1) / 2 / N)
    assert_allclose(fit.confint(method="profile")["high"], [x.max(), far], rtol=1e-5)
    with pytest.raises(ml.InputError, match="parametric"):
        fit.bootstrap(10)


@pytest.mark.parametrize(
    ("family", "value", "estimate"),
    [(ml.Bernoulli(), 0.0, 0), (ml.Bernoulli(), 1.0, 1), (ml.Poisson(), 0.0, 0)],
    ids=repr,
)
def test_constant_counts_end_on_a_bound(family, value, estimate):
    fit = family.fit(np.full(N, value))
    assert (fit.status, *fit.params.values()) == ("boundary", estimate)
    assert_allclose(fit.loglik, 0, atol=1e-9)


@pytest.mark.parametrize("family", [ml.Normal(), ml.Weibull(), ml.Uniform()], ids=repr)
def test_constant_values_have_no_estimate(family):
    with pytest.raises((ml.FitError, ml.InputError)):
        family.fit(np.full(N, 2.0))


@pytest.mark.parametrize(
    ("family", "bad"),
    [(ml.Gamma(), -1), (ml.Poisson(), 0.5), (ml.Bernoulli(), 2), (ml.Normal(), np.nan)],
    ids=repr,
)
def test_impossible_values_are_refused_by_row(family, bad):
    with pytest.raises(ml.InputError, match=r"\b17\b"):
        family.fit(np.where(np.arange(N) == 17, bad, 1.0))


def test_dropped_rows_and_weights_of_zero_are_absent(rng):
    x, kept = rng.gamma(2, 3, N), np.arange(N) >= 5
    shape, _, scale = stats.gamma.fit(x[kept], floc=0)
    dropped = ml.Gamma().fit(np.where(kept, x, np.nan), missing="drop")
    weighted = ml.Gamma().fit(np.where(kept, x, -1), freq_weights=kept.astype(int))
    for fit in dropped, weighted:
        assert_allclose([fit.params["shape"], fit.params["scale"]], [shape, scale], rtol=1e-6)
        assert fit.nobs == len(fit.residuals()) == N - 5


def two_clumps(rng):
    return np.append(rng.normal(5, 0.5, 60), rng.normal(0, 1, N - 60))


def test_a_mixture_is_a_fixed_point_of_em_with_its_components_in_order(rng):
    x, mixture = two_clumps(rng), ml.Mixture(ml.Normal(), ml.Normal())
    backwards = {"start": {"components": [{"mu": 5}, {"mu": 0}]}}
    for scale, options in (1, {}), (1e-6, {}), (1e6, {}), (1, backwards), (1, {"starts": 6}):
        p = mixture.fit(x * scale, **options).params
        mu, sigma = (np.array([c[k] for c in p["components"]]) / scale for k in ("mu", "sigma"))
        shares = p["weights"] * stats.norm.pdf(x[:, None], mu, sigma)
        shares /= shares.sum(axis=1, keepdims=True)
        assert_allclose(mu, [0, 5], atol=0.3)
        assert_allclose(p["weights"], shares.mean(axis=0), atol=1e-6)
        assert_allclose(mu, x @ shares / shares.sum(axis=0), atol=1e-6)


def test_a_collapsed_component_is_never_returned(rng):
    x = np.append(rng.normal(size=N - 3), [9.0] * 3)
    fit = ml.Mixture(ml.Normal(), ml.Normal()).fit(x, on_failure="return", starts=5)
    assert not fit.converged or min(c["sigma"] for c in fit.params["components"]) > 0.05


def test_zero_inflation_reproduces_the_mean_and_the_zeros(rng):
    x = rng.poisson(3, N) * (rng.random(N) < 0.7)
    p = ml.ZeroInflated(ml.Poisson()).fit(x).params
    assert_allclose((1 - p["zero"]) * p["rate"], x.mean(), rtol=1e-6)
    assert_allclose(p["zero"] + (1 - p["zero"]) * np.exp(-p["rate"]), np.mean(x == 0), rtol=1e-6)
    without = ml.ZeroInflated(ml.Poisson()).fit(x + 1)
    assert (without.status, without.params["zero"]) == ("boundary", 0)


def test_refit_holds_values_and_takes_new_data(rng):
    x, other = rng.normal(3, 2, (2, N))
    fit = ml.Normal().fit(x)
    assert_allclose(fit.refit(data=other).params["mu"], other.mean())
    held = fit.refit(fixed={"mu": 3}, data=other)
    assert_allclose(held.params["sigma"], np.sqrt(np.mean((other - 3) ** 2)), rtol=1e-6)
    assert_allclose(fit.distribution.quantile(0.9), stats.norm.ppf(0.9, x.mean(), x.std()))
    with pytest.raises(ml.FitError):
        fit.refit(data=np.ones(N))
