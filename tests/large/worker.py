"""One process of the tests of several devices and several processes. It prints a line of JSON."""

import json
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import mlefit as ml
from mlefit._data import devices
from mlefit._kernels import launch, program

PARAMS = {"beta": np.zeros(2), "sigma": ml.positive(1.0)}
ROWS = 300_001


def loglik(p, d):
    return norm.logpdf(d["y"], d["x"] @ p["beta"], p["sigma"])


def draw():
    """Sorted by the response, so that no shard is a random sample."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(ROWS), rng.normal(size=ROWS)])
    y = x @ [1.0, 2.0] + rng.standard_t(5, ROWS)
    order = np.argsort(y)
    return {"x": x[order], "y": y[order], "firm": rng.integers(50, size=ROWS)}


def rows(data, first, last):
    return {name: column[first:last] for name, column in data.items()}


def in_blocks(data):
    return ml.stream(lambda: (rows(data, i, i + 70_000) for i in range(0, ROWS, 70_000)))


def numbers(fit):
    return [fit.to_frame()[part].tolist() for part in ("estimate", "se")]


def fitted(data):
    return numbers(ml.fit(loglik, PARAMS, data, cluster="firm"))


def many_means(data):
    fits = ml.fit_many(
        lambda p, y: -((y - p["m"]) ** 2), {"m": 0.0}, data["y"][1:].reshape(600, -1)
    )
    return fits.params["m"].tolist()


def on_four_devices():
    data = draw()
    found = {"count": jax.device_count(), "memory": fitted(data), "stream": fitted(in_blocks(data))}
    found["many"] = many_means(data)
    # What an accelerator does: other blocks, arrays left on the device, and too little room.
    devices.on_cpu, devices.room = lambda: False, lambda: 2**22
    program._ACCELERATOR_NUMBERS = 2**15
    launch.compiled.cache_clear()
    with jax.enable_x64(True):
        found["accelerator"] = fitted(data | {"x": jnp.asarray(data["x"])})
    return found


def error_of(job):
    try:
        job()
    except (ml.InputError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}"


def as_one_of_two(address, index):
    jax.distributed.initialize(address, 2, index, coordinator_bind_address=address)
    data = draw()
    own = rows(data, *[(0, 1234), (1234, ROWS)][index])
    plain = ml.fit(loglik, PARAMS, ml.sharded(own))
    spoiled = own | {"y": np.where(np.arange(len(own["y"])) == 7 + 2000 * (1 - index), np.nan, 1.0)}
    centre = 0.3 + 1e-12 * own["y"].mean()
    found = {
        "shards": fitted(ml.sharded(own)),
        "one streams": fitted(ml.sharded(in_blocks(own) if index else own)),
        "one is empty": fitted(ml.sharded(rows(data, 0, ROWS * index))),
        "family": numbers(ml.Normal().fit(ml.sharded(own["y"]))),
        "ratio": ml.lr_test(plain.refit({"beta[0]": 1.0}), plain).statistic,
        "missing": error_of(lambda: fitted(ml.sharded(spoiled))),
        "no file": error_of(lambda: fitted(ml.sharded(own if index else ml.stream("absent")))),
        "local mean": error_of(
            lambda: ml.fit(
                lambda p, d: loglik(p, d | {"y": d["y"] - centre}), PARAMS, ml.sharded(own)
            )
        ),
        "afterwards": fitted(ml.sharded(own)),
    }

    def dying():
        yield own
        report(found)

    return found | {
        "lost": error_of(lambda: fitted(ml.sharded(ml.stream(dying) if index else own)))
    }


def report(found):
    print(json.dumps(found), flush=True)
    os._exit(0)  # an orderly exit would wait for the process that is lost


if __name__ == "__main__":
    jax.config.update("jax_disable_most_optimizations", True)
    report(as_one_of_two(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else on_four_devices())
