"""Signs of why a climb failed: wrong derivatives, a wall, a runaway or a lost sign."""

from __future__ import annotations

import numpy as np

from mlefit._estimation.ascent import Ending, Run, maximise
from mlefit._estimation.findings import Cause, Refusal
from mlefit._estimation.peak import as_peak, generic_direction, noise
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

_NOISE_GAINED = 10.0  # the most that a search gains by following rounding error


def derivatives_are_wrong(objective: Objective, point: Point) -> bool:
    """Whether differences of values agree with each other, but not with the derivatives.

    At a kink, or in noise, they do not agree with each other.
    """
    direction = generic_direction(len(point.gradient))
    direction *= np.minimum(conditional_errors(point), point.room(objective.space))
    claimed = np.array([point.gradient @ direction, direction @ point.hessian @ direction])

    def differences(size: float) -> Floats:
        up, down = (
            objective.value(point.moved(t * direction)) - point.value for t in (size, -size)
        )
        return np.array([(up - down) / (2 * size), (up + down) / size**2])

    for size in (3e-2, 1e-3):
        coarse, middle, fine = (differences(size / k) for k in (1, 2, 4))
        doubt = abs(coarse - middle) + abs(middle - fine)
        smooth = doubt[1] <= 1e-2 * abs(fine).sum()
        if smooth and (abs(fine - claimed) > 10 * doubt + 1e-4 * (1 + abs(fine))).any():
            return bool(abs(fine[1]) * (size / 4) ** 2 > 100 * noise(objective, point))
    return False


def against_wall(objective: Objective, point: Point) -> list[int]:
    """The coordinates in which a tiny step uphill makes the value non-finite."""
    sizes = np.minimum(1 / abs(point.gradient), conditional_errors(point))
    steps = 1e-3 * np.sign(point.gradient) * sizes
    steps = np.where(abs(steps) < point.room(objective.space), steps, 0.0)
    pairs = zip(np.flatnonzero(point.free), np.diag(steps), strict=True)
    return [
        int(i) for i, step in pairs if step.any() and objective.value(point.moved(step)) == -np.inf
    ]


def last_resort(space: Space, run: Run, start: Floats, out_of_steps: bool) -> Refusal:
    """Name the likeliest cause when no check has found one."""
    top, chart = run.best, run.best.chart(space)
    if run.ending is not Ending.RAN_AWAY:
        return Refusal(Cause.OUT_OF_STEPS if out_of_steps else Cause.UNCONFIRMED, unsettled(top))
    here, there = top.u[top.free], start[top.free]
    growth = np.log(abs(here) / np.where(there, abs(there), 1))
    folds = np.nan_to_num(np.where(chart.bounded, chart.locate(there), growth), neginf=0)
    signs = np.sign(here - there) * (chart.bounded | (growth > 0))
    far = abs(folds) >= abs(folds).max() / 2
    return Refusal(Cause.DIVERGES, list(np.flatnonzero(top.free)[far]), list(signs[far]))


def unsettled(point: Point) -> list[int]:
    """The coordinates whose slopes are steepest for their standard errors."""
    slopes = np.nan_to_num(abs(point.gradient) * conditional_errors(point), nan=np.inf)
    return list(np.flatnonzero(point.free)[slopes >= slopes.max(initial=0) / 10])


def cancelled(objective: Objective, start: Floats, end: Point) -> list[int]:
    """The coordinates that change nothing but the rounding, at the start and at the end.

    Their slopes are noise rather than zero, which sends a search far astray.
    """

    def is_level(u: Floats, coordinate: int) -> bool:
        alone = end._replace(u=start, free=np.arange(len(u)) == coordinate)
        chart, values = alone.chart(objective.space), []
        for step in np.array([0.0, -1.0, 3.0]) * np.maximum(abs(chart.origin), 1):
            values.append(
                objective.value(alone._replace(u=u).placed(chart.point(chart.origin + step)))
            )
        return bool(np.ptp(values) <= 1e-12 * (1 + abs(values[0])))

    level = [i for i in np.flatnonzero(end.free).tolist() if is_level(start, i)]
    settled = np.where(np.isin(np.arange(len(start)), level), start, end.u)
    if not level or objective.value(settled) < end.value - _NOISE_GAINED:
        return []  # they did matter, and only looked level beside a huge value
    return [i for i in level if is_level(settled, i)]


def looks_negated(objective: Objective, start: Floats, free: Mask) -> bool:
    """Whether going downhill from the start ends at a minimum."""

    class Negated:
        space = objective.space

        def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
            point = objective(u, free, order)
            value = -point.value if point.value > -np.inf else -np.inf
            return Point(u, free, value, -point.gradient, -point.hessian)

    run = maximise(Negated(), Negated()(start, free), 100)
    peak = as_peak(run.best)
    return run.ending is Ending.ARRIVED and peak is not None and peak.distance < 1e-3


def conditional_errors(point: Point) -> Floats:
    """Each coordinate's standard error with the others held, or a stand-in where it has none."""
    curvature = abs(point.hessian.diagonal())
    by_slope = np.where(point.gradient != 0, 1 / abs(point.gradient), 1.0)
    return np.where(curvature > 0, curvature**-0.5, by_slope)
