"""Run the benchmarks, and print their tables as Markdown."""

import argparse
import importlib
import os
import platform
from pathlib import Path

import jax

from benchmarks.models import suite as models
from benchmarks.models.statements import MODELS
from benchmarks.models.tools import TOOLS

SUITES = [
    "models",
    "closed_forms",
    "families",
    "inference",
    "many_fits",
    "formulas",
    "random_effects",
    "streams",
    "gpu",
]


def listed(choices):
    def parse(text):
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"no {unknown.pop()!r} among {', '.join(choices)}")
        return text.split(",")

    return {"type": parse, "metavar": "A,B", "help": f"any of {', '.join(choices)}"}


def sizes(text):
    return sorted(int(float(size)) for size in text.split(","))


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
parser.add_argument("--quick", action="store_true", help="small sizes, to check that all runs")
cells = parser.add_argument_group("the suite `models`")
cells.add_argument("--only", **listed(list(MODELS)))
cells.add_argument("--tools", **listed(["mlefit", *TOOLS]))
cells.add_argument("--sizes", type=sizes, metavar="N,M", help="numbers of rows, such as 200,1e6")
cells.add_argument("--into", type=Path, metavar="FILE", help="a file of results to make or update")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no suite {unknown.pop()!r}")

# JAX would otherwise take most of a GPU's memory at once, and leave PyTorch none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
print(f"Python {platform.python_version()}, jax {jax.__version__}", end=", ")
print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores")
default = [suite for suite in SUITES if suite != "gpu" or jax.default_backend() != "cpu"]
for suite in options.suites or default:
    print(f"\n## {suite}\n", flush=True)
    if suite == "models":
        models.run(options.quick, options.only, options.sizes, options.tools, options.into)
    else:
        importlib.import_module(f"benchmarks.{suite}").run(options.quick)
