"""The beta-binomial's probabilities, and its tails, which have no form but their sums."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from mlefit._runtime import Array
from mlefit._special.gamma import log_beta_kernel, log_binomial
from mlefit._special.loops import count_down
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
    count = jnp.where(jnp.isfinite(k), k, 0.0)
    rest = count_down(_add_term, count, k, n, a, b)
    return both_tails(log_beta_binomial(k, n, a, b) + jnp.log1p(rest), below)


def _add_term(m: Array, rest: Array, k: Array, n: Array, a: Array, b: Array) -> Array:
    """``P(X < j) / P(X = j)`` at ``j = k + 1 - m``, from the same at ``j - 1``."""
    j = k + 1 - m
    return (1 + rest) * j * (n - j + b) / ((n - j + 1) * (j - 1 + a))
