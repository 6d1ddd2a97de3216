"""The outcome of a fit as plain arrays, and its view on the natural scale."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mlefit._errors import listing
from mlefit._estimation.bounds import nearest_bounds
from mlefit._estimation.findings import SUCCESSES, Refusal, Status
from mlefit._estimation.search import Failure, Maximum
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask

ORDINARY = "Converged to an interior maximum."


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where a search ended, in coordinates, and the verdict on it."""

    status: Status
    message: str
    inside: Floats
    """The coordinates, with those that are on a bound just inside it, where they were evaluated."""
    exact: Floats
    """The coordinates, with those on their bounds."""
    value: float
    """The log-likelihood, with any prior."""
    smooth: Mask
    """The coordinates that ``factor`` covers. The others are held in it."""
    factor: Floats
    """``factor @ factor.T`` is the inverse of the observed information; NaN after a failure."""
    on_bound: Mask
    sharp: Mask

    @classmethod
    def of(cls, outcome: Maximum | Failure, space: Space, start: Floats, free: Mask) -> Estimate:
        """``start`` has the exact values of the coordinates that were not ``free``."""
        point, nothing = outcome.point, np.zeros(space.size, bool)
        exact = np.where(free, point.u, start)
        if isinstance(outcome, Failure):
            status, factor = outcome.refusal.cause.status, np.full((space.size, 1), np.nan)
            message = _explain(outcome.refusal, space)
            return cls(status, message, point.u, exact, point.value, free, factor, nothing, nothing)
        factor = np.zeros((space.size, len(point.gradient)))
        factor[point.free] = outcome.peak.factor
        exact = np.where(outcome.on_bound, nearest_bounds(space, exact), exact)
        status = "boundary" if outcome.on_bound.any() else "converged"
        estimate = cls(status, "", point.u, exact, point.value, point.free, factor, *outcome[1:])
        return replace(estimate, message=_describe(space, *estimate.without_error(space)))

    @property
    def succeeded(self) -> bool:
        return self.status in SUCCESSES

    def without_error(self, space: Space) -> tuple[Mask, Mask]:
        """The entries that are on a bound, and those that are on a kink."""
        bounded, kinked = np.zeros((2, len(space.labels)), bool)
        for coordinate in np.flatnonzero(self.on_bound).tolist():
            bounded |= _pinned(space, self, coordinate)
        for coordinate in np.flatnonzero(self.sharp).tolist():
            kinked |= space.moved_by(self.inside, coordinate)
        return bounded, kinked


def _pinned(space: Space, estimate: Estimate, coordinate: int) -> Mask:
    """The entries that a coordinate's bound concerns.

    They are those that it fixes outright, such as a zero share. A tie or a singular matrix fixes
    none, and then they are the first entry that it moves and those that are tied to that one.
    """
    values, moved = space.entries(estimate.exact), space.moved_by(estimate.inside, coordinate)
    at_limit: Mask = moved & ((values == space.limits[0]) | (values == space.limits[1]))
    if at_limit.any():
        return at_limit
    slopes, first = space.push(estimate.inside, estimate.factor), moved.argmax()
    own, tied = space.leaf_of(int(first)).entries, np.zeros_like(moved)
    tied[own] = (values[own] == values[first]) & np.isclose(slopes[own], slopes[first], atol=0).all(
        1
    )
    return tied


def _explain(refusal: Refusal, space: Space) -> str:
    names = [space.label(coordinate) for coordinate in refusal.coordinates]
    moves = []
    for name, coordinate, sign in zip(names, refusal.coordinates, refusal.signs, strict=False):
        u = space.start.copy()
        u[coordinate] = (space.high if sign > 0 else space.low)[coordinate] if sign else 0
        limit = space.entries(u)[space.labels.index(name)]
        moves.append(f"{name} runs to {u[coordinate] if np.isnan(limit) else limit:g}")
    return refusal.cause.message.format(names=listing(names), moves=listing(moves))


def _describe(space: Space, on_bound: Mask, kinked: Mask) -> str:
    def names(entries: Mask) -> str:
        return listing([space.labels[i] for i in np.flatnonzero(entries & ~space.repeats)])

    sentences = [ORDINARY]
    if on_bound.any():
        sentences = [
            f"The maximum is on a bound of {names(on_bound)}. No standard error exists "
            "there, and the others hold it fixed."
        ]
    if kinked.any():
        sentences.append(
            "The log-likelihood has a kink or no curvature at its maximum, so the observed "
            f"information gives no standard error for {names(kinked)}."
        )
    return " ".join(sentences)
