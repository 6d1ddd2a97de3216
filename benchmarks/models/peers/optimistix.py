"""optimistix: BFGS and the Hessian as one program. Only the first call moves the data."""

from functools import cache

import jax

from benchmarks.peers import optimistix_solver


def prepare(model, data):
    solve = optimistix_solver(model.loss, model.estimates)
    on_device = cache(lambda: jax.device_put((model.free_start(), data)))

    def job(tolerance):
        with jax.enable_x64(True):
            return jax.device_get(solve(*on_device(), tolerance))

    return job
