"""Climb mostly by gradients, where a Hessian costs as much as many of them."""

from __future__ import annotations

import numpy as np

from mlefit._estimation.ascent import Ending, Newton, ascend
from mlefit._estimation.peak import Peak, confirm
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Floats, Mask

_WORTHWHILE = 4  # gradients for the price of a Hessian
_STEPS = 100


class Frugal:
    """An objective whose Hessians are BFGS updates of an exact one.

    That is renewed once the gradients since have cost twice as much, or if it cannot be updated.
    """

    def __init__(self, objective: Objective, start: Point) -> None:
        self.space, self._objective, self._last, self._age = objective.space, objective, start, 0

    def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
        objective, last = self._objective, self._last
        self._age += 1
        if self._age <= 2 * objective.likelihood.price_of_hessian:
            point = objective(u, free, 1)._replace(hessian=last.hessian)
            if not point.is_finite:
                return point
            step, change = (u - last.u)[free], point.gradient - last.gradient
            expected = last.hessian @ step
            if step @ change < 0 and step @ expected < 0:
                learnt = np.outer(change, change / (step @ change))
                learnt -= np.outer(expected, expected / (step @ expected))
                self._last = point._replace(hessian=last.hessian + learnt)
                return self._last
        self._last, self._age = objective(u, free), 0
        return self._last


def pays(objective: Objective) -> bool:
    likelihood = objective.likelihood
    dear = likelihood.price_of_hessian >= _WORTHWHILE and not likelihood.is_small
    return dear and objective.method is not Method.DIFFERENCES


def frugal_maximum(
    objective: Objective, first: Point, tol: float, boldness: float, max_steps: int
) -> tuple[Peak, list[Point]] | None:
    """A confirmed peak and the path to it. Anything less is left to the exact search."""
    if not (pays(objective) and first.is_finite and first.free.any()):
        return None
    path, stepper = [first], Newton(objective.space, first, tol / 2, boldness)
    top, ending = ascend(
        Frugal(objective, first),
        first,
        stepper,
        min(_STEPS, max_steps),
        lambda best: path.append(best._replace(hessian=np.empty((0, 0)))),
    )
    if ending is not Ending.ARRIVED:
        return None
    peak = confirm(objective, objective(top.u, top.free), 2 * tol)
    return peak and (peak, path)
