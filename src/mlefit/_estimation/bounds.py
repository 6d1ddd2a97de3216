"""Put coordinates on their bounds, and check that they belong there.

A held coordinate sits just inside its bound, because functions as users write them are often NaN
on the bound itself (``0 * log(0)``) while their limit is fine. It is reported as the bound.
"""

from __future__ import annotations

import numpy as np

from mlefit._estimation.faces import leave_face
from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.walks import CLEAR_FALL, Trend, compare, profile, walk_axis
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.holding import just_inside
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import resolution

_APPROACH = (1e-4, 1e-8, 1e-12)  # of the distance to the bound
_ARRIVED = 1e-6
_DIVERGENT_SLOPE = 0.01  # rise per factor e in that distance
_INWARD_FALL = 1e-3
_JUST_OFF = 1e-4  # of the way to that fall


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
        before = expected
        for share in _APPROACH:
            trial = u.copy()
            trial[i] = bounds[i] + np.sign(gap) * max(share * abs(gap), closest)
            height = objective.value(trial)
            if trial[i] == last[0][i] or height == -np.inf:
                break
            folds = np.log((last[0][i] - bounds[i]) / (trial[i] - bounds[i]))
            last, before, steepness = (trial, height), steepness, (height - last[1]) / folds
        reach = max(closest, _ARRIVED * max(abs(space.start[i] - bounds[i]), abs(gap)))
        if abs(last[0][i] - bounds[i]) > reach:
            continue  # a wall stands between here and the bound
        # A gain that the slope promises and the values lack means that rounding has taken over.
        if last[1] - value < max(expected, 0) / 10 - resolution(value):
            continue
        if _DIVERGENT_SLOPE < steepness < before / 2:  # it is levelling off, but has far to go
            return Resume(objective(last[0], point.free))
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
    """Check that the profile falls inwards from each bound in ``held``, and off each face."""
    space, flat = objective.space, None
    bounds = nearest_bounds(space, top.u)
    beside = np.where(releasable & ~top.free, space.start, top.u)
    for i in map(int, np.flatnonzero(held)):
        gap = (top.u - bounds)[i]
        # The others may have grown until even this gap counts, and then only it holds them back.
        doubled = objective.value(top.u + gap * (np.arange(space.size) == i))
        if top.value - doubled > CLEAR_FALL:
            flat = flat or Refusal(Cause.DIVERGES, [i], [-np.sign(gap)])
        walk = walk_axis(objective, top, i, np.sign(gap), _INWARD_FALL)
        beside[i] = top.u[i] + _JUST_OFF * (walk.u[i] - top.u[i])
        if walk.trend is Trend.LEVEL:
            beside[i], flat = space.start[i], flat or Refusal(Cause.NO_EFFECT, [i])
        if walk.trend in (Trend.LEVEL, Trend.BLOCKED):
            continue
        inside = profile(objective, top, i, walk.u)
        trend = compare(objective, top, inside)
        if trend is Trend.RISES:
            off_bounds = ~held | (np.arange(space.size) == i)
            free = releasable & off_bounds & ~dormant(space, inside.u, off_bounds)
            return Resume(objective(inside.u, free))
        if trend is Trend.LEVEL:
            moved = abs(inside.u - top.u)[top.free] * np.sqrt(abs(top.hessian.diagonal())) > 1e-3
            flat = flat or Refusal(Cause.RIDGE, sorted([i, *np.flatnonzero(top.free)[moved]]))

    for leaf in space.leaves:
        own = np.zeros(space.size, bool)
        own[leaf.coordinates] = not leaf.constraint.entrywise
        if (held & own).any() and releasable[own].all():
            found = leave_face(objective, top, leaf, np.where(own, beside, top.u), top.free | own)
            if found:
                return found
    return flat


def pin(objective: Objective, top: Point, coordinate: int) -> Point:
    """The best point with one coordinate just inside its nearest bound."""
    u, bound = top.u.copy(), nearest_bounds(objective.space, top.u)[coordinate]
    u[coordinate] = bound + _APPROACH[-1] * (u[coordinate] - bound)
    return profile(objective, top, coordinate, just_inside(objective.space, u))
