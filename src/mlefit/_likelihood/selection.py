"""Decide which rows take part: missing values, weights, and the functions that allow them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._data.columns import Column
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, name_rows
from mlefit._likelihood.fingerprint import fingerprint
from mlefit._likelihood.rows import independent_rows
from mlefit._likelihood.tracing import Trace
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

Missing: TypeAlias = Literal["raise", "drop", "keep"]
Tracer: TypeAlias = Callable[[Dataset], Trace]

_UNUSUAL_LENGTH = 1013


class Selection(NamedTuple):
    """The function traced on the rows that remain, and those rows' positions in the user's data."""

    trace: Trace
    weights: Column | None
    positions: NDArray[np.intp] | None
    dropped: int


def select_rows(
    tracer: Tracer, space: Space, dataset: Dataset, freq_weights: Any, missing: Missing
) -> Selection:
    if missing not in ("raise", "drop", "keep"):
        raise InputError(f"missing must be 'raise', 'drop' or 'keep', not {missing!r}.")
    for column in dataset.columns:
        if len(dataset.columns) == 1 or all(0 in other.shape for other in dataset.columns):
            _refuse_empty(column)
    trace = tracer(dataset)
    n = trace.length
    if n == 0:
        raise InputError("The data is empty: the log-likelihood has no rows.")
    weights = None if freq_weights is None else _weights(dataset, freq_weights, trace)
    if weights is not None:
        _refuse_mixed_rows("freq_weights", tracer, space, dataset, trace, counts_rows=False)
    if missing == "drop":
        _refuse_mixed_rows("missing='drop'", tracer, space, dataset, trace, counts_rows=True)

    absent = np.False_ if weights is None else weights.values == 0
    incomplete: Any = np.False_
    for column in [*trace.columns.values()] * (missing != "keep") + [weights] * bool(weights):
        flags = _missing_rows(column, absent, n)
        if flags is not None and (missing != "drop" or len(flags) != n):
            raise InputError(
                f"{column.name} is missing in {name_rows(flags)}. Remove or fill those entries"
                + (", or pass missing='drop'." if missing == "raise" else ".")
            )
        incomplete = incomplete if flags is None else incomplete | flags
    if missing == "keep":
        dataset = dataset.with_missing_as_nan()
        trace = tracer(dataset)
    if n is None or not np.any(absent | incomplete):
        return Selection(trace, weights, None, 0)

    kept = np.flatnonzero(~(absent | incomplete))
    if not kept.size:
        raise InputError(
            "The data is empty once rows that are missing or of weight 0 are left out."
        )
    if any(n in np.shape(array) for array in trace.captured.values()):
        raise InputError(
            f"Rows are left out, but the log-likelihood holds an array of length {n} in a closure. "
            "Pass that array in the data."
        )
    taken = tracer(dataset.take(kept, n))
    return Selection(taken, weights and weights.take(kept), kept, int(np.sum(incomplete)))


def _refuse_empty(column: Column) -> None:
    if 0 in column.shape:
        raise InputError(f"{column.name} is empty: there is nothing to fit.")


def _missing_rows(column: Column, absent: Any, n: int | None) -> Mask | None:
    entries = column.missing()
    if entries is None:
        return None
    flags: Mask = np.atleast_1d(entries).reshape(max(column.shape[:1], default=1), -1).any(axis=1)
    flags = flags & ~absent if len(flags) == n else flags
    return flags if flags.any() else None


def _weights(dataset: Dataset, given: Any, trace: Trace) -> Column:
    if not trace.is_per_row:
        raise InputError(
            "freq_weights need one log-likelihood value per observation, not a total or a tuple. "
            "Return the rows' values without summing them."
        )
    weights = dataset.beside("freq_weights", given).as_float()
    n = trace.graph.shape(trace.graph.outputs[0])[0]
    if weights.shape != (n,):
        raise InputError(
            f"freq_weights has shape {weights.shape}, but the log-likelihood has {n} rows."
        )
    unusable = (weights.values < 0) | np.isinf(weights.values)
    if unusable.any():
        raise InputError(f"freq_weights is negative or infinite in {name_rows(unusable)}.")
    return weights


def _refuse_mixed_rows(
    option: str, tracer: Tracer, space: Space, dataset: Dataset, trace: Trace, counts_rows: bool
) -> None:
    """``counts_rows`` says whether the function may use the number of rows."""
    n = trace.length
    try:
        separate = n is not None and _separate(tracer, space, dataset, trace, n, counts_rows)
    except InputError:  # it works at this length only, as with an array in a closure
        separate = n is not None and independent_rows(trace.graph, n, trace.parameters)
    if not separate:
        raise InputError(
            f"{option} would change this model: the log-likelihood of a row depends on other rows "
            "or on how many there are, as with a lag, x.mean() or len(x). Compute such terms "
            "before fitting and pass them in the data."
        )


def _separate(
    tracer: Tracer, space: Space, dataset: Dataset, trace: Trace, n: int, counts_rows: bool
) -> bool:
    if not any(column.shape[:1] == (n,) for column in trace.columns.values()):
        return False
    rng = np.random.default_rng(0)
    rows = rng.integers(n, size=_UNUSUAL_LENGTH + (n == _UNUSUAL_LENGTH))
    # At another length, no axis has the length of the data by coincidence.
    other = tracer(dataset.take(rows, n))
    if independent_rows(other.graph, len(rows), other.parameters):
        longer = tracer(dataset.take(np.tile(rows, 2), n))
        return counts_rows or _same_function(other, len(rows), longer, 2 * len(rows))
    if not (trace.is_per_row and other.length == len(rows)):
        return False
    # There is no proof, so see whether the values follow shuffled rows. Starts of 0 hide lags.
    chart = Chart(space.start, space.low, space.high)
    u = chart.point(chart.origin + 1e-3 * rng.uniform(0.5, 1, space.size))
    expected, found = _row_values(trace, u)[rows], _row_values(other, u)
    usable = np.isfinite(expected) & np.isfinite(found)
    return bool(usable.any() and np.allclose(expected[usable], found[usable], 1e-11, 1e-13))


def _same_function(first: Trace, n: int, second: Trace, m: int) -> bool:
    pairs = zip(first.captured.values(), second.captured.values(), strict=True)
    same_graph = fingerprint(first.graph, n) == fingerprint(second.graph, m)
    return same_graph and all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _row_values(trace: Trace, u: Floats) -> Floats:
    graph = trace.graph
    evaluate = jax.jit(lambda given: graph.run(given, graph.nodes)[graph.outputs[0]])
    return np.asarray(evaluate(trace.at(u)))
