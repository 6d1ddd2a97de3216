"""The logs of the regularised incomplete gamma and beta functions, from one continued fraction.

Write ``I_x(a, b)`` in terms of ``u = 1 / b`` and ``w = b x / (1 - x)``. At ``u = 0`` it is the
incomplete gamma function ``P(a, w)``, and nothing is singular on the way there. So one fraction
serves both, and Student's t and the negative binomial reach their limits smoothly.

The fraction is the even part of the classical one for ``I_x(a, b)``. Each tail is
``x^a (1 - x)^b / B(a, b)`` over it.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._runtime import Array
from mlefit._special.elementary import LOG_TWO, reciprocal
from mlefit._special.gamma import (
    log_beta_kernel,
    log_gamma_kernel,
    log_negative_binomial,
    log_student,
)
from mlefit._special.loops import count_down
from mlefit._special.tails import Tails, both_tails, fold, settle_tails

_MOST_TERMS = 200_000  # the centre takes about 9 a^(1/3) terms, so this reaches a = 1e13


def log_gamma_tails(a: Array, x: Array) -> Tails:
    """``log P(a, x)`` and ``log Q(a, x)``, for ``x >= 0``."""
    empty, full = x == 0, x == jnp.inf
    x = jnp.where(empty | full, 1.0, x)
    tails = _tails(log_gamma_kernel(a, x), a, x, 0.0)
    return settle_tails(tails, none_below=empty, none_above=full)


def log_beta_tails(a: Array, b: Array, x: Array) -> Tails:
    """``log I_x(a, b)`` and ``log(1 - I_x(a, b))``, for ``0 <= x <= 1``."""
    empty, full = x == 0, x == 1
    x = jnp.where(empty | full, 0.5, x)
    tails = _tails(log_beta_kernel(a, b, x), a, b * x / (1 - x), 1 / b)
    return settle_tails(tails, none_below=empty, none_above=full)


def log_negative_binomial_tails(k: Array, mean: Array, size: Array) -> Tails:
    """The tails at a count ``k >= 0``. ``size`` may be infinite."""
    certain = mean == 0
    mean = jnp.where(certain, 1.0, mean)
    log_kernel = jnp.log1p(k) + log_negative_binomial(k + 1, mean, size)
    upper, lower = _tails(log_kernel, k + 1, mean, 1 / size)
    return settle_tails((lower, upper), none_below=False, none_above=certain)


def log_student_tails(z: Array, df: Array) -> Tails:
    """The tails of Student's t. ``df`` may be infinite."""
    overflows = z**2 == jnp.inf
    z = jnp.where(overflows, jnp.sign(z), z)
    distance, negative = fold(z)
    shapes = 0.5, z**2 / 2, 2 / df
    central = _converges_below(*shapes)
    log_slope = log_student(z, df) - jnp.log(_fraction(*shapes))
    # The mass within |z| stays a multiple of |z|, because its log has no derivative at 0.
    within = jnp.where(central, distance, 0.0) * jnp.exp(log_slope)
    beyond = log_slope + jnp.log(jnp.where(central, 1.0, distance))
    tails = both_tails(jnp.where(central, jnp.log1p(-within), beyond) - LOG_TWO, negative)
    return settle_tails(tails, none_below=overflows & negative, none_above=overflows & ~negative)


def _tails(log_kernel: Array, a: Array, w: Array, u: Array) -> Tails:
    return both_tails(log_kernel - jnp.log(_fraction(a, w, u)), _converges_below(a, w, u))


def _converges_below(a: Array, w: Array, u: Array) -> Array:
    """Whether the lower tail's fraction converges faster than the upper's."""
    return w * (1 + u) < a + 1


def _fraction(a: Array, w: Array, u: Array) -> Array:
    """The kernel over whichever tail converges faster.

    It is summed from its last term up, which is stable and leaves derivatives one number to follow.
    """
    terms = _Terms.of(a, w, u)
    depth = jnp.vectorize(_depth)(*jax.lax.stop_gradient(terms))
    value = (terms.gap + 1 + count_down(_step, depth, a, w, u)) / (1 + terms.inverse_a)
    return jnp.where(depth < _MOST_TERMS, value, jnp.nan)


class _Terms(NamedTuple):
    """The fraction for ``I_x(a, b)``, in quantities that are finite at each limit."""

    inverse_a: Array
    x: Array
    bx: Array
    gap: Array  # a (1 - x) - b x

    @classmethod
    def of(cls, a: Array, w: Array, u: Array) -> _Terms:
        """The lower tail's terms, or the upper's, which are those of ``I_{1-x}(b, a)``."""
        below, y = _converges_below(a, w, u), reciprocal(1 + w * u)
        lower, upper = (1 / a, w * u * y, w * y, (a - w) * y), (u, y, a * y, (w - a) * y)
        return cls(*(jnp.where(below, *pair) for pair in zip(lower, upper, strict=True)))

    def at(self, m: Array) -> tuple[Array, Array, Array]:
        """Two factors of the m-th numerator, the first being ``(b - m) x``, and its denominator.

        Each level is multiplied through by its divisors, which leaves polynomials.
        """
        v, x, bx, gap = self
        before, here, after = (
            1 + jnp.maximum(2 * m - 3, 0) * v,
            1 + (2 * m - 1) * v,
            1 + (2 * m + 1) * v,
        )
        rise, left = 1 + (m - 1) * v, bx - m * x
        factor = m * before * after * rise * (x * rise + bx * v)
        drift = (1 + m * v) * here * (gap + 1 + m * (2 - x))
        return left, factor, m * after * (here + left * v) + drift


@jax.jit
def _step(m: Array, rest: Array, a: Array, w: Array, u: Array) -> Array:
    left, factor, denominator = _Terms.of(a, w, u).at(m)
    return left * factor * reciprocal(denominator + rest)


def _depth(*quantities: Array) -> Array:
    """The number of terms after which the next changes nothing, by Steed's recurrence."""
    terms = _Terms(*quantities)

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        m, _, change = state
        return (change > np.finfo(change.dtype).eps) & (m < _MOST_TERMS)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        m, ratio, change = state
        left, factor, denominator = terms.at(m + 1)
        following = 1 / (denominator + left * factor * ratio)
        # A whole b ends the fraction at m = b, but not its derivative, so look past that zero.
        size = jnp.maximum(jnp.abs(left), terms.x) * factor
        return m + 1, following, change * jnp.abs(size * ratio * following)

    one = jnp.ones_like(terms.x)
    return jax.lax.while_loop(unfinished, step, (one, 1 / terms.at(one)[2], one))[0]
