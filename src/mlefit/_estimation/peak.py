"""Confirm that a point is a regular maximum, whose Hessian gives standard errors.

A small gradient proves nothing, and neither does a small Newton step: both also occur on the way
to infinity. What does prove a maximum is a Hessian that holds over a region much wider than the
step. Two evaluations test that, and with it that the derivatives belong to the values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.space import Space
from mlefit._runtime import EPSILON, Array, Floats
from mlefit._solver.matrices import inverse_root

_PROBES = (1e-2, 1e-3, 1e-1, 1e-4, 1e-5, 1e-6, 1e-7)  # in standard errors
_MISMATCH = 1e-3


class Peak(NamedTuple):
    """A point with negative curvature. ``factor @ factor.T`` inverts minus its Hessian."""

    point: Point
    factor: Floats

    @classmethod
    def of(cls, point: Point) -> Peak:
        """Without negative curvature, NumPy raises LinAlgError here and JAX gives NaN."""
        xp = point.hessian.__array_namespace__()
        scale = xp.sqrt(-point.hessian.diagonal())
        return cls(point, inverse_root(-point.hessian / scale / scale[:, None]) / scale[:, None])

    @property
    def distance(self) -> Array:
        """How many standard errors away the maximum is."""
        return ((self.point.gradient @ self.factor) ** 2).sum() ** 0.5

    def is_inside(self, space: Space) -> bool:
        """Whether the Newton step stays well clear of the bounds."""
        step = (self.summit - self.point.u)[self.point.free]
        return bool((abs(step) < self.point.room(space) / 4).all())

    @property
    def summit(self) -> Floats:
        """Where the Newton step leads."""
        return self.point.moved(self.factor @ (self.point.gradient @ self.factor))


def as_peak(point: Point) -> Peak | None:
    """The point with its covariance factor, if it curves down in every direction."""
    if not (point.is_finite and (point.hessian.diagonal() < 0).all()):
        return None
    try:
        return Peak.of(point)
    except np.linalg.LinAlgError:
        return None


def confirm(objective: Objective, point: Point, within: float) -> Peak | None:
    """The peak, if a regular maximum lies ``within`` so many standard errors of the point."""
    peak = as_peak(point)
    if peak is None or not peak.distance <= within:
        return None
    if not point.free.any():
        return peak
    direction = generic_direction(len(point.gradient))
    room = np.min(point.room(objective.space) / abs(peak.factor @ direction)) / 2
    sizes = (size for size in _PROBES if 10 * peak.distance <= size < room)
    return peak if any(_holds(objective, peak, direction, size) for size in sizes) else None


def polish(objective: Objective, point: Point) -> Point | None:
    """A point much nearer the maximum, which a sharply curved valley may need for its proof."""
    peak = as_peak(point)
    if peak is None or not peak.is_inside(objective.space):
        return None
    nearer = as_peak(objective(peak.summit, point.free))
    return nearer.point if nearer and nearer.distance < peak.distance / 10 else None


def generic_direction(size: int) -> Floats:
    """Entries near 1 or -1 that follow no pattern that a model could share."""
    spread = (np.arange(1, size + 1) ** 2 * (np.sqrt(5) - 1) / 2) % 1
    return np.asarray(np.where(spread < 0.5, spread - 1.25, spread + 0.25))


def noise(objective: Objective, point: Point) -> float:
    """The rounding error of the value, as seen in steps too small for the function to bend."""
    step = 1009 * np.spacing(point.u[point.free]) * generic_direction(int(point.free.sum()))
    step = np.where(10 * abs(step) < point.room(objective.space), step, 0.0)
    # A kink or a wall disturbs one side at most.
    sides = [[objective.value(point.moved(k * way)) for k in range(1, 8)] for way in (step, -step)]
    roughness = np.nan_to_num(abs(np.diff(sides, 4)), nan=np.inf, posinf=np.inf).max(axis=1).min()
    return float(roughness + 4 * EPSILON * abs(point.value))


def probe_mismatch(
    peak: Peak, direction: Array, size: float, step: Array, up: Point, down: Point
) -> tuple[Array, Array]:
    """Judge the points a ``step`` of ``size`` standard errors to both sides, in NumPy or JAX.

    Returns whether the gradients follow the Hessian, and by how much the values miss the gradients
    beyond what is allowed.
    """
    (point, factor), xp = peak, step.__array_namespace__()
    resolved = abs(step @ point.hessian @ factor / size + direction).max() <= 0.5
    bend = (up.gradient - down.gradient) / 2
    wrong_curvature = abs((bend - point.hessian @ step) @ factor).max() / size
    changing = abs((up.gradient + down.gradient - 2 * point.gradient) @ factor).max() / size
    steady = changing * xp.maximum(peak.distance / size, _MISMATCH) <= _MISMATCH
    # Simpson's rule and its even twin say what the values must do if these are their gradients.
    odd = up.value - down.value - (up.gradient + 4 * point.gradient + down.gradient) @ step / 3
    even = up.value + down.value - 2 * point.value - bend @ step
    excess = xp.maximum(abs(odd) - _MISMATCH * size, abs(even) - _MISMATCH * size**2 * len(step))
    return resolved & steady & (wrong_curvature <= _MISMATCH) & xp.isfinite(excess), excess


def _holds(objective: Objective, peak: Peak, direction: Floats, size: float) -> bool:
    """Whether the quadratic model holds ``size`` standard errors to both sides."""
    point = peak.point
    step = (point.moved(size * peak.factor @ direction) - point.u)[point.free]
    up, down = (objective(point.moved(sign * step), point.free, 1) for sign in (1, -1))
    holds, excess = probe_mismatch(peak, direction, size, step, up, down)
    return bool(holds and (excess <= 0 or excess <= 4 * noise(objective, point)))
