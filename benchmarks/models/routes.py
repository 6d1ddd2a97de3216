"""The ways into mlefit. Each prepares its input, and gives a job that fits the model."""

import formulaic  # noqa: F401  (mlefit imports it on use, and imports are not timed)
import jax.numpy as jnp
import numpy as np
import pandas as pd

import mlefit as ml
from benchmarks.models.statements import MODELS


def to_frame(data):
    """A frame in which the matrix ``X`` has become the columns ``X0``, ``X1`` and so on."""
    columns = {}
    for name, array in data.items():
        columns |= (
            {name: array}
            if array.ndim == 1
            else dict(zip(_names(name, array), array.T, strict=True))
        )
    return pd.DataFrame(columns)


def arrays(model, data):
    return _job(model, lambda: ml.fit(model.loglik, model.params(), data, progress=False))


def frame(model, data):
    def loglik(p, columns):
        def gather(name, array):
            if array.ndim == 1:
                return columns[name]
            return jnp.column_stack([columns[column] for column in _names(name, array)])

        return model.loglik(p, {name: gather(name, array) for name, array in data.items()})

    table = to_frame(data)
    return _job(model, lambda: ml.fit(loglik, model.params(), table, progress=False))


def family(model, data):
    return _job(model, lambda: model.family.fit(data["y"], progress=False))


def regress(model, data):
    table, formula = to_frame(data), "y ~ " + " + ".join(_names("X", data["X"])[1:])
    options = {"event": "event"} if "event" in data else {}
    if model is MODELS["probit"]:
        options["link"] = "probit"
    return _job(model, lambda: ml.regress(formula, table, model.family, progress=False, **options))


def _names(name, matrix):
    return [f"{name}{column}" for column in range(matrix.shape[1])]


def _job(model, fit):
    def flat(p):
        if "components" not in p:
            return model.flat(p)
        return np.hstack([p["weights"][0], *([c["mu"], c["sigma"]] for c in p["components"])])

    def job(tolerance=None):
        result = fit()
        return flat(result.params), flat(result.se)

    return job
