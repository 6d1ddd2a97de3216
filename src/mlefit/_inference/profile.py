"""Profile likelihoods of any function of the parameters, without reparameterising.

A stiff spring pulls the function towards a target while the likelihood is maximised. Wherever that
ends is exactly on the profile, by Lagrange's argument, and the spring's tension is the profile's
slope there. Targets only enter on the host, so further points compile nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlefit._errors import FitError
from mlefit._estimation.ascent import Ending, Newton, ascend
from mlefit._estimation.history import Trail
from mlefit._estimation.peak import as_peak
from mlefit._estimation.search import Failure, Search
from mlefit._inference.quantities import Quantity
from mlefit._inference.solution import Solution
from mlefit._likelihood.objective import Objective, Point
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import resolution

_STIFFNESS = 30.0  # the spring's, in units of the profile's own
_ON_PROFILE = 1e-4  # standard errors
_ON_LEVEL = 1e-3  # in the signed root; the last step, which is linear, squares it
_PULLS, _TIGHTENINGS = 80, 16
_OPEN_END = 1e9  # standard errors


class HigherMaximum(Exception):
    """A profile has passed above the fit."""

    def __init__(self, u: Floats) -> None:
        self.u = u


class Pulled(Objective):
    """An objective less a spring on each of some quantities."""

    def __init__(self, base: Objective, quantities: Sequence[Quantity]) -> None:
        self._base = Objective(base.likelihood, base.method)
        self.likelihood, self.space, self.method = base.likelihood, base.space, base.method
        self.quantities = quantities
        self.targets, self.stiffness = np.zeros((2, len(quantities)))
        self._last: tuple[object, Point] | None = None

    def __call__(self, u: Floats, free: Mask, order: int = 2) -> Point:
        key = u.tobytes(), free.tobytes(), order, self.method
        if self._last is None or self._last[0] != key:  # each pull starts where the last ended
            self._last = key, self._base(u, free, order)
        point = self._last[1]
        value, gradient, hessian = point.value, point.gradient, point.hessian
        for quantity, target, k in zip(
            self.quantities, self.targets, self.stiffness**2, strict=True
        ):
            own = quantity(u, free)
            stretch = own.value - target
            value, gradient = value - k * stretch**2 / 2, gradient - k * stretch * own.gradient
            if order == 2:
                hessian = hessian - k * (
                    np.outer(own.gradient, own.gradient) + stretch * own.hessian
                )
        return Point(u, free, value, gradient, hessian)

    def value(self, u: Floats) -> float:
        return self._base.value(u) - self.energy(self.measure(u))

    def distrust(self) -> bool:
        changed = self._base.distrust()
        self.method = self._base.method
        return changed

    def measure(self, u: Floats) -> Floats:
        return np.array([quantity.value(u) for quantity in self.quantities])

    def energy(self, reached: Floats) -> float:
        return float(np.sum((self.stiffness * (reached - self.targets)) ** 2) / 2)


class Rest(NamedTuple):
    """A point on the profile. Quantities are measured from the estimate, in their own scales."""

    point: Point
    reached: Floats
    fall: float
    tension: Floats
    """The slope of ``fall`` in each quantity."""


class Profiler:
    def __init__(self, solution: Solution, quantities: Sequence[Quantity]) -> None:
        estimate = solution.estimate
        self._free, self._top = solution.free, estimate.value
        self._pulled = Pulled(solution.objective, quantities)
        self._label = " and ".join(quantity.label for quantity in quantities)
        nothing = np.zeros(len(quantities))
        start = Point(
            estimate.inside, estimate.smooth | estimate.sharp, self._top, nothing, nothing
        )
        self.summit = Rest(start, nothing, 0.0, nothing)

    def pull(self, start: Rest, targets: Floats, stiffness: float) -> Rest | None:
        """Where the spring comes to rest, or None if that could not be established."""
        pulled = self._pulled
        pulled.targets, pulled.stiffness = targets, np.full(len(targets), stiffness)
        point = pulled(start.point.u, start.point.free)
        point, ending = ascend(pulled, point, Newton(pulled.space, point, _ON_PROFILE), 50)
        peak = as_peak(point)
        regular = ending is Ending.ARRIVED and peak and peak.distance < 2 * _ON_PROFILE
        if not (
            regular and peak and peak.is_inside(pulled.space) and (point.free == self._free).all()
        ):
            outcome = Search(pulled, self._free, Trail(300), None).run(point, 1.0)
            # On a ridge or a plateau of the other parameters, the height is known all the same.
            if isinstance(outcome, Failure) and not outcome.refusal.cause.is_level:
                return None
            point = outcome.point._replace(
                free=outcome.point.free | getattr(outcome, "sharp", False)
            )
        reached = pulled.measure(point.u)
        fall = self._top - point.value - pulled.energy(reached)
        if fall < -100 * resolution(self._top):
            raise HigherMaximum(point.u)
        return Rest(point, reached, max(fall, 0.0), stiffness**2 * (targets - reached))

    def end(self, side: float, root: float) -> float:
        """How far the one quantity can move before twice the fall is ``root ** 2``."""
        inner, beyond = self.summit, np.inf
        last, aim, slope = inner, root, 1.0
        for _ in range(_PULLS):
            stiffness = _STIFFNESS * max(slope, root / aim)
            slack = root * slope / stiffness**2
            rest = self.pull(last, np.array([side * (aim + slack)]), stiffness)
            passed, level = side * inner.reached[0], np.sqrt(2 * inner.fall)
            if rest is None:
                last, aim = inner, passed + (aim - passed) / 3
                continue
            distance, height = side * rest.reached[0], np.sqrt(2 * rest.fall)
            lags = aim - distance > (aim - passed) / 2
            if height < root and lags and distance - passed <= 1e-7 * aim:
                return float(side * distance)  # a bound, or the end of the function's range
            slope = 0.0 if lags else max(side * rest.tension[0], 0.0) / max(height, 1e-9)
            if abs(height - root) < _ON_LEVEL and slope:
                return float(side * (distance + (root - height) / slope))
            if height > root:
                beyond = distance
            else:
                fading = distance > max(3 * passed, 50) and 300 * (height - level) < root - height
                if beyond == np.inf and (fading or distance > _OPEN_END):
                    return side * np.inf
                inner, passed = rest, distance
            if beyond - passed < 1e-9 * beyond:
                return float(side * passed)
            last, newton = rest, distance + (root - height) / slope if slope else np.inf
            if beyond == np.inf:
                aim = min(newton, 4 * max(aim, distance))
            else:
                aim = newton if passed < newton < beyond else (passed + beyond) / 2
            slope = min(slope, 1e4 * root / aim)
        raise FitError(
            f"The profile of {self._label} could not be followed to the end of its interval. "
            "Use a Wald or a bootstrap interval."
        )

    def at(self, start: Rest, targets: Floats) -> tuple[float, Rest]:
        """The fall at exactly these values, NaN if they are out of reach, and a next start."""
        rest, stiffness = start, _STIFFNESS
        for _ in range(_TIGHTENINGS):
            pulled = self.pull(rest, targets + rest.tension / stiffness**2, stiffness)
            if pulled is None:
                break
            rest, stiffness = pulled, 2 * stiffness
            rise = rest.tension * (targets - rest.reached)
            if abs(rest.reached - targets).max() < 1e-3 and abs(rise).sum() < 1e-3:
                return rest.fall + float(rise.sum()), rest
        return np.nan, start
