"""What the plots of a likelihood's height share."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._inference.derived import Function
from mlefit._runtime import Floats

_MANY_ROWS = 20_000


def require_fit(fit: Any) -> None:
    if not isinstance(fit, Fit):
        raise InputError(
            f"Expected a fit, not {type(fit).__name__}. That of a failure is in error.fit."
        )


def height_name(fit: Fit) -> str:
    return "log-posterior" if fit._record.has_prior else "log-likelihood"


def is_costly(fit: Fit) -> bool:
    """Whether the likelihood is dear to evaluate, and smooth enough for a few points to do."""
    record, solution = fit._record, fit._solution
    if solution is None or (record.on_bound | record.kinked).any():
        return False
    likelihood = solution.objective.likelihood
    rows = sum(term.trace.length or 0 for term in likelihood.terms)  # a total has no nobs
    return not likelihood.in_memory or max(rows, record.nobs or 0) > _MANY_ROWS


def refined(grid: Floats, heights: Floats, axis: int = 0) -> tuple[Floats, Floats]:
    """Heights on a finer grid that includes this one, by a cubic spline where all are finite."""
    from scipy.interpolate import CubicSpline

    if not np.isfinite(heights).all():
        return grid, heights
    fine = np.interp(np.arange(8 * len(grid) - 7) / 8, np.arange(len(grid)), grid)
    return fine, CubicSpline(grid, heights, axis)(fine)


def name_of(quantity: str | Function) -> str:
    name = quantity if isinstance(quantity, str) else getattr(quantity, "__name__", "<lambda>")
    return "function of the parameters" if name == "<lambda>" else name
