"""Rankings, residuals, goodness of fit and the parametric bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mlefit as ml

N = 200


def test_a_ranking_has_the_criteria_and_weights_of_scipys_fits(rng):
    x = rng.gamma(9, 2, N)
    fits = {
        "norm": ml.Normal().fit(x),
        "expon": ml.Exponential().fit(x),
        "gamma": ml.Gamma().fit(x),
    }
    heights = {
        "norm": stats.norm.logpdf(x, x.mean(), x.std()).sum(),
        "expon": stats.expon.logpdf(x, 0, x.mean()).sum(),
        "gamma": stats.gamma.logpdf(x, *stats.gamma.fit(x, floc=0)).sum(),
    }
    for by, penalty in ("aic", 2), ("bic", np.log(N)):
        ranking = ml.compare(fits, by=by)
        assert ranking.names == ["gamma", "norm", "expon"]
        values = penalty * np.array([2, 2, 1]) - [2 * heights[name] for name in ranking.names]
        relative = np.exp((values[0] - values) / 2)
        assert_allclose(ranking.values, values)
        assert_allclose(ranking.weights, relative / relative.sum(), rtol=1e-6)
        assert list(ranking.to_frame().index) == ranking.names


def test_a_ranking_refuses_different_data(rng):
    x = rng.gamma(9, 2, N)
    fit = ml.Normal().fit(x)
    ml.compare({"a": fit, "shuffled": ml.Gamma().fit(x[::-1])})
    for other in np.log(x), x[1:], np.append(x[1:], x[0] + 1e-3):
        with pytest.raises(ml.InputError, match="same data"):
            ml.compare({"a": fit, "b": ml.Normal().fit(other)})


def test_a_ranking_refuses_the_same_times_with_and_without_censoring(rng):
    x = np.minimum(rng.gamma(2, 3, N), 8)
    with pytest.raises(ml.InputError, match="same data"):
        ml.compare({"exact": ml.Gamma().fit(x), "censored": ml.Gamma().fit(x, event=x < 8)})


def test_residuals_of_a_normal_are_standard_scores(rng):
    x = np.append(rng.normal(size=N - 1), 60)
    assert_allclose(ml.Normal().fit(x).residuals(), stats.zscore(x), atol=1e-6)


def test_residuals_of_counts_and_censored_rows_lie_in_their_ranges(rng):
    fit = ml.Poisson().fit(k := rng.poisson(3, N).astype(float))
    u = stats.norm.cdf(fit.residuals())
    assert ((stats.poisson.cdf(k - 1, k.mean()) < u) & (u < stats.poisson.cdf(k, k.mean()))).all()
    assert_array_equal(fit.residuals(seed=1), fit.residuals(seed=1))

    x = np.minimum(rng.gamma(2, 3, N), 8)
    fit = ml.Gamma().fit(x, event=x < 8)
    u = stats.norm.cdf(fit.residuals())
    below = stats.gamma.cdf(x, fit.params["shape"], scale=fit.params["scale"])
    assert_allclose(u[x < 8], below[x < 8])
    assert (u > below)[x == 8].all()
    with pytest.raises(ml.InputError, match="censored"):
        fit.goodness_of_fit()


def test_pvalues_allow_for_the_estimated_parameters(rng):
    x = rng.standard_t(15, N)
    ours, z = ml.Normal().fit(x).goodness_of_fit(1000), np.sort(stats.zscore(x))
    logs = stats.norm.logcdf(z) + stats.norm.logsf(z[::-1])
    assert_allclose(ours.ks.statistic, stats.kstest(z, "norm").statistic, rtol=1e-6)
    assert_allclose(ours.ad.statistic, -N - np.mean(np.arange(1, 2 * N, 2) * logs), rtol=1e-6)
    for name in "ks", "ad":
        theirs = stats.goodness_of_fit(stats.norm, x, statistic=name, n_mc_samples=2000, rng=rng)
        assert_allclose(getattr(ours, name).pvalue, theirs.pvalue, atol=0.07)
    assert ours.failed == 0
    assert ml.Normal().fit(np.exp(x)).goodness_of_fit(1000).ad.pvalue == 1 / 1001


def test_the_parametric_bootstrap_of_a_normal_has_its_sampling_laws(rng):
    fit = ml.Normal().fit(x := rng.exponential(size=N))
    fits = fit.bootstrap(1000, parametric=True)
    assert stats.kstest((fits.params["mu"] - x.mean()) / stats.sem(x), "norm").pvalue > 0.01
    assert stats.kstest(N * fits.params["sigma"] ** 2 / x.var(), "chi2", (N - 1,)).pvalue > 0.01
    assert_allclose(fits[7].params["mu"], fits.params["mu"][7], rtol=1e-6)
    assert_array_equal(fit.bootstrap(1000, parametric=True).loglik, fits.loglik)


def test_a_mixture_s_replicates_keep_their_components_and_never_a_spike(rng):
    x = np.append(rng.normal(0, 1, 60), [6.0, 6.01, 6.02, 7.5, 8.5])
    fits = ml.Mixture(ml.Normal(), ml.Normal()).fit(x).bootstrap(30)
    small = fits.params["components"][1]
    assert np.nanmin(small["mu"]) > 2
    assert any("collapsed onto" in message for message in fits.failures.values())
