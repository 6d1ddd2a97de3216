"""MAP estimates, and likelihoods that are sums of terms."""

import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import norm

import mlefit as ml


@pytest.mark.parametrize("successes", [7, 0])
def test_the_beta_bernoulli_mode_and_curvature(successes):
    x = (np.arange(20) < successes).astype(float)
    fit = ml.Bernoulli().fit(x, prior=lambda p: stats.beta.logpdf(p["p"], 3, 5))
    mode = (successes + 2) / 26
    assert_allclose([fit.params["p"], fit.se["p"]], [mode, np.sqrt(mode * (1 - mode) / 26)], 1e-6)
    assert_allclose(fit.loglik, np.log(np.where(x, mode, 1 - mode)).sum(), rtol=1e-6)


@pytest.mark.parametrize(("n", "count"), [(25, 1), (25, 3), (150_001, 1)])
def test_a_normal_prior_is_added_once(fit_normal, rng, n, count):
    x, precision = rng.normal(1, 2, n), n * count / 4 + 100
    fit = fit_normal(
        x,
        {"sigma": ml.fixed(2.0)},
        prior=lambda p: stats.norm.logpdf(p["mu"], 3, 0.1),
        freq_weights=None if count == 1 else np.full(n, count),
    )
    mode, se = (count * x.sum() / 4 + 300) / precision, precision**-0.5
    assert_allclose([fit.params["mu"], fit.se["mu"]], [mode, se], rtol=1e-7)
    assert_allclose(fit.loglik, count * norm.logpdf(x, mode, 2).sum(), rtol=1e-7)
    assert_allclose(fit.confint(method="profile")["mu"], norm.interval(0.95, mode, se), rtol=1e-6)


def test_a_map_fit_is_labelled_and_has_no_criteria_or_ratios(fit_normal, sample):
    fit = fit_normal(
        sample, {"sigma": ml.fixed(2.0)}, prior=lambda p: stats.norm.logpdf(p["mu"], 3, 0.1)
    )
    assert "MAP" in fit.summary()
    assert "AIC" not in fit.summary()
    assert fit.aic is fit.bic is None
    with pytest.raises(ml.InputError, match="prior"):
        ml.lr_test(fit.refit({"mu": 0}), fit)
    with pytest.raises(ml.InputError, match="prior"):
        ml.compare({"map": fit, "plain": fit_normal(sample)})


@pytest.mark.parametrize("n", [30, 150_001])
def test_a_simultaneous_fit_with_a_constraint_is_least_squares(rng, n):
    def loglik(p, d):
        on = stats.norm.logpdf(d["on"], p["signal"] + p["background"])
        off = stats.norm.logpdf(d["off"], p["background"], 2)
        return on, off, stats.norm.logpdf(1.0, p["background"], 0.5)

    data = {"on": rng.normal(1.5, 1, n), "off": rng.normal(1, 2, 7)}
    fit = ml.fit(loglik, {"signal": 0.0, "background": 0.0}, data)
    precision = 7 / 4 + 4
    background = (data["off"].sum() / 4 + 4) / precision
    signal, se = data["on"].mean() - background, np.sqrt(1 / n + 1 / precision)
    assert_allclose(list(fit.params.values()), [signal, background], atol=1e-6)
    assert_allclose(list(fit.se.values()), [se, precision**-0.5], rtol=1e-6)
    ends = fit.confint(method="profile")["signal"]
    assert_allclose(ends, norm.interval(0.95, signal, se), atol=1e-4)
    for test in [
        ml.lr_test(fit.refit({"signal": 0}), fit),
        fit.score_test({"signal": 0}),
        fit.wald_test(lambda p: p["signal"]),
    ]:
        assert_allclose(test.statistic, (signal / se) ** 2, rtol=1e-5)
    with pytest.raises(ml.InputError, match="bootstrap"):
        fit.bootstrap(10)
