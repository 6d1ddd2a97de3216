"""The kernel for rows of single numbers, against JAX's derivatives of the function itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special
from numpy.testing import assert_allclose

import mlefit as ml
from mlefit._kernels.fusing import one_kernel
from mlefit._likelihood.likelihood import Likelihood
from mlefit._parameters.space import Space
from mlefit._runtime import float64

SPACE = Space({"a": 0.7, "b": ml.positive(1.3), "w": ml.simplex([0.2, 0.3, 0.5])})
OPERATIONS = [
    jnp.add,
    jnp.subtract,
    jnp.multiply,
    jnp.maximum,
    jnp.logaddexp,
    jnp.arctan2,
    lambda a, b: a / (1 + b * b),
    lambda a, b: jnp.where(a > b, -a, 2 * b),
    lambda a, b: jnp.exp(jnp.sin(a)) * jax.lax.stop_gradient(b),
    lambda a, b: (1 + a**2) ** jnp.tanh(b),
    lambda a, b: jnp.log1p(abs(a)) + jnp.log(2 + jnp.cos(b)),
    lambda a, b: special.gammaln(1 + a**2) - jnp.floor(b),
    lambda a, b: ml.GEV(0.0, 9.0, jnp.tanh(b) / 9).logpdf(jnp.tanh(a)),
]
ENDINGS = {
    "rows": lambda rows, p, x: rows,
    "sum": lambda rows, p, x: p["b"] * jnp.sum(rows) - len(x) * jnp.log(p["b"]) + p["a"] * x.sum(),
    "tuple": lambda rows, p, x: (rows, jnp.sum(p["a"] ** 3), -jnp.mean(rows * x)),
}


def assert_same_derivatives(loglik, x):
    def total(u):
        p = SPACE.nest([leaf.value(u) for leaf in SPACE.leaves])
        return sum(map(jnp.sum, jax.tree.leaves(loglik(p, x))))

    with float64():
        likelihood = Likelihood(loglik, SPACE, x)
        assert likelihood.terms[0].program.is_elementwise
        found = likelihood.derivatives(SPACE.start, 2, False)
        both = jax.jit(lambda u: (*jax.value_and_grad(total)(u), jax.hessian(total)(u)))
        for own, expected in zip(found, jax.device_get(both(SPACE.start)), strict=True):
            assert_allclose(own, expected, rtol=1e-10, atol=1e-11 * abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
def test_random_formulas(seed):
    def loglik(p, x):
        rng, values = np.random.default_rng(seed), [x * p["a"], p["b"], p["w"][1], x - p["w"][2]]
        for i in rng.permutation(len(OPERATIONS))[:8]:
            pair = [values[-1], values[rng.integers(len(values))]]
            values.append(OPERATIONS[i](*pair[:: rng.choice([1, -1])]))
        return list(ENDINGS.values())[seed % len(ENDINGS)](sum(values), p, x)

    assert_same_derivatives(loglik, np.random.default_rng(seed).normal(size=700))


def test_a_branch_that_is_not_taken_spreads_no_infinity(rng):
    def loglik(p, x):
        return p["b"] * x + jnp.log(jnp.where(x > 0, p["a"] * x, 1e-300)) * p["w"][0]

    assert_same_derivatives(loglik, rng.normal(size=50))


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_the_log_of_a_density_of_extreme_size(rng, size):
    x = rng.exponential(size=50)
    with float64():
        found, expected = (
            Likelihood(lambda p, x: jnp.log(p["b"] * x + p["a"] * abs(x)), SPACE, x * own)
            .derivatives(SPACE.start, 2, False)[2]
            for own in (size, 1.0)
        )  # fmt: skip
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, unread: 2 * x + 0 * unread,
        lambda x, unread: jnp.sort(x)[::-1] * 2,
        lambda x, unread: jnp.zeros(3).at[jnp.argsort(-x)].add(2 * x),
        lambda x, unread: jnp.linalg.solve(jnp.eye(3) / 2, x),
    ],
    ids=["unread", "sort", "scatter", "library"],
)
def test_any_function_can_be_asked_to_be_one_kernel(function):
    assert_allclose(one_kernel(function)(np.array([3.0, 2, 1]), np.array(1)), [6, 4, 2])
