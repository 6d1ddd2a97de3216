"""SciPy's L-BFGS-B on compiled JAX derivatives. Only the first call moves the data."""

from functools import cache, partial

import jax
import numpy as np
from scipy.optimize import minimize

from benchmarks.derivatives import hessian


def prepare(model, data):
    slope, curvature = (
        jax.jit(jax.value_and_grad(model.loss)),
        jax.jit(partial(hessian, model.loss)),
    )
    on_device = cache(lambda: jax.device_put(data))

    def job(tolerance):
        with jax.enable_x64(True):
            z = minimize(
                lambda z: jax.device_get(slope(z, on_device())),
                model.free_start(),
                method="L-BFGS-B",
                jac=True,
                options={"gtol": tolerance, "ftol": 0},
            ).x
            return model.estimates(z, np), np.linalg.inv(curvature(z, on_device()))

    return job
