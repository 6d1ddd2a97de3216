"""Results keep their numbers when stored, and stored results keep opening."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose, assert_equal

import mlefit as ml

STORED = Path(__file__).with_name("stored")
NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
X = np.array([9, 9.5, 11])


def reopened(result):
    return pickle.loads(pickle.dumps(result))


@pytest.fixture(scope="module")
def fit():
    return ml.fit(lambda p, x: stats.norm.logpdf(x, p["mu"], p["sigma"]), NORMAL, X)


def test_a_fit_of_a_lambda_keeps_its_numbers(fit):
    copy = reopened(reopened(fit))
    assert copy.to_dict() == fit.to_dict()
    assert copy.summary() == fit.summary()
    assert_equal(copy.history, fit.history)
    assert_allclose(copy.derive(lambda p: 2 * p["mu"]).se, 2 * X.std() / np.sqrt(3), rtol=1e-6)
    null = fit.refit({"mu": 9})
    assert ml.lr_test(reopened(null), copy) == ml.lr_test(null, fit)


def test_what_needs_the_data_says_so(fit):
    copy = reopened(fit)
    for request in copy.refit, copy.bootstrap, lambda: copy.confint(method="profile"):
        with pytest.raises(ml.InputError, match="function and data"):
            request()


def test_a_stored_fit_of_a_family_gives_its_distribution_again():
    copy = reopened(ml.Normal().fit(X))
    assert_allclose(ml.Normal().at(copy.params).quantile(0.5), X.mean())


def test_an_error_keeps_its_fit(fit):
    with pytest.raises(ml.FitError) as caught:
        fit.refit(data=np.ones(3))
    assert reopened(caught.value).fit.status == "unbounded"


def test_a_null_on_a_bound_is_recognised_after_storing(rng):
    x = rng.negative_binomial(10, 0.7, 200).astype(float)
    null, full = ml.Poisson().fit(x), ml.NegativeBinomial().fit(x)
    stored = ml.lr_test(reopened(null), reopened(full))
    assert stored.pvalue == ml.lr_test(null, full).pvalue or "bound" in stored.note


# The stored files were written by version 0.1.0. Add files for a new format; never replace these.


def test_a_stored_fit_opens(fit):
    stored = pickle.loads((STORED / "fit-0.1.0.pickle").read_bytes())
    assert (stored.status, stored.nobs, stored.names) == ("converged", 3, ["mu", "sigma"])
    assert_allclose(list(stored.params.values()), [X.mean(), X.std()], rtol=1e-6)
    assert_allclose(stored.cov, np.diag([1, 0.5]) * X.var() / 3, atol=1e-6)
    assert "9.833" in stored.summary()
    assert_allclose(ml.compare({"then": stored, "now": fit}).weights, 0.5)


def test_stored_fits_open():
    stored = pickle.loads((STORED / "fits-0.1.0.pickle").read_bytes())
    for fits in stored, reopened(stored):
        assert (fits.keys, list(fits.status)) == (["a", "b"], ["converged", "unbounded"])
        assert list(fits.failures) == ["b"]
        assert_allclose(fits.params["mu"], [X.mean(), np.nan], rtol=1e-6)
        assert_allclose(fits.to_frame()["se(mu)"], [X.std() / np.sqrt(3), np.nan], rtol=1e-6)
        with pytest.raises(ml.InputError, match="function and data"):
            fits["a"]
