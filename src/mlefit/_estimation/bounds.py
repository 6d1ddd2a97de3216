"""Put coordinates on their bounds, and check that they belong there.

A held coordinate sits just inside its bound, because functions as users write them are often NaN
on the bound itself (``0 * log(0)``) while their limit is fine. It is reported as the bound.
"""

from __future__ import annotations

import numpy as np

from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.walks import Trend, compare, profile, walk_axis
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import resolution

_APPROACH = (1e-4, 1e-8, 1e-12)  # of the distance to the bound
_ARRIVED = 1e-6
_DIVERGENT_SLOPE = 0.01  # rise per factor e in that distance
_INWARD_FALL = 1e-3


def nearest_bounds(space: Space, u: Floats) -> Floats:
    return np.asarray(np.where(u - space.low <= space.high - u, space.low, space.high))


def reach_bounds(objective: Objective, point: Point) -> Finding:
    """Hold every coordinate that loses nothing on its bound."""
    space, u, value, free = objective.space, point.u, point.value, point.free.copy()
    bounds = nearest_bounds(space, u)
    moves = (bounds - u)[free]
    gains = moves * point.gradient
    plausible = np.isfinite(moves) & ~(gains + moves**2 * point.hessian.diagonal() / 2 < -1)
    for i, expected in zip(np.flatnonzero(free)[plausible], gains[plausible], strict=True):
        closest = abs(np.nextafter(bounds[i], u[i]) - bounds[i])
        gap, last, steepness = u[i] - bounds[i], (u, value), expected
        for share in _APPROACH:
            trial = u.copy()
            trial[i] = bounds[i] + np.sign(gap) * max(share * abs(gap), closest)
            height = objective.value(trial)
            if trial[i] == last[0][i] or height == -np.inf:
                break
            folds = np.log((last[0][i] - bounds[i]) / (trial[i] - bounds[i]))
            last, steepness = (trial, height), (height - last[1]) / folds
        reach = max(closest, _ARRIVED * max(abs(space.start[i] - bounds[i]), abs(gap)))
        if abs(last[0][i] - bounds[i]) > reach:
            continue  # a wall stands between here and the bound
        # A gain that the slope promises and the values lack means that rounding has taken over.
        if last[1] - value < max(expected, 0) / 10 - resolution(value):
            continue
        if steepness > _DIVERGENT_SLOPE:
            return Refusal(Cause.DIVERGES, [i], [-np.sign(gap)])
        (u, value), free[i] = last, False
    if (free == point.free).all():
        return None
    return Resume(objective(u, free & ~dormant(space, u, free | ~point.free)))


def dormant(space: Space, u: Floats, free: Mask) -> Mask:
    """Coordinates that others on their bounds cut off, like shares of a stick with nothing left."""
    snapped = np.where(free | np.isinf(nearest_bounds(space, u)), u, nearest_bounds(space, u))
    asleep = np.zeros(space.size, bool)
    for leaf in space.leaves:
        if not leaf.constraint.entrywise and not free[leaf.coordinates].all():
            asleep[leaf.coordinates] = ~space.jacobian(snapped, leaf).any(axis=0)
    return asleep


def on_bounds(space: Space, u: Floats, held: Mask) -> Mask:
    """The ``held`` coordinates that are on a bound, and not merely cut off by an earlier one."""
    found = np.zeros_like(held)
    for i in np.flatnonzero(held):
        found[i] = not dormant(space, u, ~found)[i]
    return found


def leave_bounds(objective: Objective, top: Point, held: Mask, releasable: Mask) -> Finding:
    """Check that the profile falls inwards from each bound in ``held``."""
    space = objective.space
    bounds = nearest_bounds(space, top.u)
    for i in map(int, np.flatnonzero(held)):
        walk = walk_axis(objective, top, i, np.sign(top.u[i] - bounds[i]), _INWARD_FALL)
        if walk.trend is Trend.LEVEL:
            return Refusal(Cause.NO_EFFECT, [i])
        if walk.trend is Trend.BLOCKED:
            continue
        inside = profile(objective, top, i, walk.u)
        trend = compare(objective, top, inside)
        if trend is Trend.RISES:
            off_bounds = ~held | (np.arange(space.size) == i)
            free = releasable & off_bounds & ~dormant(space, inside.u, off_bounds)
            return Resume(objective(inside.u, free))
        if trend is Trend.LEVEL:
            moved = abs(inside.u - top.u)[top.free] * np.sqrt(abs(top.hessian.diagonal())) > 1e-3
            return Refusal(Cause.RIDGE, sorted([i, *np.flatnonzero(top.free)[moved]]))
    return None
