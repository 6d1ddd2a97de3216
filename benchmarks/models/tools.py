"""Who runs which model.

A tool's ``prepare(model, data)`` puts the data in the form that the tool likes, which is not
timed. It gives ``job(tolerance)``, which is timed, and which returns the estimates in the order of
``model.flat`` and their errors in any form.
"""

import importlib
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from benchmarks.models.statements import MODELS

REFERENCE = "mlefit-arrays"
PLAIN_PASS = "plain-pass"
GENERIC = "statsmodels-generic"


class Tool(NamedTuple):
    source: str  # "module:function", imported only if the tool is wanted
    models: Collection[str] = tuple(MODELS)
    tolerances: tuple = (None,)  # from loose to tight
    sizes: range = range(10**12)
    compiles: bool = True

    def load(self):
        module, function = self.source.split(":")
        return getattr(importlib.import_module(f"benchmarks.models.{module}"), function)


def powers_of_ten(loosest, tightest):
    return tuple(10.0**power for power in range(loosest, tightest - 1, -1))


def is_mlefit(tool):
    return tool.startswith("mlefit")


def is_peer(tool):
    return not is_mlefit(tool) and tool != PLAIN_PASS


_prebuilt = partial(Tool, compiles=False)
_GLMS = ("logit", "poisson", "wide")
# 500 coefficients are too many for numerical derivatives, and for stacking a frame's columns.
_NARROW = tuple(name for name in MODELS if name != "wide")
TOOLS = {
    REFERENCE: Tool("routes:arrays"),
    "mlefit-frame": Tool("routes:frame", _NARROW),
    "mlefit-family": Tool("routes:family", ("student", "mixture", "mvnormal")),
    "mlefit-regress": Tool("routes:regress", (*_GLMS, "negbin", "probit", "weibull")),
    PLAIN_PASS: Tool("plain_pass:prepare", sizes=range(100_000, 10**12)),
    "optimistix": Tool("peers.optimistix:prepare", tolerances=powers_of_ten(-1, -9)),
    "scipy": Tool("peers.scipy:prepare", tolerances=powers_of_ten(-2, -9)),
    "iminuit": Tool("peers.iminuit:prepare", _NARROW, powers_of_ten(0, -4)),
    "statsmodels": _prebuilt(
        "peers.statsmodels:special", (*_GLMS, "negbin", "probit"), powers_of_ten(-1, -8)
    ),
    GENERIC: _prebuilt("peers.statsmodels:generic", _NARROW, powers_of_ten(-2, -8), range(1_000)),
    "scikit-learn": _prebuilt("peers.sklearn:prepare", _GLMS, powers_of_ten(-2, -9)),
    "glum": _prebuilt("peers.glum:prepare", _GLMS, powers_of_ten(-2, -9)),
    "lifelines": _prebuilt("peers.lifelines:prepare", ("weibull",), powers_of_ten(-5, -14)),
    "arch": _prebuilt("peers.arch:prepare", ("garch",), powers_of_ten(-1, -10)),
}
