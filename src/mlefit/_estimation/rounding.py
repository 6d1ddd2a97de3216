"""Explain a search that has ended where rounding error swamps the log-likelihood.

Usually one parameter has led it there: a variance that collapses until only rounding is left of the
residuals, or degrees of freedom so large that their gamma functions cancel.
"""

from __future__ import annotations

import numpy as np

from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.peak import noise
from mlefit._estimation.symptoms import conditional_errors, unsettled
from mlefit._estimation.walks import profile
from mlefit._likelihood.objective import Objective, Point
from mlefit._runtime import Floats
from mlefit._solver.trust_region import resolution

_NOISY = 30  # times the solver's resolution
_STRIDE = np.log(30)
_COLLAPSED = 1e-6  # of the start's distance from the bound
_HUGE = 1e5
_RETREATS = 10


def in_noise(objective: Objective, top: Point, start: Floats) -> Finding:
    """Retreat from the noise in the coordinate that causes it, and read the slope from there."""
    coordinates = np.flatnonzero(top.free)
    grown = [
        int(i) for i in coordinates if abs(top.u[i]) > min(_HUGE, 1e3 * abs(start[i]) or np.inf)
    ]

    def roughness(point: Point) -> float:
        return max([noise(objective, point), *(_jaggedness(objective, point, i) for i in grown)])

    level = roughness(top)
    unresolved = conditional_errors(top) < 30 * np.spacing(abs(top.u[top.free]))
    unresolved &= top.hessian.diagonal() != 0
    if level == np.inf or (level < _NOISY * resolution(top.value) and not unresolved.any()):
        return None

    room = top.room(objective.space)
    collapsed = room < _COLLAPSED * top._replace(u=start).room(objective.space)
    retreats = [
        _retreat(objective, top, int(i), near)
        for i, near in zip(coordinates, collapsed, strict=True)
    ]
    calm = np.array([roughness(top._replace(u=u)) for u in retreats])
    culprit = int(np.where(collapsed, -1 / room, calm).argmin())
    if not (collapsed[culprit] or calm[culprit] < level / 5):
        return Refusal(Cause.ROUNDING, list(coordinates[unresolved]) or unsettled(top))

    coordinate, point = int(coordinates[culprit]), top
    for _ in range(_RETREATS):
        behind = _retreat(objective, point, coordinate, collapsed[culprit])
        previous, point = point, objective(profile(objective, top, coordinate, behind).u, top.free)
        further = _retreat(objective, point, coordinate, collapsed[culprit])[coordinate]
        outwards = np.sign(previous.u[coordinate] - point.u[coordinate])
        gain = point.gradient[culprit] * (point.u[coordinate] - further)
        if abs(gain) > 1e3 * roughness(point):
            if gain < 0:
                return Resume(point)
            return Refusal(
                Cause.DIVERGES if collapsed[culprit] else Cause.LEVELS_OFF, [coordinate], [outwards]
            )
    return Refusal(Cause.ROUNDING, [coordinate])


def _jaggedness(objective: Objective, point: Point, coordinate: int) -> float:
    """The size of a sawtooth too coarse for `noise` to see, as where a ratio rounds to 1."""
    axis = np.arange(len(point.u)) == coordinate
    room = point._replace(free=axis).room(objective.space)[0]
    stride = 0.03 * min(abs(point.u[coordinate]), room)
    values = [objective.value(point.u + axis * stride * k) for k in np.sqrt(np.arange(0, 200, 13))]
    turns = np.diff(np.sign(np.diff(values))) != 0
    if turns.sum() < 3:
        return 0.0
    return float(np.nan_to_num(abs(np.diff(values, 2)).max(), posinf=0))


def _retreat(objective: Objective, point: Point, coordinate: int, from_bound: bool) -> Floats:
    """One stride away from the nearest bound, or else away from infinity."""
    low, high, u = objective.space.low[coordinate], objective.space.high[coordinate], point.u.copy()
    ends = [end for end in (low, high) if np.isfinite(end)] or [0.0]
    anchor = min(ends, key=lambda end: abs(end - u[coordinate]))
    moved = anchor + (u[coordinate] - anchor) * np.exp(_STRIDE if from_bound else -_STRIDE)
    u[coordinate] = moved if low < moved < high else u[coordinate]
    return u
