"""The distribution that maximises the likelihood of censored and truncated rows, with no model.

It has mass only in *cells*: stretches that begin where some row's interval begins and end where
one ends, with no other end between. Each row, and each window, is then a run of cells.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlefit._runtime import Floats, Indices, Mask

_MANY_ROWS, _MERGED_CELLS = 5000, 200
_NEGLIGIBLE = 1e-4  # of one row's share: what the search leaves in a cell whose mass is 0


class Rows(NamedTuple):
    """Each lies in ``(lower, upper]``, or on equal ends, and in its window ``(first, last]``."""

    lower: Floats
    upper: Floats
    first: Floats
    last: Floats
    weights: Floats


class Masses(NamedTuple):
    """The probability of each cell ``(lower, upper]``, given that a value is in the ``window``."""

    lower: Floats
    upper: Floats
    mass: Floats
    window: tuple[float, float]
    method: str
    unlinked: int = 0
    """How many rows were left out, as no window links them with the others."""


class Runs(NamedTuple):
    """Runs of cells, from ``start`` to before ``stop``."""

    start: Indices
    stop: Indices

    def cover(self, weights: Floats | None, cells: int) -> Floats:
        """The total weight of the runs that hold each cell."""
        opened, closed = (np.bincount(end, weights, cells + 1) for end in self)
        return np.asarray(np.cumsum(opened - closed)[:-1], float)

    def mirrored(self, cells: int) -> Runs:
        return Runs(cells - self.stop, cells - self.start)


def estimate(rows: Rows) -> Masses:
    """Kaplan-Meier's estimate, forwards or backwards, where it applies; otherwise Turnbull's."""
    lower, upper, seen, windows = _cells(rows)
    cells, weights = len(lower), rows.weights
    linked = _largest_linked_part(seen, windows, weights, cells)
    if not linked.all():
        part = estimate(Rows(*(column[linked] if column.ndim else column for column in rows)))
        return part._replace(unlinked=part.unlinked + int((~linked).sum()))

    single = seen.stop - seen.start == 1
    method = "Kaplan-Meier"
    if single.all() and (windows.stop - windows.start == cells).all():
        mass, method = np.bincount(seen.start, weights) / weights.sum(), "data"
    elif (single | (seen.stop == cells)).all() and (windows.stop == cells).all():
        mass = _product_limit(seen, windows, weights, cells)
    elif (single | (seen.start == 0)).all() and (windows.start == 0).all():
        mass = _product_limit(seen.mirrored(cells), windows.mirrored(cells), weights, cells)[::-1]
    else:
        if len(weights) > _MANY_ROWS:
            lower, upper, seen, windows = _merged(lower, upper, seen, windows)
        mass, method = _turnbull(seen, windows, weights, len(lower)), "Turnbull"
    used, window = mass > 0, (float(rows.first.min()), float(rows.last.max()))
    return Masses(lower[used], upper[used], mass[used], window, method)


def thinned(count: int, most: int) -> Indices:
    """At most so many of ``count`` positions, spread throughout and dense towards both ends."""
    if count <= most:
        return np.arange(count)
    tail = np.geomspace(1, count / 2, most // 4) - 1
    chosen = np.concatenate([tail, np.linspace(0, count - 1, most // 2), count - 1 - tail])
    return np.unique(chosen.round().astype(np.intp))


def _cells(rows: Rows) -> tuple[Floats, Floats, Runs, Runs]:
    """The ends of the cells, and the runs of the rows and of their windows."""
    ends = [np.atleast_1d(end) for end in rows[:4]]
    values, ranks = np.unique(np.concatenate(ends), return_inverse=True)
    # Place 2r is the value of rank r, and 2r + 1 is the gap after it, which settles every tie.
    lower, upper, first, last = np.split(2 * ranks, np.cumsum([len(end) for end in ends[:-1]]))
    lower = lower + (lower < upper)
    first, last = np.minimum(first + 1, lower), np.broadcast_to(last, upper.shape)

    opens, closes = np.zeros((2, 2 * len(values)), bool)
    opens[lower] = opens[last + 1] = closes[upper] = closes[first[first > 0] - 1] = True
    marks = np.flatnonzero(np.column_stack([opens, closes]))
    pairs = np.flatnonzero((marks[:-1] % 2 == 0) & (marks[1:] % 2 == 1))
    begin, end = marks[pairs] // 2, marks[pairs + 1] // 2
    possible = Runs(lower, upper + 1).cover(None, len(opens))[begin] > 0
    begin, end = begin[possible], end[possible]

    passed = np.cumsum(np.bincount(end + 1, minlength=len(opens) + 1))
    seen, windows = Runs(passed[lower], passed[upper + 1]), Runs(passed[first], passed[last + 1])
    return values[begin // 2], values[(end + 1) // 2], seen, windows


def _largest_linked_part(seen: Runs, windows: Runs, weights: Floats, cells: int) -> Mask:
    """Flag the heaviest set of rows whose cells can be weighed against each other.

    Two sides of a point can be only if, on each, lies a row that could have been on the other.
    Without that, one early failure before anyone else has entered would take all the mass.
    """
    from_below = Runs(windows.start, seen.start).cover(None, cells)[:-1]
    from_above = Runs(seen.stop, windows.stop).cover(None, cells)[1:]
    part = np.zeros(len(weights), np.intp)
    for crossings, cell in [(from_below, seen.start), (from_above, seen.stop - 1)]:
        if not (part.any() or crossings.all()):
            part = np.append(0, np.cumsum(crossings == 0))[cell]
    return np.asarray(part == np.bincount(part, weights).argmax())


def _product_limit(seen: Runs, windows: Runs, weights: Floats, cells: int) -> Floats:
    events = np.bincount(seen.start, weights * (seen.stop - seen.start == 1), cells)
    survivors = Runs(windows.start, seen.start).cover(weights, cells)
    hazard = np.append(events[:-1] / (events + survivors)[:-1], 1.0)
    return np.asarray(hazard * np.append(1.0, np.cumprod(1 - hazard[:-1])))


def _merged(
    lower: Floats, upper: Floats, seen: Runs, windows: Runs
) -> tuple[Floats, Floats, Runs, Runs]:
    """Fewer and wider cells, so that the search costs the same for any number of rows.

    Ends move to the nearest border. Moving them outwards would favour the wider cells.
    """
    borders = np.append(thinned(len(lower), _MERGED_CELLS), len(lower))
    position = np.interp(np.arange(len(lower) + 1), borders, np.arange(len(borders)))
    nearest, holding = position.round().astype(np.intp), position.astype(np.intp)
    start, stop = nearest[seen.start], nearest[seen.stop]
    start = np.where(start < stop, start, holding[(seen.start + seen.stop - 1) // 2])
    stop = np.maximum(stop, start + 1)
    wide = Runs(np.minimum(nearest[windows.start], start), np.maximum(nearest[windows.stop], stop))
    return lower[borders[:-1]], upper[borders[1:] - 1], Runs(start, stop), wide


def _turnbull(seen: Runs, windows: Runs, weights: Floats, cells: int) -> Floats:
    """Climb in the roots of the masses, which takes far fewer steps than Turnbull's iteration."""
    from scipy.optimize import minimize

    # A window enters the likelihood as a row of negative weight does.
    keys = np.concatenate([own.start * (cells + 1) + own.stop for own in (seen, windows)])
    keys, which = np.unique(keys, return_inverse=True)
    runs = Runs(*np.divmod(keys, cells + 1))
    signed = np.bincount(which, np.concatenate([weights, -weights])) / weights.sum()

    def loss(roots: Floats) -> tuple[float, Floats]:
        below = np.append(0.0, np.cumsum(roots**2))
        inside = np.maximum(below[runs.stop] - below[runs.start], 1e-16 * below[-1])
        return -np.sum(signed * np.log(inside)), -2 * roots * runs.cover(signed / inside, cells)

    # L-BFGS-B reaches the same point, but its threaded BLAS calls crawl on a busy machine.
    options = {"gtol": 1e-8, "maxiter": 5000}
    start = np.full(cells, cells**-0.5)
    mass: Floats = minimize(loss, start, jac=True, method="CG", options=options).x ** 2
    mass[mass < _NEGLIGIBLE * mass.sum() * weights.min() / weights.sum()] = 0.0
    return np.asarray(mass / mass.sum())
