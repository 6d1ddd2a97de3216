"""Whether a function's rows depend on each other, in which case weighting them changes the model.

The proof in `rows` decides how to compute, and may fail harmlessly. This decides what to refuse,
so where there is no proof it goes on to look at the values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import jax
import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._graph.fingerprint import fingerprint
from mlefit._graph.rows import independent_rows
from mlefit._graph.tracing import Trace
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Space
from mlefit._runtime import Floats

Tracer: TypeAlias = Callable[[Dataset], Trace]

UNUSUAL_LENGTH = 1013
"""At this length, no other axis is as long as the data by coincidence."""


def mixes_rows(
    tracer: Tracer, space: Space, dataset: Dataset, trace: Trace, may_count: bool
) -> bool:
    """``may_count`` says whether the function may use the number of rows."""
    n = trace.length
    if n is None:
        return True
    try:
        return not _separate(tracer, space, dataset, trace, n, may_count)
    except Exception:  # it works at this length only, as with an array in a closure
        return not independent_rows(trace.graph, n, trace.parameters)


def changes_the_model(option: str) -> InputError:
    return InputError(
        f"{option} would change this model: the log-likelihood of a row depends on other rows "
        "or on how many there are, as with a lag, x.mean() or len(x). Compute such terms "
        "before fitting and pass them in the data. A recursion cannot be: mask its gaps with "
        "missing='keep', and take intervals from a profile or from ml.simulate."
    )


def same_function(first: Trace, n: int, second: Trace, m: int) -> bool:
    """Whether traces on ``n`` and on ``m`` rows differ in nothing but that length."""
    if fingerprint(first.graph, n) != fingerprint(second.graph, m):
        return False
    pairs = zip(first.captured.values(), second.captured.values(), strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _separate(
    tracer: Tracer, space: Space, dataset: Dataset, trace: Trace, n: int, may_count: bool
) -> bool:
    if not any(column.shape[:1] == (n,) for column in trace.columns.values()):
        reads_rows = trace.columns or any(map(np.ndim, trace.captured.values()))
        return not reads_rows or independent_rows(trace.graph, n, trace.parameters)
    rng = np.random.default_rng(0)
    rows = rng.integers(n, size=UNUSUAL_LENGTH + (n == UNUSUAL_LENGTH))
    other = tracer(dataset.take(rows, n))
    if independent_rows(other.graph, len(rows), other.parameters):
        longer = tracer(dataset.take(np.tile(rows, 2), n))
        return may_count or same_function(other, len(rows), longer, 2 * len(rows))
    if not (trace.is_per_row and other.length == len(rows)):
        return False
    # See whether the values follow shuffled rows. Starts of 0 would hide a lag, so leave them.
    chart = Chart(space.start, space.low, space.high)
    u = chart.point(chart.origin + 1e-3 * rng.uniform(0.5, 1, space.size))
    expected, found = _row_values(trace, u)[rows], _row_values(other, u)
    usable = np.isfinite(expected) & np.isfinite(found)
    return bool(usable.any() and np.allclose(expected[usable], found[usable], 1e-11, 1e-13))


def _row_values(trace: Trace, u: Floats) -> Floats:
    graph = trace.graph
    evaluate = jax.jit(lambda given: graph.run(given, graph.nodes)[graph.outputs[0]])
    return np.asarray(evaluate(trace.at(u)))
