"""The beta-binomial's probabilities, and its tails, which have no form but their sums."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from mlefit._runtime import Array
from mlefit._special.gamma import log_beta_kernel, log_binomial
from mlefit._special.loops import carrying_derivatives
from mlefit._special.tails import Tails, both_tails


def log_beta_binomial(k: Array, n: Array, a: Array, b: Array) -> Array:
    """The log probability of ``k`` successes in ``n`` trials."""
    # Likelihood times prior over posterior is the same at any p. At this one no term is large.
    p = jax.lax.stop_gradient((a + k) / (a + b + n))
    return log_binomial(k, n, p) + log_beta_kernel(a, b, p) - log_beta_kernel(a + k, b + n - k, p)


def log_beta_binomial_tails(k: Array, n: Array, a: Array, b: Array) -> Tails:
    """The tails at ``0 <= k < n``. The one on the far side from the mean is summed."""
    below = k + 0.5 < n * a / (a + b)
    k, a, b = jnp.where(below, k, n - k - 1), jnp.where(below, a, b), jnp.where(below, b, a)
    return both_tails(log_beta_binomial(k, n, a, b) + jnp.log(_sum_over_last(k, n, a, b)), below)


@carrying_derivatives
@jnp.vectorize
def _sum_over_last(k: Array, n: Array, a: Array, b: Array) -> Array:
    """``P(X <= k) / P(X = k)``, by Horner's rule on the ratios of neighbouring probabilities."""

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        j, total = state
        return j + 1, 1 + total * (j + 1) * (n - j - 1 + b) / ((n - j) * (j + a))

    start = jnp.zeros_like(k), jnp.ones_like(k)
    return jax.lax.while_loop(lambda state: (state[0] < k) & jnp.isfinite(k), step, start)[1]
