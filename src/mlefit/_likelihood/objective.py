"""The log-likelihood as optimisers see it, with derivatives from the best method that works."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from mlefit._errors import InputError
from mlefit._likelihood.differences import Differences
from mlefit._likelihood.likelihood import Likelihood
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

MISSING_RULE = (NotImplementedError, TypeError, ValueError)
"""The ways in which JAX reports that it cannot differentiate a function."""


class Point(NamedTuple):
    """The log-likelihood at ``u``, with its derivatives in the ``free`` coordinates.

    The value is ``-inf`` wherever the function is not finite, so that every wall looks alike.
    """

    u: Floats
    free: Mask
    value: float
    gradient: Floats
    hessian: Floats

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.value, self.gradient, self.hessian))

    def moved(self, step: Floats) -> Floats:
        """``u`` after a step in the free coordinates."""
        return self.placed(self.u[self.free] + step)

    def placed(self, values: Floats) -> Floats:
        """``u`` with other values in the free coordinates."""
        u = self.u.copy()
        u[self.free] = values
        return u

    def chart(self, space: Space) -> Chart:
        """Unconstrained coordinates for the free ones, centred here."""
        return Chart(self.u[self.free], space.low[self.free], space.high[self.free])

    def room(self, space: Space) -> Floats:
        """How far each free coordinate is from its nearest bound."""
        room: Floats = np.minimum(self.u - space.low, space.high - self.u)[self.free]
        return room


class Surface(Protocol):
    """Anything that an optimiser can climb."""

    @property
    def space(self) -> Space: ...

    def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point: ...


class Method(IntEnum):
    """Ways to get derivatives, from the fastest to the surest."""

    AUTODIFF = 0
    GUARDED = 1
    DIFFERENCES = 2


class Objective:
    """Evaluates a likelihood, and moves to a surer method when its derivatives fail."""

    def __init__(self, likelihood: Likelihood, method: Method = Method.AUTODIFF) -> None:
        self.likelihood, self.space, self.method = likelihood, likelihood.space, method
        self._differences = Differences(self.value, self.space.low, self.space.high)
        self.has_rules = True
        self._highest = -np.inf

    def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
        if self.method is Method.DIFFERENCES:
            return Point(u, free, *self._differences(u, free, order))
        value, gradient, hessian = self._autodiff(u, order)
        if gradient.size < len(u):
            return self(u, free, order)
        hessian = hessian[free][:, free] if order == 2 else np.empty((0, 0))
        point = Point(u, free, value, gradient[free], hessian)
        if point.is_finite:
            self._highest = max(self._highest, value)
        elif value > -np.inf and self._is_needed(value):
            self.distrust()
            return self(u, free, order)
        return point

    def value(self, u: Floats) -> float:
        return self._autodiff(u, 0)[0]

    def distrust(self) -> bool:
        """Move to the next method, if there is one."""
        if self.method is Method.DIFFERENCES:
            return False
        self.method = Method(self.method + 1)
        return True

    def _is_needed(self, value: float) -> bool:
        """Past guards, derivatives fail by overflow. That is a wall, unless it stops the start."""
        is_start = self._highest == -np.inf
        return is_start or (self.method is Method.AUTODIFF and value >= self._highest)

    def _autodiff(self, u: Floats, order: int) -> tuple[float, Floats, Floats]:
        if self.method is Method.DIFFERENCES:
            order = 0
        elif self.likelihood.is_small and u.size:
            order = 2
        try:
            guarded = self.method is Method.GUARDED
            value, gradient, hessian = self.likelihood.derivatives(u, order, guarded)
        except MISSING_RULE as error:
            if order == 0 or isinstance(error, InputError):
                raise
            self.method, self.has_rules = Method.DIFFERENCES, False
            return self._autodiff(u, 0)
        return (value if np.isfinite(value) else -np.inf), gradient, hessian
