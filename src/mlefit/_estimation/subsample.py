"""Fit large data in a few passes, with a subsample doing the rest of the work.

The subsample's maximum is the start. After each pass, the subsample is corrected to match what the
pass found, and maximised again: it supplies the higher derivatives that a Newton step lacks.

Standard errors need one exact Hessian near the maximum. Gradients alone lead there most cheaply,
unless reading the data is what costs. The last pass is a gradient at the answer itself, since a few
rows that the subsample lacks can hold a kink or a cliff which no earlier pass has met.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlefit._estimation import frugal
from mlefit._estimation.ascent import Ending, Newton, ascend
from mlefit._estimation.history import Trail
from mlefit._estimation.peak import Peak, as_peak, confirm
from mlefit._likelihood.likelihood import SAMPLE_PER_COORDINATE, Likelihood
from mlefit._likelihood.objective import Method, Objective, Point, Surface
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

_ROWS = 2**14
_ROWS_PER_SAMPLED = 128
_STEPS = 200
_ROUGHLY = 1e-3  # standard errors from the maximum of the subsample
_PASSES = 4
_GRADIENT_PASSES = 12
_NEAR = 0.1  # standard errors; a Hessian taken there is corrected to five or six digits
_HESSIAN_ERROR = 2e-5


def subsample(objective: Objective, seed: int) -> Objective | None:
    """Rows from all over the data, if passes over the whole are dear enough to gain by it."""
    likelihood = objective.likelihood
    if likelihood.in_memory and (likelihood.rows or 0) < 3 * _size(likelihood):
        return None
    sample = likelihood.sample(_size(likelihood), np.random.default_rng(seed))
    sample.is_small = likelihood.is_small_at(_ROWS)  # so that every n uses the same kernels
    if objective.method is Method.AUTODIFF:
        sample.prepare_gradient()
    return Objective(sample, objective.method)


def _size(likelihood: Likelihood) -> int:
    by_coordinates = SAMPLE_PER_COORDINATE * likelihood.space.size
    return max(_ROWS, by_coordinates, (likelihood.rows or 0) // _ROWS_PER_SAMPLED)


def head_start(
    objective: Objective, sample: Objective, first: Point, trail: Trail, tol: float, boldness: float
) -> Peak | Point:
    """The maximum if the subsample proves reliable, and else a start on the whole data."""
    peak, path = frugal.frugal_maximum(
        sample, first, _ROUGHLY, boldness, trail.max_steps
    ) or _climb(sample, first, boldness, trail.max_steps)
    objective.method = max(objective.method, sample.method)
    if peak:
        found = _finish(objective, sample, peak.point, trail, tol)
        if isinstance(found, Peak) or found.is_finite:
            return found
        del path[max(len(path) // 2, 1) :]
    point = objective(path[-1].u, first.free)
    while not point.is_finite and len(path) > 1:  # other rows can rule the point out
        del path[len(path) // 2 :]
        point = objective(path[-1].u, first.free)
    return point


def _climb(
    sample: Objective, first: Point, boldness: float, max_steps: int
) -> tuple[Peak | None, list[Point]]:
    """The subsample's peak, if it has one, and the useful part of the path."""
    path, stepper = [first], Newton(sample.space, first, _ROUGHLY, boldness)
    run = ascend(sample, first, stepper, min(_STEPS, max_steps), path.append)
    if peak := confirm(sample, run.best, 2 * _ROUGHLY):
        return peak, path
    # The subsample may be separated where the data is not, so go no further than was useful.
    useful = next(i for i, point in enumerate(path) if point.value >= run.best.value - 1)
    return None, path[: 1 if run.ending is Ending.RAN_AWAY else useful + 1]


@dataclass(frozen=True)
class _Corrected:
    """The subsample plus a quadratic, which makes it equal ``exact`` where it was ``plain``."""

    sample: Surface
    plain: Point
    exact: Point

    @property
    def space(self) -> Space:
        return self.sample.space

    def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
        return self.shifted(self.sample(u, free))

    def shifted(self, point: Point, sign: float = 1.0) -> Point:
        """A point of the subsample with the correction or, by the other sign, without it."""
        plain, exact, step = self.plain, self.exact, (point.u - self.exact.u)[point.free]
        slope = sign * (exact.gradient - plain.gradient)
        bend = sign * (exact.hessian - plain.hessian)
        rise = sign * (exact.value - plain.value) + step @ (slope + bend @ step / 2)
        gradient, hessian = point.gradient + slope + bend @ step, point.hessian + bend
        return Point(point.u, point.free, float(point.value + rise), gradient, hessian)

    def maximum(self, tol: float) -> Point:
        return ascend(self, self.exact, Newton(self.space, self.exact, tol), 10).best


