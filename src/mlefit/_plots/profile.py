"""A profile likelihood, with the interval that it gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mlefit._api.result import Fit
from mlefit._inference import curves
from mlefit._inference.derived import Function
from mlefit._inference.record import normal_quantile
from mlefit._plots.canvas import GREY, axes, label_axes, legend, log_scale, percent, plain
from mlefit._plots.heights import height_name, is_costly, name_of, refined, require_fit
from mlefit._reports.tables import to_precision

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def profile(fit: Fit, of: str | Function, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """The profile log-likelihood of an entry or of a scalar function, less its maximum.

    The interval is shaded. It is that of ``fit.confint(level, "profile")``.
    """
    require_fit(fit)
    root, costly = normal_quantile(level), is_costly(fit)
    with fit._profiling() as solution:
        quantity = curves.quantity_of(solution, of)
        ends = curves.interval(solution, quantity, root)
        estimate = quantity.report(quantity.scaled(quantity.estimate))  # exactly on any bound
        grid = curves.grid_of(solution, quantity, 7 if costly else 61)
        outside = ends[(ends < grid[0]) | (ends > grid[-1])]
        values = np.unique(np.append(grid, outside if costly else [*ends, estimate]))
        values = values[np.isfinite(values)]
        heights = curves.curve(solution, of, values).loglik - solution.estimate.value
    if costly:
        values, heights = refined(values, heights)

    ax = axes(ax)
    (line,) = ax.plot(values, heights)
    cut, colour = -(root**2) / 2, line.get_color()
    ax.axhline(cut, color=GREY, linewidth=0.8, linestyle="--")
    shaded = np.clip(values, *ends)
    known = np.isfinite(heights)
    floor = max(-((root + 1) ** 2) / 2, min(heights[known].min(), 1.1 * cut))
    best, lower, upper = to_precision([estimate, *ends], np.ptp(shaded) / 2)
    band = ax.fill_between(
        shaded,
        floor,
        np.interp(shaded, values[known], heights[known]),
        color=colour,
        alpha=0.15,
        linewidth=0,
        label=plain(f"{percent(level)} interval: {lower} to {upper}"),
    )
    (top,) = ax.plot(estimate, 0, "o", color=colour, markersize=5, label=f"estimate: {best}")
    if np.isinf(ends[1]) and 0 < 20 * values[0] < values[-1]:
        log_scale(ax, values[0], values[-1])
    else:
        ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(floor, -0.3 * floor)
    label_axes(ax, name_of(of), f"relative profile {height_name(fit)}")
    legend(ax, [top, band], "upper right")
    return ax
