"""The bootstrap of rows, clusters and groups."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mlefit as ml

SKEWED = np.random.default_rng(2).exponential(size=25)


@pytest.fixture(scope="module")
def fit(fit_normal):
    return fit_normal(SKEWED)


@pytest.fixture(scope="module")
def replicates(fit):
    return fit.bootstrap(4000)


def test_resampled_means_have_the_exact_bootstrap_spread(replicates):
    assert replicates.converged.all()
    assert_allclose(replicates.params["mu"].std(), SKEWED.std() / 5, rtol=0.04)
    assert_allclose(replicates.se["mu"], replicates.params["sigma"] / 5, rtol=1e-5)
    assert_allclose(replicates[3].params["sigma"], replicates.params["sigma"][3], rtol=1e-6)


@pytest.mark.parametrize(("ours", "theirs"), [("bootstrap", "percentile"), ("bca", "BCa")])
def test_intervals_agree_with_scipy(fit, replicates, rng, ours, theirs):
    ends = fit.confint(0.9, ours, replications=replicates)
    variance = fit.derive(lambda p: p["sigma"] ** 2, 0.9, ours, replications=replicates)
    for name, statistic in ("mu", np.mean), ("sigma", np.std):
        exact = stats.bootstrap((SKEWED,), statistic, confidence_level=0.9, method=theirs, rng=rng)
        assert_allclose(ends[name], exact.confidence_interval, atol=0.2 * exact.standard_error)
    assert_allclose([variance.lower, variance.upper], ends["sigma"] ** 2, rtol=1e-3)
    assert_allclose(variance.se, np.std(replicates.params["sigma"] ** 2, ddof=1))


def test_a_seed_fixes_each_replicate_however_many_there_are(fit, replicates):
    assert_array_equal(fit.bootstrap(4000).params["mu"], replicates.params["mu"])
    assert_allclose(fit.bootstrap(50).params["mu"], replicates.params["mu"][:50], rtol=1e-9)
    assert not np.allclose(fit.bootstrap(50, seed=1).params["mu"], replicates.params["mu"][:50])


def test_counts_are_resampled_as_repeated_rows(fit_normal):
    means = fit_normal(SKEWED, freq_weights=np.full(25, 4)).bootstrap(4000).params["mu"]
    assert_allclose(means.std(), SKEWED.std() / 10, rtol=0.04)


@pytest.mark.parametrize("unit", ["cluster", "group"])
def test_clusters_and_groups_are_drawn_whole(fit_normal, unit):
    labels = np.arange(25) % 5
    x = labels + (np.arange(25) // 5 - 2.0)
    means = fit_normal(x, **{unit: labels}).bootstrap(4000).params["mu"]
    assert_allclose(5 * means, np.round(5 * means), atol=1e-5)
    assert_allclose(means.std(), labels.std() / np.sqrt(5), rtol=0.04)


def test_held_values_stay_held(fit):
    fits = fit.refit({"mu": 1.5}).bootstrap(50)
    assert (fits.params["mu"] == 1.5).all()
    assert_allclose(fits.params["sigma"].mean(), np.sqrt(np.mean((SKEWED - 1.5) ** 2)), rtol=0.1)


def test_failed_replicates_are_counted_and_reported(fit_normal):
    fit = fit_normal(np.where(np.arange(25) < 4, SKEWED, 1.0))
    fits = fit.bootstrap(200)
    failed = ~fits.converged
    assert 0 < failed.sum() == len(fits.failures) < 10
    assert np.isnan(fits.params["mu"][failed]).all()
    with pytest.warns(UserWarning, match=f"{failed.sum()} of 200"):
        fit.confint(method="bootstrap", replications=fits)
    with pytest.raises(ml.FitError, match="mislead"):
        fit_normal(np.append(np.ones(24), 2)).confint(method="bootstrap", replications=12)


def test_rows_that_depend_on_each_other_are_refused(fit_normal):
    lagged = ml.fit(lambda p, x: -((x - p["a"] * jnp.roll(x, 1)) ** 2), {"a": 0.0}, SKEWED)
    for fit in lagged, fit_normal(SKEWED, cov=ml.newey_west(2)):
        with pytest.raises(ml.InputError, match="bootstrap"):
            fit.bootstrap(10)


@pytest.mark.parametrize("replications", [0, -1, 2.5])
def test_a_mistaken_number_of_replications(fit, replications):
    with pytest.raises(ml.InputError, match="replications"):
        fit.bootstrap(replications)
