"""However a likelihood is written, it means what it computes on the whole data."""

from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import stats

import mlefit as ml

N = 5_003  # several blocks, the last of them padded
TRUTH = np.array([0.5, -0.3, 0.8])


@jax.custom_jvp
def softplus(x):
    return jnp.logaddexp(x, 0)


softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def horner(b, x):
    return lax.scan(lambda total, c: (total * x + c, None), jnp.zeros_like(x), b)[0]


def halved_until_small(x):
    return lax.while_loop(lambda x: abs(x) > 0.5, lambda x: x / 2, x)


def branch(b, row):
    return lax.cond(row[0] > 0, lambda: row @ b, lambda: jnp.sin(row) @ b)


# Each gives the mean of y from the coefficients b, a design X and integer levels g.
MEANS = {
    "gather parameters": lambda b, X, g: b[g] + jnp.take(b, 2 - g) * X[:, 0],
    "take_along_axis": lambda b, X, g: jnp.take_along_axis(X * b, g[:, None], axis=1)[:, 0],
    "gather by row number": lambda b, X, g: (X * b)[jnp.arange(len(g)), g],
    "stack": lambda b, X, g: jnp.stack([X[:, 0], X[:, 1] ** 2, g], axis=1) @ b,
    "scatter in rows": lambda b, X, g: X.at[:, 0].set(b[0] * g) @ b + b[0] * X[:, 0],
    "along columns": lambda b, X, g: (X * b).cumsum(1)[:, 2] + jnp.roll(jnp.sort(X), 1, 1) @ b,
    "softmax over columns": lambda b, X, g: 5 * jax.nn.softmax(X * b, axis=1)[:, 0],
    "matrix of coefficients": lambda b, X, g: jnp.tanh(X @ jnp.outer(b, b) + b).sum(1) + X @ b,
    "transposed": lambda b, X, g: b @ X.T + (X.T * b[:, None]).max(axis=0) / 9,
    "scan per row": lambda b, X, g: horner(b, X[:, 0]),
    "while per row": lambda b, X, g: jax.vmap(halved_until_small)(X[:, 0]) * (X @ b),
    "cond per row": lambda b, X, g: jax.vmap(branch, (None, 0))(b, X),
    "custom_jvp under jit": lambda b, X, g: jax.jit(softplus)(X @ b),
    "reshape across rows": lambda b, X, g: b @ X.reshape(3, -1),
    "gather other rows": lambda b, X, g: (X @ b)[g] + X @ b,
    "cumsum over rows": lambda b, X, g: (X @ b).cumsum() / 50,
    "sort rows": lambda b, X, g: jnp.sort(X, axis=0) @ b + X @ b,
    "roll and reverse rows": lambda b, X, g: jnp.roll(X @ b, 1) + X[::-1] @ b,
    "softmax over rows": lambda b, X, g: len(X) * jax.nn.softmax(X @ b, axis=0),
    "group means": lambda b, X, g: X @ b - jax.ops.segment_sum(X @ b, g, 3)[g] / 99,
    "first row": lambda b, X, g: (X - X[0]) @ b,
}

# Each gives the log-likelihood from the residuals r and the coefficients b.
TOTALS = {
    "inner product": lambda r, b: -r @ r / 2,
    "sum and penalty": lambda r, b: -jnp.sum(r**2) / 2 - 100 * b @ b + 7,
    "mean": lambda r, b: -len(r) * jnp.mean(r**2) / 2,
    "concentrated": lambda r, b: -len(r) / 2 * jnp.log(r @ r),
    "tuple of terms": lambda r, b: (stats.norm.logpdf(r), stats.norm.logpdf(b, 0, 0.1), 3.0),
    "further axes": lambda r, b: stats.norm.logpdf(r[:, None], b),
    "rows on the last axis": lambda r, b: stats.norm.logpdf(r, b[:, None]),
}


@pytest.fixture
def design(rng):
    return rng.normal(size=(N, 3)), rng.integers(0, 3, N)


@pytest.mark.parametrize("idiom", MEANS)
def test_a_mean_function(idiom, design, rng, assert_agrees_with_jax):
    def loglik(p, d):
        return -((d[0] - MEANS[idiom](p["b"], *d[1:])) ** 2) / 2

    data = rng.normal(jax.jit(MEANS[idiom])(TRUTH, *design)), *design
    fit = ml.fit(loglik, {"b": TRUTH + 0.1}, data)
    assert_agrees_with_jax(fit, loglik, data)
    assert fit.derivatives == "autodiff"


@pytest.mark.parametrize("idiom", TOTALS)
def test_a_way_to_add_up(idiom, design, rng, assert_agrees_with_jax):
    def loglik(p, d):
        return TOTALS[idiom](d[0] - d[1] @ p["b"], p["b"])

    data = rng.normal(design[0] @ TRUTH), design[0]
    assert_agrees_with_jax(ml.fit(loglik, {"b": np.zeros(3)}, data), loglik, data)


def test_as_many_rows_as_columns(rng):
    X, y = rng.normal(size=(3, 3)), rng.normal(size=3)
    fit = ml.fit(lambda p, d: stats.norm.logpdf(d[1], d[0] @ p["b"]), {"b": np.zeros(3)}, (X, y))
    np.testing.assert_allclose(fit.params["b"], np.linalg.solve(X, y))


@pytest.mark.parametrize("lengths", [(40, 70), (40, 40)])
def test_a_simultaneous_fit_to_two_samples(rng, lengths):
    a, b = (rng.normal(size=n) for n in lengths)
    fit = ml.fit(lambda p, d: tuple(stats.norm.logpdf(x, p["mu"]) for x in d), {"mu": 1.0}, (a, b))
    assert fit.params["mu"] == pytest.approx(np.r_[a, b].mean())
    assert fit.se["mu"] == pytest.approx(sum(lengths) ** -0.5)
    assert fit.nobs == sum(lengths)


def test_a_list_of_terms_is_not_taken_for_two_observations(rng):
    with suppress(ml.InputError):
        samples = tuple(rng.normal(size=(2, 40)))
        fit = ml.fit(lambda p, d: [stats.norm.logpdf(x, p["mu"]) for x in d], {"mu": 1.0}, samples)
        assert fit.nobs == 80
