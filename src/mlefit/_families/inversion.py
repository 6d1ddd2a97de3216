"""Quantiles of any univariate family, by inverting its lower tail."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._runtime import Array

if TYPE_CHECKING:
    from mlefit._families.distribution import Distribution


@jax.custom_jvp
def invert_cdf(family: Distribution, q: Array) -> Array:
    """The smallest value whose cdf reaches ``0 < q < 1``.

    Floats are ordered like the integers that share their bits. Bisecting those needs no bracket
    and no scale, and finds the last digit in as many steps as a float has bits.
    """
    info, target = np.finfo(q.dtype), jnp.log(q)
    if family.discrete:  # so that rounding cannot push quantile(cdf(k)) up to k + 1
        target = target * (1 + 64 * info.eps) - 4 * info.eps

    def value(key: Array) -> Array:
        return jnp.sign(key) * jax.lax.bitcast_convert_type(jnp.abs(key), q.dtype)

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        log_cdf = family.tails(value(middle))[0]
        reached = jnp.where(jnp.isnan(log_cdf), middle > 0, log_cdf >= target)  # NaN is overflow
        return jnp.where(reached, low, middle), jnp.where(reached, middle, high)

    shape = jax.eval_shape(family.tails, q)[0].shape
    infinity = jax.lax.bitcast_convert_type(jnp.full(shape, jnp.inf, q.dtype), f"int{info.bits}")
    root = value(jax.lax.fori_loop(0, info.bits, halve, (-infinity, infinity))[1])
    return jnp.where(jnp.abs(root) < info.tiny, 0.0, root)


@invert_cdf.defjvp
def _invert_cdf_jvp(primals: tuple[Any, Array], tangents: tuple[Any, Array]) -> tuple[Array, Array]:
    """Differentiate ``log cdf(root) = log q``. The rule calls itself, so any order is right."""
    (family, q), (family_dot, q_dot) = primals, tangents
    root = invert_cdf(family, q)
    if family.discrete:
        return root, jnp.zeros_like(root)
    log_cdf, log_cdf_dot = jax.jvp(lambda family: family.tails(root)[0], (family,), (family_dot,))
    root_dot = (q_dot / q - log_cdf_dot) * jnp.exp(log_cdf - family.density(root))
    return root, jnp.where(family.just_below(root) < root, 0.0, root_dot)  # an atom stays put
