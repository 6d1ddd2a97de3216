"""Maxima that are not smooth, such as a median: find them, prove them, and mark them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlefit._estimation.ascent import Bfgs, ascend, maximise
from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.peak import Peak, confirm, generic_direction
from mlefit._estimation.walks import Trend, Walk, walk_axis
from mlefit._likelihood.objective import Objective, Point
from mlefit._runtime import Floats, Mask

_STEPS_PER_COORDINATE = 400
_TOUCHING = 1e-6  # how far a tangent plane may pass from the top and still count as one of its own
_RIPPLE = 1e-5
_ULPS = 1e4  # in a width; with fewer, the steps between floats look like kinks
_BALANCED = 1e-4
_COUPLED = 0.1
_LONG = 10  # widths; a flat top that is shorter still counts as a maximum


class Kink(NamedTuple):
    """A maximum that is regular only with the ``sharp`` coordinates held."""

    peak: Peak
    sharp: Mask
    """The coordinates that have no standard error."""


class Survey(NamedTuple):
    """For each free coordinate, the walks up and down its axis."""

    top: Point
    walks: list[tuple[Walk, Walk]]

    @classmethod
    def of(cls, objective: Objective, top: Point) -> Survey:
        axes = map(int, np.flatnonzero(top.free))
        return cls(
            top, [(walk_axis(objective, top, i, 1), walk_axis(objective, top, i, -1)) for i in axes]
        )

    def having(self, test: Callable[[Trend, Trend], bool]) -> list[int]:
        pairs = zip(np.flatnonzero(self.top.free), self.walks, strict=True)
        return [int(i) for i, (up, down) in pairs if test(up.trend, down.trend)]

    @property
    def highest(self) -> Walk:
        walks = (walk for pair in self.walks for walk in pair)
        return max(walks, key=lambda walk: (walk.trend is Trend.RISES, walk.value))

    @property
    def widths(self) -> Floats:
        """Roughly, each coordinate's standard error with the others held."""
        spans = [abs(up.u - down.u).max() / 2 for up, down in self.walks]
        return np.array(spans)


def settle(objective: Objective, survey: Survey) -> Kink | Finding:
    """Climb with BFGS. The end is a maximum if the gradients around it can cancel each other."""
    top, widths = survey.top, survey.widths
    if unresolved := list(
        np.flatnonzero(top.free)[widths < _ULPS * np.spacing(abs(top.u[top.free]))]
    ):
        return Refusal(Cause.ROUNDING, unresolved)
    seen = _climb(objective, top, widths)
    best = max([top, *seen], key=lambda point: point.value)
    if best.value > top.value + _TOUCHING:
        return Resume(objective(best.u, top.free))
    if survey.having(lambda up, down: not up is down is Trend.FALLS):
        return None
    top = objective(best.u, top.free)
    slopes = np.array([point.gradient * widths for point in [top, *seen] if _touches(top, point)])
    if not (_balanced(slopes) and _falls_steadily(objective, top, survey)):
        return None
    found = _classify(objective, top, widths)
    if isinstance(found, Kink):
        return _ridge(objective, top, widths, slopes, ~found.peak.point.free[top.free]) or found
    return found


def _climb(objective: Objective, point: Point, widths: Floats) -> list[Point]:
    """Every point that BFGS evaluates, from just beside ``point``."""
    chart = point.chart(objective.space)
    scale = widths / abs(chart.slopes(chart.centre)[0])
    scale = np.where(chart.bounded, np.minimum(scale, 1.0), scale)
    # On a kink itself, the gradient need not point uphill.
    beside = chart.point(chart.origin + 1e-2 * scale * generic_direction(len(widths)))
    start = objective(point.placed(beside), point.free, 1)
    stepper = Bfgs(objective.space, start, scale)
    if start.is_finite:
        ascend(objective, start, stepper, _STEPS_PER_COORDINATE * (len(widths) + 2))
    return stepper.seen


def _touches(top: Point, point: Point) -> bool:
    predicted = point.value + point.gradient @ (top.u - point.u)[top.free]
    return bool(abs(predicted - top.value) <= _TOUCHING and top.value - point.value <= _TOUCHING)


def _balanced(slopes: Floats) -> bool:
    """Whether some average of these slopes is zero."""
    from scipy.optimize import nnls

    system = np.vstack([slopes.T, np.ones(len(slopes))])
    return bool(nnls(system, np.eye(len(system))[-1], maxiter=50 * len(slopes))[1] <= _BALANCED)


