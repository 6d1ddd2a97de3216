"""The quick path for many rows: its shortcuts change no answer, and it covers common idioms."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy import special, stats
from scipy import special as exact
from scipy.optimize import brentq

import mlefit as ml
from mlefit._data.blocks import Blocking, Blocks
from mlefit._data.columns import from_array
from mlefit._special.gamma import betaln, digamma
from mlefit._special.tails import log_normal_cdf_slope


def as_stream(data):
    """A stream refuses rows that are not proven independent, so a fit to it shows the proof."""
    return ml.stream(lambda: [data])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 1500), st.integers(0, 7), st.sampled_from([(), (3,), (4,)]), st.booleans())
def test_blocks_hold_each_row_once_however_the_array_is_aligned(n, shift, row, as_integers):
    size = n * int(np.prod(row))
    values = np.arange(size + shift, dtype=np.int32 if as_integers else float)[shift:].reshape(
        n, *row
    )
    column = from_array("x", values)
    vars(column)["values"] = values  # a small array would be copied

    def rows(columns, count):
        flat, skip = columns[0]
        assert flat.ctypes.data % 64 == 0
        assert skip + -(-count // 16) * 16 * size // n <= flat.size == 128 * size // n
        return flat[skip : skip + count * size // n].copy()

    blocks = Blocks([column], n, Blocking(16, 128))
    np.testing.assert_array_equal(np.concatenate(list(blocks._results(rows))), values.ravel())


@pytest.mark.parametrize("arange", [jnp.arange, np.arange])
def test_indexing_by_row_number(rng, arange, assert_agrees_with_jax):
    def loglik(p, d):
        return jax.nn.log_softmax(d["x"][:, None] * p["slope"] * np.arange(3))[
            arange(len(d["y"])), d["y"]
        ]

    data = {"x": rng.normal(size=700), "y": rng.integers(3, size=700)}
    assert_agrees_with_jax(ml.fit(loglik, {"slope": 0.0}, as_stream(data)), loglik, data)
    with pytest.raises(ml.InputError, match="index 3 is out of range"):
        ml.fit(loglik, {"slope": 0.0}, data | {"y": data["y"] + 1})


def test_other_row_numbers_still_mix_rows(rng, assert_agrees_with_jax):
    def loglik(p, d):
        logs = jax.nn.log_softmax(d["x"][:, None] * p["slope"] * np.arange(3))
        return logs[np.arange(len(d["y"]))[::-1], d["y"]]

    data = {"x": rng.normal(size=700), "y": rng.integers(3, size=700)}
    assert_agrees_with_jax(ml.fit(loglik, {"slope": 0.0}, data), loglik, data)


def test_jax_s_special_functions_keep_rows_apart(rng, assert_agrees_with_jax):
    def loglik(p, x):
        bent = (
            stats.norm.cdf(x) + special.ndtri(jax.nn.sigmoid(x)) + stats.cauchy.cdf(x) + jnp.sinh(x)
        )
        return stats.norm.logcdf(x - p["a"]) + stats.norm.logcdf(p["a"] - bent)

    x = rng.normal(size=700)
    assert_agrees_with_jax(ml.fit(loglik, {"a": 0.0}, as_stream(x)), loglik, x)


def test_gamma_functions_of_negative_numbers_leave_the_shortcut(rng, assert_agrees_with_jax):
    def loglik(p, x):
        return -special.gammaln(p["a"] + x) - 20 * (p["a"] + 1.5) ** 2

    x = rng.uniform(-0.1, 0.1, 100)
    assert_agrees_with_jax(ml.fit(loglik, {"a": -1.5}, x), loglik, x)


def test_the_stand_ins_for_digamma_and_betaln():
    a, b = np.geomspace(1e-6, 1e9, 46), np.array([[1e-3], [0.5], [7.0], [-2.3]])
    with jax.enable_x64(True):
        values, slopes = jax.jit(lambda a: jax.jvp(digamma, (a,), (0 * a + 1,)))(a)
        betas = jax.jit(betaln)(a[:25], b)
    np.testing.assert_allclose(values, exact.digamma(a), rtol=1e-12)
    np.testing.assert_allclose(slopes, exact.polygamma(1, a), rtol=1e-12)
    np.testing.assert_allclose(betas, exact.betaln(a[:25], b), rtol=1e-11, atol=1e-12)


def test_the_slope_of_the_log_normal_cdf():
    z = np.array([-300, -37, -20, -3, 0, 1e-9, 2, 9, 30])
    with jax.enable_x64(True):
        slopes, bends = jax.jit(lambda z: jax.jvp(log_normal_cdf_slope, (z,), (0 * z + 1,)))(z)
    with mp.workdps(50):
        expected = [mp.npdf(x) / mp.ncdf(x) for x in z]
        expected = np.array([(s, -s * (s + x)) for s, x in zip(expected, z, strict=True)], float)
    np.testing.assert_allclose(np.transpose([slopes, bends]), expected, rtol=1e-10)


def poisson(p, d):
    return stats.poisson.logpmf(d["y"], jnp.exp(d["x"] @ p["beta"]))


def exact_poisson(x, y):
    beta = np.linalg.lstsq(x, np.log(y + 0.5))[0]
    for _ in range(12):
        mean = np.exp(x @ beta)
        cov = np.linalg.inv((x.T * mean) @ x)
        beta += cov @ (x.T @ (y - mean))
    return beta, np.sqrt(cov.diagonal())


@pytest.mark.parametrize(
    ("n", "columns", "rare"),
    [
        (400_000, 4, 0),
        (400_000, 4, 30),
        (400_000, 4, 90),
        (400_000, 4, 600),
        (60_000, 100, 0),
        (4000, 100, 0),
    ],
)
def test_every_head_start_ends_on_the_exact_maximum(n, columns, rare):
    """A rare level is one that the subsample sees in a few rows, or in none."""
    rng = np.random.default_rng(rare)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, columns - 1))])
    if rare:
        x[:, -1] = rng.permutation(n) < rare
    y = rng.poisson(np.exp(1 + x[:, 1:] @ rng.normal(0, 0.5 / np.sqrt(columns), columns - 1)))
    fit, (beta, se) = (
        ml.fit(poisson, {"beta": np.zeros(columns)}, {"x": x, "y": y}),
        exact_poisson(x, y),
    )
    assert (abs(fit.params["beta"] - beta) < 1e-6 * se).all()
    np.testing.assert_allclose(fit.se["beta"], se, rtol=1e-5)


@pytest.mark.parametrize("seed", [21, 3, 5, 8])
def test_a_kink_in_rows_that_the_subsample_lacks(seed):
    def loglik(p, d):
        precise = stats.laplace.logpdf(d["x"], p["m"], 0.003)
        return jnp.where(d["precise"], precise, stats.norm.logpdf(d["x"], p["m"]))

    rng = np.random.default_rng(seed)
    x, precise = rng.normal(size=100_000), np.zeros(100_000, bool)
    precise[rng.choice(len(x), 3)] = True
    x[precise] = rng.laplace(0, 0.003, 3)
    top = brentq(lambda m: (x[~precise] - m).sum() + np.sign(x[precise] - m).sum() / 0.003, -1, 1)
    fit = ml.fit(loglik, {"m": 0.1}, {"x": x, "precise": precise})
    assert fit.params["m"] == pytest.approx(top, abs=1e-4 / np.sqrt(len(x)))


def test_a_family_takes_plain_options_on_many_rows(rng):
    x = rng.poisson(2, 200_000)
    x = x[x > 0]
    rate = brentq(lambda rate: rate / -np.expm1(-rate) - x.mean(), 1, 3)
    assert ml.Poisson().fit(x, truncated=(1, np.inf)).verify({"rate": rate}).max_error_in_se < 1e-6
