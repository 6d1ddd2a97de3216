"""Summaries of data that the families' starts and closed forms share."""

from __future__ import annotations

import numpy as np

from mlefit._runtime import Array, Floats

_ENOUGH_TO_SORT = 10_000


def given(held: Array | None, estimate: Array) -> Array:
    """A held value if there is one, and otherwise the estimate."""
    return estimate if held is None else held


def thinned(x: Floats) -> Floats:
    """Evenly spaced rows: enough for a start, which needs few digits, and quick to sort."""
    return x[:: len(x) // _ENOUGH_TO_SORT + 1]


def mean(x: Floats) -> Array:
    """The mean of the rows, with a second pass that removes the rounding of the first."""
    rough = x.mean(axis=0)
    return rough + (x - rough).mean(axis=0)


def root_mean_square(deviations: Floats) -> Array:
    """The root mean square, which neither overflows nor underflows on the way."""
    largest = np.abs(deviations).max()
    return largest * np.sqrt(np.mean((deviations / largest) ** 2)) if largest else largest


def median_and_spread(x: Floats, centre: Array | None = None) -> tuple[Array, Array]:
    """The median, unless a centre is held, and the median distance from it."""
    centre = given(centre, np.median(thinned(x)))
    distances = np.abs(x - centre)
    return centre, np.median(thinned(distances)) or distances.mean()


def log_mean_exp(x: Floats) -> Array:
    """``log(mean(exp(x)))``, without overflow."""
    largest = x.max()
    return largest + np.log(np.exp(x - largest).mean())
