"""The general-purpose JAX peer, set up once for every benchmark."""

import jax
import jax.numpy as jnp
import numpy as np
import optimistix

_TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-8]


def optimistix_bfgs(rows, natural, start, data, batched=False):
    """Set-ups of BFGS with ``jax.hessian``, compiled as one program, with the data on the device.

    ``natural`` maps unconstrained coordinates to the list that ``rows(values, data)`` takes.
    """

    def loss(z, data):
        return -rows(natural(z), data).mean()

    def setup(tolerance):
        def solve(start, data):
            solver = optimistix.BFGS(tolerance, tolerance)
            z = optimistix.minimise(loss, solver, start, data, max_steps=500, throw=False).value
            return jnp.hstack(natural(z)), jnp.linalg.inv(jax.hessian(loss)(z, data))

        compiled = jax.jit(jax.vmap(solve) if batched else solve)

        def job():
            with jax.enable_x64(True):
                return jax.device_get(compiled(*arguments))[0]

        return job

    with jax.enable_x64(True):
        arguments = jax.device_put((np.asarray(start, float), data))
    return list(map(setup, _TOLERANCES))
