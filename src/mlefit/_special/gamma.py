"""The gamma and beta functions, and the densities made of them, without cancellation.

``log Gamma`` is split into Stirling's formula and a small remainder. The large terms then cancel
on paper, and leave a deviance that is small wherever the density is not.
"""

from __future__ import annotations

import math
from functools import partial

import jax
import jax.numpy as jnp

from mlefit._runtime import Array
from mlefit._special.elementary import LOG_ROOT_TWO_PI, polynomial, reciprocal, unbend

_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_SHIFT = 9  # from here up, the series is exact to rounding


def stirling_remainder(a: Array) -> Array:
    """``log Gamma(a) - (a - 1/2) log a + a - log(2 pi) / 2``, which is 0 at infinity."""
    return _remainder(0, jnp.asarray(a, float))


def log_gamma(a: Array) -> Array:
    """``log Gamma(a)`` for ``a > 0``, with derivatives that are far cheaper than JAX's."""
    return (a - 0.5) * jnp.log(a) - a + LOG_ROOT_TWO_PI + stirling_remainder(a)


def log_beta(a: Array, b: Array) -> Array:
    """``log B(a, b)``."""
    leading = -a * jnp.log1p(b / a) - b * jnp.log1p(a / b)
    return leading + _log_peak(a + b) - _log_peak(a) - _log_peak(b)


def digamma(a: Array) -> Array:
    """The slope of ``log Gamma`` for ``a > 0``, and NaN elsewhere."""
    return jnp.log(a) - reciprocal(a) / 2 + _remainder(1, a)


def betaln(a: Array, b: Array) -> Array:
    """``log |B(a, b)|`` for any arguments. Its derivatives hold where both are positive."""
    least, most = jnp.minimum(a, b), jnp.maximum(a, b)
    usual = (least > 0) & (most < jnp.inf)
    rest = jax.lax.lgamma(a) + jax.lax.lgamma(b) - jax.lax.lgamma(a + b)
    rest = jax.lax.stop_gradient(jnp.where(least > 0, -jnp.inf, rest))
    return jnp.where(usual, log_beta(jnp.where(usual, a, 1.0), jnp.where(usual, b, 1.0)), rest)


def log_rising_ratio(a: Array, k: Array) -> Array:
    """``log(Gamma(a + k) / (Gamma(a) a^k))``, which goes smoothly to 0 at ``a = inf``."""
    leading = (unbend(k, 1 / a) - k) + (k - 0.5) * jnp.log1p(k / a)
    return leading + (stirling_remainder(a + k) - stirling_remainder(a))


def log_gamma_kernel(a: Array, x: Array) -> Array:
    """``log(x^a exp(-x) / Gamma(a))``."""
    return _log_peak(a) - _deviance(a, x)


def log_beta_kernel(a: Array, b: Array, x: Array) -> Array:
    """``log(x^a (1 - x)^b / B(a, b))``."""
    total = a + b
    return log_gamma_kernel(a, total * x) + log_gamma_kernel(b, total * (1 - x)) - _log_peak(total)


def log_poisson(k: Array, mean: Array) -> Array:
    """``log(mean^k exp(-mean) / k!)``, where either may be 0."""
    counted = jnp.where(k == 0, 1.0, k)
    peak = jnp.where(k == 0, 0.0, _log_peak(counted) - jnp.log(counted))
    return peak - _deviance(k, mean)


def log_binomial(k: Array, n: Array, p: Array) -> Array:
    """The log probability of ``k`` successes in ``n`` trials."""
    return log_poisson(k, n * p) + (log_poisson(n - k, n * (1 - p)) - log_poisson(n, n))


def log_negative_binomial(k: Array, mean: Array, size: Array) -> Array:
    """The log probability of a count, which goes smoothly to Poisson's at ``size = inf``."""
    damping = 1 / (1 + mean / size)
    excess = (k - mean) * damping
    return (
        log_poisson(k, mean * damping * (1 + k / size))
        + (unbend(excess, 1 / size) - excess)
        - jnp.log1p(k / size) / 2
        + (stirling_remainder(size + k) - stirling_remainder(size))
    )


def log_student(z: Array, df: Array) -> Array:
    """Student's log density, which goes smoothly to the normal's at ``df = inf``."""
    constant = log_rising_ratio(df / 2, 0.5) - LOG_ROOT_TWO_PI
    return constant - (1 + 1 / df) / 2 * unbend(z**2, 1 / df)


def _log_peak(a: Array) -> Array:
    """The gamma kernel at its peak, ``x = a``."""
    return jnp.log(a) / 2 - LOG_ROOT_TWO_PI - stirling_remainder(a)


@jax.custom_jvp
def _deviance(k: Array, mean: Array) -> Array:
    """``k log(k / mean) + mean - k``, in a form where the rounding of the ratio cancels."""
    ratio = mean / k
    value = jnp.where(ratio == jnp.inf, mean, k * (ratio - 1 - jnp.log(ratio)))
    return jnp.where(k == 0, mean, value)


@_deviance.defjvp
def _deviance_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Array:
    (k, mean), (k_dot, mean_dot) = primals, tangents
    edge = (k == 0) | (mean == 0)
    ratio = jnp.where(edge, 1.0, k) * reciprocal(jnp.where(edge, 1.0, mean))
    return _deviance(k, mean), jnp.log(ratio) * k_dot + jnp.where(edge, 1.0, 1 - ratio) * mean_dot


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _remainder(order: int, a: Array) -> Array:
    """A derivative of Stirling's remainder: its series, after a shift where ``a`` is small."""
    small = a < _SHIFT
    inverse = 1 / jnp.where(small, a + _SHIFT, a)
    series = [c * math.perm(2 * k + order, order) for k, c in enumerate(_STIRLING_SERIES)]
    tail = (-1) ** order * inverse ** (order + 1) * polynomial(inverse**2, series)
    return tail + jnp.where(small, _shift_correction(order, a), 0.0)


@_remainder.defjvp
def _remainder_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> Array:
    return _remainder(order, *primals), _remainder(order + 1, *primals) * tangents[0]


def _shift_correction(order: int, a: Array) -> Array:
    """A derivative of ``remainder(a) - remainder(a + shift)``, from Gamma's recurrence."""
    shifted, between = a + _SHIFT, [a + k for k in range(1, _SHIFT)]
    if order == 0:
        product = shifted ** len(between) / math.prod(between)
        return (a + 0.5) * jnp.log(shifted / a) + jnp.log(product) - _SHIFT
    # The trapezoid rule's error for the integral of a derivative of log, from a to a + shift.
    rule = (a**-order + shifted**-order) / 2 + _power_sum(between, order)
    if order == 1:
        return jnp.log(shifted / a) - rule
    integral = (a ** (1 - order) - shifted ** (1 - order)) / (order - 1)
    return (-1) ** order * math.factorial(order - 1) * (rule - integral)


def _power_sum(points: list[Array], order: int) -> Array:
    """``sum(point ** -order)`` over one denominator: XLA compiles each division on its own."""
    top, bottom = 0.0, 1.0
    for point in points:
        top, bottom = top * point**order + bottom, bottom * point**order
    return top / bottom
