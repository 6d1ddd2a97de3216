"""The three problems, and mlefit's job for each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mlefit as ml
from benchmarks.models.coordinates import POSITIVE
from benchmarks.models.statements import MODELS, Model, logit_model

_SMALL_FIT = 50  # rows


class Problem(NamedTuple):
    title: str
    model: Model
    data: dict
    batched: bool = False  # the data's first axis then runs over separate fits

    def start(self):
        start = self.model.free_start()
        return np.tile(start, (len(self.data["y"]), 1)) if self.batched else start


def gumbel(p, d):
    z = (d["y"] - p["loc"]) / p["scale"]
    return -z - jnp.exp(-z) - jnp.log(p["scale"])


GUMBEL = Model(
    "Gumbel",
    lambda rng, count: {"y": rng.gumbel(1, 2, (count, _SMALL_FIT))},
    gumbel,
    {"loc": 0.0, "scale": 1.0},
    {"scale": POSITIVE},
)


def each_problem(shrink=1):
    """One at a time, since each holds gigabytes."""
    for model, n in [(MODELS["student"], 100_000_000), (logit_model(50), 10_000_000)]:
        yield Problem(f"{model.title}, n = {n // shrink:,}", model, model.data(n // shrink))
    count = 1_000_000 // shrink
    yield Problem(f"{count:,} Gumbel fits, n = {_SMALL_FIT}", GUMBEL, GUMBEL.data(count), True)


def to_device(data):
    with jax.enable_x64(True):
        return jax.block_until_ready(jax.device_put(data))


def fit(problem, data):
    """Estimates and standard errors, with a row for each fit of a batch."""
    model, fitter = problem.model, ml.fit_many if problem.batched else ml.fit
    result = fitter(model.loglik, model.params(), data, progress=False)
    if problem.batched:
        return [np.column_stack(list(part.values())) for part in (result.params, result.se)]
    return model.flat(result.params), model.flat(result.se)
