"""Fit large data in two passes, with a subsample doing the rest of the work.

The subsample's maximum is the start. After each pass, the subsample is corrected to match the whole
data's value, gradient and Hessian there, and maximised again: it supplies the third derivatives
that a Newton step lacks. How well it then predicts the next pass shows how far it can be trusted.
"""

from __future__ import annotations

import numpy as np

from mlefit._estimation.ascent import Ending, Newton, ascend, maximise
from mlefit._estimation.history import Trail
from mlefit._estimation.peak import Peak, as_peak, confirm
from mlefit._likelihood.objective import Objective, Point
from mlefit._runtime import Floats, Mask

_ROWS = 2**14
_ROWS_PER_COORDINATE = 32
_ROWS_PER_SAMPLED = 128
_STEPS = 200
_PASSES = 4
_TRUSTED_MISS = 0.1


def subsample(objective: Objective, seed: int) -> Objective | None:
    """Rows from all over the data, if passes over the whole are dear enough to gain by it."""
    likelihood = objective.likelihood
    size = max(_ROWS, _ROWS_PER_COORDINATE * objective.space.size)
    if likelihood.in_memory and (likelihood.rows or 0) < 3 * size:
        return None
    size = max(size, (likelihood.rows or 0) // _ROWS_PER_SAMPLED)
    return Objective(likelihood.sample(size, np.random.default_rng(seed)), objective.method)


def warm_start(
    objective: Objective, sample: Objective, first: Point, max_steps: int, boldness: float
) -> tuple[Point, bool]:
    """A start on the whole data, and whether it is a regular maximum of the subsample."""
    free = first.free
    path = [first]
    run = ascend(
        sample,
        first,
        Newton(sample.space, first, 1e-3, boldness),
        min(_STEPS, max_steps),
        path.append,
    )
    objective.method = max(objective.method, sample.method)
    regular = confirm(sample, run.best, 2e-3) is not None
    if not regular:
        # The subsample may be separated where the data is not, so go no further than was useful.
        useful = next(i for i, point in enumerate(path) if point.value >= run.best.value - 1)
        del path[1 if run.ending is Ending.RAN_AWAY else useful + 1 :]
    point = objective(path[-1].u, free)
    while not point.is_finite and len(path) > 1:  # other rows can rule the point out
        del path[len(path) // 2 :]
        point, regular = objective(path[-1].u, free), False
    return point, regular


def finish(
    objective: Objective, sample: Objective, point: Point, trail: Trail, tol: float
) -> Peak | Point:
    """The maximum if the corrected subsample proves reliable, and else the best point so far."""
    guess = _corrected_maximum(sample, point)
    for _ in range(min(_PASSES, trail.steps_left)):
        exact = objective(guess.u, point.free)
        peak = as_peak(exact)
        if peak is None or exact.value < point.value:
            break
        trail.record(point)
        step = (exact.u - point.u)[point.free]
        travelled, point = np.sqrt(-step @ exact.hessian @ step), exact
        miss = peak.factor.T @ (exact.hessian - guess.hessian) @ peak.factor
        consistent = abs(exact.value - guess.value) <= travelled * (peak.distance + 1e-4) + 1e-6
        if not (np.linalg.norm(miss, 2) < _TRUSTED_MISS and consistent):
            break
        guess = _corrected_maximum(sample, exact)
        # What the subsample missed over the last step, it misses in proportion over the next. In a
        # direction that it cannot see at all, that proportion is the miss itself.
        missed = miss @ (exact.gradient @ peak.factor)
        proportion = peak.distance / max(travelled, peak.distance, tol)
        error = np.linalg.norm(miss @ missed) + proportion * np.linalg.norm(missed) / 2
        final = as_peak(guess)
        if final and error <= tol and final.distance <= tol:
            trail.record(exact)
            return final
    return point


def _corrected_maximum(sample: Objective, anchor: Point) -> Point:
    there = sample(anchor.u, anchor.free)
    slope, bend = anchor.gradient - there.gradient, anchor.hessian - there.hessian

    class Corrected:
        space = sample.space

        def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
            point, step = sample(u, free), (u - anchor.u)[free]
            value = point.value - there.value + anchor.value + step @ (slope + bend @ step / 2)
            return Point(
                u, free, float(value), point.gradient + slope + bend @ step, point.hessian + bend
            )

    return maximise(Corrected(), anchor, 10).best
