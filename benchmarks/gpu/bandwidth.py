"""One gradient pass, against the time that the device takes just to read the data."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mlefit as ml
from benchmarks.contest import timed
from benchmarks.gpu.problems import to_device

HEADER = [
    "gradient pass",
    "floor, ms",
    "mlefit's step, ms",
    "of which fixed, ms",
    "the rest over the floor",
    "plain JAX, ms",
    "over the floor",
]
_STEPS = 20
_FEW_ROWS = 1_000


def measure(size):
    """Bytes a second: the better of a sum, which reads, and a negation, which also writes."""
    with jax.enable_x64(True):
        buffer = jnp.ones(size // 8)
        return max(size / _seconds(jnp.sum, buffer), 2 * size / _seconds(jnp.negative, buffer))


def row(problem, bytes_a_second):
    model, data = problem.model, to_device(problem.data)
    floor = sum(array.nbytes for array in problem.data.values()) / bytes_a_second
    step, fixed = _step(model, data), _step(model, to_device(model.data(_FEW_ROWS)))
    with jax.enable_x64(True):
        plain = _seconds(jax.value_and_grad(model.loss), to_device(problem.start()), data)
    figures = (
        1e3 * floor,
        1e3 * step,
        1e3 * fixed,
        (step - fixed) / floor,
        1e3 * plain,
        plain / floor,
    )
    return [problem.title, *(f"{figure:.3g}" for figure in figures)]


def _seconds(function, *arguments):
    compiled = jax.jit(function)
    return timed(lambda: jax.block_until_ready(compiled(*arguments)), repeats=20).repeat


def _step(model, data):
    """The time between the steps of gradient ascent, each of which is one gradient pass.

    The median leaves out the few steps that compile, or that renew the Hessian.
    """
    stamps = []

    def stamp(updates, params):
        jax.debug.callback(lambda: stamps.append(time.perf_counter()))
        return updates

    optimizer = optax.chain(optax.stateless(stamp), optax.sgd(0.1))
    options = {"max_steps": _STEPS, "on_failure": "return", "progress": False}
    ml.fit(model.loglik, model.params(), data, optimizer=optimizer, **options)
    jax.effects_barrier()
    return np.median(np.diff(stamps))
