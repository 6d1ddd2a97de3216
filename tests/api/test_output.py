"""Frames, plain values and tables."""

import json

import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import norm

import mlefit as ml

X = np.random.default_rng(1).normal(0.3, 2, 25)
AWKWARD = ["<script>&", "a_b|50%$\\"]


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


@pytest.fixture(scope="module")
def fit():
    return ml.fit(normal, {"mu": 0.0, "sigma": ml.positive(1.0)}, X)


@pytest.fixture(scope="module")
def awkward():
    params = {"m": ml.real(np.ones(2), names=AWKWARD)}
    return ml.fit(lambda p, x: -((x - p["m"]) ** 2) / 2, params, np.array([3.0, 4.0]))


def test_pvalues_appear_only_on_request(fit):
    assert list(fit.to_frame()) == ["estimate", "se", "lower", "upper"]
    assert "pvalue" not in fit.summary()
    assert "pvalue" in fit.summary(pvalues=True)
    mu, se = X.mean(), X.std() / 5
    exact = [mu, se, *norm.interval(0.9, mu, se), mu / se, 2 * norm.sf(abs(mu) / se)]
    assert_allclose(fit.to_frame(0.9, pvalues=True).loc["mu"], exact, rtol=1e-5)


def test_a_dict_is_strict_json_even_with_missing_and_infinite_values(rng):
    fit = ml.StudentT().fit(rng.uniform(size=200))
    plain = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert (float(plain["params"]["df"]), plain["se"]["df"]) == (np.inf, None)
    assert (plain["status"], plain["loglik"], plain["nobs"]) == ("boundary", fit.loglik, 200)


def test_a_table_aligns_the_parameters_of_different_models(fit, awkward):
    text = ml.table({"full": fit, "null": fit.refit({"mu": 0}), "other": awkward}).text()
    lines = [line.split() for line in text.splitlines()]
    assert lines[0] == ["full", "null", "other"]
    assert lines[1:3] == [["mu", f"{X.mean():.3f}", "0"], [f"({X.std() / 5:.3f})", "(held)"]]
    assert ["observations", "25", "25", "2"] in lines


def test_names_are_escaped(awkward):
    table = ml.table({"<b>_1": awkward})
    for html in table.html(), awkward._repr_html_(), ml.compare({"<b>": awkward})._repr_html_():
        assert "<script>" not in html
        assert "<b>" not in html
    assert "&lt;script&gt;&amp;" in table.html()
    assert r"a\_b\textbar{}50\%\$\textbackslash{}" in table.latex()
    assert r"\textless{}b\textgreater{}\_1" in table.latex()
    assert r"a\_b\|50%\$\\" in table.markdown()
    assert "<script>" not in table.markdown()
    assert all(f"m[{name}]" in table.text() for name in AWKWARD)
    assert list(awkward.to_frame().index) == [f"m[{name}]" for name in AWKWARD]


@pytest.mark.parametrize("function", [ml.table, ml.compare])
def test_fits_must_come_by_name(fit, function):
    for mistake in [fit], {}, {"a": 1.0}:
        with pytest.raises(ml.InputError, match="by name"):
            function(mistake)
