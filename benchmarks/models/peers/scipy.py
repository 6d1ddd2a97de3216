"""SciPy's L-BFGS-B on compiled JAX derivatives. Only the first call moves the data."""

from functools import cache, partial

import jax
import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from benchmarks.derivatives import compiled, hessian


def prepare(model, data):
    slope, curvature = (
        compiled(jax.value_and_grad(model.loss)),
        compiled(partial(hessian, model.loss)),
    )
    on_device = cache(lambda: jax.device_put(data))

    pools = ThreadpoolController()

    def job(tolerance):
        # Idle BLAS threads spin between SciPy's small steps, and would take cores from JAX.
        with jax.enable_x64(True), pools.limit(limits=1, user_api="blas"):
            z = minimize(
                lambda z: jax.device_get(slope(z, on_device())),
                model.free_start(),
                method="L-BFGS-B",
                jac=True,
                options={"gtol": tolerance, "ftol": 0},
            ).x
            return model.estimates(z, np), np.linalg.inv(curvature(z, on_device()))

    return job
