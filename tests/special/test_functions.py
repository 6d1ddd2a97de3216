"""The special functions against mpmath: values, gradients and Hessians in every argument."""

from functools import cache
from itertools import product

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlefit._runtime import float64
from mlefit._special import elementary, gamma, incomplete

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
QUICKLY = {"xla_backend_optimization_level": 0}


def log1p_ratio(x):
    return elementary.unbend(1.0, x)


def from_one_tail(log_tail, is_lower):
    return np.array([log_tail, mp.log1p(-mp.exp(log_tail))])[:: 1 if is_lower else -1]


def exact_gamma_tails(a, x):
    """By the series of positive terms, or where the upper tail is too tiny for that, directly."""
    if x > a + 8 * mp.sqrt(a) + 20:
        return from_one_tail(mp.log(mp.hyperu(1, 1 + a, x)) + exact_gamma_kernel(a, x), False)
    series = mp.hyp1f1(1, a + 1, x, maxterms=10**6)
    return from_one_tail(exact_gamma_kernel(a, x) + mp.log(series / a), True)


def exact_gamma_kernel(a, x):
    return a * mp.log(x) - x - mp.loggamma(a)


def exact_beta_tails(a, b, x):
    is_lower = x < (a + 1) / (a + b + 2)
    a, b, x = (a, b, x) if is_lower else (b, a, 1 - x)
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    log_kernel = a * mp.log(x) + b * mp.log1p(-x) - mp.log(mp.beta(a, b))
    return from_one_tail(log_kernel + mp.log(series / a), is_lower)


AROUND_ZERO = [[x] for x in (-0.9, -0.0201, -0.0199, -1e-9, 1e-30, 0.0199, 0.0201, 0.5, 30)]
SIZES = [1e-6, 0.5, 1, 8.99, 9.01, 1e3, 1e12]
CASES = {
    log1p_ratio: (lambda x: mp.log1p(x) / x, AROUND_ZERO),
    elementary.expm1_ratio: (lambda x: mp.expm1(x) / x, [*AROUND_ZERO, [-800]]),
    elementary.log_factorial_ratio: (lambda x: mp.loggamma(1 + x) / x, AROUND_ZERO),
    elementary.log1mexp: (
        lambda x: mp.log(-mp.expm1(x)),
        [[-1e-100], [-1e-3], [-0.69], [-0.7], [-50]],
    ),
    gamma.log_gamma: (mp.loggamma, [[a] for a in SIZES]),
    gamma.log_beta: (lambda a, b: mp.log(mp.beta(a, b)), list(product(SIZES, SIZES))),
    gamma.log_rising_ratio: (
        lambda a, k: mp.loggamma(a + k) - mp.loggamma(a) - k * mp.log(a),
        list(product(SIZES, [0.5, 3, 1e4])),
    ),
    incomplete.log_gamma_tails: (
        exact_gamma_tails,
        [
            *product([1e-3, 0.5, 1, 2, 30], [1e-100, 0.9, 2, 3, 31, 800, 1e9]),
            *product([1e6], [1, 9.9e5, 1e6, 1e6 + 2, 1.003e6, 1e8]),
        ],
    ),
    incomplete.log_beta_tails: (
        exact_beta_tails,
        [
            *product([0.01, 1, 40], [0.01, 1, 40], [1e-100, 0.5, 1 - 1e-6]),
            *product([1e6], [2e6], [0.01, 1 / 3, 0.335]),
            (3, 1e6, 3e-6),
            (1e6, 0.5, 0.999),
        ],
    ),
}


def exact(reference, point):
    """Derivatives per relative change of each argument, by central differences at 70 digits."""
    with mp.workdps(70):
        h, eye = mp.mpf(10) ** -24, np.eye(len(point), dtype=int)

        @cache
        def at(*moves):
            moved = (mp.mpf(x) * (1 + h * int(move)) for x, move in zip(point, moves, strict=True))
            return np.atleast_1d(reference(*moved))

        def second(i, j):
            return at(*(i + j)) - at(*(i - j)) - at(*(j - i)) + at(*(-i - j))

        gradient = [(at(*(2 * i)) - at(*(-2 * i))) / (4 * h) for i in eye]
        hessian = [[second(i, j) / (4 * h**2) for i in eye] for j in eye]
        return [np.array(part, float).T for part in (at(*eye[0] * 0), gradient, hessian)]


def errors(function):
    reference, points = CASES[function]

    def derivatives(point):
        def values(steps):
            return (jnp.atleast_1d(jnp.asarray(function(*(point * (1 + steps))))),) * 2

        def slopes(steps):
            gradient, value = jax.jacrev(values, has_aux=True)(steps)
            return gradient, (value, gradient)

        hessian, (value, gradient) = jax.jacfwd(slopes, has_aux=True)(jnp.zeros_like(point))
        return value, gradient, hessian

    with float64():
        ours = jax.jit(jax.vmap(derivatives), compiler_options=QUICKLY)(np.array(points, float))
    truths = zip(*(exact(reference, point) for point in points), strict=True)
    return [
        abs(np.array(found) - truth) / np.maximum(np.abs(truth), 1.0)
        for found, truth in zip(ours, truths, strict=True)
    ]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_values_and_two_derivatives_match_mpmath(function):
    for error, tolerance in zip(errors(function), [1e-10, 1e-7, 1e-7], strict=True):
        np.testing.assert_array_less(error, tolerance)


@pytest.mark.parametrize(
    ("function", "expected"),
    [(log1p_ratio, [1, -1 / 2, 2 / 3]), (elementary.expm1_ratio, [1, 1 / 2, 1 / 3])],
)
def test_ratios_are_smooth_at_zero(function, expected):
    with float64():
        found = jax.jit(lambda x: [function(x), jax.grad(function)(x), jax.hessian(function)(x)])(
            0.0
        )
    np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_rising_ratio_has_its_limit_and_the_right_slope_beside_it():
    with float64():
        assert gamma.log_rising_ratio(np.inf, 5.0) == 0
        slope = jax.jit(jax.grad(lambda u: gamma.log_rising_ratio(1 / u, 5.0)))(1e-20)
    assert float(slope) == pytest.approx(5 * 4 / 2, rel=1e-12)


def test_reverse_mode_passes_the_loop_twice():
    def upper_tail(a):
        return incomplete.log_gamma_tails(a, 4.0)[1]

    with float64():
        found = float(jax.jit(jax.grad(jax.grad(upper_tail)))(2.0))
    assert found == pytest.approx(float(mp.diff(lambda a: exact_gamma_tails(a, 4)[1], 2, 2)))


beta_tails = jax.jit(incomplete.log_beta_tails)
shapes = st.floats(-2, 6).map(lambda power: 10**power)


@quick
@given(shapes, shapes, st.integers(1, 2**20 - 1).map(lambda k: k / 2**20))
def test_beta_tails_mirror_each_other_and_sum_to_one(a, b, x):
    with float64():
        tails, mirrored = np.array(beta_tails(a, b, x)), np.array(beta_tails(b, a, 1 - x))
    np.testing.assert_allclose(tails, mirrored[::-1], rtol=1e-9, atol=1e-300)
    assert np.logaddexp(*tails) == pytest.approx(0, abs=1e-14)
