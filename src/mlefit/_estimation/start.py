"""Find a start at which the log-likelihood is finite, or say which rows rule that out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mlefit._errors import InputError
from mlefit._likelihood.objective import Objective
from mlefit._parameters.chart import Chart
from mlefit._runtime import Floats, Mask

_MAGNITUDES = (0.1, 1.0, 1e-3, 10.0, 1e2, 1e3, 1e4, 1e6, 1e9, 1e12, 1e16, 1e24)
_AXES_TRIED = 20
_RIVALS = 100
_DRAWS = 24
_ROWS_TRIED = 2048


def feasible_start(objective: Objective, start: Floats, free: Mask, search: bool) -> Floats:
    """A point with a finite value, near a ``start`` that has none."""
    # Candidates face the offending rows first, which on large data is far quicker.
    offending, where = objective.likelihood.offenders(start, _ROWS_TRIED)
    screen = Objective(offending) if offending else objective
    chart = Chart(start[free], objective.space.low[free], objective.space.high[free])
    for u in _promising(screen, start, free, chart) if search and free.any() else ():
        if objective.value(u) > -np.inf:
            return u
    elsewhere = ", and no other start that was tried makes it finite" if search else ""
    raise InputError(
        f"The log-likelihood is NaN or infinite at the start{where}{elsewhere}. Look for data "
        "that the model cannot produce, such as the log of 0, or start where every row is possible."
    )


def _promising(screen: Objective, start: Floats, free: Mask, chart: Chart) -> Iterator[Floats]:
    """Candidates with a finite value. The first is often barely so, so the next ones compete."""

    def scored(z: Floats) -> tuple[float, Floats]:
        u = start.copy()
        u[free] = chart.point(z)
        return screen.value(u), u

    candidates = map(scored, _candidates(chart))
    for first in candidates:
        if first[0] > -np.inf:
            rivals = sorted([first, *islice(candidates, _RIVALS)], key=lambda pair: -pair[0])
            yield from (u for value, u in rivals if value > -np.inf)


def _candidates(chart: Chart) -> Iterator[Floats]:
    """Shrink towards zero, then move along single axes and at random, ever further."""
    rng, size = np.random.default_rng(0), len(chart.centre)
    for shrinkage in (0.1, 1e-3, 0.0):
        yield chart.origin * shrinkage
    for magnitude in _MAGNITUDES:
        reach = np.where(
            chart.bounded, np.log1p(2 * magnitude), magnitude * np.maximum(abs(chart.origin), 1)
        )
        axes = np.eye(size)[rng.permutation(size)[:_AXES_TRIED]]
        draws = rng.uniform(-1.5, 1.5, (_DRAWS, size)) * (rng.random((_DRAWS, size)) < 0.7)
        for move in (chart.bounded, *axes, *-axes, *draws):
            yield chart.origin + reach * move
