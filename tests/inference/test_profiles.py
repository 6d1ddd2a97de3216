"""Wald and profile intervals, curves and surfaces."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mlefit as ml

CHI2 = stats.chi2.ppf(0.95, 1)


def crossings(deviance, low, middle, high, level=CHI2):
    def root(end):
        return optimize.brentq(lambda value: deviance(value) - level, middle, end, xtol=1e-12)

    return [root(low), root(high)]


def scale_deviance(ratio, n):
    """Twice the fall of a normal likelihood where the variance is ``ratio`` times its estimate."""
    return n * (np.log(ratio) + 1 / ratio - 1)


def test_wald_intervals_are_clipped_to_the_bounds(fit_normal, sample):
    fit = fit_normal(sample[:2])
    mu, se = sample[:2].mean(), sample[:2].std() / np.sqrt(2)
    assert_allclose(fit.confint(0.9)["mu"], stats.norm.interval(0.9, mu, se), rtol=1e-6)
    assert fit.confint(0.99)["sigma"][0] == 0


@pytest.mark.parametrize("level", [0.1, 0.95, 0.999999])
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_the_normal_profiles(fit_normal, sample, level, unit):
    ends, chi2 = fit_normal(sample * unit).confint(level, "profile"), stats.chi2.ppf(level, 1)
    half = sample.std() * np.sqrt(np.expm1(chi2 / 25))
    ratios = crossings(lambda ratio: scale_deviance(ratio, 25), 0.01, 1, 100, chi2)
    assert_allclose(ends["mu"] / unit, sample.mean() + np.array([-half, half]), atol=1e-4)
    assert_allclose(ends["sigma"] / unit, sample.std() * np.sqrt(ratios), atol=1e-4)


def test_two_observations_give_long_but_finite_intervals(fit_normal):
    ends = fit_normal([-1.0, 1.0]).confint(0.9999, "profile")["mu"]
    assert_allclose(ends[1], np.sqrt(np.expm1(stats.chi2.ppf(0.9999, 1) / 2)), rtol=1e-4)


@pytest.mark.parametrize(
    ("mean", "status", "upper"),
    [(-0.1, "boundary", np.sqrt(0.01 + CHI2 / 25) - 0.1), (0.1, "converged", 0.1 + CHI2**0.5 / 5)],
)
def test_a_mean_that_cannot_be_negative(fit_normal, sample, mean, status, upper):
    params = {"mu": ml.interval(1.0, 0, np.inf), "sigma": ml.fixed(1.0)}
    fit = fit_normal(sample - sample.mean() + mean, params)
    ends = fit.confint(method="profile")
    assert (fit.status, ends["mu"][0], *ends["sigma"]) == (status, 0, 1, 1)
    assert_allclose(ends["mu"][1], upper, atol=1e-5)


def test_another_parameter_may_meet_its_bound_along_a_profile(fit_normal, sample):
    fit = fit_normal(sample, {"sigma": ml.interval(1.0, 0, top := 1.02 * sample.std())})
    spare = CHI2 - scale_deviance(1.02**2, 25)
    half = top * np.sqrt(spare / 25)
    ends = fit.confint(method="profile")
    assert_allclose(ends["mu"], sample.mean() + np.array([-half, half]), atol=1e-4)
    assert ends["sigma"][1] == top


def test_an_end_is_open_where_the_likelihood_levels_off():
    def loglik(p):
        return 1.5 * jnp.exp(-(p["t"] ** 2) / 2) - jnp.minimum(p["t"] + 1, 0) ** 4

    lower, upper = ml.fit(lambda p, _: loglik(p), {"t": 0.3}).confint(method="profile")["t"]
    assert upper == np.inf
    assert_allclose(2 * (1.5 - loglik({"t": lower})), CHI2, atol=1e-3)


def test_a_profile_hands_over_a_higher_maximum():
    def loglik(p, _):
        t = p["t"]
        return jnp.logaddexp(-(t**2) / 2, 3 - 2 * (t - 3) ** 2)

    fit = ml.fit(loglik, {"t": 0.0})
    assert abs(fit.params["t"]) < 0.1
    with pytest.raises(ml.FitError, match="higher maximum") as caught:
        fit.confint(method="profile")
    assert caught.value.fit.converged
    assert_allclose(caught.value.fit.params["t"], 3, atol=0.01)


def test_the_shares_of_a_simplex_have_binomial_profiles():
    counts = np.array([3, 0, 5, 12])
    fit = ml.Categorical().fit(np.arange(4).repeat(counts))
    for k, ends in zip(counts, fit.confint(method="profile")["p"], strict=True):

        def deviance(p, k=k):
            return 2 * (special.rel_entr(k, 20 * p) + special.rel_entr(20 - k, 20 * (1 - p)))

        exact = crossings(deviance, 1e-9, k / 20, 0.999) if k else [0, -np.expm1(-CHI2 / 40)]
        assert_allclose(ends, exact, atol=1e-4)


def test_the_variances_and_correlation_of_a_covariance_matrix(rng):
    x = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]], 200)
    fit, r = ml.MultivariateNormal().fit(x), np.corrcoef(x.T)[0, 1]
    ends = fit.confint(method="profile")["cov"]
    ratios = crossings(lambda ratio: scale_deviance(ratio, 200), 0.1, 1, 10)
    assert_allclose(ends[[0, 1], [0, 1]], np.outer(x.var(axis=0), ratios), rtol=1e-4)
    assert_allclose(ends[0, 1], ends[1, 0])

    def correlation(p):
        return p["cov"][0, 1] / jnp.sqrt(p["cov"][0, 0] * p["cov"][1, 1])

    def deviance(rho):
        return 200 * np.log((1 - rho * r) ** 2 / (1 - rho**2) / (1 - r**2))

    rho = fit.derive(correlation, method="profile")
    assert_allclose([rho.lower, rho.upper], crossings(deviance, -0.9, r, 0.9), atol=1e-4)


def test_ordered_means_are_pushed_together():
    x = np.array([0.0, 0.5])
    fit = ml.fit(lambda p, x: -((x - p["m"]) ** 2) / 2, {"m": ml.ordered([-1.0, 1.0])}, x)
    together, alone = np.sqrt((CHI2 - 0.125) / 2), np.sqrt(CHI2)
    exact = [[-alone, 0.25 + together], [0.25 - together, 0.5 + alone]]
    assert_allclose(fit.confint(method="profile")["m"], exact, atol=1e-4)


def test_a_curve_over_its_own_range(logit):
    fit = logit.fit()
    curve = fit.profile("b[1]", 9)
    assert_allclose(
        curve.loglik, [logit.height(logit.newton({1: v})) for v in curve.values], atol=1e-5
    )
    assert_allclose(curve.levels[0.95], fit.loglik - CHI2 / 2)
    assert max(curve.loglik[[0, -1]]) < min(curve.levels.values())


def test_a_curve_at_given_values_however_far(fit_normal, sample):
    fit, ratios = fit_normal(sample), np.array([10, 0.2, 0.5, 1, 2, 100])
    curve = fit.profile("sigma", sample.std() * ratios)
    assert_allclose(2 * (fit.loglik - curve.loglik), scale_deviance(ratios**2, 25), 1e-5, 1e-5)


@pytest.mark.parametrize("profiled", [True, False])
def test_surfaces(logit, profiled):
    fit = logit.fit()
    surface = fit.surface("b[0]", "b[1]", 3, 4, profiled=profiled)
    others = {} if profiled else {2: fit.params["b"][2]}
    exact = [
        [logit.height(logit.newton({0: x, 1: y} | others)) for x in surface.x] for y in surface.y
    ]
    assert surface.loglik.shape == (4, 3)
    assert_allclose(surface.loglik, exact, atol=1e-4)
    assert_allclose(surface.levels[0.95], fit.loglik - stats.chi2.ppf(0.95, 2) / 2)


def test_further_points_and_held_values_compile_nothing(logit, compilations):
    def ratio(p):
        return p["b"][0] / p["b"][1]

    fit = logit.fit()
    fit.profile("b[0]", 3), fit.refit({"b[0]": 0}), fit.derive(ratio, method="profile")
    compilations.clear()
    fit.confint(0.99, "profile"), fit.profile("b[2]", 7), fit.surface("b[0]", "b[2]", 3, 3)
    fit.refit({"b[0]": 1}), fit.refit({"b[1]": 1, "b[2]": 0}), fit.derive(ratio, 0.9, "profile")
    assert not compilations


@pytest.mark.parametrize(
    "options",
    [{"cov": "sandwich"}, {"cluster": np.arange(200) % 9}, {"sampling_weights": np.ones(200)}],
    ids=lambda options: next(iter(options)),
)
def test_likelihood_ratios_are_refused_with_robust_errors(logit, options):
    fit = logit.fit(**options)
    for request in [
        lambda: fit.confint(method="profile"),
        lambda: fit.derive(lambda p: p["b"][0], method="profile"),
        lambda: ml.lr_test(fit.refit({"b[2]": 0}), fit),
    ]:
        with pytest.raises(ml.InputError, match=r"Wald.*bootstrap"):
            request()


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (lambda fit: fit.confint(95), "level"),
        (lambda fit: fit.confint("profile"), "level"),
        (lambda fit: fit.confint(method="minos"), "profile"),
        (lambda fit: fit.profile("b"), "single"),
        (lambda fit: fit.profile("c"), "'c'"),
        (lambda fit: fit.profile("b[0]", 0.5), "values|points"),
        (lambda fit: fit.surface("b[0]", "b[0]", 3, 3), "different|same|twice"),
        (lambda fit: fit.refit({"b[0]": 0}).profile("b[0]"), "free"),
    ],
)
def test_mistaken_requests(logit, request_, words):
    with pytest.raises(ml.InputError, match=words):
        request_(logit.fit())


def test_data_that_changed_after_the_fit_never_give_a_wrong_profile(long_logit):
    model = long_logit._replace(y=long_logit.y.copy())
    fit = model.fit()
    model.y[:1000] = 0
    with pytest.raises(ml.InputError, match="changed"):
        fit.confint(method="profile")
