"""The general-purpose JAX peer, set up once for every benchmark."""

import jax
import jax.numpy as jnp
import numpy as np
import optimistix

from benchmarks.derivatives import compiled, hessian

_TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-8]


def optimistix_solver(loss, values, batched=False):
    """BFGS and the inverse Hessian as one program of ``(start, data, tolerance)``.

    ``values`` maps the coordinates that ``loss(z, data)`` takes to the estimates to report.
    """

    def solve(start, data, tolerance):
        solver = optimistix.BFGS(tolerance, tolerance)
        z = optimistix.minimise(loss, solver, start, data, max_steps=500, throw=False).value
        return values(z), jnp.linalg.inv(hessian(loss, z, data))

    return compiled(jax.vmap(solve, (0, 0, None)) if batched else solve)


def optimistix_bfgs(rows, natural, start, data, batched=False):
    """Set-ups from loose to tight, each compiled on its first call, with the data on the device.

    ``natural`` maps unconstrained coordinates to the list that ``rows(values, data)`` takes.
    """

    def setup(tolerance):
        solve = optimistix_solver(
            lambda z, data: -rows(natural(z), data).mean(),
            lambda z: jnp.hstack(natural(z)),
            batched,
        )

        def job():
            with jax.enable_x64(True):
                return jax.device_get(solve(*arguments, tolerance))[0]

        return job

    with jax.enable_x64(True):
        arguments = jax.device_put((np.asarray(start, float), data))
    return list(map(setup, _TOLERANCES))
