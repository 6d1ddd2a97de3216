"""Profile intervals, curves and surfaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlefit._errors import InputError, require_count
from mlefit._inference.derived import Function
from mlefit._inference.profile import Profiler
from mlefit._inference.quantities import Quantity, of_entry, of_function
from mlefit._inference.record import normal_quantile
from mlefit._inference.solution import Solution
from mlefit._parameters.layout import locate
from mlefit._runtime import Floats

LEVELS = (0.6827, 0.95, 0.99)
_SHOWN = 3.5  # the default range, in signed roots: wider than the last level in two dimensions


@dataclass(frozen=True, eq=False)
class Profile:
    """The highest ``loglik`` at each of the ``values`` of one quantity.

    ``levels`` maps a confidence level to the log-likelihood at the ends of its interval.
    """

    name: str
    values: Floats
    loglik: Floats
    levels: dict[float, float]


@dataclass(frozen=True, eq=False)
class Surface:
    """``loglik[i, j]`` at ``y[i]`` and ``x[j]``, as matplotlib's ``contour(x, y, loglik)`` expects.

    ``levels`` maps a confidence level to the log-likelihood on the edge of its joint region.
    """

    names: tuple[str, str]
    x: Floats
    y: Floats
    loglik: Floats
    levels: dict[float, float]


def interval(solution: Solution, quantity: Quantity, root: float) -> Floats:
    """The ends at which twice the fall of the profile is ``root ** 2``."""
    if not quantity.scale:
        return np.full(2, quantity.estimate)
    profiler = Profiler(solution, [quantity])
    return np.sort(quantity.report([profiler.end(side, root) for side in (-1.0, 1.0)]))


def entry_intervals(solution: Solution, level: float) -> Floats:
    record, root = solution.record, normal_quantile(level)
    ends = np.column_stack([record.values] * 2)
    for position in np.flatnonzero(~record.held):
        twins = np.flatnonzero((record.factor[:position] == record.factor[position]).all(axis=1))
        twins = twins[
            record.values[twins] == record.values[position]
        ]  # a symmetric matrix has them
        if twins.size:
            ends[position] = ends[twins[0]]
        else:
            ends[position] = interval(solution, of_entry(solution, int(position)), root)
    return ends


def function_intervals(solution: Solution, function: Function, size: int, root: float) -> Floats:
    quantities = (of_function(solution, function, i, size) for i in range(size))
    return np.array([interval(solution, quantity, root) for quantity in quantities])


def curve(solution: Solution, what: str | Function, values: Any) -> Profile:
    quantity = quantity_of(solution, what)
    grid, profiler = grid_of(solution, quantity, values), Profiler(solution, [quantity])
    falls = _sweep(profiler, quantity.scaled(grid)[:, None])
    top = solution.estimate.value
    levels = {level: top - normal_quantile(level) ** 2 / 2 for level in LEVELS}
    return Profile(quantity.label, grid, top - falls, levels)


def surface(
    solution: Solution, whats: Sequence[str | Function], values: Sequence[Any], profiled: bool
) -> Surface:
    if whats[0] == whats[1]:
        raise InputError("A surface needs two different quantities.")
    first, second = quantities = [quantity_of(solution, what) for what in whats]
    x, y = (grid_of(solution, *pair) for pair in zip(quantities, values, strict=True))
    top = solution.estimate.value
    if profiled:
        targets = np.stack(np.meshgrid(first.scaled(x), second.scaled(y)), axis=-1)
        loglik = top - _sweep(Profiler(solution, quantities), targets.reshape(-1, 2)).reshape(
            len(y), len(x)
        )
    else:
        across, down = (position_of(solution, what) for what in whats)
        loglik = np.array([[solution.height({across: a, down: b}) for a in x] for b in y])
    levels = {level: top + float(np.log1p(-level)) for level in LEVELS}
    return Surface((first.label, second.label), x, y, loglik, levels)


def _sweep(profiler: Profiler, targets: Floats) -> Floats:
    """The fall at each line of targets, working outwards so that each starts beside a known one."""
    falls, rests, known = np.empty(len(targets)), [profiler.summit], [profiler.summit.reached]
    for i in np.argsort(np.linalg.norm(targets - known[0], axis=1)):
        nearest = np.linalg.norm(np.array(known) - targets[i], axis=1).argmin()
        falls[i], rest = profiler.at(rests[nearest], targets[i])
        rests.append(rest)
        known.append(rest.reached)
    return falls


def grid_of(solution: Solution, quantity: Quantity, values: Any) -> Floats:
    """The given values or, given their number, even steps over the plausible range."""
    if np.ndim(values):
        return np.asarray(values, float)
    require_count("The number of points", values, least=2)
    ends = np.sort(quantity.scaled(interval(solution, quantity, _SHOWN)))
    fallback = quantity.scaled(quantity.estimate) + 4 * _SHOWN * np.array([-1, 1])
    low, high = np.where(np.isfinite(ends), ends, fallback)
    return np.sort(quantity.report(np.linspace(low, high, values)))


def quantity_of(solution: Solution, what: str | Function) -> Quantity:
    if callable(what):
        quantity = of_function(solution, what)
    else:
        quantity = of_entry(solution, position_of(solution, what))
    if not quantity.scale:
        raise InputError(f"{quantity.label} does not vary, so it has no profile.")
    return quantity


def position_of(solution: Solution, name: str | Function) -> int:
    if not isinstance(name, str):
        raise InputError("A plain surface needs two parameters by name, not functions.")
    positions = locate(solution.space.layout, solution.space.labels, name)
    if positions.size != 1 or solution.record.held[positions].any():
        raise InputError(f"{name!r} must be a single free entry, such as 'beta[0]'.")
    return int(positions.item())
