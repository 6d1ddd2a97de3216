"""Tell whether two fits are to the same data, although they may read different columns of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mlefit._data.columns import Column
from mlefit._runtime import Floats

Signature: TypeAlias = dict[str, list[float]]
"""For each array by name, a digest of each of its columns."""

_ROWS_AT_ONCE = 2**14


def sign(columns: Sequence[Column], weights: Floats | None) -> Signature:
    """Digests that depend on neither the order of the rows nor whether repeats are weights."""
    return {column.name: _digest(np.atleast_1d(column.values), weights) for column in columns}


def same_data(first: Signature, second: Signature) -> bool:
    """They must share a column, and no vector that both read under one name may differ.

    Matrices may differ, as the designs of two regressions do.
    """

    def found(digest: float, other: Signature) -> bool:
        return any(np.isclose(digest, known, rtol=1e-11, atol=0).any() for known in other.values())

    vectors = [
        name for name in first.keys() & second.keys() if len(first[name]) == len(second[name]) == 1
    ]
    if any(
        not (found(first[name][0], second) or found(second[name][0], first)) for name in vectors
    ):
        return False
    return first == second or any(found(digest, second) for own in first.values() for digest in own)


def _digest(values: Floats, weights: Floats | None) -> list[float]:
    total = np.zeros(values[:1].size)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        bits = (values[rows].reshape(len(values[rows]), -1) + np.float64(0)).view(np.uint64)
        bits = (bits ^ (bits >> 29)) * np.uint64(0x9E3779B97F4A7C15)
        marks = 1 + (bits >> 11) / 2.0**53
        total += (
            marks.sum(axis=0)
            if weights is None or len(weights) != len(values)
            else weights[rows] @ marks
        )
    return list(map(float, total))
