"""What a fit needs to know about a family: closed forms, checks, starts and symmetries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from mlefit._errors import InputError, listing, name_rows
from mlefit._families.censoring import Censored
from mlefit._families.declaration import Params
from mlefit._families.distribution import Distribution
from mlefit._families.domains import off_the_edge
from mlefit._families.samples import Sample, refuse_impossible, summarise
from mlefit._families.tracing import as_floats
from mlefit._parameters.constraints import Constraint, fixed, interval
from mlefit._parameters.layout import Layout
from mlefit._runtime import Floats, Indices, Mask, float64


class Estimable(Distribution):
    """A distribution whose free parameters can be estimated."""

    has_many_maxima = False
    """Whether the start can decide which maximum a search finds."""
    has_one_maximum = False
    """Whether it never can, so that many data sets may share a start. A closed form implies it."""

    def closed_form(self, x: Any) -> Params:
        """The analytic maximum-likelihood estimate, with the held values, like ``fit.params``."""
        with float64():
            values = self._solve(self._exact(x)) | self.held
        names = [name for name in self.domains if name not in self.per_row()]
        return {name: np.asarray(values[name], np.float64)[()] for name in names}

    def closed_form_se(self, x: Any) -> Params:
        """The analytic standard errors of the estimated parameters, NaN where none exist."""
        with float64():
            x = self._exact(x)
            estimate = self._solve(x)
            errors = self.standard_errors(x, **self.held)
        # An error of zero belongs to an estimate on its bound, where the formula does not hold.
        errors = {name: np.where(error > 0, error, np.nan) for name, error in errors.items()}
        return {n: np.full(np.shape(estimate[n]), errors.get(n, np.nan))[()] for n in self.free}

    def check(self, x: Any, *, event: Any = None, truncated: Any = None) -> None:
        """Refuse data outside the support or the truncation window, naming the rows. NaN passes."""
        with float64():
            refuse_impossible(self, x, event, truncated)

    def start(self, x: Any, *, event: Any = None, given: Mapping[str, Any] | None = None) -> Params:
        """The ``params`` of a fit to ``x``: constrained starts from the data, and held values.

        ``given`` overrides some starts. Held values that vary by row are in ``per_row`` instead.
        """
        with float64():
            sample = summarise(self, x, event)
            return self.subset(sample.kept).start_from(sample, given or {})

    def neutral_start(self, x: Any, *, event: Any = None) -> Params:
        """Like ``start``, and as feasible, but away from the answer, so as to test an optimiser."""
        with float64():
            sample = summarise(self, x, event)
            family = self.subset(sample.kept)
            return family.away_from(family.start_from(sample, {}), sample.points)

    def per_row(self) -> Params:
        """The held values that vary by row, such as a binomial's ``n``.

        They belong with the data, so that blocks and resamples keep each with its row. The
        likelihood then calls ``family.at(these).at(p)``.
        """
        return {name: v for name, v in self.held.items() if v.ndim > self.ranks.get(name, 0)}

    def subset(self, rows: Mask) -> Self:
        """This family for some of the rows."""
        return self.at(jax.tree.map(lambda value: value[rows], self.per_row()))

    def start_from(self, sample: Sample, given: Mapping[str, Any]) -> Params:
        """``start``, for data that are already summarised."""
        if unknown := [name for name in given if name not in self.free]:
            raise InputError(f"start has {listing(unknown)}, which {self!r} does not estimate.")
        # The other starts are fitted around those given, so that together they stay feasible.
        known = self.at(given)
        guess = self.guess(sample.points, **known.held) if self._own(known.free) else {}
        bounds = self.data_bounds(*sample.extremes) if sample.extremes else {}

        def constrain(name: str) -> Constraint:
            if name in self.held:
                return fixed(self.held[name][()])
            value = np.asarray((guess | known.held)[name], np.float64)[()]
            start = interval(value, *bounds[name]) if name in bounds else self.domains[name](value)
            return start if name in given else off_the_edge(start)

        starts = {name: constrain(name) for name in self.domains if name not in self.per_row()}
        self.at(
            {name: starts[name].value for name in self._own(self.free)}
        )  # checks the held values too
        return starts

    def away_from(self, start: Params, points: Floats) -> Params:
        """A start with its free parameters moved to neutral values."""
        moved = self.neutral(points, {name: start[name] for name in self._own(self.free)})
        return start | {name: replace(start[name], value=value) for name, value in moved.items()}

    @property
    def is_bounded_by_data(self) -> bool:
        """Whether a free parameter ends the support, so that the data's extremes bound it."""
        return bool(self.data_bounds(0.0, 1.0).keys() & set(self.free))

    def parameters(self) -> Params:
        """The values that are given, nested like ``fit.params``."""
        return dict(self.held)

    def released(self) -> Self:
        """This family with every parameter free that can be estimated."""
        return self._assemble(
            vars(self) | {"held": {name: self.held[name] for name in self.required}}
        )

    def reordering(self, layout: Layout, params: Params) -> Indices | None:
        """The permutation of the entries that puts equivalent estimates in their standard form."""
        return None

    def collapse(self, params: Params, nobs: float | None) -> str:
        """Why a local maximum is no estimate, if it is only a spike on a few rows."""
        return ""

    def _own(self, names: list[str]) -> list[str]:
        """The names, without those of any families that this one is made of."""
        return [name for name in names if name in self.domains]

    def _exact(self, x: Any) -> Floats:
        if isinstance(x, Censored):
            raise InputError("Censored data have no closed form. Use fit().")
        values: Floats = as_floats(x, "The data")
        self.check(values)
        if np.isnan(values).any():
            raise InputError(f"The data have missing values in {name_rows(np.isnan(values))}.")
        return values

    def _solve(self, x: Floats) -> Params:
        if not self.free:
            raise InputError(f"{self!r} has no parameter left to estimate.")
        ordinary = self.per_row().keys() <= set(self.required)
        estimate = self.solve(x, **self.held) if ordinary else None
        if estimate is None:
            raise InputError(f"{self!r} has no closed form. Use fit().")
        return estimate
