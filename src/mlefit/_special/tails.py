"""Log tail probabilities, as pairs ``(log P(X <= x), log P(X > x))``, of the elementary laws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp

from mlefit._runtime import Array
from mlefit._special.elementary import (
    LOG_ROOT_TWO_PI,
    expm1_ratio,
    log1mexp,
    log_weighted_sum,
    polynomial,
    safe_exp,
)

Tails: TypeAlias = tuple[Array, Array]

_ASYMPTOTIC_FROM = 12.0
_MILLS_SERIES = [float(math.prod(range(-1, -2 * k, -2))) for k in range(14)]


def both_tails(log_tail: Array, is_lower: Array) -> Tails:
    """Both tails from one. It should be the smaller, whose digits a subtraction would lose."""
    other = log1mexp(log_tail)
    return jnp.where(is_lower, log_tail, other), jnp.where(is_lower, other, log_tail)


def settle_tails(tails: Tails, *, none_below: Array, none_above: Array) -> Tails:
    """The tails, replaced by their exact values wherever all the mass is on one side."""
    lower, upper = tails
    return (
        jnp.where(none_below, -jnp.inf, jnp.where(none_above, 0.0, lower)),
        jnp.where(none_below, 0.0, jnp.where(none_above, -jnp.inf, upper)),
    )


def mix_tails(weights: Sequence[Array], parts: Sequence[Tails]) -> Tails:
    """The tails of a mixture."""
    lower, upper = (log_weighted_sum(weights, side) for side in zip(*parts, strict=True))
    return both_tails(jnp.where(lower < upper, lower, upper), lower < upper)


def fold(z: Array) -> tuple[Array, Array]:
    """``|z|`` and ``z < 0``, which agree on the side that 0 is on, as derivatives there need."""
    negative = z < 0
    return jnp.where(negative, -z, z), negative


def mills_ratio(z: Array) -> Array:
    """The standard normal's upper tail over its density, for ``z >= 0``."""
    return _mills(0, z)


def log_normal_density(z: Array) -> Array:
    """The standard normal's log density."""
    return -(z**2) / 2 - LOG_ROOT_TWO_PI


def log_normal_tails(z: Array) -> Tails:
    """The tails of the standard normal."""
    distance, negative = fold(z)
    log_density, ratio = log_normal_density(z), mills_ratio(distance)
    smaller, larger = log_density + jnp.log(ratio), jnp.log1p(-jnp.exp(log_density) * ratio)
    return jnp.where(negative, smaller, larger), jnp.where(negative, larger, smaller)


@jax.custom_jvp
def log_normal_cdf_slope(z: Array) -> Array:
    """The standard normal's density over its lower tail."""
    distance, negative = fold(z)
    density, ratio = jnp.exp(log_normal_density(z)), mills_ratio(distance)
    return jnp.where(negative, 1.0, density) / jnp.where(negative, ratio, 1 - density * ratio)


@log_normal_cdf_slope.defjvp
def _slope_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    slope = log_normal_cdf_slope(*primals)
    return slope, -slope * (slope + primals[0]) * tangents[0]


def log_logistic_tails(z: Array) -> Tails:
    """The tails of the standard logistic."""
    distance, negative = fold(z)
    larger = -jnp.log1p(jnp.exp(-distance))
    return larger + jnp.where(negative, z, 0.0), larger - jnp.where(negative, 0.0, z)


def log_hazard_tails(log_hazard: Array) -> Tails:
    """The tails where the log of the cumulative hazard, ``-log P(X > x)``, is known."""
    small, hazard = log_hazard < 0, safe_exp(log_hazard)
    lower = jnp.where(
        small,
        log_hazard + jnp.log(expm1_ratio(-jnp.where(small, hazard, 1.0))),
        jnp.log1p(-jnp.exp(-jnp.where(small, 1.0, hazard))),
    )
    return lower, -hazard


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _mills(order: int, z: Array) -> Array:
    """A derivative of the Mills ratio M: from ``M' = z M - 1``, or far out from its series."""
    previous: Array = -1.0
    direct = math.sqrt(math.pi / 2) * jax.lax.erfc(z / math.sqrt(2)) * jnp.exp(z**2 / 2)
    for n in range(order):
        previous, direct = direct, z * direct + max(n, 1) * previous
    series = [c * math.perm(2 * k + order, order) for k, c in enumerate(_MILLS_SERIES)]
    far = (-1) ** order * (1 / z) ** (order + 1) * polynomial((1 / z) ** 2, series)
    return jnp.where(z > _ASYMPTOTIC_FROM, far, direct)


@_mills.defjvp
def _mills_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _mills(order, *primals), _mills(order + 1, *primals) * tangents[0]
