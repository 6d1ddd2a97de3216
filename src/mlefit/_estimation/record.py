"""Everything that a fit reports, on the natural scale, as arrays with one value per entry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from mlefit._errors import InputError
from mlefit._estimation.estimate import Estimate
from mlefit._estimation.history import Footprint
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask


class History:
    """The path of the search: the start, then one entry for each step on the whole data."""

    def __init__(self, space: Space, path: Sequence[Footprint]) -> None:
        self._space, self._points = space, np.array([footprint.u for footprint in path])
        self._loglik = frozen(np.array([footprint.value for footprint in path]))

    @property
    def loglik(self) -> Floats:
        return self._loglik

    @property
    def params(self) -> dict[str, Any]:
        """A dict like ``fit.params``, with the steps along each value's first axis."""
        leaves = self._space.leaves
        return self._space.nest(
            [frozen(np.array([leaf.value(u) for u in self._points])) for leaf in leaves]
        )

    def __len__(self) -> int:
        return len(self._loglik)


@dataclass(frozen=True, eq=False)
class Record:
    """The numbers of a fit, without its function or data."""

    space: Space
    estimate: Estimate
    history: History
    nobs: float | None
    dropped: int
    by_differences: bool

    @property
    def nparams(self) -> int:
        return self.space.size

    @property
    def message(self) -> str:
        note = " Derivatives came from finite differences, as JAX's were missing or wrong."
        return self.estimate.message + note * self.by_differences

    @property
    def criteria(self) -> dict[str, float | None]:
        """The information criteria, or None where one is not defined."""
        deviance, k, n = np.float64(-2 * self.estimate.loglik), self.nparams, self.nobs
        return {"AIC": deviance + 2 * k, "BIC": None if n is None else deviance + k * np.log(n)}

    @cached_property
    def values(self) -> Floats:
        with np.errstate(all="ignore"):
            return frozen(self.space.entries(self.estimate.coordinates(self.space)))

    @cached_property
    def irregular(self) -> tuple[Mask, Mask]:
        """The entries that are on a bound, and those that are on a kink."""
        with np.errstate(all="ignore"):
            return self.estimate.without_error(self.space)

    @cached_property
    def factor(self) -> Floats:
        """The covariance is ``factor @ factor.T``. Rows are NaN where there is no error."""
        with np.errstate(all="ignore"):
            factor = self.space.push(self.estimate.inside, self.estimate.factor)
        factor = np.column_stack([factor, np.zeros(len(factor))])  # NaN needs a column to be in
        factor[self.irregular[0] | self.irregular[1]] = np.nan
        return factor

    @cached_property
    def se(self) -> Floats:
        return frozen(np.linalg.norm(self.factor, axis=1))

    def wald(self, level: float) -> Floats:
        """Estimate ± z·se, clipped to the bounds, with a last axis (lower, upper)."""
        ends = self.values[:, None] + normal_quantile(level) * self.se[:, None] * [-1, 1]
        return np.asarray(np.clip(ends, *self.space.limits[..., None]))


def normal_quantile(level: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
