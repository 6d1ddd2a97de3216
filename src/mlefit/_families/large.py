"""Check large data a piece at a time, and reduce it to the few rows that a start needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from mlefit._errors import InputError, within
from mlefit._families.inputs import ENDS, arguments
from mlefit._families.starts import Estimable
from mlefit._streams.processes import Processes
from mlefit._streams.reservoir import Reservoir, joined, taken

PIECE = 2**17
"""Data with more rows is large."""
_ENOUGH = 2**14


def in_pieces(data: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    n = rows_of(data)
    for first in range(0, n, PIECE):
        cut = slice(first, first + PIECE)
        yield "", jax.tree.map(lambda a, cut=cut: a[cut] if np.shape(a)[:1] == (n,) else a, data)


def rows_of(data: Mapping[str, Any]) -> int:
    return max(jax.tree.leaves(data["x"])[0].shape[:1], default=1)


def reduced(
    family: Estimable, pieces: Iterable[tuple[str, Any]], processes: Processes
) -> dict[str, Any]:
    """A random sample, and the extremes, which decide whether a start is feasible.

    A truncation window is kept if all rows share it.
    """
    reservoir, seen, empty = Reservoir(), Counter[str](), None
    extremes: list[Any] = []
    for origin, piece in pieces:
        x, conditions = arguments(piece)
        rows = {"x": x, "event": conditions["event"]}
        if length := rows_of(piece):
            with within(origin, seen[origin]):
                family.check(x, **conditions)
            if rows["event"] is not None:
                rows["event"] = np.broadcast_to(rows["event"], length)
            reservoir.add(rows, _ENOUGH)
            extremes = [_extremes(joined([*extremes, _extremes(rows)]))]
            seen[origin] += length
        empty, window = taken(rows, slice(0)), {k: piece[k] for k in ENDS if k in piece}
    if empty is None:
        raise InputError("The data is empty: there is nothing to fit.")
    own = joined([reservoir.rows, *extremes]) if extremes else empty
    sample = jax.tree.map(lambda a: np.concatenate(processes.gather("sample", a)), own)
    return dict(sample) | ({} if any(map(np.ndim, window.values())) else window)


def _extremes(rows: dict[str, Any]) -> Any:
    ends = [column for x in jax.tree.leaves(rows["x"]) for column in x.reshape(len(x), -1).T.copy()]
    if rows["event"] is not None:
        ends.append(np.where(rows["event"], ends[0], np.nan))
    found = [(a == pick.reduce(a)).argmax() for a in ends for pick in (np.fmin, np.fmax)]
    return taken(rows, np.unique(found))
