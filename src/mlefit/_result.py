"""The result of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlefit._errors import InputError
from mlefit._estimation.findings import Status
from mlefit._estimation.record import History, Record, frozen
from mlefit._likelihood.objective import Objective
from mlefit._reports.summary import summarise
from mlefit._reports.verification import Verification
from mlefit._runtime import Floats, float64


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A checked maximum with its standard errors: immutable, NumPy float64, on the natural scale."""

    _record: Record
    _objective: Objective

    @property
    def params(self) -> dict[str, Any]:
        """The estimates, shaped like the ``params`` that were given."""
        return self._record.space.unflatten(self._record.values)

    @property
    def se(self) -> dict[str, Any]:
        """The standard errors, shaped like ``params``: 0 if held, NaN where none exists."""
        return self._record.space.unflatten(self._record.se)

    @property
    def names(self) -> list[str]:
        """A label for every entry of every parameter, such as ``beta[price]``."""
        return list(self._record.space.labels)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the entries in ``names``."""
        return frozen(self._record.factor @ self._record.factor.T)

    @property
    def loglik(self) -> float:
        return np.float64(self._record.estimate.loglik)

    @property
    def nobs(self) -> float | None:
        """The number of observations. None for a scalar total, unless it was given."""
        return self._record.nobs

    @property
    def dropped(self) -> int:
        """How many rows ``missing="drop"`` left out."""
        return self._record.dropped

    @property
    def nparams(self) -> int:
        """The number of free dimensions: a simplex of three shares has two."""
        return self._record.nparams

    @property
    def aic(self) -> float | None:
        return self._record.criteria["AIC"]

    @property
    def bic(self) -> float | None:
        return self._record.criteria["BIC"]

    @property
    def status(self) -> Status:
        return self._record.estimate.status

    @property
    def converged(self) -> bool:
        """Whether this is a checked maximum, inside the bounds or on one."""
        return self.status in ("converged", "boundary")

    @property
    def message(self) -> str:
        """The verdict in words, with the cause and a remedy if it is a failure."""
        return self._record.message

    @property
    def derivatives(self) -> str:
        """Where the derivatives came from: ``"autodiff"`` or ``"differences"``."""
        return "differences" if self._record.by_differences else "autodiff"

    @property
    def steps(self) -> int:
        """The number of steps on the whole data."""
        return len(self.history) - 1

    @property
    def history(self) -> History:
        return self._record.history

    def confint(self, level: float = 0.95) -> dict[str, Any]:
        """Wald intervals, shaped like ``params`` with a last axis (lower, upper)."""
        return self._record.space.unflatten(self._record.wald(level))

    def verify(self, exact: Mapping[str, Any]) -> Verification:
        """Compare with analytic values, given for some or all parameters, by name or label."""
        record, space = self._record, self._record.space
        given = dict(space.pair(exact))
        if not given:
            raise InputError("verify needs a dict with at least one analytic value.")
        entries, values = list(given), record.values.copy()
        values[entries] = list(given.values())
        gap = np.nan
        if self.converged and np.isnan(record.se[entries]).any():
            with float64():
                gap = self._objective.value(space.encode(values)) - self.loglik
        names = tuple(space.labels[i] for i in entries)
        return Verification(
            names, record.values[entries], values[entries], record.se[entries], gap, self.status
        )

    def summary(self, level: float = 0.95) -> str:
        """The estimates as a table of text, which shows as HTML in a notebook."""
        return summarise(self._record, level).text()

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return summarise(self._record, 0.95).html()
