"""A family's fit beside what its data say without a model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._families.censoring import Censored
from mlefit._families.result import FamilyFit
from mlefit._plots.nonparametric import Masses, Rows, estimate
from mlefit._runtime import Floats


class Observed(NamedTuple):
    """Both ``masses`` and the fitted probabilities are conditional on the ``window``."""

    distribution: Any
    name: str
    """That of the data."""
    masses: Masses
    window: tuple[float, float]

    @property
    def truncated(self) -> tuple[float, float] | None:
        return self.window if np.isfinite(self.window).any() else None

    @property
    def has_atom(self) -> bool:
        """Whether a continuous family has a point mass at 0."""
        return not self.distribution.discrete and bool(self.distribution.just_below(np.zeros(())))

    def log_probability(self, lower: Any, upper: Any) -> Floats:
        """The fitted ``log P(lower <= X <= upper)``."""
        rows = Censored(*np.broadcast_arrays(lower, upper))
        return np.asarray(self.distribution.loglik(rows, truncated=self.truncated))

    def conditional(self, quantity: str) -> str:
        low, high = self.window
        ends = [f"from {low:.4g}"] * (low > -np.inf) + [f"up to {high:.4g}"] * (high < np.inf)
        return f"{quantity}\namong values {' '.join(ends)}" if ends else quantity

    def label(self, *notes: str) -> str:
        if unlinked := self.masses.unlinked:
            notes = (f"without {unlinked:,} isolated row{'s' * (unlinked > 1)}", *notes)
        return self.masses.method + (f" ({'; '.join(notes)})" if notes else "")


def observe(fit: Fit, purpose: str) -> Observed:
    if not isinstance(fit, FamilyFit):
        raise InputError(
            f"{purpose} needs the fit of a family with its data, such as ml.Normal().fit(x). "
            "A regression, your own likelihood and a pickled fit have no one distribution to draw."
        )
    distribution, x, conditions = fit._rows(purpose)
    if distribution.multivariate:
        raise InputError(f"{purpose} needs a univariate family, which {distribution.name} is not.")
    if distribution.per_row():
        raise InputError(
            f"{purpose} needs one distribution for all rows, and here a parameter differs by row. "
            "Plot ml.Normal(mu=0).fit(fit.residuals()) instead."
        )
    masses = estimate(_rows(distribution, x, **conditions, weights=fit._row_weights()))
    low, high = masses.window
    least, most = distribution.ends()
    low += distribution.discrete
    window = float(low if low > least else -np.inf), float(high if high < most else np.inf)
    name = fit._options.get("column", getattr(fit._data, "name", None))
    return Observed(
        distribution, name if isinstance(name, str) and name else "value", masses, window
    )


def _rows(distribution: Any, x: Any, event: Any, truncated: Any, weights: Floats | None) -> Rows:
    """Every kind of row as an interval. The whole number k is (k - 1, k]."""
    first, last = (
        infinite if end is None else np.asarray(end, float)
        for end, infinite in zip(truncated or (None, None), (-np.inf, np.inf), strict=True)
    )
    lower, upper = (np.asarray(end, float) for end in (x if isinstance(x, Censored) else (x, x)))
    # Both ends of a censored row count, which matters wherever there is a point mass.
    is_range = distribution.discrete | (lower < upper)
    lower = np.where(is_range, distribution.just_below(lower), lower)
    first = distribution.just_below(np.asarray(first))
    if distribution.discrete:
        upper, last = np.floor(upper), np.floor(last)
    if event is not None:
        lower, upper = np.where(event, lower, upper), np.where(event, upper, np.inf)
    least, most = distribution.ends()
    lower = np.maximum(lower, np.maximum(first, distribution.just_below(np.asarray(least, float))))
    upper = np.minimum(upper, np.minimum(last, most))
    weights = np.ones(len(lower)) if weights is None else weights
    return Rows(lower, upper, np.asarray(first), np.asarray(last), weights)
