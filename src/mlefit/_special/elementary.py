"""Elementary functions whose plain formulas lose digits, or give NaN derivatives, at some point.

A branch that ``where`` discards is still differentiated, and zero times infinity is NaN. So each
branch here is fed a harmless input wherever it is not the one chosen.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._runtime import Array

LOG_TWO = math.log(2)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_SERIES_RADIUS = 0.02  # outside it, dividing by x costs a second derivative under 1e-11
_LARGEST_EXPONENT = 680.0  # leaves room for the factors that derivatives bring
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


def unbend(x: Array, bend: Array) -> Array:
    """``log(1 + bend x) / bend``, which goes smoothly through ``x`` at ``bend = 0``."""
    return _unbend(0, jnp.asarray(x, float), jnp.asarray(bend, float))


def expm1_ratio(x: Array) -> Array:
    """``(exp(x) - 1) / x``, smooth through 0."""
    return _over_x(jnp.expm1, x, [1 / math.factorial(k + 1) for k in range(8)])


def log_factorial_ratio(x: Array) -> Array:
    """``log Gamma(1 + x) / x``, smooth through 0."""
    series = [(-1) ** k * zeta / k for k, zeta in enumerate(_EULER_AND_ZETAS, start=1)]
    return _over_x(lambda x: jax.lax.lgamma(1 + x), x, series)


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """``1 / x``. JAX's own derivative forms ``x^-2``, which overflows or vanishes too soon."""
    return 1 / x


@reciprocal.defjvp
def _reciprocal_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = reciprocal(*primals)
    return inverse, -inverse * (inverse * tangents[0])


@jax.custom_jvp
def safe_log(x: Array) -> Array:
    """``log(x)``, with finite derivatives at the tiniest ``x``. From 0 down it is ``-inf``."""
    return jnp.log(jnp.maximum(x, 0.0))


@safe_log.defjvp
def _safe_log_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (x_dot,) = primals, tangents
    return safe_log(x), reciprocal(jnp.where(x <= 0, jnp.inf, x)) * x_dot


def safe_exp(x: Array) -> Array:
    """``exp(x)``, which overflows a little early, and with zero derivatives."""
    huge = x > _LARGEST_EXPONENT
    return jnp.where(huge, jnp.inf, jnp.exp(jnp.where(huge, 0.0, x)))


def log_ratio(x: Array, y: Array) -> Array:
    """``log(x / y)``, to full relative accuracy where the two are close."""
    close = jnp.abs(x - y) < y / 2
    return jnp.where(close, jnp.log1p(jnp.where(close, x - y, 0.0) / y), jnp.log(x) - jnp.log(y))


def log1mexp(x: Array) -> Array:
    """``log(1 - exp(x))``, which is ``-inf`` with zero derivatives from 0 up."""
    near = x > -LOG_TWO
    close = safe_log(-jnp.expm1(jnp.where(near, x, -1.0)))
    distant = jnp.log1p(-jnp.exp(jnp.where(near, -1.0, x)))
    return jnp.where(near, close, distant)


def log_difference(larger: Array, smaller: Array) -> Array:
    """``log(exp(larger) - exp(smaller))``, where either may be ``-inf``."""
    gap = smaller - jnp.where(larger == -jnp.inf, 0.0, larger)
    return larger + log1mexp(jnp.where(gap > 0, 0.0, gap))


def log_weighted_sum(weights: Sequence[Array], logs: Sequence[Array]) -> Array:
    """``log(sum(weight * exp(log)))``, whose derivative in a weight is right at 0 too."""
    terms = list(zip(weights, logs, strict=True))
    top = reduce(jnp.maximum, [jnp.where(weight > 0, log, -jnp.inf) for weight, log in terms])
    top = jax.lax.stop_gradient(jnp.where(top == -jnp.inf, 0.0, top))
    # Only a term of weight 0 can exceed the top, and the cap keeps it from being 0 * inf.
    total = sum(weight * jnp.exp(jnp.minimum(log - top, 300.0)) for weight, log in terms)
    return top + safe_log(total)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _unbend(order: int, x: Array, bend: Array) -> Array:
    """A derivative in ``bend``. Written out, it costs a fraction of differentiating the series."""
    bent = _bent(x, bend)
    if order:
        power = (-x * reciprocal(1 + bent)) ** order
        direct = -math.factorial(order - 1) * power - order * _unbend(order - 1, x, bend)
    else:
        direct = jnp.log1p(bent)
    series = [(-1) ** k * math.perm(k, order) / (k + 1) for k in range(order, order + 10)]
    near = jnp.abs(bent) < _SERIES_RADIUS
    # XLA stores a quotient, and would compute anything cheaper anew for each of its uses.
    return jnp.where(near, x ** (order + 1) * polynomial(bent, series), direct) / jnp.where(
        near, 1.0, bend
    )


@_unbend.defjvp
def _unbend_jvp(order: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Array:
    (x, bend), (x_dot, bend_dot) = primals, tangents
    slope = reciprocal(1 + _bent(x, bend))
    along_x = math.factorial(order) * (-x * slope) ** order * slope
    return _unbend(order, x, bend), along_x * x_dot + _unbend(order + 1, x, bend) * bend_dot


def _bent(x: Array, bend: Array) -> Array:
    """``bend x``, kept above -1, which rounding can reach at the very end of a support."""
    bent = bend * x
    return jnp.where(bent <= -1, np.finfo(bent.dtype).epsneg - 1, bent)


def _over_x(function: Callable[[Array], Array], x: Array, series: Sequence[float]) -> Array:
    near = jnp.abs(x) < _SERIES_RADIUS
    inner, outer = jnp.where(near, x, 0.0), jnp.where(near, _SERIES_RADIUS, x)
    return jnp.where(near, polynomial(inner, series), function(outer) * reciprocal(outer))
