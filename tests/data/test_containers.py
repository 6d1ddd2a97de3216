"""Every container and type of data gives the answer of clean float64 arrays."""

import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose, assert_array_equal

import mlefit as ml

X = np.array([1.0, 2, 3, 5, 8, 13, 100, 120])
Y = np.array([2.0, 1, 7, 3, 9, 20, 90, 127])
NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}
LINE = {"a": 0.0, "b": 0.0}
UNUSED = {"name": list("abcdefgh"), "gaps": [np.nan] * 8, "day": np.arange(8).astype("M8[D]")}


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def line(p, d):
    return stats.norm.logpdf(d["y"], p["a"] + p["b"] * d["x"])


def assert_least_squares(fit, x=X, y=Y):
    assert_allclose([fit.params["b"], fit.params["a"]], np.polyfit(x, y, 1), rtol=1e-9)
    assert fit.nobs == len(x)


VECTORS = {
    "list": list(X),
    "list of ints": [int(x) for x in X],
    "tuple": tuple(X),
    "decimals": [Decimal(x) for x in X],
    "strided": np.repeat(X, 2)[::2],
    "reversed": X[::-1],
    "column": X[:, None],
    "masked": np.ma.array(X, mask=False),
    **{
        kind: X.astype(kind)
        for kind in ["int8", "uint8", "uint64", "float16", "float32", ">f8", "O"]
    },
    **{
        f"pandas {kind}": pd.Series(X).astype(kind)
        for kind in ["float64", "Int8", "Float32", "object", "category", "int64[pyarrow]", "Sparse"]
    },
    "pandas index": pd.Index(X),
    "pandas array": pd.array(X, dtype="Float64"),
    "pandas categorical": pd.Categorical(X),
    "polars": pl.Series(X),
    "polars UInt8": pl.Series(X).cast(pl.UInt8),
    "polars Decimal": pl.Series(X).cast(pl.Decimal(10, 2)),
    "arrow": pa.array(X),
    "arrow chunks": pa.chunked_array([X[:3], X[3:]]),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_a_vector(kind):
    fit = ml.fit(normal, NORMAL, VECTORS[kind])
    assert fit.params == pytest.approx({"mu": X.mean(), "sigma": X.std()}, rel=1e-9)
    assert fit.nobs == 8


def test_a_jax_array():
    assert ml.fit(normal, NORMAL, jnp.asarray(X)).params["sigma"] == pytest.approx(
        X.std(), rel=1e-9
    )


TABLES = {
    "dict": {"x": X, "y": Y, **UNUSED},
    "dict of lists": {"x": list(X), "y": list(Y)},
    "dict of series": {"x": pd.Series(X), "y": pl.Series(Y)},
    "records": np.rec.fromarrays([X, Y], names="x,y"),
    "pandas": pd.DataFrame({"x": X, "y": Y, **UNUSED, 7: [[1]] * 8}),
    "pandas nullable": pd.DataFrame({"x": X, "y": Y, **UNUSED}).convert_dtypes(),
    "pandas objects": pd.DataFrame({"x": X, "y": Y, **UNUSED}).astype(object),
    "pandas shuffled": pd.DataFrame({"x": X, "y": Y}).sample(frac=1, random_state=0),
    "pandas repeated index": pd.DataFrame({"x": X, "y": Y}, index=[0, 1] * 4),
    "pandas unused categories": pd.DataFrame({"x": X, "y": Y, "bin": pd.cut(X, 2)}),
    "polars": pl.DataFrame({"x": X, "y": Y, **UNUSED, "none": None, "lists": [[1], []] * 4}),
    "arrow": pa.table({"x": X, "y": Y, **UNUSED}),
    "arrow batch": pa.record_batch({"x": X, "y": Y}),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_whose_other_columns_are_ignored(kind):
    assert_least_squares(ml.fit(line, LINE, TABLES[kind]))


def test_tuples_and_nested_containers_keep_their_form():
    pair = namedtuple("Pair", "x y")(X, Y)
    assert_least_squares(ml.fit(lambda p, d: line(p, {"x": d[0], "y": d[1]}), LINE, (X, Y)))
    assert_least_squares(ml.fit(lambda p, d: line(p, d._asdict()), LINE, pair))
    assert_least_squares(ml.fit(lambda p, d: line(p, d["in"][0]), LINE, {"in": [pair._asdict()]}))


def test_series_that_pandas_would_align_differently_are_refused():
    data = {"x": pd.Series(X), "y": pd.Series(Y).sample(frac=1, random_state=0)}
    with pytest.raises(ml.InputError, match="index"):
        ml.fit(line, LINE, data)


def test_the_function_sees_wide_types():
    seen = {}

    def loglik(p, d):
        seen.update({name: column.dtype for name, column in d.items()})
        return line(p, d)

    ml.fit(loglik, LINE, {"x": X.astype("float32"), "y": Y.astype("uint8"), "flag": X > 4})
    assert seen == {"x": np.float64, "y": np.int64, "flag": bool}


def test_small_integers_do_not_overflow():
    data = {"x": X.astype("int8"), "y": Y}
    assert_least_squares(ml.fit(lambda p, d: line(p, d | {"x": d["x"] ** 2}), LINE, data), X**2)


@pytest.mark.parametrize("y", [X > 10, pd.Series(X > 10, dtype="boolean"), pl.Series(X > 10)])
def test_booleans_count_as_zero_and_one(y):
    fit = ml.fit(
        lambda p, y: y * jnp.log(p["p"]) + (1 - y) * jnp.log1p(-p["p"]),
        {"p": ml.interval(0.5, 0, 1)},
        y,
    )
    assert fit.params["p"] == pytest.approx(3 / 8, rel=1e-10)
    assert fit.se["p"] == pytest.approx(np.sqrt(3 / 8 * 5 / 8 / 8))


def test_the_users_arrays_are_never_changed():
    x, weights, start = np.r_[X, np.nan], np.arange(9.0), np.array(0.0)
    params = {"mu": start, "sigma": ml.positive(1.0)}
    ml.fit(normal, params, x, freq_weights=weights, missing="drop")
    assert_array_equal(x, np.r_[X, np.nan])
    assert_array_equal(weights, np.arange(9))
    assert params["mu"] is start
    assert start == 0
    assert all(array.flags.writeable for array in (x, weights, start))


def test_float64_is_used_in_any_thread_and_stays_local():
    samples = [1 + 1e-9 * X * k for k in (1, 2, 3)]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda x: ml.fit(normal, NORMAL, x), samples))
    for fit, x in zip(fits, samples, strict=True):
        assert fit.params["sigma"] == pytest.approx(x.std(), rel=1e-6, abs=0)
    assert not jax.config.jax_enable_x64
    assert jnp.ones(1).dtype == np.float32


