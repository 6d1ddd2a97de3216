"""How the JAX peers are compiled, and the Hessian from which they get their standard errors."""

from functools import partial

import jax
import jax.numpy as jnp

from mlefit._runtime import WIDE_VECTORS

_TANGENT_VALUES = 50_000_000

compiled = partial(jax.jit, compiler_options=WIDE_VECTORS)  # mlefit has this advantage too


def hessian(loss, z, data):
    """``jax.hessian``, or a few directions at a time where all at once could exhaust the host."""
    directions = max(_TANGENT_VALUES // len(jax.tree.leaves(data)[0]), 1)
    if directions >= len(z) or jax.default_backend() != "cpu":
        return jax.hessian(loss)(z, data)
    product = jax.linearize(lambda z: jax.grad(loss)(z, data), z)[1]
    return jax.lax.map(product, jnp.eye(len(z)), batch_size=directions)
