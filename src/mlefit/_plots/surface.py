"""The likelihood over two parameters, with the optimiser's path."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError, require_count
from mlefit._inference import curves
from mlefit._inference.derived import Function, evaluate
from mlefit._inference.solution import Solution
from mlefit._parameters.holding import hold, just_inside
from mlefit._plots.canvas import GREY, INK, axes, label_axes, legend, percent, plain
from mlefit._plots.heights import height_name, is_costly, name_of, refined, require_fit
from mlefit._runtime import Floats, float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REACH = 1.5  # how far the view follows the path, in widths of the confidence region
_MARGIN = 0.08
_MOST_MARKERS = 60


def surface(
    fit: Fit,
    x: str | Function,
    y: str | Function,
    xs: Any = None,
    ys: Any = None,
    *,
    path: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Joint confidence regions for two entries or functions, with the optimiser's path.

    Other parameters are profiled out. A failed fit has no such regions: it shows the likelihood
    around its path, with other parameters where they ended. ``xs`` and ``ys`` are the values to
    evaluate at, or their number. ``path=False`` marks only where the search ended.
    """
    require_fit(fit)
    if x == y:
        raise InputError("A surface needs two different quantities.")
    costly = is_costly(fit)
    with fit._working("A surface") as solution:
        paths = [_path(solution, quantity)[0 if path else -1 :] for quantity in (x, y)]
    across, up = (
        _grid(fit, quantity, own, values, 5 if costly else 23)
        for quantity, own, values in zip((x, y), paths, (xs, ys), strict=True)
    )
    if fit.converged:
        profiled = (
            fit.nparams > 2 or callable(x) or callable(y) or not _are_separate(solution, x, y)
        )
        heights = fit.surface(x, y, across, up, profiled=profiled).loglik - solution.estimate.value
        if costly:
            across, heights = refined(across, heights, axis=1)
            up, heights = refined(up, heights)
    else:
        with float64():
            heights = _slice(solution, x, y, across, up)

    ax = axes(ax)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    if fit.converged:
        _draw_regions(ax, across, up, heights)
    else:
        _draw_relief(ax, across, up, heights)
        ax.set_title(plain(f"{fit.status}: {height_name(fit)} below the highest"), size="medium")
    _draw_path(ax, fit, *paths)
    ax.locator_params(nbins=6)
    label_axes(ax, name_of(x), name_of(y))
    return ax


def _path(solution: Solution, quantity: str | Function) -> Floats:
    """The quantity at each step, and then on the bound if the estimate is on one."""
    record = solution.record
    entries = record.path_values
    if record.converged and record.on_bound.any():
        entries = np.vstack([entries, record.values])
    if callable(quantity) and record.converged:
        return evaluate(quantity, record.layout, entries).ravel()
    return entries[:, curves.position_of(solution, quantity)]


def _are_separate(solution: Solution, *names: str | Function) -> bool:
    """Whether each can take any of its values whatever the other is, unlike two shares."""
    leaves = (solution.space.leaf_of(curves.position_of(solution, name)) for name in names)
    return all(leaf.constraint.entrywise for leaf in leaves)


def _grid(fit: Fit, quantity: str | Function, path: Floats, values: Any, default: int) -> Floats:
    """Fine steps over the confidence region, and coarser ones as far out as the path is shown."""
    if np.ndim(values):
        grid = np.unique(np.asarray(values, float))
        if len(grid) < 2 or not np.isfinite(grid).all():
            raise InputError("xs and ys must each be a number, or at least two finite values.")
        return grid
    count = default if values is None else values
    require_count("The number of points", count, least=2)
    path, limits = path[np.isfinite(path)], np.array([-np.inf, np.inf])
    with fit._profiling() if fit.converged else fit._working("A surface") as solution:
        if not callable(quantity):
            limits = solution.space.limits[:, curves.position_of(solution, quantity)]
        if not fit.converged:
            margin = 3 * _MARGIN * np.ptp(path) or max(abs(path[0]), 1.0) / 2
            low, high = np.clip([path.min() - margin, path.max() + margin], *limits)
            return np.linspace(low, high, 2 * count if values is None else count)
        core = curves.grid_of(solution, curves.quantity_of(solution, quantity), count)
    core = core[np.isfinite(core)]
    width, parts = np.ptp(core), [core]
    near = path[(path > core[0] - _REACH * width) & (path < core[-1] + _REACH * width)]
    shown = np.append(near, core)
    margin = _MARGIN * np.ptp(shown)
    wanted = np.array([near.min(initial=np.inf) - margin, near.max(initial=-np.inf) + margin])
    ends = np.clip([min(wanted[0], core[0]), max(wanted[1], core[-1])], *limits)
    for edge, end in zip(core[[0, -1]], ends, strict=True):
        steps = np.ceil(count * abs(end - edge) / np.ptp(shown))
        parts.append(np.linspace(edge, end, int(steps) + 1))
    return np.unique(np.concatenate(parts))


