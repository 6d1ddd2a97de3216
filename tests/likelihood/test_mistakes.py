"""Mistakes in the function are refused, with what to write instead."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats
from scipy.stats import norm

import mlefit as ml

X = np.array([9, 9.5, 11, 8])
MISTAKES = {
    "numpy": (lambda p, x: np.log(p["mu"]) * x, "jnp.log for np.log"),
    "scipy": (lambda p, x: norm.logpdf(x, p["mu"]), "jax.scipy"),
    "math": (lambda p, x: math.log(p["mu"]) * x, "jnp.log for math.log"),
    "float": (lambda p, x: float(p["mu"]) * x, r"float\(\)"),
    "if": (lambda p, x: x if p["mu"] > 0 else -x, "jnp.where"),
    "max": (lambda p, x: max(p["mu"], 0) * x, "jnp.maximum"),
    "boolean mask": (lambda p, x: x[x > 9] * p["mu"], "jnp.where"),
    "range": (lambda p, x: sum(range(x[0].astype(int))) * p["mu"], "jnp.arange"),
    "misspelt parameter": (lambda p, x: p["mean"] * x, "'mean'.*'mu'"),
    "no return": (lambda p, x: None, "must return"),
    "dict": (lambda p, x: {"loglik": x * p["mu"]}, "must return"),
    "complex": (lambda p, x: 1j * x * p["mu"], "real numbers"),
    "no data argument": (lambda p: p["mu"], "argument"),
    "not a function": (3.0, "must be a function"),
}


def by_level(p, d):
    return stats.norm.logpdf(d["y"], p["mu"][d["level"]])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_function_that_cannot_be_traced(mistake):
    loglik, advice = MISTAKES[mistake]
    with pytest.raises(ml.InputError, match=advice):
        ml.fit(loglik, {"mu": 1.0}, X)


def test_an_input_error_is_a_value_error():
    assert issubclass(ml.InputError, ValueError)


@pytest.mark.parametrize("finish", [jnp.asarray, jnp.sum])
@pytest.mark.parametrize("n", [4, 1_000_000])
def test_a_column_broadcast_against_a_vector(finish, n):
    def loglik(p, d):
        return finish(stats.norm.logpdf(d["y"], p["b"] * d["x"]))

    with pytest.raises(ml.InputError, match=rf"\({n}, {n}\).*'y'.*ravel"):
        ml.fit(loglik, {"b": 0.0}, {"y": np.ones((n, 1)), "x": np.ones(n)})


def test_coefficients_given_as_a_column(rng):
    data = rng.normal(size=(9, 2)), rng.normal(size=9)
    with pytest.raises(ml.InputError, match=r"\(9, 9\)"):
        ml.fit(lambda p, d: stats.norm.logpdf(d[1], d[0] @ p["b"]), {"b": np.zeros((2, 1))}, data)


@pytest.mark.parametrize(("n", "index"), [(4, 2), (4, -3), (4, -1), (300_007, 2)])
def test_an_index_out_of_range(n, index):
    level = np.arange(n) % 2
    level[-1] = index
    with pytest.raises(ml.InputError, match=rf"index {index} .*length 2.*'level'.*row {n - 1}"):
        ml.fit(by_level, {"mu": np.zeros(2)}, pd.DataFrame({"y": 1.0, "level": level}))


def test_the_code_of_a_missing_category_is_no_index():
    level = pd.Series(["a", "b", None, "b"], dtype="category").cat.codes
    data, start = pd.DataFrame({"y": [1.0, 2, 6, 4], "level": level}), {"mu": np.zeros(2)}
    with pytest.raises(ml.InputError, match=r"index -1 .*row 2.*missing category"):
        ml.fit(by_level, start, data)
    assert list(ml.fit_many(by_level, start, [data, data.abs()]).failures) == [0]
    meant = ml.fit(lambda p, d: by_level(p, d | {"level": d["level"] % 2}), start, data)
    assert meant.params["mu"] == pytest.approx([1, 4])
    masked = ml.fit(lambda p, d: jnp.where(d["level"] >= 0, by_level(p, d), 0.0), start, data)
    assert masked.params["mu"] == pytest.approx([1, 3])


@pytest.mark.parametrize(
    "mean",
    [
        lambda mu, level: mu[2] + mu[0] * level,
        lambda mu, level: jnp.take(mu, level),
        lambda mu, level: jax.vmap(lambda i: mu[i])(level),
        lambda mu, level: jax.lax.map(lambda i: mu[i], level),
        lambda mu, level: mu[np.array([1, 2, 1, 2])],
    ],
    ids=["constant", "take", "vmap", "loop", "closure"],
)
def test_levels_that_count_from_one(mean):
    data = X, np.array([1, 2, 1, 2])
    with pytest.raises(ml.InputError, match=r"(?i)index.*2"):
        ml.fit(lambda p, d: stats.norm.logpdf(d[0], mean(p["mu"], d[1])), {"mu": np.ones(2)}, data)


def test_floats_used_as_indices():
    with pytest.raises(ml.InputError, match="integer"):
        ml.fit(by_level, {"mu": np.zeros(2)}, {"y": X, "level": [0.0, 1.0, 0.0, 1.0]})


def test_rows_that_no_parameter_makes_possible_are_named():
    def loglik(p, x):
        return stats.expon.logpdf(x, scale=p["mean"])

    with pytest.raises(ml.InputError, match="rows 2 and 4"):
        ml.fit(loglik, {"mean": ml.positive(1.0)}, [np.nan, 1, -2, 3, -4], missing="drop")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("tol", 0),
        ("tol", "tight"),
        ("max_steps", -1),
        ("max_steps", 2.5),
        ("seed", "a"),
        ("nobs", -3),
        ("nobs", "n"),
        ("missing", "omit"),
        ("on_failure", "warn"),
        ("optimizer", "adam"),
        ("progress", "yes"),
    ],
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(ml.InputError, match=option):
        ml.fit(lambda p, x: stats.norm.logpdf(x, p["mu"]), {"mu": 0.0}, X, **{option: value})
