"""The entry point: fit a log-likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from mlefit._errors import FitError, InputError
from mlefit._estimation.estimate import Estimate
from mlefit._estimation.record import History, Record
from mlefit._estimation.strategy import Options, find_maximum
from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.objective import Method, Objective
from mlefit._likelihood.selection import Missing
from mlefit._likelihood.tracing import LogLikelihood
from mlefit._parameters.space import Space
from mlefit._result import Fit
from mlefit._runtime import float64


def fit(
    loglik: LogLikelihood,
    params: Mapping[str, Any],
    data: Any = None,
    *,
    optimizer: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    freq_weights: Any = None,
    nobs: float | None = None,
    missing: Missing = "raise",
    on_failure: Literal["raise", "return"] = "raise",
    progress: bool | None = None,
) -> Fit:
    if on_failure not in ("raise", "return"):
        raise InputError(f"on_failure must be 'raise' or 'return', not {on_failure!r}.")
    options = Options(optimizer, tol, max_steps, seed, progress)
    with float64():
        space = Space(params)
        likelihood = Likelihood(loglik, space, data, freq_weights, missing)
        objective = Objective(likelihood)
        outcome, trail = find_maximum(objective, space.start, np.ones(space.size, bool), options)
        record = Record(
            space,
            Estimate.of(outcome, space),
            History(space, trail.path),
            nobs or likelihood.nobs,
            likelihood.dropped,
            objective.method is Method.DIFFERENCES,
        )
    result = Fit(record, objective)
    if on_failure == "raise" and not result.converged:
        raise FitError(result.message, result)
    return result
