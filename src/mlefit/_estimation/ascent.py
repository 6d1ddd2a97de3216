"""The one loop that drives every optimiser, and the steppers that adapt each kind to it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from mlefit._likelihood.objective import Point, Surface
from mlefit._parameters.space import Space
from mlefit._runtime import Floats
from mlefit._solver.bfgs import nonsmooth_bfgs
from mlefit._solver.trust_region import (
    PATIENCE,
    PRECISION,
    REACH,
    WARM,
    trust_region_newton,
)

_ASTRONOMICAL = 1e70  # growth from the start; fourth powers of more would overflow
_MEMORY, _TOO_ROUGH = 0.95, 7.0  # a kink in every third step, for some time


class Ending(Enum):
    ARRIVED = auto()
    STUCK = auto()
    ROUGH = auto()
    RAN_AWAY = auto()
    OUT_OF_STEPS = auto()


class Stepper(Protocol):
    order: int
    """The highest derivative that it needs."""
    best: Point

    def step(self, point: Point) -> Floats | Ending:
        """Take in an evaluation, and give the next ``u`` to evaluate or a reason to stop."""


class Run(NamedTuple):
    best: Point
    ending: Ending


def ascend(
    surface: Surface,
    start: Point,
    stepper: Stepper,
    max_steps: int,
    on_step: Callable[[Point], None] = lambda best: None,
) -> Run:
    """Step from ``start`` until the stepper stops. ``on_step`` sees the best point after each."""
    proposal = stepper.step(start)
    for _ in range(max_steps):
        if isinstance(proposal, Ending):
            break
        proposal = stepper.step(surface(proposal, start.free, stepper.order))
        on_step(stepper.best)
    return Run(stepper.best, proposal if isinstance(proposal, Ending) else Ending.OUT_OF_STEPS)


class Newton:
    """Trust-region Newton steps, until the maximum is within ``tol`` standard errors."""

    order = 2

    def __init__(
        self, space: Space, start: Point, tol: float = PRECISION, boldness: float = WARM
    ) -> None:
        self.best, self._tol, self._chart = start, tol, start.chart(space)
        self._bounded, self._z = self._chart.bounded, self._chart.origin
        self._solver = trust_region_newton(np.where(self._bounded, REACH, np.inf), boldness)
        self._state = self._solver.init(self._z)
        self._roughness = 0.0
        self._largest = _ASTRONOMICAL * np.maximum(abs(self._z), 1)
        self._largest[self._bounded] = np.log(_ASTRONOMICAL)
        self._sharpest = _ASTRONOMICAL**2 * np.maximum(abs(start.hessian.diagonal()), 1)

    def step(self, point: Point) -> Floats | Ending:
        if not self._z.size:
            return Ending.ARRIVED
        if point is self.best and not point.is_finite:
            return Ending.STUCK
        gradient, hessian = self._chart.pull_back(
            point.u[point.free], point.gradient, point.hessian
        )
        self._roughness = _MEMORY * self._roughness + _crosses_kink(self.best, point)
        update, state = self._solver.update(
            -gradient, self._state, self._z, value=np.float64(-point.value), hessian=-hessian
        )
        self._state, self._z = state, self._z + update
        if state.accepted:
            self.best = point
        if state.decrement <= self._tol:
            return Ending.ARRIVED
        if state.idle >= PATIENCE:
            return Ending.STUCK
        if self._roughness > _TOO_ROUGH:
            return Ending.ROUGH
        too_sharp = abs(self.best.hessian.diagonal()) > self._sharpest
        if (too_sharp | (abs(state.params) > self._largest)).any():
            return Ending.RAN_AWAY
        return point.placed(self._chart.point(self._z))


class Bfgs:
    """For kinks. It keeps its evaluations, whose gradients together can prove a maximum."""

    order = 1

    def __init__(self, space: Space, start: Point, scale: Floats) -> None:
        self.best, self._chart = start, start.chart(space)
        self.seen: list[Point] = []
        self._solver = nonsmooth_bfgs(scale)
        self._z = self._chart.origin
        self._state = self._solver.init(self._z)

    def step(self, point: Point) -> Floats | Ending:
        if point.is_finite:
            self.seen.append(point)
            self.best = max(self.best, point, key=lambda point: point.value)
        gradient = self._chart.slopes(point.u[point.free])[0] * point.gradient
        update, self._state = self._solver.update(
            -gradient, self._state, self._z, value=-point.value
        )
        self._z = self._z + update
        if self._state.stuck or not update.any() or not np.isfinite(update).all():
            return Ending.STUCK
        return point.placed(self._chart.point(self._z))


def _crosses_kink(start: Point, end: Point) -> bool:
    """Whether the slope changed far more over a step than the curvature at either end explains."""
    step = (end.u - start.u)[start.free]
    bends = abs(step @ start.hessian @ step), abs(step @ end.hessian @ step)
    return bool(abs(step @ (end.gradient - start.gradient)) > 2 * max(bends) + 1e-9)


def maximise(surface: Surface, start: Point, max_steps: int) -> Run:
    """A side search by Newton's method, which leaves no history."""
    return ascend(surface, start, Newton(surface.space, start), max_steps)
