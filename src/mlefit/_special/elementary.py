"""Elementary functions whose plain formulas lose digits, or give NaN derivatives, at some point.

A branch that ``where`` discards is still differentiated, and zero times infinity is NaN. So each
branch here is fed a harmless input wherever it is not the one chosen.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import jax
import jax.numpy as jnp

from mlefit._runtime import Array

LOG_TWO = math.log(2)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_SERIES_RADIUS = 0.02  # outside it, dividing by x costs a second derivative under 1e-11
_EULER_AND_ZETAS = (
    0.5772156649015329,
    1.6449340668482264,
    1.2020569031595942,
    1.0823232337111381,
    1.0369277551433699,
    1.0173430619844491,
    1.0083492773819228,
    1.0040773561979443,
    1.0020083928260822,
    1.0009945751278181,
)


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """``c[0] + c[1] x + ...``, unrolled so that it fuses with its neighbours."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def log1p_ratio(x: Array) -> Array:
    """``log(1 + x) / x``, smooth through 0."""
    return _over_x(jnp.log1p, x, [(-1) ** k / (k + 1) for k in range(10)])


def expm1_ratio(x: Array) -> Array:
    """``(exp(x) - 1) / x``, smooth through 0."""
    return _over_x(jnp.expm1, x, [1 / math.factorial(k + 1) for k in range(8)])


def log_factorial_ratio(x: Array) -> Array:
    """``log Gamma(1 + x) / x``, smooth through 0."""
    series = [(-1) ** k * zeta / k for k, zeta in enumerate(_EULER_AND_ZETAS, start=1)]
    return _over_x(lambda x: jax.lax.lgamma(1 + x), x, series)


def log_or_minus_infinity(x: Array) -> Array:
    """``log(x)``, with zero derivatives at 0."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1.0, x)))


def log1mexp(x: Array) -> Array:
    """``log(1 - exp(x))``, which is ``-inf`` with zero derivatives from 0 up."""
    empty, near = x >= 0, x > -LOG_TWO
    close = jnp.log(-jnp.expm1(jnp.where(near & ~empty, x, -1.0)))
    distant = jnp.log1p(-jnp.exp(jnp.where(near, -1.0, x)))
    return jnp.where(empty, -jnp.inf, jnp.where(near, close, distant))


def log_difference(larger: Array, smaller: Array) -> Array:
    """``log(exp(larger) - exp(smaller))``, where either may be ``-inf``."""
    return larger + log1mexp(smaller - jnp.where(larger == -jnp.inf, 0.0, larger))


def log_weighted_sum(weights: Sequence[Array], logs: Sequence[Array]) -> Array:
    """``log(sum(weight * exp(log)))``, whose derivative in a weight is right at 0 too."""
    terms = list(zip(weights, logs, strict=True))
    top = reduce(jnp.maximum, [jnp.where(weight > 0, log, -jnp.inf) for weight, log in terms])
    top = jax.lax.stop_gradient(jnp.where(top == -jnp.inf, 0.0, top))
    # Only a term of weight 0 can exceed the top, and the cap keeps it from being 0 * inf.
    total = sum(weight * jnp.exp(jnp.minimum(log - top, 300.0)) for weight, log in terms)
    return top + log_or_minus_infinity(total)


def _over_x(function: Callable[[Array], Array], x: Array, series: Sequence[float]) -> Array:
    near = jnp.abs(x) < _SERIES_RADIUS
    away = jnp.where(near, _SERIES_RADIUS, x)
    return jnp.where(near, polynomial(jnp.where(near, x, 0.0), series), function(away) / away)
