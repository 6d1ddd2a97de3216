"""Rows that are missing, absent or repeated."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import norm

import mlefit as ml

X = np.array([1.0, 2, 4, 8, 9])
COUNTS = np.array([3, 1, 0, 2, 5])
NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
GAPPED = [1, None, 4, None, 9]
GAPS = {
    "nan": np.array(GAPPED, float),
    "none": GAPPED,
    "masked": np.ma.array([1, 2, 4, 8, 9], mask=[0, 1, 0, 1, 0]),
    "pandas nullable": pd.Series(GAPPED, dtype="Int64"),
    "pandas objects": pd.Series([1, pd.NA, 4, np.nan, 9], dtype=object),
    "pandas categories": pd.Series(GAPPED, dtype="category"),
    "polars": pl.Series(GAPPED),
    "arrow": pa.array(GAPPED),
}
MIXING = {
    "lag": lambda p, x: normal(p, x[1:] - x[:-1]),
    "roll": lambda p, x: normal(p, x - jnp.roll(x, 1)),
    "mean": lambda p, x: normal(p, x - x.mean()),
    "cumsum": lambda p, x: normal(p, x.cumsum()),
    "trend": lambda p, x: normal(p, x - jnp.arange(len(x))),
}


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def assert_is_fit_to(fit, x):
    mu, sigma, n = np.mean(x), np.std(x), len(x)
    loglik = norm.logpdf(x, mu, sigma).sum()
    assert fit.params == pytest.approx({"mu": mu, "sigma": sigma})
    assert_allclose(list(fit.se.values()), sigma / np.sqrt([n, 2 * n]), rtol=1e-5)
    assert (fit.nobs, fit.loglik, fit.bic) == pytest.approx((n, loglik, 2 * np.log(n) - 2 * loglik))


@pytest.mark.parametrize("kind", GAPS)
def test_missing_entries_are_named_by_default(kind):
    with pytest.raises(ml.InputError, match=r"income.*rows 1 and 3.*missing='drop'"):
        ml.fit(lambda p, d: normal(p, d["income"]), NORMAL, {"income": GAPS[kind]})


@pytest.mark.parametrize("kind", GAPS)
def test_missing_entries_can_be_dropped(kind):
    fit = ml.fit(normal, NORMAL, GAPS[kind], missing="drop")
    assert_is_fit_to(fit, [1, 4, 9])
    assert fit.dropped == 2
    assert "2 rows dropped" in fit.summary()


@pytest.mark.parametrize("kind", GAPS)
def test_missing_entries_can_be_kept_for_a_function_that_masks_them(kind):
    def loglik(p, x):
        return jnp.where(jnp.isnan(x), 0.0, normal(p, x))

    fit = ml.fit(loglik, NORMAL, GAPS[kind], missing="keep")
    assert fit.params == pytest.approx({"mu": np.mean([1, 4, 9]), "sigma": np.std([1, 4, 9])})
    assert fit.derivatives == "autodiff"


def test_kept_gaps_that_are_not_masked_are_named():
    with pytest.raises(ml.InputError, match="rows 1 and 3"):
        ml.fit(normal, NORMAL, GAPS["nan"], missing="keep")


def test_only_the_columns_that_are_read_decide_what_is_dropped():
    frame = pd.DataFrame({"a": [np.nan, *X[1:]], "b": [0, 0, 0, 0, np.nan], "unread": np.nan})
    fit = ml.fit(lambda p, d: normal(p, d["a"] + d["b"]), NORMAL, frame, missing="drop")
    assert_is_fit_to(fit, X[1:4])


def test_an_index_column_with_gaps_is_still_an_index_once_they_are_dropped():
    frame = pd.DataFrame({"group": pd.array([0, 1, None, 1, 0], dtype="Int64"), "y": X})
    fit = ml.fit(
        lambda p, d: stats.norm.logpdf(d["y"], p["mu"][d["group"]]),
        {"mu": np.zeros(2)},
        frame,
        missing="drop",
    )
    assert_allclose(fit.params["mu"], [5, 5])


def test_rows_can_be_dropped_from_a_total():
    fit = ml.fit(lambda p, x: normal(p, x).sum(), NORMAL, GAPPED, missing="drop", nobs=3)
    assert_is_fit_to(fit, [1, 4, 9])


def test_dropping_every_row_is_refused():
    with pytest.raises(ml.InputError, match="empty"):
        ml.fit(normal, NORMAL, [np.nan, np.nan], missing="drop")


@pytest.mark.parametrize("form", [list, np.uint8, np.float32, pd.Series, pl.Series, pa.array])
def test_weights_equal_repeated_rows(form):
    assert_is_fit_to(ml.fit(normal, NORMAL, X, freq_weights=form(COUNTS)), X.repeat(COUNTS))


def test_weights_can_be_a_column_or_a_mask():
    frame = pd.DataFrame({"x": X, "count": COUNTS})
    fit = ml.fit(lambda p, d: normal(p, d["x"]), NORMAL, frame, freq_weights="count")
    assert_is_fit_to(fit, X.repeat(COUNTS))
    assert_is_fit_to(ml.fit(normal, NORMAL, X, freq_weights=X > 1), X[1:])


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_row_of_weight_zero_is_absent(value):
    fit = ml.fit(normal, NORMAL, np.where(COUNTS, X, value), freq_weights=COUNTS)
    assert_is_fit_to(fit, X.repeat(COUNTS))


def test_weights_follow_their_rows_when_others_are_dropped():
    fit = ml.fit(normal, NORMAL, GAPPED, freq_weights=[2, 7, 1, 7, 3], missing="drop")
    assert_is_fit_to(fit, [1, 1, 4, 9, 9, 9])


def test_uneven_weights_on_large_data(rng):
    x, counts = rng.normal(size=200_003), rng.poisson(1, 200_003)
    x[5], counts[5] = 3.0, 500_000
    assert_is_fit_to(ml.fit(normal, NORMAL, x, freq_weights=counts), x.repeat(counts))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([1, 1, -1, 1, 1], "negative.*row 2"),
        ([1, np.inf, 1, 1, 1], "infinite.*row 1"),
        ([1, 1, 1, np.nan, 1], "missing.*row 3"),
        ([1, 1, 1], r"\(3,\).*5 rows"),
        (np.ones((5, 1)), r"\(5, 1\)"),
        (list("abcde"), "text"),
        ("count", "no column 'count'"),
        (np.zeros(5), "empty"),
    ],
)
def test_bad_weights_are_refused(weights, words):
    with pytest.raises(ml.InputError, match=words):
        ml.fit(normal, NORMAL, X, freq_weights=weights)


@pytest.mark.parametrize(
    "loglik", [lambda p, x: normal(p, x).sum(), lambda p, x: (normal(p, x), -(p["mu"] ** 2))]
)
def test_weights_need_a_value_per_row(loglik):
    with pytest.raises(ml.InputError, match="per observation"):
        ml.fit(loglik, NORMAL, X, freq_weights=COUNTS)


@pytest.mark.parametrize("kind", MIXING)
def test_a_function_that_mixes_rows_refuses_weights_and_dropping(kind):
    rows = 4 if kind == "lag" else 5
    with pytest.raises(ml.InputError, match="other rows"):
        ml.fit(MIXING[kind], NORMAL, X, freq_weights=COUNTS[:rows])
    with pytest.raises(ml.InputError, match="other rows"):
        ml.fit(MIXING[kind], NORMAL, GAPPED, missing="drop")


def test_a_function_that_counts_rows_refuses_weights():
    with pytest.raises(ml.InputError, match="how many"):
        ml.fit(lambda p, x: normal(p, x) / len(x), NORMAL, X, freq_weights=COUNTS)
