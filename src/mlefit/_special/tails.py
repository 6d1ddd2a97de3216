"""Log tail probabilities, as pairs ``(log P(X <= x), log P(X > x))``, of the elementary laws."""

from __future__ import annotations

import math
from collections.abc import Sequence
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
)

Tails: TypeAlias = tuple[Array, Array]

_ASYMPTOTIC_FROM = 12.0
_MILLS_SERIES = [float(math.prod(range(-1, -2 * k, -2))) for k in range(14)]
_LARGEST_EXPONENT = 680.0  # leaves room for the factors that derivatives bring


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
    far = z > _ASYMPTOTIC_FROM
    near, inverse = jnp.where(far, 0.0, z), 1 / jnp.where(far, z, _ASYMPTOTIC_FROM)
    direct = math.sqrt(math.pi / 2) * jax.lax.erfc(near / math.sqrt(2)) * jnp.exp(near**2 / 2)
    return jnp.where(far, inverse * polynomial(inverse**2, _MILLS_SERIES), direct)


def log_normal_density(z: Array) -> Array:
    """The standard normal's log density."""
    return -(z**2) / 2 - LOG_ROOT_TWO_PI


def log_normal_tails(z: Array) -> Tails:
    """The tails of the standard normal."""
    distance, negative = fold(z)
    return both_tails(log_normal_density(z) + jnp.log(mills_ratio(distance)), negative)


def log_logistic_tails(z: Array) -> Tails:
    """The tails of the standard logistic."""
    distance, negative = fold(z)
    larger = -jnp.log1p(jnp.exp(-distance))
    return larger + jnp.where(negative, z, 0.0), larger - jnp.where(negative, 0.0, z)


def log_hazard_tails(log_hazard: Array) -> Tails:
    """The tails where the log of the cumulative hazard, ``-log P(X > x)``, is known."""
    small, huge = log_hazard < 0, log_hazard > _LARGEST_EXPONENT
    hazard = jnp.exp(jnp.where(huge, _LARGEST_EXPONENT, log_hazard))
    lower = jnp.where(
        small,
        log_hazard + jnp.log(expm1_ratio(-jnp.where(small, hazard, 1.0))),
        jnp.log1p(-jnp.exp(-jnp.where(small, 1.0, hazard))),
    )
    return lower, jnp.where(huge, -jnp.inf, -hazard)
