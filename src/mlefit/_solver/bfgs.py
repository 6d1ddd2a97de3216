"""BFGS with a weak Wolfe line search, for maxima on kinks, where Newton's method stalls.

The update learns a kink as a direction of huge curvature and then moves along it. The search must
be the weak kind: the slope never becomes small at a kink, it only changes sign.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import optax

from mlefit._runtime import Floats

_LONGEST_SEARCH = 60


class BfgsState(NamedTuple):
    """The best point so far, and the bracket of the line search that starts there."""

    params: Floats
    value: float
    gradient: Floats
    factor: Floats
    """The inverse Hessian is ``factor @ factor.T``, which rounding cannot make indefinite."""
    length: float = 1.0
    short: float = 0.0
    long: float = np.inf
    trials: int = 0

    @property
    def stuck(self) -> bool:
        return self.trials > _LONGEST_SEARCH

    @property
    def direction(self) -> Floats:
        return -self.factor @ (self.gradient @ self.factor)


def nonsmooth_bfgs(scale: Floats) -> optax.GradientTransformationExtraArgs:
    """Minimise a function of a flat NumPy vector, given ``value`` in each update.

    Args:
        scale: A typical step in each coordinate.
    """

    def init(params: Floats) -> BfgsState:
        return BfgsState(params, np.inf, np.zeros_like(params), np.diag(scale))

    def update(
        gradient: Floats, state: BfgsState, params: Floats, *, value: float, **_: Any
    ) -> tuple[Floats, BfgsState]:
        direction = state.direction
        slope = state.gradient @ direction
        if state.value == np.inf:
            state = BfgsState(params, value, gradient, state.factor)
        elif not (value < state.value and np.isfinite(gradient).all()):
            state = _bisect(state._replace(long=state.length))
        elif gradient @ direction < 0.9 * slope:
            state = _bisect(state._replace(short=state.length))
        else:
            step, change = state.length * direction, gradient - state.gradient
            whitened = state.gradient @ state.factor
            curvature = step @ change
            row = -whitened / np.sqrt(-slope * curvature) - change @ state.factor / curvature
            state = BfgsState(params, value, gradient, state.factor + np.outer(step, row))
        return state.params + state.length * state.direction - params, state

    return optax.GradientTransformationExtraArgs(init, update)


def _bisect(state: BfgsState) -> BfgsState:
    length = (state.short + state.long) / 2 if state.long < np.inf else 2 * state.short
    return state._replace(length=length, trials=state.trials + 1)
