"""Derivatives from values alone, for functions that JAX cannot differentiate or gets wrong."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np

from mlefit._runtime import Floats, Mask

_BEND = 1e-3  # the second difference to aim for: a step of about 0.03 standard errors
_SHARE_OF_ROOM = 0.02
_CALIBRATIONS = 8


class Differences:
    """Central differences with Richardson's extrapolation, along the last Hessian's own axes.

    Steps are sized by how much the function bends over them, so units and correlations between the
    parameters do not matter.
    """

    def __init__(self, value: Callable[[Floats], float], low: Floats, high: Floats) -> None:
        self._value, self._low, self._high = value, low, high
        self._steps: dict[bytes, Floats] = {}

    def __call__(self, u: Floats, free: Mask, order: int) -> tuple[float, Floats, Floats]:
        centre, size = self._value(u), int(free.sum())
        if not np.isfinite(centre) or not size:
            return centre, np.zeros(size), np.zeros((size, size))
        first_guess = np.diag(1e-4 * np.where(u == 0, 1.0, abs(u)))[free]
        steps = self._steps.get(free.tobytes(), first_guess)
        steps = np.array([self._calibrate(u, centre, step) for step in steps])
        slopes, bends = np.transpose([self._along(u, centre, step) for step in steps])
        hessian = np.diag(bends)
        for i, j in combinations(range(size * (order == 2)), 2):
            # Half the sum stays as far inside any wall as the two steps do.
            both = 4 * self._along(u, centre, (steps[i] + steps[j]) / 2)[1]
            hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
        if np.isfinite(hessian).all():
            self._steps[free.tobytes()] = np.linalg.eigh(hessian)[1].T @ steps
        sizes = np.linalg.norm(steps[:, free], axis=0)
        if not np.isfinite(steps[:, free] / sizes).all():  # no step fits between the bounds
            return centre, np.full(size, np.nan), np.full((size, size), np.nan)
        inverse = np.linalg.pinv(steps[:, free] / sizes) / sizes[:, None]
        return centre, inverse @ slopes, inverse @ hessian @ inverse.T

    def _calibrate(self, u: Floats, centre: float, step: Floats) -> Floats:
        target = max(_BEND, 1e-8 * abs(centre))
        room = _SHARE_OF_ROOM * np.minimum(u - self._low, self._high - u)

        def limited(step: Floats) -> Floats:
            return np.asarray(step / np.max(abs(step) / room, initial=1.0, where=step != 0))

        step = original = limited(step)
        for _ in range(_CALIBRATIONS):
            bend = abs(self._value(u + step) + self._value(u - step) - 2 * centre)
            factor = np.clip(np.sqrt(target / np.float64(bend)), 1e-2, 1e2)
            resized = limited(step * (factor if np.isfinite(bend) else 0.1))
            if 0.5 < np.linalg.norm(resized) / np.linalg.norm(step) < 4:
                return step
            step = resized
        return original if factor > 1 else step  # a flat direction must not grow without end

    def _along(self, u: Floats, centre: float, step: Floats) -> tuple[float, float]:
        """The first and second derivatives along a step."""
        down, near_down, near_up, up = (
            self._value(u + t * step) - centre for t in (-1, -0.5, 0.5, 1)
        )
        slope = (8 * (near_up - near_down) - (up - down)) / 6
        return slope, (16 * (near_up + near_down) - (up + down)) / 3
