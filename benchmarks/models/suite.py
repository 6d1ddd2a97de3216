"""Choose the cells that are worth their time, and run them."""

import gc
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.models import cell, scripts, tables
from benchmarks.models.pruning import outrun
from benchmarks.models.results import FULL_RUN, PARTIAL_RUN, Results
from benchmarks.models.statements import MODELS
from benchmarks.models.tools import REFERENCE, TOOLS, is_mlefit, is_peer

_LIMIT, _LARGE_LIMIT = 30, 100  # seconds for a cell


def run(quick, only=None, sizes=None, tools=None, into=None):
    """``tools`` may hold ``mlefit`` for all its routes. ``into`` is a file of results to update."""
    path = into or (PARTIAL_RUN if quick or only or sizes or tools else FULL_RUN)
    if not into:
        path.unlink(missing_ok=True)
    began = time.monotonic()
    # Cells are forks, and this process may have run JAX already.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as host:
        host.submit(_run_cells, path, quick, only or list(MODELS), sizes, tools).result()
    print(f"\nThat took {time.monotonic() - began:.0f} s. The results are in {path}.\n")
    print(tables.headlines(Results(path)))


def _run_cells(path, quick, names, sizes, wanted):
    results, loaded = Results(path), _load(names, wanted)
    for name in names:
        model = MODELS[name]
        for n in sizes or model.sizes[: 1 if quick else None]:
            if n <= model.sizes[-1]:
                _run_size(results, name, n, loaded, wanted or [])
        if name in scripts.SCRIPTS and not sizes and "statsmodels" in loaded:
            for outcome in scripts.measure(name, repeats=1 if quick else 2):
                _record(results, outcome)


def _load(names, wanted):
    loaded = {}
    for name, tool in TOOLS.items():
        chosen = (
            not wanted or name in (REFERENCE, *wanted) or (is_mlefit(name) and "mlefit" in wanted)
        )
        if chosen and set(names) & set(tool.models):
            try:
                loaded[name] = tool.load()
            except ModuleNotFoundError as error:
                print(f"{name} is skipped, since {error.name} is not installed.")
    gc.freeze()  # so that no tool's garbage collections walk the other tools' imports
    return loaded


def _run_size(results, name, n, loaded, wanted):
    model, reference = MODELS[name], None
    data = model.data(n)
    data_bytes = sum(array.nbytes for array in data.values())
    large = n >= 10_000_000 or data_bytes > 3e8
    smaller = max((size for size in results.sizes(name) if size < n), default=None)
    for tool, prepare in loaded.items():
        tolerances = TOOLS[tool].tolerances
        if name not in TOOLS[tool].models or n not in TOOLS[tool].sizes:
            continue
        if large and is_mlefit(tool) and tool not in (REFERENCE, *wanted):
            continue
        before = results.find(name, smaller, tool)
        if before and is_peer(tool) and tool not in wanted and (why := outrun(results, before, n)):
            fields = {"status": why}
        else:
            first_try = before["tolerance"] if results.valid(name, smaller, tool) else tolerances[0]
            limit = _LARGE_LIMIT if large else _LIMIT
            prepared = partial(prepare, model, data)
            fields = cell.measure(prepared, TOOLS[tool], first_try, reference, limit)
        reference = fields.pop("answer", reference)
        _record(results, {"model": name, "n": n, "tool": tool, "data": data_bytes, **fields})
        if reference is None:  # mlefit has failed, so there is nothing to agree with
            return


def _record(results, outcome):
    results.add(outcome)
    print(tables.progress_line(outcome), flush=True)
