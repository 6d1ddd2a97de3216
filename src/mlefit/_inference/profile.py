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
_PULLS, _TIGHTENINGS = 120, 16
_FAR = 10  # standard errors; past this, an end is open if the fall grows ever more slowly
_FADED = 300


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
    """A point on the profile. Quantities are in units of their own scales."""

    point: Point
    reached: Floats
    fall: float
    tension: Floats
    """The slope of ``fall`` in each quantity."""

    @property
    def height(self) -> float:
        """The root of the deviance, which is about the distance in standard errors."""
        return float(np.sqrt(2 * self.fall))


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
        self.summit = Rest(start, self._pulled.measure(start.u), 0.0, nothing)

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
        """The value of the one quantity, on one side, at which twice the fall is ``root ** 2``.

        This is Newton's method on the signed root, in a bracket. The spring follows the slope, so
        it keeps its grip on a function that flattens, such as a tail probability.
        """
        origin = side * self.summit.reached[0]
        inner, beyond = self.summit, np.inf
        last, aim, slope = inner, origin + root, 1.0
        for _ in range(_PULLS):
            stiffness = _STIFFNESS * max(slope, root / max(aim - origin, 1e-9))
            rest = self.pull(last, side * np.array([aim + root * slope / stiffness**2]), stiffness)
            passed = side * inner.reached[0]
            if rest is None:
                last, aim = inner, passed + (aim - passed) / 3
                continue
            value, height = side * rest.reached[0], rest.height
            slope = max(side * rest.tension[0], 0.0) / max(height, 1e-9)
            newton = value + (root - height) / slope if slope else np.inf
            if abs(height - root) < _ON_LEVEL and slope:
                return float(side * newton)
            if height > root:
                beyond = value
            else:
                gain = height - inner.height
                if abs(gain) < 1e-6 and value - passed <= (aim - passed) / 2:
                    return float(side * value)  # a bound, or the end of the function's range
                far = value - origin > max(3 * (passed - origin), _FAR)
                if beyond == np.inf and far and _FADED * gain < root - height:
                    return side * np.inf
                inner, passed = rest, value
            if beyond - passed <= 1e-12 * abs(passed):
                return float(side * passed)
            if beyond == np.inf:
                aim = min(newton, origin + 4 * (max(aim, value) - origin))
            else:
                aim = newton if passed < newton < beyond else (passed + beyond) / 2
            last = rest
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
