"""Search from several dispersed starts, and keep the best regular maximum."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlefit._estimation.history import Footprint, Progress
from mlefit._estimation.search import Failure, Maximum
from mlefit._estimation.strategy import Options, find_maximum
from mlefit._likelihood.objective import Objective
from mlefit._parameters.chart import Chart
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import resolution

_LOG_SPREAD = 1.5
_RETREATS = 10
_FEW_ROWS = 0.2  # the relative error of a scale that rests on a dozen rows or fewer
_SPIKE = 0.1


class Best(NamedTuple):
    outcome: Maximum | Failure
    path: list[Footprint]
    maxima: list[tuple[Maximum, int]]
    """The distinct maxima, best first, and how many starts reached each."""


def find_best(objective: Objective, start: Floats, free: Mask, options: Options) -> Best:
    outcome, trail = find_maximum(objective, start, free, options)
    runs, space = [(outcome, trail)], objective.space
    chart = Chart(start[free], space.low[free], space.high[free])
    if options.starts > 1 and free.any():
        regular = isinstance(outcome, Maximum) and (outcome.point.free == free).all()
        around = (
            (outcome.point.u[free], outcome.peak.factor)
            if isinstance(outcome, Maximum) and regular
            else None
        )
        starts = dispersed(
            chart, around, objective.likelihood.nobs, options.starts - 1, options.seed
        )
        anchor = outcome.point.u if isinstance(outcome, Maximum) else trail.path[0].u
        quiet = replace(options, progress=False, persevere=False)
        with Progress(options.progress, "start", len(starts)) as progress:
            for values in starts:
                u = start.copy()
                u[free] = values
                if (feasible := _towards(objective, u, anchor)) is not None:
                    runs.append(find_maximum(objective, feasible, free, quiet))
                progress.advance()

    found = [(top, trail) for top, trail in runs if isinstance(top, Maximum)]
    if not found:
        return Best(outcome, trail.path, [])
    ranked = rank(
        chart,
        np.array([top.point.value for top, _ in found]),
        np.array([top.point.u[free] for top, _ in found]),
        np.array([_errors(top)[free] for top, _ in found]),
    )
    winner, trail = found[ranked[0][0]]
    for failure, other in runs:
        # A plateau or a ridge above every maximum means that none of them is the estimate.
        if (
            isinstance(failure, Failure)
            and failure.refusal.cause.is_level
            and failure.point.value > winner.point.value + 1e-3
        ):
            return Best(failure, other.path, [(found[same[0]][0], len(same)) for same in ranked])
    return Best(winner, trail.path, [(found[same[0]][0], len(same)) for same in ranked])


def dispersed(
    chart: Chart, around: tuple[Floats, Floats] | None, nobs: float | None, count: int, seed: int
) -> Floats:
    """Starts on the scale of the problem, which a first maximum and its covariance factor reveal.

    They lie between a few standard errors and the spread of a single observation from it. Bounded
    coordinates also range widely on their log scale.
    """
    rng, size = np.random.default_rng(seed), len(chart.centre)
    draws, reach = (
        rng.normal(size=(count, 2, size)),
        np.random.default_rng([seed, 1]).random((count, 1)),
    )
    if around is None:
        z = chart.origin + draws[:, 0] * np.where(
            chart.bounded, 0, np.maximum(abs(chart.centre), 1)
        )
    else:
        centre, factor = around
        moves = draws[:, 0] @ factor.T * 2 * np.sqrt(max(nobs or 100, 4) / 4) ** reach
        z = np.where(chart.bounded, chart.locate(centre) * (draws[:, 0] > 0), centre + moves)
        one_sided = np.isinf(chart.high - chart.low) & chart.bounded  # these have units
        z = np.where(one_sided, chart.locate(centre), z)
    return np.asarray(chart.point(z + chart.bounded * _LOG_SPREAD * draws[:, 1]))


def rank(chart: Chart, values: Floats, points: Floats, errors: Floats) -> list[list[int]]:
    """Sort maxima into groups of equal height, best first, without those that have collapsed.

    A mixture has spikes where a component sits on a few close rows. There, a scale that rests on
    few rows is far below every scale at the maximum that most starts reach.
    """
    groups: list[list[int]] = []
    for i in map(int, np.argsort(-values, kind="stable")):
        if groups and values[groups[-1][0]] - values[i] <= 100 * resolution(values[i]):
            groups[-1].append(i)
        else:
            groups.append([i])
    groups = [sorted(group) for group in groups]
    scales = (chart.low == 0) & (chart.high == np.inf)
    usual = points[max(groups[::-1], key=len)[0], scales].min(initial=np.inf)
    spikes = (scales & (points < _SPIKE * usual) & (errors > _FEW_ROWS * points)).any(axis=1)
    return [group for group in groups if not spikes[group[0]]]


def _errors(maximum: Maximum) -> Floats:
    errors = np.zeros(len(maximum.point.u))
    errors[maximum.point.free] = np.linalg.norm(maximum.peak.factor, axis=1)
    return errors


def _towards(objective: Objective, u: Floats, anchor: Floats) -> Floats | None:
    """The first point with a finite value on the way from ``u`` to a feasible anchor."""
    for _ in range(_RETREATS):
        if objective.value(u) > -np.inf:
            return u
        u = (u + anchor) / 2
    return None
