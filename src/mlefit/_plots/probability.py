"""The data's cumulative probabilities, on paper that makes the fitted distribution a line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._families.mixture import Mixture
from mlefit._plots.canvas import INK, axes, label_axes, legend, log_scale, percent, plain
from mlefit._plots.nonparametric import thinned
from mlefit._plots.observed import Observed, observe
from mlefit._runtime import EPSILON, Floats, float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKERS, _POINTS = 2000, 512
_TAILS = [0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 0.25, 0.05, 0.02]
_TICKS = [0.5, *(tick for tail in _TAILS for tick in (tail, 1 - tail))]  # by preference
_TICK_GAP = 0.07  # of the axis


class Paper(NamedTuple):
    """A scale for probabilities, by the ``heights`` of some log odds. It is straight beyond."""

    odds: Floats
    heights: Floats

    def height(self, probability: Any) -> Floats:
        inside = np.clip(probability, EPSILON, 1 - EPSILON)
        return _extended(np.log(inside) - np.log1p(-inside), self.odds, self.heights)

    def probability(self, height: Any) -> Floats:
        return _from_odds(_extended(np.asarray(height), self.heights, self.odds))


def probability(fit: Fit, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """A probability plot: if the family is right, the points follow the line.

    Points are Kaplan-Meier or Turnbull estimates, which allow for weights, censoring and
    truncation. The scale is the fit's own, such as Weibull paper, or normal paper for a mixture or
    a family with point masses. ``label`` names the fit.
    """
    with float64():
        observed = observe(fit, "A probability plot")
        family = observed.distribution
        values, positions = _positions(observed)
        jumps = family.discrete or observed.has_atom
        least, most = family.ends()
        is_log = not jumps and least >= 0 and most == np.inf and values[0] > 0
        x = _grid(values, is_log, family.discrete)
        log_below = observed.log_probability(-np.inf, x)
        odds = log_below - observed.log_probability(x + family.discrete, np.inf)
        straight = not (jumps or isinstance(family, Mixture))
        paper = _own_paper(odds, np.log(x) if is_log else x) if straight else None
        paper = paper or _normal_paper()

    ax = axes(ax)
    markers = ax.plot(
        values,
        positions,
        "o",
        color=INK,
        markersize=3,
        markeredgewidth=0,
        label=plain(observed.label()),
        zorder=3,
    )
    inside = abs(odds) < -np.log(EPSILON)
    line = ax.plot(
        x[inside],
        np.exp(log_below[inside]),
        drawstyle="steps-post" if family.discrete else "default",
        label=plain(label or f"{family.name} fit"),
    )
    if is_log:
        log_scale(ax, values[0], values[-1])
    elif family.discrete:
        ax.locator_params(axis="x", integer=True)
    _rule(ax, paper, positions)
    label_axes(ax, observed.name, observed.conditional("probability"))
    legend(ax, markers + line, "upper left")
    return ax


def _positions(observed: Observed) -> tuple[Floats, Floats]:
    """The estimate at the end of each cell or, where a smooth law has a value, halfway up its jump.

    For a complete sample that is ``(i - 0.5) / n``.
    """
    lower, upper, mass = observed.masses[:3]
    halfway = (lower == upper) & ~(observed.has_atom & (upper == 0))
    positions = np.cumsum(mass) - halfway * mass / 2
    count = len(mass) - (not halfway[-1])  # a probability of 1 is off any paper
    if count < 2:
        raise InputError("These data give fewer than two points for a probability plot.")
    shown = thinned(count, _MOST_MARKERS)
    return upper[shown], positions[shown]


def _grid(values: Floats, is_log: bool, discrete: bool) -> Floats:
    """Points that are spread evenly, and as many that are spread as the data are."""
    ranks = np.linspace(0, len(values) - 1, _POINTS // 2)
    even = (np.geomspace if is_log else np.linspace)(values[0], values[-1], _POINTS // 2)
    grid = np.sort(np.append(even, np.interp(ranks, np.arange(len(values)), values)))
    return np.unique(grid.round()) if discrete else grid


def _own_paper(odds: Floats, heights: Floats) -> Paper | None:
    usable = abs(odds) < -np.log(EPSILON)
    odds, heights = odds[usable], heights[usable]
    rising = np.diff(odds, prepend=-np.inf) > 1e-6
    return Paper(odds[rising], heights[rising]) if rising.sum() > 1 else None


def _normal_paper() -> Paper:
    from scipy.special import log_ndtr

    scores = np.linspace(-8, 8, _POINTS)
    return Paper(log_ndtr(scores) - log_ndtr(-scores), scores)


def _rule(ax: Axes, paper: Paper, positions: Floats) -> None:
    """Put the y axis on this paper, with as many round probabilities as have room."""
    ax.set_yscale("function", functions=(paper.height, paper.probability))
    low, high = paper.height(positions[[0, -1]])
    span = high - low
    ends = np.array([low - span / 20, high + span / 20])
    ticks: list[float] = []
    for tick in _TICKS:
        height = paper.height(tick)
        if ends[0] < height < ends[1] and all(abs(paper.height(ticks) - height) > _TICK_GAP * span):
            ticks.append(tick)
    if len(ticks) < 2:
        ticks = list({float(f"{end:.3g}") for end in positions[[0, -1]]})
    ax.set_yticks(sorted(ticks), [plain(percent(tick)) for tick in sorted(ticks)])
    ax.set_ylim(*paper.probability(ends).clip(EPSILON, 1 - EPSILON))
    ax.grid(linewidth=0.4, color="0.9")


def _extended(x: Floats, known: Floats, values: Floats) -> Floats:
    below, above = (np.diff(values) / np.diff(known))[[0, -1]]
    beyond = below * np.minimum(x - known[0], 0) + above * np.maximum(x - known[-1], 0)
    return np.asarray(np.interp(x, known, values) + beyond)


def _from_odds(odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0.0, -odds)))
