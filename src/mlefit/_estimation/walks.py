"""Walk away from a point, and watch what the log-likelihood does.

Where the Hessian cannot be trusted, values still can. A *profile* moves one coordinate and lets the
others follow, so it traces a ridge even where that is curved.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mlefit._estimation.ascent import maximise
from mlefit._estimation.peak import noise
from mlefit._likelihood.objective import Objective, Point
from mlefit._runtime import Floats
from mlefit._solver.trust_region import resolution

CLEAR_FALL = 0.1
"""A fall of the log-likelihood that is worth about half a standard error."""

_PROFILE_STEPS = 60
_RUNGS = 64
_LOG_STRIDE = 1.5  # longer strides on a log scale could jump over a band of noise


class Trend(Enum):
    RISES = auto()
    LEVEL = auto()
    FALLS = auto()
    BLOCKED = auto()


class Walk(NamedTuple):
    """How a walk ended, and where."""

    trend: Trend
    u: Floats
    value: float


def compare(objective: Objective, top: Point, there: Point) -> Trend:
    """Whether a point is higher or lower than ``top`` by more than rounding can explain."""
    if there.value == -np.inf:
        return Trend.BLOCKED
    excess = abs(there.value - top.value) - resolution(top.value) / 10
    everywhere = there._replace(free=top.free | there.free)
    if excess <= 0 or excess <= 2 * (noise(objective, everywhere) + noise(objective, top)):
        return Trend.LEVEL
    return Trend.RISES if there.value > top.value else Trend.FALLS


def profile(objective: Objective, top: Point, coordinate: int, u: Floats) -> Point:
    """The best point near ``u`` with one coordinate held there."""
    free = top.free.copy()
    free[coordinate] = False
    return maximise(objective, objective(u, free), _PROFILE_STEPS).best


def walk_axis(
    objective: Objective, top: Point, coordinate: int, sign: float, fall: float = CLEAR_FALL
) -> Walk:
    """Move one coordinate in growing strides, until the value rises, or falls by ``fall``."""
    alone = top._replace(free=np.arange(len(top.u)) == coordinate)
    chart = alone.chart(objective.space)
    bounded = bool(chart.bounded[0])

    def at(distance: float) -> Point:
        u = alone.placed(chart.point(chart.origin + sign * distance))
        return top._replace(u=u, free=top.free | alone.free, value=objective.value(u))

    distance = 1e-3 * (1.0 if bounded else abs(top.u[coordinate]) or 1.0)
    there = at(distance)
    while there.value < top.value - fall and distance > 1e-100:
        distance /= 16
        there = at(distance)
    highest = top
    # A long search can leave a held coordinate very many strides from the scale that matters.
    for _ in range(_RUNGS * (1 if top.free[coordinate] else 3)):
        if there.value > highest.value:
            highest = there
        elif there.value < highest.value - fall:
            break
        distance += min(3 * distance, _LOG_STRIDE) if bounded else 3 * distance
        there = at(distance)
    if highest is not top and compare(objective, top, highest) is Trend.RISES:
        return Walk(Trend.RISES, highest.u, highest.value)
    return Walk(compare(objective, top, there), there.u, there.value)