def test_importing_and_fitting_change_no_global_setting():
    script = """
import jax, numpy, optax
before = dict(jax.config.values), numpy.geterr()
import mlefit as ml
assert not jax.live_arrays()
ml.fit(lambda p, x: -((x - p["mu"]) ** 2), {"mu": 0.0}, [1, 2])
assert before[0].items() <= jax.config.values.items() and before[1] == numpy.geterr()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([], "empty"),
        (np.zeros((0, 3)), "empty"),
        (pd.Series([], dtype=float), "empty"),
        (["1.5", "2"], "text"),
        ("data.csv", "text"),
        (pd.Series([1, "n/a", 3]), "text in row 1"),
        (pd.Series(["a", "b"], dtype="category"), "text"),
        (pl.Series(["a", "b"]), "text"),
        (UNUSED["day"], "datetime"),
        (X * 1j, "complex"),
        (pl.LazyFrame({"x": X}), "Collect"),
        (iter(X), "ml.stream"),
    ],
)
def test_data_that_is_not_numbers_is_refused(data, words):
    with pytest.raises(ml.InputError, match=words):
        ml.fit(normal, NORMAL, data)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"x": UNUSED["name"], "y": Y}, "'x'.*text"),
        ({"x": UNUSED["day"], "y": Y}, "'x'.*date"),
        ({"X": X, "y": Y}, "no column 'x'.*'X'"),
        ({"x": X[:0], "y": Y[:0]}, "empty"),
    ],
)
def test_a_bad_column_is_named(table, columns, words):
    with pytest.raises(ml.InputError, match=words):
        ml.fit(line, LINE, table(columns))


def test_a_column_name_that_occurs_twice_is_refused():
    with pytest.raises(ml.InputError, match="'x'"):
        ml.fit(line, LINE, pd.DataFrame(np.c_[X, X + 1, Y], columns=["x", "x", "y"]))


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(ml.InputError, match=r"7.*8|8.*7"):
        ml.fit(line, LINE, {"x": X[:7], "y": Y})


def test_the_length_of_a_frame_is_never_taken_for_its_number_of_columns():
    def loglik(p, d):
        return len(d) * jnp.log(p["rate"]) - p["rate"] * d["x"].sum()

    with suppress(ml.InputError):
        fit = ml.fit(loglik, {"rate": ml.positive(1.0)}, pd.DataFrame({"x": X, "y": Y}))
        assert fit.params["rate"] == pytest.approx(1 / X.mean())


def test_data_that_the_function_already_holds():
    for loglik in (partial(normal, x=X), lambda p, x=X: normal(p, x)):
        assert ml.fit(loglik, NORMAL).params["mu"] == pytest.approx(X.mean())
