"""Everything that a fit reports: plain numbers on the natural scale, without function or data."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from mlefit._errors import InputError
from mlefit._estimation.findings import SUCCESSES, Status
from mlefit._parameters.layout import Layout, unflatten
from mlefit._runtime import Floats, Mask


@dataclass(frozen=True, eq=False)
class Record:
    """Arrays have one line for each entry, in the order of ``labels``.

    A pickled fit is a dict of these fields. They are all built-in or NumPy types, and a field that
    is added needs a default, so that stored fits keep opening.
    """

    layout: Layout
    labels: tuple[str, ...]
    values: Floats
    factor: Floats
    """The covariance is ``factor @ factor.T``. Lines are NaN where there is no standard error."""
    limits: Floats
    held: Mask
    on_bound: Mask
    kinked: Mask
    repeats: Mask
    loglik: float
    nobs: float | None
    nparams: int
    dropped: int
    status: Status
    message: str
    by_differences: bool
    errors: str
    """Which covariance this is, in words."""
    robust: bool
    """Whether the covariance allows for a wrong model, which likelihood ratios do not."""
    has_prior: bool
    has_sampling_weights: bool
    path_loglik: Floats
    path_values: Floats
    starts: int
    maxima: list[tuple[float, int, Floats]]
    """The distinct maxima: the log-likelihood, how many starts ended there, and the values."""
    updates: int | None = None
    """The steps on minibatches, of which the path shows only the end of each epoch."""

    @property
    def steps(self) -> int:
        return len(self.path_loglik) - 1 if self.updates is None else self.updates

    @property
    def converged(self) -> bool:
        return self.status in SUCCESSES

    @property
    def se(self) -> Floats:
        se: Floats = np.linalg.norm(self.factor, axis=1)
        return se

    @property
    def criteria(self) -> dict[str, float | None]:
        """The information criteria, or None where one is not defined."""
        if self.has_prior or self.has_sampling_weights:
            return dict.fromkeys(["aic", "aicc", "bic"])
        k, n = self.nparams, self.nobs
        aic = np.float64(2 * k - 2 * self.loglik)
        return {
            "aic": aic,
            "aicc": aic + 2 * k * (k + 1) / (n - k - 1) if n and n > k + 1 else None,
            "bic": aic + k * (np.log(n) - 2) if n else None,
        }

    def nested(self, entries: Floats, axis: int = 0) -> dict[str, Any]:
        return unflatten(self.layout, entries, axis)

    def wald(self, level: float) -> Floats:
        """Estimate ± z·se, clipped to the bounds, with a last axis (lower, upper)."""
        ends = self.values[:, None] + normal_quantile(level) * self.se[:, None] * [-1, 1]
        return np.asarray(np.clip(ends, *self.limits[..., None]))

    def require_maximum(self, purpose: str) -> None:
        if not self.converged:
            raise InputError(
                f"{purpose} needs a fit that converged, and this one is {self.status}."
            )

    def require_likelihood_ratios(self, purpose: str) -> None:
        self.require_maximum(purpose)
        if self.robust:
            raise InputError(
                f"{purpose} would be wrong with these standard errors ({self.errors}), since "
                "likelihood ratios take the model as true. Use a Wald test or interval, or the "
                "bootstrap."
            )


def normal_quantile(level: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return -NormalDist().inv_cdf((1 - level) / 2)
