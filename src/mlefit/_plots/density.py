"""The data as a histogram, under the fitted density."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError, require_count
from mlefit._families.mixture import Mixture
from mlefit._plots.canvas import GREY, PALE, axes, label_axes, legend, plain
from mlefit._plots.nonparametric import Masses
from mlefit._plots.observed import Observed, observe
from mlefit._runtime import Floats, float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _MOST_BINS = 512, 60
_OUTERMOST, _FAR = 0.02, 5  # only this share, and only so many quartile ranges out, is left unseen


def density(
    fit: Fit, *, bins: Any = None, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """A histogram of a family's data, with the fitted density or probabilities.

    Bars allow for weights, censoring and truncation: their areas are the Kaplan-Meier or Turnbull
    probabilities. ``bins`` is their number or their edges, and ``label`` names the fit.
    """
    with float64():
        observed = observe(fit, "A density plot")
        family, masses, notes = observed.distribution, observed.masses, []
        name = label or f"{family.name} fit"
        if observed.has_atom:
            zero = masses.upper == 0
            notes.append(f"{masses.mass[zero].sum():.1%} at 0")
            fitted = np.exp(family.loglik(0.0, truncated=observed.truncated))
            name += f" ({fitted:.1%} at 0)"
            masses = masses._replace(mass=np.where(zero, 0.0, masses.mass))
        edges, shares = _histogram(masses, bins, family.discrete, fit.nobs or 1)
        if (unseen := masses.mass.sum() - shares.sum()) > 1e-9:
            notes.append(f"{100 * unseen:.2g}% beyond the bars")
        x, curve, components = (_discrete if family.discrete else _continuous)(observed, edges)

    ax = axes(ax)
    earlier_top = ax.get_ylim()[1] if ax.has_data() else 0.0
    heights, widths = shares / np.diff(edges), np.diff(edges)
    bars = ax.bar(
        edges[:-1] + widths / 2 + family.discrete / 2,
        heights,
        widths,
        color=PALE,
        edgecolor="white",
        linewidth=0.5,
        label=plain(observed.label(*notes)),
    )
    style: dict[str, Any] = {"marker": "o", "markersize": 4, "linestyle": "none"}
    shown = [
        bars,
        *ax.plot(x, curve, label=plain(name), zorder=3, **style if family.discrete else {}),
    ]
    for component in components:
        shown += ax.plot(x, component, "--", color=GREY, linewidth=1, label="components")
    if family.discrete:
        ax.locator_params(axis="x", integer=True)
    # A pole would flatten everything else. Above the rest, there is room for the legend.
    peak = min(np.nanmax(curve), 3 * heights.max() or np.inf)
    ax.set_ylim(0, max(1.3 * max(peak, heights.max()), earlier_top))
    quantity = "probability" if family.discrete else "density"
    label_axes(ax, observed.name, observed.conditional(quantity))
    legend(ax, shown, "upper left" if heights.argmax() > 0.6 * len(heights) else "upper right")
    return ax


def _histogram(masses: Masses, bins: Any, discrete: bool, rows: float) -> tuple[Floats, Floats]:
    """The edges, and the probability of each ``(left, right]``. No edge splits a cell."""
    finite = np.isfinite(masses.lower) & np.isfinite(masses.upper) & (masses.mass > 0)
    lower, upper, mass = (column[finite] for column in masses[:3])
    if not finite.any():
        raise InputError(
            "No row is known to lie between two finite ends, so there is no histogram. "
            "Use ml.plot.probability."
        )
    if np.ndim(bins):
        edges = np.asarray(bins, float)
        if (
            edges.ndim > 1
            or len(edges) < 2
            or not ((np.diff(edges) > 0) & np.isfinite(edges[1:] - edges[0])).all()
        ):
            raise InputError("bins must be a number, or at least two finite edges that rise.")
    elif bins is None and not discrete and len(mass) <= _MOST_BINS and _are_bins(lower, upper):
        edges = np.union1d(lower, upper)
    else:
        edges = _even_edges(lower, upper, mass, bins, discrete, rows)
    edges = np.floor(edges) if discrete else edges
    cell = np.searchsorted(upper, edges).clip(max=len(upper) - 1)
    splits = (lower[cell] < edges) & (edges < upper[cell])
    nearest = np.where(edges - lower[cell] < upper[cell] - edges, lower[cell], upper[cell])
    nearest[[0, -1]] = lower[cell[0]], upper[cell[-1]]
    edges = np.unique(np.where(splits, nearest, edges))
    passed = np.searchsorted(upper, edges, "right")
    passed[0] = np.searchsorted(lower, edges[0])  # the first bin holds a value on its left edge
    return edges, np.diff(np.append(0.0, np.cumsum(mass))[passed])


def _are_bins(lower: Floats, upper: Floats) -> bool:
    """Whether the data came in bins: intervals of which most meet the next."""
    return bool((lower < upper).all() and 2 * (lower[1:] == upper[:-1]).sum() >= len(lower) - 1)


def _even_edges(
    lower: Floats, upper: Floats, mass: Floats, bins: int | None, discrete: bool, rows: float
) -> Floats:
    marks = np.searchsorted(np.cumsum(mass) / mass.sum(), [_OUTERMOST, 0.25, 0.75, 1 - _OUTERMOST])
    (least, first), (third, most) = lower[marks[:2]], upper[marks[2:]]
    spread = third - first
    low, high = lower[0], upper[-1]
    if high - low > _MOST_BINS or not discrete:
        low = max(low, min(least, first - _FAR * spread))
        high = min(high, max(most, third + _FAR * spread))
    if low == high:
        low, high = low - 0.5, high + 0.5
    if bins is None and discrete and high - low <= _MOST_BINS:
        bins = int(high - low)
    elif bins is None:
        count = rows if discrete else min(rows, len(mass))
        by_spread = (high - low) * count ** (1 / 3) / (2 * spread or np.inf)  # Freedman-Diaconis
        bins = int(min(max(by_spread, np.sqrt(count), 3), _MOST_BINS, len(mass)))
    require_count("bins", bins)
    if discrete:
        width = np.ceil((high - low) / bins)
        return np.arange(np.floor(low), high + width, width, dtype=float)
    return np.linspace(low, high, bins + 1)


def _continuous(observed: Observed, edges: Floats) -> tuple[Floats, Floats, list[Floats]]:
    family, margin = observed.distribution, (edges[-1] - edges[0]) / 12
    least, most = family.ends()
    low = max(edges[0] - margin, least, observed.window[0])
    x = np.linspace(low, min(edges[-1] + margin, most, observed.window[1]), _POINTS)
    x = np.where(family.excludes(x) | (observed.has_atom & (x == 0)), np.nan, x)
    curve = np.exp(family.loglik(x, truncated=observed.truncated))
    return x, curve, _components(family, x, curve)


def _discrete(observed: Observed, edges: Floats) -> tuple[Floats, Floats, list[Floats]]:
    """The mean probability of the whole numbers in each bar."""
    family, widths = observed.distribution, np.diff(edges)
    x = edges[1:] - (widths - 1) / 2
    if (widths > 1).any():
        curve = np.exp(observed.log_probability(edges[:-1] + 1, edges[1:])) / widths
    else:
        curve = np.exp(family.loglik(x, truncated=observed.truncated))
    return x, curve, _components(family, np.round(x), curve)


def _components(family: Any, x: Floats, curve: Floats) -> list[Floats]:
    """A mixture's curve, split by each component's share of it."""
    if not isinstance(family, Mixture):
        return []
    parts = [w * own.pdf(x) for w, own in zip(family.held["weights"], family.families, strict=True)]
    return [curve * part / sum(parts) for part in parts]
