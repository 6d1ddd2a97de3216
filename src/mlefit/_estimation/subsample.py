"""Fit large data in a few passes, with a subsample doing the rest of the work.

The subsample's maximum is the start. After each pass, the subsample is corrected to match what the
pass found, and maximised again: it supplies the higher derivatives that a Newton step lacks. How
well it then predicts another pass shows how far it can be trusted.

Standard errors need one exact Hessian near the maximum. Gradients alone lead there most cheaply,
unless reading the data is what costs. Then every pass takes the Hessian, and two are enough.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlefit._estimation import frugal
from mlefit._estimation.ascent import Ending, Newton, ascend
from mlefit._estimation.history import Trail
from mlefit._estimation.peak import Peak, as_peak, confirm
from mlefit._likelihood.objective import Method, Objective, Point, Surface
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

_ROWS = 2**14
_ROWS_PER_COORDINATE = 32
_ROWS_PER_SAMPLED = 128
_STEPS = 200
_ROUGHLY = 1e-3  # standard errors from the maximum of the subsample
_PASSES = 4
_GRADIENT_PASSES = 12
_NEAR = 0.1  # standard errors; a Hessian taken there is corrected to about six digits
_TRUSTED_MISS = 0.1


def subsample(objective: Objective, seed: int) -> Objective | None:
    """Rows from all over the data, if passes over the whole are dear enough to gain by it."""
    likelihood = objective.likelihood
    size = max(_ROWS, _ROWS_PER_COORDINATE * objective.space.size)
    if likelihood.in_memory and (likelihood.rows or 0) < 3 * size:
        return None
    size = max(size, (likelihood.rows or 0) // _ROWS_PER_SAMPLED)
    sample = likelihood.sample(size, np.random.default_rng(seed))
    sample.is_small = likelihood.is_small_at(_ROWS)  # so that every n uses the same kernels
    if _uses_gradients(objective):
        sample.prepare_gradient()
    return Objective(sample, objective.method)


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
        slope, bend = (
            sign * (exact.gradient - plain.gradient),
            sign * (exact.hessian - plain.hessian),
        )
        rise = sign * (exact.value - plain.value) + step @ (slope + bend @ step / 2)
        gradient, hessian = point.gradient + slope + bend @ step, point.hessian + bend
        return Point(point.u, point.free, float(point.value + rise), gradient, hessian)

    def maximum(self, tol: float) -> Point:
        return ascend(self, self.exact, Newton(self.space, self.exact, tol), 10).best


class _Approach(NamedTuple):
    """The subsample where gradient passes have led and where the last was, with what that found."""

    plain: Point
    last: Point
    gradient: Floats


def _finish(
    objective: Objective, sample: Objective, top: Point, trail: Trail, tol: float
) -> Peak | Point:
    approach = _approach(objective, sample, top) if trail.steps_left else None
    plain = approach.plain if approach else top
    point = objective(plain.u, top.free)
    if not point.is_finite:
        return point
    model = _Corrected(sample, plain, point)
    guess = model.maximum(tol)
    trusted = approach and _is_consistent(top, plain) and _error_after(approach, model) <= tol
    if trusted and (final := as_peak(guess)) and final.distance <= tol:
        trail.record(point)
        trail.record(guess)
        return final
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
        if not (_largest(miss) < _TRUSTED_MISS and consistent):
            break
        model = _Corrected(sample, model.shifted(guess, -1.0), exact)
        guess = model.maximum(tol)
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


def _uses_gradients(objective: Objective) -> bool:
    return objective.likelihood.in_memory and objective.method is Method.AUTODIFF


def _approach(objective: Objective, sample: Objective, top: Point) -> _Approach | None:
    """Get near the maximum by gradient passes, as long as each brings it much nearer."""
    likelihood, approach, before = objective.likelihood, None, np.inf
    surface = frugal.Frugal(sample, top) if frugal.pays(sample) else sample
    near = _NEAR / max(
        likelihood.price_of_hessian / 3, 1
    )  # the dearer a second Hessian, the nearer
    for _ in range(_GRADIENT_PASSES * _uses_gradients(objective)):
        plain = approach.plain if approach else top
        if sample.likelihood.is_small:
            exact = plain._replace(gradient=likelihood.gradient(plain.u)[top.free])
        else:  # the subsample has needed this kernel, so no other is worth compiling
            exact = plain._replace(gradient=objective(plain.u, top.free, 1).gradient)
        peak = as_peak(exact)
        if peak is None or not peak.distance < 0.7 * before:
            approach = approach and approach._replace(plain=approach.last)
            break
        model = _Corrected(surface, plain, exact)
        guess = model.maximum(max(peak.distance, near) / 100)
        approach = _Approach(model.shifted(guess, -1.0), plain, exact.gradient)
        if peak.distance * (peak.distance / before or 1) < near:
            break
        before = peak.distance
    if approach and surface is not sample:
        return approach._replace(plain=sample(approach.plain.u, top.free))
    return approach


def _error_after(approach: _Approach, model: _Corrected) -> float:
    """How far the model's maximum may be off, by how it misses the last gradient pass.

    That miss grows with the square of a step. The next step is shorter than the last by the error
    of the subsample's Hessian, at most, in each direction.
    """
    peak, step = as_peak(model.exact), (model.exact.u - approach.last.u)[model.exact.free]
    if peak is None or not step.any():
        return np.inf
    miss = (model.shifted(approach.last).gradient - approach.gradient) @ peak.factor
    mismatch = peak.factor.T @ (model.exact.hessian - model.plain.hessian) @ peak.factor
    shrinkage = max(peak.distance / np.sqrt(-step @ model.exact.hessian @ step), _largest(mismatch))
    return float(np.linalg.norm(miss) * shrinkage**2)


def _is_consistent(start: Point, end: Point) -> bool:
    """Whether the derivatives explain the change of value, which they do not across a jump."""
    step = (end.u - start.u)[start.free]
    slopes = (start.gradient + end.gradient) / 2 + (start.hessian - end.hessian) @ step / 12
    allowed = 0.1 + 2e-4 * abs(step @ end.hessian @ step)  # a sampled row's jump is far more
    return bool(abs(end.value - start.value - slopes @ step) <= allowed)


def _largest(symmetric: Floats) -> float:
    return (
        float(abs(np.linalg.eigvalsh(symmetric)).max()) if np.isfinite(symmetric).all() else np.inf
    )
