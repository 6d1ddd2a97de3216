"""An estimator's bias against the sample size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from mlefit._errors import InputError
from mlefit._inference.record import normal_quantile
from mlefit._models.simulation import Study
from mlefit._parameters.layout import by_name, locate
from mlefit._plots.canvas import GREY, axes, label_axes, legend, log_scale, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 8


def bias(
    simulation: Study, of: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The bias at each sample size of ``ml.simulate``, with 95% Monte Carlo intervals.

    ``of`` names the parameters, entries or statistics to show. By default, all with a true value.
    """
    if not isinstance(simulation, Study):
        raise InputError(f"Expected the result of ml.simulate, not {type(simulation).__name__}.")
    layout, labels = simulation._layout, simulation._labels
    sizes = np.atleast_1d(simulation.n)
    values, errors = np.full((2, len(sizes), len(labels)), np.nan)
    for flat, nested in [(values, simulation.bias), (errors, simulation.bias_se)]:
        for name, value in by_name(layout, nested).items():
            flat[:, locate(layout, labels, name)] = value
    names = list(by_name(layout, layout)) if of is None else [of] if isinstance(of, str) else of
    entries = [entry for name in names for entry in locate(layout, labels, name).ravel()]
    entries = [entry for entry in entries if np.isfinite(values[:, entry]).any()]
    if not entries:
        raise InputError("None of these quantities has a true value, so none has a bias.")

    ax, order = axes(ax), np.argsort(sizes)
    ax.axhline(0, color=GREY, linewidth=0.6)
    series = [
        ax.errorbar(
            sizes[order],
            values[order, entry],
            normal_quantile(0.95) * errors[order, entry],
            marker=marker,
            markersize=4,
            linewidth=1.2,
            capsize=2,
            label=plain(labels[entry]),
        )
        for entry, marker in zip(entries, cycle("os^Dv"))
    ]
    log_scale(ax, sizes.min(), sizes.max())
    if len(sizes) <= _MOST_TICKS:
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
    label_axes(ax, "sample size", "bias")
    legend(ax, series)
    return ax
