"""Spare a batch the single searches for maxima on bounds and kinks that have a closed form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._families.fitting import Fitter, numbers
from mlefit._inference.record import Record
from mlefit._runtime import Floats
from mlefit._solver.trust_region import resolution


class ClosedForms:
    """The first data set of each kind is searched all the same.

    That gives the verdict, and shows that the formulas and the search agree. Of the records for the
    others, only the status, values, errors and log-likelihood are their own.
    """

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter
        self._examples: dict[tuple[bytes, bytes], Record | None] = {}

    def __call__(self, dataset: Dataset, reached: float) -> Record | None:
        """The closed form, if it is as high as the log-likelihood that the batch ``reached``."""
        data = numbers(dataset)
        if data.keys() != {"x"} or not isinstance(x := data["x"], np.ndarray):
            return None
        if not (self._fitter.family.discrete or _is_well_resolved(x)):
            return None
        values, se, loglik = self._solve(x)
        # Two standard errors would need their covariance too.
        if (se > 0).sum() > 1 or not reached - resolution(loglik) <= loglik < np.inf:
            return None
        kind = np.isnan(se).tobytes(), (values == 0).tobytes()
        if kind not in self._examples:
            found = self._fitter.solve(dataset).record
            self._examples[kind] = found if _agrees(found, values, se, loglik) else None
            return found
        if (example := self._examples[kind]) is None:
            return None
        return replace(example, values=values, factor=se[:, None], loglik=loglik)

    def _solve(self, x: Floats) -> tuple[Floats, Floats, float]:
        family = self._fitter.family
        estimate, errors = family.closed_form(x), family.closed_form_se(x)
        values = np.hstack(list(map(np.ravel, estimate.values())))
        se = np.hstack([np.ravel(errors.get(name, 0 * own)) for name, own in estimate.items()])
        padded = x[
            np.arange(2 ** (len(x) - 1).bit_length()) % len(x)
        ]  # each length is compiled for
        return values, se, float(family.at(estimate).logpdf(padded)[: len(x)].sum())


def _is_well_resolved(x: Floats) -> bool:
    """Nearer to the limits of float64, a search may reach another verdict."""
    spread = np.ptp(x.astype(float))
    return bool(max(1e-6 * abs(x).max(), 1e-30) < spread < 1e30)


def _agrees(found: Record, values: Floats, se: Floats, loglik: float) -> bool:
    if not (found.converged and found.values.shape == values.shape):
        return False
    close = np.allclose([found.values, found.se], [values, se], rtol=1e-6, atol=0, equal_nan=True)
    return close and abs(found.loglik - loglik) <= resolution(loglik)
