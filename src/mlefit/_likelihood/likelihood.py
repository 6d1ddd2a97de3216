"""A checked model: the user's function, data, weights and prior as a sum of terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlefit._data.columns import Column
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, name_rows
from mlefit._likelihood import groups, slips
from mlefit._likelihood.kernels import derivatives
from mlefit._likelihood.mixing import changes_the_model, mixes_rows
from mlefit._likelihood.padding import Padding
from mlefit._likelihood.scores import scores
from mlefit._likelihood.selection import Sampling, Units, select_rows
from mlefit._likelihood.term import Term
from mlefit._likelihood.tracing import LogLikelihood, Trace, takes_mask, trace, trace_total
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Indices, Mask

_SMALL_WORK = 2**19  # numbers; below it, a Hessian costs less than compiling a lighter kernel


class Likelihood:
    """Ordinarily there is one term. Groups have one for each padded length."""

    def __init__(
        self,
        loglik: LogLikelihood,
        space: Space,
        dataset: Dataset,
        sampling: Sampling | None = None,
        prior: LogLikelihood | None = None,
        check_indices: bool = True,
    ) -> None:
        self.space, self._tracer = space, partial(trace, loglik, space)
        sampling = sampling or Sampling()
        dataset.refuse_empty()
        if sampling.missing == "keep":
            dataset = dataset.with_missing_as_nan()
        self.is_grouped = sampling.group is not None
        if self.is_grouped:
            self._by_groups(loglik, dataset, sampling)
        else:
            self._by_rows(dataset, sampling)
        self.prior = None if prior is None else Term(trace_total(prior, space, "prior"), space.size)
        for term in self.all_terms if check_indices else ():
            term.refuse_slips(space.start, self.selection.positions)

    @property
    def all_terms(self) -> list[Term]:
        return self.terms if self.prior is None else [*self.terms, self.prior]

    @property
    def arrays(self) -> dict[str, Array]:
        """The data that the function reads, by name or, if it takes none, from its closure."""
        if self._columns:
            return {column.name: column.values for column in self._columns}
        held = (np.asarray(a) for a in self.terms[0].trace.captured.values() if np.ndim(a))
        return {f"closure {a.shape} {i}": a for i, a in enumerate(held)}

    @property
    def nobs(self) -> float | None:
        """How many values the function returns, counting weights. None for a total."""
        if self.units.freq_weights is not None:
            total = float(self.units.freq_weights.sum())
            return int(total) if total.is_integer() else total
        return sum(term.trace.values_returned for term in self.terms) or None

    @property
    def rows(self) -> int | None:
        """How many independent rows a subsample can choose from."""
        return self.terms[0].rows if len(self.terms) == 1 else None

    @cached_property
    def is_small(self) -> bool:
        return sum(term.work for term in self.terms) <= _SMALL_WORK

    def require_units(self, purpose: str) -> None:
        """Refuse what needs one value per observation, if the function gives a total."""
        _require_rows(self.terms[0].trace, purpose)

    def require_exchangeable(self, purpose: str) -> None:
        """Refuse what repeats or leaves out units, if they depend on each other."""
        self.require_units(purpose)
        dataset, traced = self.selection.dataset, self.terms[0].trace
        if not self.is_grouped and mixes_rows(self._tracer, self.space, dataset, traced, True):
            raise changes_the_model(purpose)

    def derivatives(self, u: Floats, order: int, guarded: bool) -> tuple[float, Floats, Floats]:
        """The value, gradient and Hessian, with the prior. Those above ``order`` are empty."""
        first, *others = (term.sum(derivatives, u, order, guarded) for term in self.all_terms)
        flat, size = sum(others, first), len(u)
        hessian = flat[1 + size :].reshape((size * (order == 2),) * 2)
        return float(flat[0]), flat[1 : 1 + size], (hessian + hessian.T) / 2

    def scores(self, u: Floats, directions: Floats, how: str) -> Iterator[tuple[Indices, Floats]]:
        """Each unit's unweighted slopes along the columns of ``directions``, a block at a time."""
        for term in self.terms:
            yield from term.each(scores, (u, directions), how)

    def as_function(self, guarded: bool) -> tuple[Callable[..., Array], Any]:
        """``f(u, arguments)``, the total as one traceable function, and those arguments."""
        functions, arguments = zip(*(t.as_function(guarded) for t in self.all_terms), strict=True)

        def total(u: Array, given: Any) -> Array:
            return sum(function(u, *own) for function, own in zip(functions, given, strict=True))

        return total, arguments

    def on_rows(self, rows: Indices) -> Likelihood:
        """An estimate of this likelihood from some of its independent rows."""
        return self._with([self.terms[0].on_rows(rows)])

    def reread(self) -> Likelihood:
        """This likelihood on the user's arrays as they are now, and not on any copy of them."""
        size = self.space.size
        return self._with([Term(term.trace, size, term.weights, term.units) for term in self.terms])

    def reweighted(self, units: Units) -> Likelihood:
        weights = units.weights()
        assert weights is not None
        changed = self._with([term.reweighted(weights) for term in self.terms])
        changed.units = units
        return changed

    def log_prior(self, points: Floats) -> Floats:
        """The prior at each line of coordinates."""
        if self.prior is None:
            return np.zeros(len(points))
        return np.array([self.prior.sum(derivatives, u, 0, False)[0] for u in points])

    def rows_not_finite(self, u: Floats) -> Mask:
        if not self.is_grouped:
            return slips.rows_not_finite(self.terms[0].trace, u)
        members: Indices = self.selection.options["group"]
        flags = np.zeros(members.max() + 1, bool)
        for term in self.terms:
            flags[term.units] = slips.rows_not_finite(term.trace, u)
        return flags[members]

    def name_rows(self, flags: Mask) -> str:
        return name_rows(flags, self.selection.positions)

    def _with(self, terms: list[Term]) -> Likelihood:
        changed = copy(self)
        changed.terms = terms
        vars(changed).pop("is_small", None)
        return changed

    def _by_rows(self, dataset: Dataset, sampling: Sampling) -> None:
        traced = self._tracer(dataset)
        n = traced.length
        if n == 0:
            raise InputError("The data is empty: the log-likelihood has no rows.")
        slips.refuse_square_result(traced)
        for name in sampling.given:
            _require_rows(traced, name)
            if name != "cluster" and mixes_rows(self._tracer, self.space, dataset, traced, False):
                raise changes_the_model(name)
        if sampling.missing == "drop" and mixes_rows(
            self._tracer, self.space, dataset, traced, True
        ):
            raise changes_the_model("missing='drop'")
        if sampling.missing == "drop" and traced.has_separate_samples:
            raise InputError(
                "missing='drop' cannot tell whether these terms share their rows. Remove the "
                "missing values from each sample before fitting."
            )
        options = sampling.read(dataset)
        self.selection = select_rows(dataset, traced.columns.values(), options, n, sampling.missing)
        if self.selection.positions is not None:
            if any(n in np.shape(array) for array in traced.captured.values()):
                raise InputError(
                    f"Rows are left out, but the log-likelihood holds an array of length {n} in a "
                    "closure. Pass that array in the data."
                )
            traced = self._tracer(self.selection.dataset)
        self.units = Units(**self.selection.options)
        self._columns: list[Column] = list(traced.columns.values())
        self.terms = [Term(traced, self.space.size, self.units.weights())]

    def _by_groups(self, loglik: LogLikelihood, dataset: Dataset, sampling: Sampling) -> None:
        options = sampling.read(dataset)
        labels = options["group"].values
        n = len(labels)
        if not any(column.shape[:1] == (n,) for column in dataset.columns):
            raise InputError(f"group has {n} labels, but no column of the data has {n} rows.")
        # One group shows which columns are read.
        example = self._tracer(dataset.take(np.flatnonzero(labels == np.nanmax(labels)), n))
        slips.refuse_square_result(example)
        read = {column.name for column in example.columns.values()}
        used = [column for column in dataset.columns if column.name in read]
        if sampling.missing == "drop":
            padding = Padding(loglik, self.space, dataset, n, np.array([n]))
            if takes_mask(loglik) or not padding.with_masked_sums():
                raise changes_the_model("missing='drop'")
        self.selection = select_rows(dataset, used, options, n, sampling.missing)
        dataset, by_row = self.selection.dataset, dict(self.selection.options)
        members = by_row.pop("group")
        self.units = Units(**{name: _per_group(name, v, members) for name, v in by_row.items()})
        self._columns = [column for column in dataset.columns if column.name in read]
        weights = self.units.weights()
        self.terms = [
            Term(traced, self.space.size, None if weights is None else weights[units], units)
            for traced, units in groups.group_traces(loglik, self.space, dataset, members)
        ]


def _require_rows(traced: Trace, purpose: str) -> None:
    if not traced.is_per_row:
        raise InputError(
            f"{purpose} needs one log-likelihood value per observation, not a scalar total or a "
            "tuple. Return the rows' values without summing them."
        )


def _per_group(name: str, values: Array, members: Indices) -> Array:
    own = np.empty(members.max() + 1, values.dtype)
    own[members[::-1]] = values[::-1]
    if (differs := own[members] != values).any():
        rule = "clusters must nest groups" if name == "cluster" else "a group has one weight"
        raise InputError(f"{name} changes within a group, in {name_rows(differs)}: {rule}.")
    return own
