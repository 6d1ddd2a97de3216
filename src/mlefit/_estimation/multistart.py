"""Search from several dispersed starts, and keep the best regular maximum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlefit._estimation.history import Progress, Trail
from mlefit._estimation.options import Options
from mlefit._estimation.search import Failure, Maximum
from mlefit._estimation.strategy import find_maximum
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
    trail: Trail
    maxima: list[tuple[Maximum, int]]
    """The distinct maxima, best first, and how many starts reached each."""


def find_best(objective: Objective, start: Floats, free: Mask, options: Options) -> Best:
    first, trail = find_maximum(objective, start, free, options)
    chart = Chart(start[free], objective.space.low[free], objective.space.high[free])
    runs = [(first, trail)]
    if options.starts > 1 and free.any():
        anchor = first.point.u if isinstance(first, Maximum) else trail.path[0].u
        runs += _further_runs(objective, chart, first, anchor, free, options)
    found = [(top, path) for top, path in runs if isinstance(top, Maximum)]
    if not found:
        return Best(first, trail, [])

    values = np.array([top.point.value for top, _ in found])
    points = np.array([top.point.u[free] for top, _ in found])
    ranked = rank(chart, values, points, np.array([_errors(top)[free] for top, _ in found]))
    maxima = [(found[same[0]][0], len(same)) for same in ranked]
    winner, trail = found[ranked[0][0]]
    for outcome, other in runs:
        # A plateau or a ridge above every maximum means that none of them is the estimate.
        level = isinstance(outcome, Failure) and outcome.refusal.cause.is_level
        if level and outcome.point.value > winner.point.value + 1e-3:
            return Best(outcome, other, maxima)
    return Best(winner, trail, maxima)


def _further_runs(
    objective: Objective,
    chart: Chart,
    first: Maximum | Failure,
    anchor: Floats,
    free: Mask,
    options: Options,
) -> Iterator[tuple[Maximum | Failure, Trail]]:
    around = None
    if isinstance(first, Maximum) and (first.point.free == free).all():
        around = first.point.u[free], first.peak.factor
    count, quiet = options.starts - 1, replace(options, progress=False, persevere=False)
    with Progress(options.progress, "start", count) as progress:
        for values in dispersed(chart, around, objective.likelihood.nobs, count, options.seed):
            u = anchor.copy()
            u[free] = values
            if (feasible := _towards(objective, u, anchor)) is not None:
                yield find_maximum(objective, feasible, free, quiet)
            progress.advance()


def dispersed(
    chart: Chart, around: tuple[Floats, Floats] | None, nobs: float | None, count: int, seed: int
) -> Floats:
    """Starts on the scale of the problem, which a first maximum and its covariance factor reveal.

    They lie between a few standard errors and the spread of a single observation from it. Bounded
    coordinates also range widely on their log scale.
    """
    draws = np.random.default_rng(seed).normal(size=(count, 2, len(chart.centre)))
    reach = np.random.default_rng([seed, 1]).random((count, 1))
    if around is None:
        z = chart.origin + draws[:, 0] * ~chart.bounded * np.maximum(abs(chart.centre), 1)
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