def _finish(
    objective: Objective, sample: Objective, top: Point, trail: Trail, tol: float
) -> Peak | Point:
    """The maximum, or else the best point that has had a Hessian pass."""
    plain = _approach(objective, sample, top) if trail.steps_left else top
    point = objective(plain.u, top.free)
    for _ in range(min(_PASSES, trail.steps_left)):
        peak = as_peak(point)
        if peak is None:
            break
        model = _Corrected(sample, plain, point)
        guess = model.maximum(tol)
        plain = model.shifted(guess, -1.0)
        if not _is_consistent(top, plain):
            break
        if final := _verified(objective, sample, peak, guess, tol):
            trail.record(point)
            trail.record(guess)
            return final
        exact = objective(guess.u, top.free)
        if not (exact.is_finite and exact.value >= point.value):
            break
        trail.record(point)
        point = exact
    return point


def _verified(
    objective: Objective, sample: Objective, peak: Peak, guess: Point, tol: float
) -> Peak | None:
    """The guess, if the whole data's gradient there is what the Hessian at ``peak`` predicts."""
    if peak.distance <= tol:
        return peak
    if peak.distance > 5 * _NEAR:
        return None
    gradient = _gradient(objective, sample, guess)
    # A gradient that is off by r after a step of d shows a Hessian that is off by 2 r / d.
    error = 2 * np.linalg.norm((gradient - guess.gradient) @ peak.factor) / peak.distance
    final = as_peak(guess._replace(gradient=gradient))
    return final if final and error <= _HESSIAN_ERROR and final.distance <= 10 * tol else None


def _approach(objective: Objective, sample: Objective, top: Point) -> Point:
    """The subsample's point where gradient passes lead, as long as each gets much nearer."""
    likelihood, last, plain, before = objective.likelihood, top, top, np.inf
    surface = frugal.Frugal(sample, top) if frugal.pays(sample) else sample
    near = _NEAR / max(likelihood.price_of_hessian / 3, 1)  # the dearer a second one, the nearer
    typical = 2 * np.sqrt(len(top.gradient) / _size(likelihood))  # the error of its Hessian
    for _ in range(_GRADIENT_PASSES * _approaches(objective)):
        exact = plain._replace(gradient=_gradient(objective, sample, plain))
        peak = as_peak(exact)
        if peak is None or not peak.distance < 0.7 * before:
            plain = last
            break
        model = _Corrected(surface, plain, exact)
        last, plain = plain, model.shifted(model.maximum(max(peak.distance, near) / 100), -1.0)
        if peak.distance * (peak.distance / before or typical) < near:
            break
        before = peak.distance
    return plain if surface is sample or plain is top else sample(plain.u, top.free)


def _approaches(objective: Objective) -> bool:
    return objective.likelihood.in_memory and objective.method is not Method.DIFFERENCES


def _gradient(objective: Objective, sample: Objective, point: Point) -> Floats:
    """The whole data's. If the subsample has needed the kernel with the value, that serves."""
    if objective.method is Method.AUTODIFF and sample.likelihood.is_small:
        return objective.likelihood.gradient(point.u)[point.free]
    there = objective(point.u, point.free, 1)
    return there.gradient if there.is_finite else np.full_like(there.gradient, np.nan)


def _is_consistent(start: Point, end: Point) -> bool:
    """Whether the derivatives explain the change of value, which they do not across a jump."""
    step = (end.u - start.u)[start.free]
    slopes = (start.gradient + end.gradient) / 2 + (start.hessian - end.hessian) @ step / 12
    allowed = 0.1 + 2e-4 * abs(step @ end.hessian @ step)  # a sampled row's jump is far more
    return bool(abs(end.value - start.value - slopes @ step) <= allowed)