def _falls_steadily(objective: Objective, top: Point, survey: Survey) -> bool:
    """Whether the value only falls along each axis, which tells a kink from rounding noise."""
    for walk in (walk for pair in survey.walks for walk in pair):
        way = walk.u - survey.top.u
        values = [objective.value(top.u + share * way) for share in np.geomspace(1e-3, 1, 12)]
        if (np.diff(values) > _RIPPLE).any():
            return False
    return True


def _ridge(
    objective: Objective, top: Point, widths: Floats, slopes: Floats, kinked: Mask
) -> Finding:
    """Where no slope near the top points, it is flat. That is a ridge, unless it soon ends."""
    coordinates = np.flatnonzero(top.free)
    strengths, axes = np.linalg.eigh(slopes[:, kinked].T @ slopes[:, kinked])
    for axis in axes.T[strengths <= 1e-8 * strengths[-1]][:3]:
        move = np.zeros(len(widths))
        move[kinked] = _LONG * axis
        others = np.arange(len(move)) != abs(move).argmax()
        free = top.free.copy()
        free[coordinates] = others
        chart = top.chart(objective.space)
        move *= widths / chart.slopes(chart.centre)[0]
        heights = []
        for u in (top.placed(chart.point(chart.origin + way)) for way in (move, -move)):
            seen = _climb(objective, top._replace(u=u, free=free), widths[others])
            heights.append(max([objective.value(u), *(point.value for point in seen)]))
        if min(heights) > top.value - 10 * _TOUCHING:
            return Refusal(Cause.RIDGE, list(coordinates[kinked][abs(axis) > 1e-3]))
    return None


def _classify(objective: Objective, top: Point, widths: Floats) -> Kink | Refusal | None:
    """Find the coordinates in which the Hessian does not describe the function, and hold them."""
    coordinates = np.flatnonzero(top.free)
    widths = np.minimum(widths, top.room(objective.space) / 2)

    def beside(share: float) -> tuple[Floats, Floats]:
        """Falls and changes of slope, ``share`` of a width along each axis."""
        points = [objective(top.moved(share * step), top.free, 1) for step in np.diag(widths)]
        falls = np.array([[top.value - point.value] for point in points])
        return falls, np.array([point.gradient - top.gradient for point in points])

    (fall_up, up), (fall_down, down) = beside(1.0), beside(-1.0)
    if not np.isfinite([up, down]).all():
        return None
    if steps := list(coordinates[(up.diagonal() == 0) & (down.diagonal() == 0)]):
        return Refusal(Cause.UNCONFIRMED, steps)  # the value falls without a slope, so it jumps

    exact, wide = top.hessian.diagonal() * widths, (up - down).diagonal() / 2
    narrow = (beside(1e-4)[1] - beside(-1e-4)[1]).diagonal() / 2e-4
    smooth = (abs(narrow - exact) < 1e-2 * abs(exact)) & (exact < 1e-2 * wide)
    if smooth.all():
        return None
    u, free = top.u, top.free.copy()
    free[coordinates] = smooth
    for step in np.eye(len(u))[coordinates[~smooth]] * widths[~smooth, None]:
        u = _middle_of_flat(objective, u, step)
    peak = confirm(objective, maximise(objective, objective(u, free), 20).best, 1e-3)
    if peak is None:
        return None

    # Holding a kinked parameter understates the error of any other that is correlated with it.
    falls = fall_up + fall_down
    pull = ((up * fall_down - down * fall_up) / falls**1.5)[~smooth][:, smooth]
    covariance = peak.factor @ peak.factor.T
    coupling = np.linalg.norm(pull @ covariance, axis=0) / np.sqrt(covariance.diagonal())
    sharp = top.free & ~free
    sharp[coordinates[smooth][coupling > _COUPLED]] = True
    return Kink(peak, sharp)


def _middle_of_flat(objective: Objective, u: Floats, step: Floats) -> Floats:
    """The middle of a flat top, as with the median of an even sample, whatever the start was."""
    level = objective.value(u)
    level -= 1e-12 * (1 + abs(level))

    def extent(step: Floats) -> float:
        inside, outside = 1e-5, 2.0
        if objective.value(u + inside * step) < level:
            return 0.0
        for _ in range(36):
            middle = (inside + outside) / 2
            is_level = objective.value(u + middle * step) >= level
            inside, outside = (middle, outside) if is_level else (inside, middle)
        return inside

    return u + step * (extent(step) - extent(-step)) / 2
