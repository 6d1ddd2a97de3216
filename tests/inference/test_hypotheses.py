"""Wald, score and likelihood-ratio tests, and the fits of their nulls."""

import numpy as np
import pytest
from numpy.linalg import inv, solve
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml

NULL = {"b[0]": 0.0, "b[2]": 0.2}


def assert_chi_squared(test, statistic, df):
    assert test.df == df
    assert_allclose([test.statistic, test.pvalue], [statistic, stats.chi2.sf(statistic, df)], 1e-5)


def test_the_likelihood_ratio_and_the_score(logit):
    fit, b = logit.fit(), logit.newton({0: 0.0, 2: 0.2})
    null, slope = fit.refit(fixed=NULL), logit.scores(b).sum(axis=0)
    assert_allclose(null.params["b"], b, atol=1e-6)
    assert (null.nparams, null.aic) == (1, pytest.approx(2 - 2 * logit.height(b)))
    assert_chi_squared(ml.lr_test(null, fit), 2 * (fit.loglik - logit.height(b)), 2)
    assert_chi_squared(fit.score_test(NULL), slope @ solve(logit.information(b), slope), 2)


def test_the_robust_score_test(logit):
    b = logit.newton({0: 0.0, 2: 0.2})
    influence = logit.scores(b) @ inv(logit.information(b))[:, [0, 2]]
    step = influence.sum(axis=0)
    statistic = step @ solve(influence.T @ influence, step)
    assert_chi_squared(logit.fit(cov="sandwich").score_test(NULL), statistic, 2)


@pytest.mark.parametrize("mu", [0, 4])
def test_the_score_test_of_a_normal_mean_near_and_far(fit_normal, sample, mu):
    """The observed information is indefinite far from the estimate, but a test is still wanted."""
    test = fit_normal(sample, cov="opg").score_test({"mu": mu})
    z = (sample - mu) / np.sqrt(np.mean((sample - mu) ** 2))
    scores = np.column_stack([z, z**2 - 1])
    assert_chi_squared(test, scores.sum(0) @ solve(scores.T @ scores, scores.sum(0)), 1)


@pytest.mark.parametrize("cov", ["hessian", "sandwich"])
def test_wald_tests_use_the_fits_covariance(logit, cov):
    fit, R = logit.fit(cov=cov), np.array([[1, 0, -1], [0, 1, 0]])
    gap = R @ fit.params["b"] - [0, 1]
    statistic = gap @ solve(R @ fit.cov @ R.T, gap)
    assert_chi_squared(fit.wald_test(lambda p: R @ p["b"] - np.array([0, 1])), statistic, 2)


def test_repeated_and_contradictory_restrictions(logit):
    fit = logit.fit()
    twice = fit.wald_test(lambda p: [p["b"][0], 2 * p["b"][0]])
    assert_chi_squared(twice, (fit.params["b"][0] / fit.se["b"][0]) ** 2, 1)
    with pytest.raises(ml.InputError, match="contradict"):
        fit.wald_test(lambda p: [p["b"][0], p["b"][0] - 1])


@pytest.mark.parametrize("mean", [0.5, -0.5])
def test_a_null_on_a_bound_has_half_the_pvalue(fit_normal, sample, mean):
    fit = fit_normal(x := sample - sample.mean() + mean, {"mu": ml.interval(1.0, 0, np.inf)})
    test, statistic = ml.lr_test(fit.refit({"mu": 0}), fit), 25 * np.log1p(mean**2 / x.var())
    assert_allclose(test.pvalue, stats.chi2.sf(statistic, 1) / 2 if mean > 0 else 1, rtol=1e-6)
    assert "bound" in str(test)


def test_a_null_written_as_its_own_model(logit):
    null = ml.fit(logit.loglik, {"b": np.zeros(2)}, (logit.X[:, :2], logit.y))
    statistic = 2 * (logit.height(logit.newton()) - logit.height(logit.newton({2: 0.0})))
    assert_chi_squared(ml.lr_test(null, logit.fit()), statistic, 1)
    with pytest.raises(ml.InputError, match="same data"):
        ml.lr_test(null, logit._replace(y=1 - logit.y).fit())


def test_a_null_without_groups_is_on_the_same_data(logit, rng):
    null, full = logit.fit().refit({"b[2]": 0}), logit.fit(group=rng.integers(20, size=200))
    statistic = 2 * (logit.height(logit.newton()) - logit.height(logit.newton({2: 0.0})))
    assert_chi_squared(ml.lr_test(null, full), statistic, 1)


def test_ratios_that_mean_nothing_are_refused(fit_normal, sample):
    fit = fit_normal(sample)
    null, poor = fit.refit({"mu": 0.3}), fit_normal(sample, {"mu": ml.interval(9.0, 5, 10)})
    for pair, words in [
        ((fit, null), "order"),
        ((null, fit_normal(sample + 1)), "same data"),
        ((null, poor), "negative"),
        ((null, fit_normal(sample, max_steps=1, on_failure="return")), "converged"),
    ]:
        with pytest.raises(ml.InputError, match=words):
            ml.lr_test(*pair)


def test_held_values_accumulate_and_follow_new_data(logit):
    other = logit.take(np.arange(200) // 2)
    fit = logit.fit().refit({"b[0]": 0}).refit({"b[2]": 0.2}, data=tuple(other))
    assert_allclose(fit.params["b"], other.newton({0: 0.0, 2: 0.2}), atol=1e-6)
    everything = fit.refit({"b": [0.0, 1.0, 0.2]})
    assert everything.nparams == 0
    assert_allclose(everything.loglik, other.height([0, 1, 0.2]))


def test_weights_do_not_carry_over_to_new_data(logit):
    with pytest.raises(ml.InputError, match="freq_weights"):
        logit.fit(freq_weights=np.ones(200)).refit(data=tuple(logit))


@pytest.mark.parametrize(
    "fixed", [{"sd": 1}, {"sigma": -1}, {"mu": np.nan}, {"mu": [1, 2]}], ids=str
)
def test_values_that_cannot_be_held(fit_normal, sample, fixed):
    with pytest.raises(ml.InputError, match=next(iter(fixed))):
        fit_normal(sample).refit(fixed)


def test_the_criteria_count_free_dimensions():
    fit = ml.Categorical().fit(np.arange(4).repeat([3, 1, 4, 12]))
    deviance = -2 * fit.loglik
    exact = deviance + np.array([6, 6 + 24 / 16, 3 * np.log(20)])
    assert_allclose([fit.aic, fit.aicc, fit.bic], exact)
