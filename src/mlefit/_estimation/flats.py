"""Tell a runaway from a ridge, by profiles along the directions in which the search is not done."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mlefit._estimation.ascent import maximise
from mlefit._estimation.bounds import nearest_bounds, pin
from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.history import Footprint
from mlefit._estimation.walks import Trend, compare, profile
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Indices

_EARLY, _LATE = 1e-2, 1e-4  # how far below the top the path is sampled
_DRIFT = 0.1  # in conditional standard errors; settled coordinates move a tenth of that
_PLATEAU = 0.7
_SINGULAR = 1e-8
_FAR_SHARES = (0.25, 0.5, 0.75, 1.5)
_ESCAPE_STEPS = 30


def follow_drift(objective: Objective, top: Point, path: Sequence[Footprint]) -> Finding:
    """A runaway keeps moving after the value has settled. Its profile falls behind, not ahead."""
    chart, free = top.chart(objective.space), top.free
    early, late = (
        next((past for past in reversed(path) if past.value <= top.value - gap), path[0])
        for gap in (_EARLY, _LATE)
    )
    scale = np.sqrt(abs(early.curvature[free])) * abs(chart.slopes(early.u[free])[0])
    drift = np.nan_to_num(abs(chart.origin - chart.locate(late.u[free])) * scale, posinf=0)
    if not (drift > _DRIFT).any():
        return None
    moving = drift > _DRIFT
    travel = np.where(moving, chart.origin - chart.locate(early.u[free]), 0.0)
    coordinates = np.flatnonzero(free)

    if pinned := _ends_on_a_bound(
        objective, top, chart.origin - chart.locate(early.u[free]), scale
    ):
        return Resume(pinned)

    def ahead(multiple: float) -> tuple[Trend, Point]:
        return _profile_along(objective, top, int(coordinates[drift.argmax()]), multiple * travel)

    (behind, back), (near, first) = ahead(-1.0), ahead(0.25)
    if behind is Trend.RISES:
        return Resume(objective(back.u, free))
    # After a long plateau, what lies ahead is rounding or overflow, and says nothing.
    level = next((past for past in path if past.value > top.value - _LATE), top)
    plateau = (abs(chart.origin - chart.locate(level.u[free])) * scale)[drift.argmax()]
    crossed = plateau > _PLATEAU and top.value - back.value > _LATE
    if behind is Trend.LEVEL or (near in (Trend.FALLS, Trend.BLOCKED) and not crossed):
        return None
    if near is Trend.RISES:
        # A runaway's gains fade. Past an inflection they grow, and past a maximum they turn.
        further, second = ahead(1.0)
        growing = second.value - top.value > 4 * (first.value - top.value)
        if growing or further is Trend.FALLS or first.value > top.value + _EARLY:
            return Resume(objective(max(first, second, key=lambda point: point.value).u, free))
    if _only_coordinates_move(objective.space, top.u, first.u, coordinates[moving]):
        return Resume(objective(first.u, free)) if first.value > top.value else None
    return Refusal(Cause.LEVELS_OFF, list(coordinates[moving]), list(np.sign(travel[moving])))


def _only_coordinates_move(space: Space, here: Floats, there: Floats, moving: Indices) -> bool:
    """A factor of a nearly singular matrix can run far while the matrix stays where it is."""
    leaves = [leaf for leaf in space.leaves if np.isin(np.r_[leaf.coordinates], moving).any()]
    return all(
        not leaf.constraint.entrywise
        and abs(leaf.value(there) - leaf.value(here)).max() < 0.01 * abs(leaf.value(here)).max()
        for leaf in leaves
    )


def _ends_on_a_bound(
    objective: Objective, top: Point, travel: Floats, scale: Floats
) -> Point | None:
    """A coordinate may near its bound only slowly, because others have to follow it a short way."""
    space, chart = objective.space, top.chart(objective.space)
    ends = np.where(travel > 0, chart.high, chart.low)
    nearing = (
        (ends == nearest_bounds(space, top.u)[top.free]) & np.isfinite(ends) & (abs(travel) > 2)
    )
    for i in np.flatnonzero(nearing):
        there = pin(objective, top, int(np.flatnonzero(top.free)[i]))
        followed = np.delete(abs(chart.locate(there.u[top.free]) - chart.origin) * scale, i)
        if -1e-6 < there.value - top.value < _LATE and (followed < _DRIFT).all():
            return there
    return None


def follow_ridge(objective: Objective, top: Point) -> Finding:
    """Profile along the direction of least curvature. On a ridge, it is level both ways."""
    free = top.free
    hessian = top.chart(objective.space).pull_back(top.u[free], top.gradient, top.hessian)[1]
    scale = np.sqrt(abs(hessian.diagonal()))
    curved = scale > 0
    if curved.sum() < 2:
        return None
    scaled = (hessian / scale / scale[:, None])[curved][:, curved]
    curvatures, axes = np.linalg.eigh(scaled)
    weakest = axes[:, abs(curvatures).argmin()]
    if abs(curvatures).min() > 1e-4:
        return None
    direction = np.zeros(len(scale))
    direction[curved] = weakest / scale[curved]
    bounded = top.chart(objective.space).bounded
    direction /= np.max(abs(direction), where=bounded, initial=1.0)
    coordinates = np.flatnonzero(free)[curved]
    pivot = int(coordinates[abs(weakest).argmax()])

    # Near, in conditional standard errors, and then far, in parts of the pivot's own size.
    own_size = abs(np.where(bounded, 2.0, top.u[free]) / direction)[curved][abs(weakest).argmax()]
    distances = [1.0, 30.0, *(far for share in _FAR_SHARES if (far := share * own_size) > 30)]
    nearest = []
    for sign in (1.0, -1.0):
        for distance in distances:
            trend, there = _profile_along(objective, top, pivot, sign * distance * direction)
            if trend is Trend.LEVEL:
                # A ridge can turn into a saddle further on, as where two components have merged.
                freed = maximise(objective, objective(there.u, free), _ESCAPE_STEPS).best
                if compare(objective, top, freed) is Trend.RISES:
                    return Resume(freed)
            if trend is Trend.RISES:
                return Resume(objective(there.u, free))
            if distance == 1:
                nearest.append(trend)
            if trend is not Trend.LEVEL:
                break
    if Trend.FALLS in nearest or Trend.LEVEL not in nearest:
        return None
    flat = abs(curvatures) <= max(_SINGULAR, abs(curvatures).min())
    return Refusal(Cause.RIDGE, list(coordinates[abs(axes[:, flat]).max(axis=1) > 1e-4]))


def _profile_along(
    objective: Objective, top: Point, pivot: int, move: Floats
) -> tuple[Trend, Point]:
    chart = top.chart(objective.space)
    there = profile(objective, top, pivot, top.placed(chart.point(chart.origin + move)))
    return compare(objective, top, there), there
