"""Run the benchmarks, and print their tables as Markdown."""

import argparse
import importlib
import os
import platform

import jax

SUITES = ["large_fits", "closed_forms", "families", "inference", "many_fits", "structured"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
parser.add_argument("--quick", action="store_true", help="small sizes, to check that all runs")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no suite {unknown.pop()!r}")

print(f"Python {platform.python_version()}, jax {jax.__version__}", end=", ")
print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores")
for suite in options.suites or SUITES:
    print(f"\n## {suite}\n", flush=True)
    importlib.import_module(f"benchmarks.{suite}").run(options.quick)
