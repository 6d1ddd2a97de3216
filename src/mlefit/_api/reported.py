"""What a fit reports: its numbers, and their forms as text, frames and plain values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlefit._estimation.findings import Status
from mlefit._inference.record import Record
from mlefit._reports import export
from mlefit._reports.summary import summarise
from mlefit._runtime import Floats, frozen

if TYPE_CHECKING:
    import pandas as pd


class History(NamedTuple):
    """The start, then one entry for each step on the whole data, along a first axis."""

    loglik: Floats
    params: dict[str, Any]


class Reported:
    """The part of a ``Fit`` that needs neither the function nor the data."""

    _record: Record

    @property
    def params(self) -> dict[str, Any]:
        """The estimates, shaped like the ``params`` that were given."""
        return self._record.nested(self._record.values)

    @property
    def se(self) -> dict[str, Any]:
        """The standard errors, shaped like ``params``: 0 if held, NaN where none exists."""
        return self._record.nested(self._record.se)

    @property
    def names(self) -> list[str]:
        """A label for every entry of every parameter, such as ``beta[price]``."""
        return list(self._record.labels)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the entries in ``names``."""
        return frozen(self._record.factor @ self._record.factor.T)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimate, without any prior."""
        return np.float64(self._record.loglik)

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
        """Like ``aicc`` and ``bic``, it is None with a prior or with sampling weights."""
        return self._record.criteria["aic"]

    @property
    def aicc(self) -> float | None:
        return self._record.criteria["aicc"]

    @property
    def bic(self) -> float | None:
        return self._record.criteria["bic"]

    @property
    def status(self) -> Status:
        return self._record.status

    @property
    def converged(self) -> bool:
        """Whether this is a checked maximum, inside the bounds or on one."""
        return self._record.converged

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
        """The number of steps on the whole data or, with ``batch_size``, on minibatches."""
        return self._record.steps

    @property
    def history(self) -> History:
        record = self._record
        return History(frozen(record.path_loglik), record.nested(record.path_values, axis=1))

    @property
    def maxima(self) -> list[dict[str, Any]]:
        """The distinct maxima, best first: ``loglik``, ``params`` and a count of ``starts``."""
        return [
            {"loglik": loglik, "starts": count, "params": self._record.nested(values)}
            for loglik, count, values in self._record.maxima
        ]

    def summary(self, level: float = 0.95, *, pvalues: bool = False) -> str:
        """A table of text, or of HTML in a notebook. ``pvalues`` tests each entry against 0."""
        return summarise(self._record, level, pvalues).text()

    def to_frame(self, level: float = 0.95, *, pvalues: bool = False) -> pd.DataFrame:
        """Estimates, standard errors and Wald intervals as a pandas frame, indexed by ``names``."""
        return export.frame(export.columns(self._record, level, pvalues), self.names)

    def to_dict(self) -> dict[str, Any]:
        """The results in plain Python types, ready for JSON: NaN is None, and infinity is text."""
        return export.plain(self._record)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return summarise(self._record, 0.95, False).html()

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A fit is immutable.")
