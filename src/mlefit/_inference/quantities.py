"""What a profile can follow: a parameter's entry, or one value of a function of the parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._estimation.bounds import nearest_bounds
from mlefit._estimation.walks import walk_axis
from mlefit._inference.derived import Function
from mlefit._inference.solution import Solution
from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.layout import by_name
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask


class Coordinate(NamedTuple):
    """One coordinate as a function of all of them."""

    position: int

    def __call__(self, u: Floats, free: Mask) -> Point:
        gradient = (np.flatnonzero(free) == self.position).astype(float)
        return Point(u, free, u[self.position], gradient, np.zeros((len(gradient),) * 2))

    def value(self, u: Floats) -> float:
        return float(u[self.position])


class Quantity:
    """A scalar, measured in units of its standard error or a stand-in for that.

    ``natural`` turns what is measured into what is reported, and is its own inverse.
    """

    def __init__(
        self,
        solution: Solution,
        label: str,
        raw: Coordinate | Objective,
        limits: tuple[float, float] = (-np.inf, np.inf),
        natural: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        estimate, space = solution.estimate, solution.space
        self.label, self._raw, self._limits, self._natural = label, raw, limits, natural
        self._centre = raw.value(estimate.inside)
        if not np.isfinite(self._centre):
            raise InputError(f"{label} is not finite at the estimate, so it has no profile.")
        slopes = raw(estimate.inside, estimate.smooth).gradient @ estimate.factor[estimate.smooth]
        # A function such as a square can be flat at the estimate, and still vary within an error.
        beside = np.clip(estimate.inside + estimate.factor.T, space.low, space.high)
        secants = np.nan_to_num([raw.value(u) - self._centre for u in beside], posinf=0, neginf=0)
        spreads = list(secants if np.linalg.norm(slopes) < np.linalg.norm(secants) / 10 else slopes)
        top = Point(estimate.inside, estimate.smooth, estimate.value, np.empty(0), np.empty(0))
        inwards = np.where(estimate.on_bound, np.sign(top.u - nearest_bounds(space, top.u)), 1)
        for i in np.flatnonzero(estimate.on_bound | estimate.sharp):
            walk = walk_axis(solution.objective, top, int(i), inwards[i])
            spreads.append(raw.value(walk.u) - self._centre)
        self.scale = float(np.linalg.norm(spreads))

    def __call__(self, u: Floats, free: Mask) -> Point:
        point = self._raw(u, free)
        value = point.value / self.scale
        return Point(u, free, value, point.gradient / self.scale, point.hessian / self.scale)

    def value(self, u: Floats) -> float:
        return self._raw.value(u) / self.scale

    @property
    def estimate(self) -> Any:
        return self._natural(np.float64(self._centre))

    def report(self, scaled: Any) -> Any:
        """The natural value of one that is in units of the scale."""
        value = np.clip(self.scale * np.asarray(scaled), *self._limits)
        for limit in self._limits:
            value = np.where(abs(value - limit) < 1e-7 * self.scale, limit, value)
        return self._natural(value)

    def scaled(self, natural: Any) -> Any:
        return self._natural(np.asarray(natural, float)) / self.scale


def of_entry(solution: Solution, position: int) -> Quantity:
    space = solution.space
    leaf, label = space.leaf_of(position), space.labels[position]
    offset = position - leaf.entries.start
    if leaf.constraint.entrywise:
        coordinate = leaf.coordinates.start + offset
        limits = space.low[coordinate], space.high[coordinate]
        return Quantity(
            solution,
            label,
            Coordinate(coordinate),
            limits,
            lambda u: leaf.constraint.decode(u, u.shape),
        )
    raw = _component(lambda p: by_name(space.layout, p)[leaf.name], space, offset, leaf.start.size)
    return Quantity(solution, label, raw, tuple(space.limits[:, position]))


def of_function(solution: Solution, function: Function, index: int = 0, size: int = 1) -> Quantity:
    return Quantity(solution, "the function", _component(function, solution.space, index, size))


def _component(function: Function, space: Space, index: int, size: int) -> Objective:
    """One value of a function, chosen by data, so that all its values share one compilation."""

    def chosen(p: Any, wanted: Any) -> Any:
        return jnp.asarray(function(p)).reshape(size)[wanted]

    try:
        return Objective(Likelihood(chosen, space, Dataset.of(np.array(index))))
    except InputError as error:
        raise InputError(str(error).replace("log-likelihood", "function")) from error.__cause__
