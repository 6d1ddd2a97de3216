"""Nesting, order and names."""

import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose

import mlefit as ml

X = np.array([9, 9.5, 11])


def test_nested_parameters_keep_their_structure_and_order():
    def loglik(p, x):
        return stats.norm.logpdf(x, p["z"]["mean"], p["a"][0]["sd"])

    params = {"z": {"mean": 0.0, "held": ml.fixed([1, 2])}, "a": [{"sd": ml.positive(1.0)}]}
    fit = ml.fit(loglik, params, X)
    assert fit.names == ["z.mean", "z.held[0]", "z.held[1]", "a[0].sd"]
    for nested in (fit.params, fit.se, fit.confint(), fit.history.params):
        assert list(nested) == ["z", "a"]
        assert list(nested["z"]) == ["mean", "held"]
    assert fit.params["z"]["mean"] == pytest.approx(X.mean())
    assert fit.params["a"][0]["sd"] == pytest.approx(X.std())
    assert_allclose(fit.cov, np.diag([1 / 3, 0, 0, 1 / 6]) * X.var(), atol=1e-6)


@pytest.mark.parametrize(
    ("start", "labels"),
    [
        ([0, 0], "0 1"),
        (ml.real([0, 0], names=["price", "quality"]), "price quality"),
        (ml.positive([1, 1], names=pd.Index(["u", "v"])), "u v"),
        (ml.interval([1, 1], 0, 9, names=[2020, 2021]), "2020 2021"),
        (ml.simplex([0.5, 0.5], names=("yes", "no")), "yes no"),
        (ml.ordered([0, 1], names=np.array(["low", "high"])), "low high"),
        (ml.fixed([0, 1], names={"a": 0, "b": 1}.keys()), "a b"),
        (np.zeros((2, 2)), "0,0 0,1 1,0 1,1"),
        (ml.real(np.zeros((2, 2)), names=[["a", "b"], ["x", "y"]]), "a,x a,y b,x b,y"),
        (ml.covariance(np.eye(2), names=["x", "y"]), "x,x x,y y,x y,y"),
        (ml.correlation(np.eye(2), names=["x", "y"]), "x,x x,y y,x y,y"),
    ],
)
def test_entry_names(start, labels):
    fit = ml.fit(lambda p: -((p["b"] - 0.5) ** 2), {"b": start})
    assert fit.names == [f"b[{label}]" for label in labels.split()]


def test_a_matrix_of_coefficients(rng):
    x, y = rng.normal(size=(50, 3)), rng.normal(size=(50, 2))
    fit = ml.fit(
        lambda p, d: stats.norm.logpdf(d[1], d[0] @ p["B"]), {"B": np.zeros((3, 2))}, (x, y)
    )
    assert_allclose(fit.params["B"], np.linalg.lstsq(x, y)[0])
    assert_allclose(fit.cov, np.kron(np.linalg.inv(x.T @ x), np.eye(2)), atol=1e-12)
    assert fit.confint()["B"].shape == (3, 2, 2)
    assert fit.nobs == 50


def test_a_model_without_covariates_has_an_empty_vector_of_them():
    def loglik(p, d):
        return stats.norm.logpdf(d[1], p["mu"] + d[0] @ p["beta"])

    fit = ml.fit(loglik, {"mu": 0.0, "beta": np.zeros(0)}, (np.zeros((3, 0)), X))
    assert fit.params["mu"] == pytest.approx(X.mean())
    assert fit.names == ["mu"]


@pytest.mark.parametrize("params", [{}, [0.0], np.zeros(2), None, {"empty": {}}])
def test_params_must_be_a_dict_of_start_values(params):
    with pytest.raises(ml.InputError, match="dict"):
        ml.fit(lambda p, x: x, params, X)


def test_too_many_parameters_are_refused_before_the_function_is_called():
    with pytest.raises(ml.InputError, match=r"beta.*10,001.*10,000"):
        ml.fit(lambda p, x: pytest.fail("called"), {"mu": 0.0, "beta": np.zeros(10_000)}, X)