def _slice(solution: Solution, x: Any, y: Any, across: Floats, up: Floats) -> Floats:
    """Heights below the highest, with everything else at the end of the search."""
    space, heights = solution.space, np.full((len(up), len(across)), np.nan)
    first, second = (curves.position_of(solution, name) for name in (x, y))
    everything = np.ones(space.size, bool)
    for i, j in np.ndindex(heights.shape):
        with suppress(InputError):  # no valid parameters have this pair of values
            values = {first: across.item(j), second: up.item(i)}
            u, _ = hold(space, solution.estimate.inside, everything, values, alone=False)
            heights[i, j] = solution.objective.value(just_inside(space, u))
    highest = heights.max(where=np.isfinite(heights), initial=-np.finfo(float).max)
    return np.asarray(heights - highest)


def _draw_regions(ax: Axes, across: Floats, up: Floats, heights: Floats) -> None:
    # The root of the deviance is nearly a cone, which linear interpolation follows best. A wall
    # counts as a steep fall, so that regions reach up to it.
    roots = np.sqrt(np.clip(-2 * heights, 0, 1e4))
    edges = {float(np.sqrt(-2 * np.log1p(-level))): level for level in curves.LEVELS}
    for edge in edges:
        ax.contourf(across, up, roots, [-1, edge], colors="C0", alpha=0.14)
    further = 4.5 * 1.4 ** np.arange(7)
    ax.contour(across, up, roots, further, colors="0.85", linewidths=0.6, zorder=1)
    lines = ax.contour(across, up, roots, list(edges), colors="C0", linewidths=0.9)
    names = {edge: plain(percent(round(level, 2))) for edge, level in edges.items()}
    # Labels go to different sides of the top, since neighbouring contours are close.
    places = []
    for angle, pieces in zip(np.radians([90, 30, 130]), lines.allsegs, strict=True):
        points = np.vstack([np.empty((0, 2)), *pieces])
        scaled = (points - [across[0], up[0]]) / [np.ptp(across), np.ptp(up)]
        clear = (abs(scaled - 0.5) < 0.47).all(axis=1)
        if clear.any():
            places.append(points[clear][(scaled[clear] @ [np.cos(angle), np.sin(angle)]).argmax()])
    if places:
        ax.clabel(lines, fmt=names, fontsize="x-small", manual=places, inline_spacing=2)


def _draw_relief(ax: Axes, across: Floats, up: Floats, heights: Floats) -> None:
    known = heights[np.isfinite(heights) & (heights < -1e-6)]
    if not known.size:
        return
    shares = np.quantile(known, np.linspace(0.08, 0.92, 7))
    levels = np.unique([float(f"{height:.1e}") for height in shares])
    heights = np.maximum(heights, 2 * levels[0])
    for level in levels:
        ax.contourf(across, up, heights, [level, 1], colors=GREY, alpha=0.06)
    lines = ax.contour(across, up, heights, levels, colors=GREY, linewidths=0.6, linestyles="-")
    ax.clabel(lines, fmt="%g", fontsize="x-small")


def _draw_path(ax: Axes, fit: Fit, x: Floats, y: Floats) -> None:
    (path,) = ax.plot(
        x,
        y,
        ".-",
        color="C1",
        linewidth=1,
        markersize=4,
        markevery=len(x) // _MOST_MARKERS + 1,
        label=f"path, {fit.steps:,} step{'s' * (fit.steps > 1)}" if fit.steps else None,
    )
    ax.plot(x[0], y[0], "o", color="C1", markerfacecolor="white", markersize=5)
    marker, name = ("*", "estimate") if fit.converged else ("X", "last point")
    (end,) = ax.plot(x[-1], y[-1], marker, color=INK, markersize=7, label=name)
    legend(ax, [path, end] if len(x) > 1 else [end])
