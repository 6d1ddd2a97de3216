"""Hold entries at given values by holding coordinates, so that nothing is compiled again."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mlefit._errors import InputError
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Leaf, Space
from mlefit._runtime import Floats, Mask

_JUST_INSIDE = 1e-30


def hold(
    space: Space, u: Floats, free: Mask, values: Mapping[int, float], alone: bool = True
) -> tuple[Floats, Mask]:
    """``u`` with the entries at these positions set, and the coordinates that remain free.

    With ``alone``, an entry is refused if coordinates that remain free would still move it.
    """
    u, free = u.copy(), free.copy()
    for position, value in sorted(values.items()):
        leaf, label = space.leaf_of(position), space.labels[position]
        low, high = space.limits[:, position]
        if not low <= value <= high:
            raise InputError(f"{label} cannot be held at {value:g}, outside [{low:g}, {high:g}].")
        if alone and leaf.held and value != space.entries(u)[position]:
            raise InputError(f"{label} is held by ml.fixed. Change it there, and fit again.")
        if leaf.held:
            continue
        offset = position - leaf.entries.start
        if leaf.constraint.entrywise:
            entries = leaf.value(u).ravel().copy()
            entries[offset] = value
            u[leaf.coordinates] = leaf.constraint.encode(entries.reshape(leaf.start.shape))
            free[leaf.coordinates.start + offset] = False
        elif not _hold_within(space, leaf, offset, value, u, free, alone):
            raise InputError(
                f"{label} cannot be held at {value:g} while the rest of {leaf.name} moves as it "
                f"does. Hold all of {leaf.name}, or write the restriction into the log-likelihood."
            )
    if not np.isfinite(u).all():
        raise InputError("Parameters can be held at finite values only.")
    return u, free


def just_inside(space: Space, u: Floats) -> Floats:
    """Functions are often NaN on a bound while their limit is fine, so evaluate beside it."""
    margin = np.maximum(np.spacing(abs(u)), _JUST_INSIDE)
    return np.where(u == space.low, u + margin, np.where(u == space.high, u - margin, u))


def held_entries(space: Space, u: Floats, free: Mask) -> Mask:
    """The entries that no free coordinate moves."""
    held = np.zeros(len(space.labels), bool)
    for leaf in space.leaves:
        own = free[leaf.coordinates]
        if leaf.held or leaf.constraint.entrywise:
            held[leaf.entries] = leaf.held or ~own
        elif not own.all():
            held[leaf.entries] = ~_slopes(space, leaf, u, free)[:, own].any(axis=1)
    return held


def _hold_within(
    space: Space, leaf: Leaf, offset: int, value: float, u: Floats, free: Mask, alone: bool
) -> bool:
    """Each entry of a constraint is linear in the last coordinate that moves it. Solve for that."""
    moving = np.flatnonzero(_slopes(space, leaf, u, free)[offset] * free[leaf.coordinates])
    if moving.size:
        coordinate = leaf.coordinates.start + moving[-1]
        u[coordinate] = np.clip(0.5, space.low[coordinate], space.high[coordinate])
        slope = space.jacobian(u, leaf)[offset, moving[-1]]
        solved = u[coordinate] + (value - leaf.value(u).flat[offset]) / slope
        u[coordinate] = np.clip(solved, space.low[coordinate], space.high[coordinate])
        free[coordinate] = False
    stays = not (_slopes(space, leaf, u, free)[offset] * free[leaf.coordinates]).any()
    return (stays or not alone) and bool(
        np.isclose(leaf.value(u).flat[offset], value, rtol=1e-9, atol=1e-12)
    )


def _slopes(space: Space, leaf: Leaf, u: Floats, free: Mask) -> Floats:
    """The leaf's Jacobian, with free coordinates at values where no slope is zero by chance."""
    chart = Chart(space.start, space.low, space.high)
    generic = np.where(free, chart.point(chart.origin + np.pi / 10), u)
    return space.jacobian(generic, leaf)
