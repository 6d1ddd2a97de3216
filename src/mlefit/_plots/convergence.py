"""How fast optimisers approach values that are known exactly."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from mlefit._api.comparison import require_fits
from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._parameters.layout import pair
from mlefit._plots.canvas import GREY, axes, label_axes, legend, plain
from mlefit._reports.verification import TOLERANCE
from mlefit._runtime import EPSILON

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def convergence(
    fits: Mapping[str, Fit], exact: Mapping[str, Any], *, ax: Axes | None = None
) -> Axes:
    """Each fit's largest distance from the ``exact`` values, step by step. Fits may have failed.

    Distances are in the standard errors of the first fit that has them all, and otherwise in the
    parameters' own units. ``exact`` is as for ``fit.verify``, such as ``family.closed_form(x)``.
    """
    require_fits(fits)
    errors, scales = [], []
    for fit in fits.values():
        record = fit._record
        given = pair(record.layout, record.labels, exact)
        entries = [entry for entry in given if not record.held[entry]]
        if not entries:
            raise InputError("exact must have a value for at least one free parameter.")
        errors.append(abs(record.path_values[:, entries] - [given[entry] for entry in entries]))
        if record.converged and (record.se[entries] > 0).all():
            scales.append(record.se[entries])
    if len({error.shape[1] for error in errors}) > 1:
        raise InputError("The fits must have the same free parameters.")

    ax, lines = axes(ax), []
    for (name, fit), error, dashes in zip(fits.items(), errors, cycle(["-", "--", "-.", ":"])):
        distance = (error / scales[0] if scales else error).max(axis=1)
        lines += ax.plot(
            np.maximum(distance, EPSILON),  # an exact hit would be off a log scale
            linestyle=dashes,
            marker="o" if fit.converged else "X",
            markevery=[-1],
            markersize=5,
            label=plain(name if fit.converged else f"{name} ({fit.status})"),
        )
    ax.set_yscale("log")
    steps = max(map(len, errors))
    if steps > 50:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set_xlim(0, steps * (1.3 if steps > 50 else 1.03))
    if scales:
        ax.axhline(TOLERANCE, color=GREY, linewidth=0.6, zorder=1)
    label_axes(ax, "step", "largest error" + ", in standard errors" * bool(scales))
    legend(ax, lines)
    return ax
