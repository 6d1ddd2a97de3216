"""Summaries of data that the families' starts and closed forms share."""

from __future__ import annotations

import numpy as np

from mlefit._runtime import Array, Floats

_ENOUGH_TO_SORT = 10_000


def given(held: Array | None, estimate: Array) -> Array:
    """A held value if there is one, and otherwise the estimate."""
    return estimate if held is None else held


def mean(x: Floats) -> Array:
    """The mean of the rows, with a second pass that removes the rounding of the first."""
    rough = x.mean(axis=0)
    return rough + (x - rough).mean(axis=0)


def root_mean_square(deviations: Floats) -> Array:
    """The root mean square, which neither overflows nor underflows on the way."""
    largest = np.abs(deviations).max()
    return largest * np.sqrt(np.mean((deviations / largest) ** 2)) if largest else largest


def median_and_spread(x: Floats, centre: Array | None = None) -> tuple[Array, Array]:
    """The median, unless a centre is held, and the median distance from it. Outliers move neither.

    Large data are thinned, since a start needs few digits.
    """
    stride = len(x) // _ENOUGH_TO_SORT + 1
    centre = given(centre, np.median(x[::stride]))
    distances = np.abs(x - centre)
    return centre, np.median(distances[::stride]) or distances.mean()
