"""The yardstick: one compiled evaluation of the summed log-likelihood, on the device's data."""

import jax


def prepare(model, data):
    total = jax.jit(lambda p, data: model.loglik(p, data).sum())
    with jax.enable_x64(True):
        arguments = jax.device_put((model.start, data))

    def job(tolerance=None):
        with jax.enable_x64(True):
            total(*arguments).block_until_ready()
        return None, None

    return job
