"""A fit's numbers, its summary and its comparison with analytic values."""

import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import norm

import mlefit as ml

X = np.array([9, 9.5, 11])
NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
EXACT = {"mu": X.mean(), "sigma": X.std()}
SE = X.std() / np.sqrt([3, 6])


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def row(fit, name):
    """The cells after a name in the summary."""
    return next(line.split()[1:] for line in fit.summary().splitlines() if line.startswith(name))


@pytest.fixture(scope="module")
def fit():
    return ml.fit(normal, NORMAL, X)


def test_the_numbers(fit):
    loglik = norm.logpdf(X, X.mean(), X.std()).sum()
    assert (fit.status, fit.converged, fit.nobs, fit.nparams) == ("converged", True, 3, 2)
    assert_allclose(
        [fit.loglik, fit.aic, fit.bic], [loglik, 4 - 2 * loglik, np.log(9) - 2 * loglik]
    )
    assert_allclose(fit.cov, np.diag(SE**2), atol=1e-6)
    for value in (fit.params["mu"], fit.se["mu"], fit.loglik, fit.aic, fit.bic):
        assert type(value) is np.float64


def test_the_history_climbs_from_the_start(fit):
    path = fit.history.params
    assert (path["mu"][0], path["sigma"][0]) == (0, 1)
    assert_allclose(fit.history.loglik, norm.logpdf(X[:, None], path["mu"], path["sigma"]).sum(0))
    assert len(fit.history.loglik) == fit.steps + 1
    assert (np.diff(fit.history.loglik) > -1e-12).all()


def test_a_fit_is_immutable():
    fit = ml.fit(normal, NORMAL | {"mu": [0.0]}, X)
    with pytest.raises(AttributeError):
        fit.loglik = 0
    for array in (fit.params["mu"], fit.se["mu"], fit.cov, fit.history.loglik):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    fit.params["sigma"] = 0
    assert fit.params["sigma"] == pytest.approx(X.std())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))])
def test_a_fit_can_be_copied_and_saved(fit, clone):
    assert clone(fit).params == pytest.approx(EXACT)
    assert clone(fit).summary() == fit.summary()


def test_wald_intervals_are_clipped_to_the_bounds(fit):
    assert_allclose(fit.confint()["mu"], norm.interval(0.95, X.mean(), SE[0]), rtol=1e-6)
    assert_allclose(fit.confint(0.99)["sigma"], [0, norm.ppf(0.995, X.std(), SE[1])], rtol=1e-6)
    with pytest.raises(ml.InputError, match="level"):
        fit.confint(95)


def test_the_summary(fit):
    assert fit.summary().splitlines()[:4] == [
        f"Maximum likelihood: converged in {fit.steps} steps",
        "3 observations, 2 free parameters",
        "loglik -3.77   AIC 11.5   BIC 9.7",
        "Standard errors: observed information; 95% Wald intervals",
    ]
    assert row(fit, "mu") == ["9.833", "0.491", "8.872", "10.795"]
    assert str(fit) == repr(fit) == fit.summary()


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-12), (0, 1e-4), (0, 1e5), (0, 1e12), (1e9, 1)])
def test_the_summary_resolves_a_tenth_of_a_standard_error_in_any_units(shift, unit):
    cells = row(ml.fit(normal, NORMAL, shift + unit * X), "mu")
    shown = (np.array(cells[:2], float) - [shift, 0]) / unit
    assert_allclose(shown, [X.mean(), SE[0]], atol=SE[0] / 10)


def test_the_summary_marks_entries_without_an_error():
    held = ml.fit(normal, NORMAL | {"mu": ml.fixed(10.0)}, X)
    bounded = ml.fit(normal, NORMAL | {"mu": ml.interval(0.0, -1, 9)}, X)
    assert row(held, "mu") == ["10", "held"]
    assert row(bounded, "mu") == ["9", "on", "a", "bound"]


def test_the_summary_of_a_failure_says_so():
    failed = ml.fit(normal, NORMAL, [1.0, 1.0], on_failure="return")
    assert "FAILED (unbounded)" in failed.summary()
    assert failed.message in " ".join(failed.summary().split())
    assert not failed.verify({"mu": 1.0}).ok


def test_html_escapes_names():
    name = "<b>R&D</b>"
    fit = ml.fit(normal, NORMAL | {"mu": ml.positive([1.0], names=[name])}, -X)
    for report in (fit, fit.summary(), fit.verify({"mu": 0})):
        page = ElementTree.fromstring(report._repr_html_().replace("<br>", "<br/>"))
        assert f"mu[{name}]" in [cell.text.strip() for cell in page.iter("td")]
        assert not list(page.iter("b"))


@pytest.mark.parametrize(("error", "ok"), [(0, True), (0.009, True), (0.011, False), (-5, False)])
def test_verify_allows_a_hundredth_of_a_standard_error(fit, error, ok):
    check = fit.verify(EXACT | {"mu": X.mean() + error * SE[0]})
    assert check.ok is ok
    assert check.max_error_in_se == pytest.approx(abs(error), rel=1e-5, abs=1e-6)
    assert ("NOT" in str(check)) is not ok


def test_verify_by_label_and_on_a_bound():
    fit = ml.fit(normal, NORMAL | {"mu": ml.positive([1.0], names=["a"])}, -X)
    assert fit.verify({"mu[a]": 0, "sigma": np.sqrt(np.mean(X**2))}).ok
    assert not fit.verify({"mu[a]": 0.1}).ok


def test_verify_never_passes_nan(fit):
    assert not fit.verify({"mu": np.nan}).ok


@pytest.mark.parametrize(
    ("exact", "words"), [({}, "at least one"), ({"mean": 1}, "'mean'"), ({"mu": [1, 2]}, "shape")]
)
def test_verify_refuses_values_that_fit_no_parameter(fit, exact, words):
    with pytest.raises(ml.InputError, match=words):
        fit.verify(exact)
