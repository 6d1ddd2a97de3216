"""A checked model: the user's function, data, weights and prior as a sum of terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlefit._data.blocks import Block, Blocks
from mlefit._data.columns import Column
from mlefit._data.dataset import Dataset
from mlefit._data.selection import Sampling, Units, select_rows
from mlefit._errors import InputError, name_rows
from mlefit._graph.tracing import LogLikelihood, Trace, takes_mask, trace, trace_total
from mlefit._kernels import slips
from mlefit._kernels.derivatives import derivatives, gradient
from mlefit._kernels.scores import scores
from mlefit._likelihood import groups
from mlefit._likelihood.mixing import changes_the_model, mixes_rows
from mlefit._likelihood.padding import Padding
from mlefit._likelihood.term import Term, spread_over
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Indices
from mlefit._streams.processes import Processes

SAMPLE_PER_COORDINATE = 32
"""The fewest rows that a subsample takes."""

_SMALL_WORK = 2**19  # numbers
_COLUMNS_PER_GRADIENT = 24  # of a Gram product


class Likelihood:
    """Ordinarily there is one term. Groups have one for each padded length."""

    in_memory = True
    """Whether all rows are at hand here. Only then are there ``units`` and a ``selection``."""
    processes = Processes()

    def __init__(
        self,
        loglik: LogLikelihood,
        space: Space,
        data: Any,
        sampling: Sampling | None = None,
        prior: LogLikelihood | None = None,
        check_indices: bool = True,
    ) -> None:
        self.space, self._tracer = space, partial(trace, loglik, space)
        sampling = sampling or Sampling()
        self.given, self.is_grouped = list(sampling.given), sampling.group is not None
        self._take_in(loglik, data, sampling)
        self.prior = None if prior is None else Term(trace_total(prior, space, "prior"), space.size)
        for term in self.all_terms if check_indices else ():
            if term.has_bad_indices(space.start):
                raise self._explain_bad_index(term)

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
        return (int(self._count) if self._count % 1 == 0 else self._count) or None

    @property
    def rows(self) -> int | None:
        """How many independent rows a subsample can choose from."""
        return self.terms[0].rows if len(self.terms) == 1 else None

    @property
    def price_of_hessian(self) -> int:
        """Roughly, how many gradients it costs."""
        return max(self.terms[0].program.directions, self.space.size // _COLUMNS_PER_GRADIENT)

    @cached_property
    def is_small(self) -> bool:
        """Whether a Hessian costs so little that no lighter kernel is worth compiling."""
        if self.rows:
            return self.is_small_at(self.rows)
        return sum(term.work(term.rows or 1) for term in self.terms) <= _SMALL_WORK

    def is_small_at(self, rows: int) -> bool:
        return self.terms[0].work(rows) <= _SMALL_WORK

    def require_units(self, purpose: str) -> None:
        """Refuse what needs one value per observation, if the function gives a total."""
        require_rows(self.terms[0].trace, purpose)

    def require_memory(self, purpose: str, remedy: str = "") -> None:
        if not self.in_memory:
            raise InputError(
                f"{purpose}: this needs data in memory, not a stream or shards. {remedy}".strip()
            )

    def require_fixed_order(self, purpose: str) -> None:
        """Refuse what depends on the order of the rows, if passes have differed in it."""

    def require_exchangeable(self, purpose: str) -> None:
        """Refuse what repeats or leaves out units, if they depend on each other."""
        self.require_memory(purpose, "Use cov='sandwich' or cluster= for robust errors.")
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

    def prepare_gradient(self) -> None:
        """Compile that kernel on another thread, while this one compiles the Hessian's."""
        self.terms[0].prepare(*((gradient, ()) if self.is_small else (derivatives, (1, False))))

    def gradient(self, u: Floats) -> Floats:
        first, *others = (term.sum(gradient, u) for term in self.all_terms)
        return sum(others, first)

    def scores(self, u: Floats, directions: Floats, how: str) -> Iterator[tuple[Units, Floats]]:
        """Each unit's unweighted slopes along the columns of ``directions``, a block at a time."""
        for term in self.terms:
            for rows, block in term.each(scores, (u, directions), how):
                yield self.units.take(rows), block

    def as_function(self, guarded: bool) -> tuple[Callable[..., Array], Any]:
        """``f(u, arguments)``, the total as one traceable function, and those arguments."""
        self.require_memory(
            "An optimizer with a line search",
            "Leave out optimizer=, or use one such as optax.adam.",
        )
        functions, arguments = zip(*(t.as_function(guarded) for t in self.all_terms), strict=True)

        def total(u: Array, given: Any) -> Array:
            return sum(function(u, *own) for function, own in zip(functions, given, strict=True))

        return total, arguments

    def sample(self, size: int, rng: np.random.Generator) -> Likelihood:
        """An estimate of this likelihood from about so many of its independent rows."""
        return self._with([self.terms[0].on_rows(spread_over(self.rows or 0, size, rng))])

    def shuffled(self, rng: np.random.Generator, rows: int) -> Iterator[Block]:
        """All the independent rows in random order, in buffers of this length."""
        source = self.terms[0].source
        assert isinstance(source, Blocks)
        order = rng.permutation(source.length)
        for first in range(0, source.length, rows):
            taken = np.resize(order[first : first + rows], rows)
            yield [c.take(taken).widened() for c in source.columns], min(rows, len(order) - first)

    def reread(self) -> Likelihood | None:
        """This likelihood on the user's arrays as they are now, and not on any copy of them."""
        size = self.space.size
        return self._with([Term(term.trace, size, term.weights, term.units) for term in self.terms])

    def reweighted(self, units: Units) -> Likelihood:
        weights = units.weights()
        assert weights is not None
        changed = self._with([term.reweighted(weights) for term in self.terms])
        changed._count_units(units)
        return changed

    def log_prior(self, points: Floats) -> Floats:
        """The prior at each line of coordinates."""
        if self.prior is None:
            return np.zeros(len(points))
        return np.array([self.prior.sum(derivatives, u, 0, False)[0] for u in points])

    def offenders(self, u: Floats, most: int) -> tuple[Likelihood | None, str]:
        """The likelihood of some rows that are not finite at ``u``, and where those rows are."""
        each, screen = [term.not_finite(u) for term in self.terms], None
        flags = each[0]
        if self.rows and flags.any():
            screen = self._with([self.terms[0].on_rows(np.flatnonzero(flags)[:most])])
        if self.is_grouped:
            members: Indices = self.selection.options["group"]
            flags = np.zeros(members.max() + 1, bool)
            for term, own in zip(self.terms, each, strict=True):
                flags[term.units] = own
            flags = flags[members]
        return screen, f" in {name_rows(flags, self.selection.positions)}" * bool(flags.any())

    def _explain_bad_index(self, term: Term) -> InputError:
        positions = None if term is self.prior else self.selection.positions
        return slips.explain_bad_index(term.trace, self.space.start, positions)

    def _take_in(self, loglik: LogLikelihood, data: Any, sampling: Sampling) -> None:
        dataset = data if isinstance(data, Dataset) else Dataset.of(data)
        dataset.refuse_empty()
        if sampling.missing == "keep":
            dataset = dataset.with_missing_as_nan()
        if self.is_grouped:
            self._by_groups(loglik, dataset, sampling)
        else:
            self._by_rows(dataset, sampling)
        self.dropped = self.selection.dropped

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
            require_rows(traced, name)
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
        units = Units(**self.selection.options)
        self._columns: list[Column] = list(traced.columns.values())
        self.terms = [Term(traced, self.space.size, units.weights())]
        self._count_units(units)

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
        units = Units(**{name: _per_group(name, v, members) for name, v in by_row.items()})
        self._columns = [column for column in dataset.columns if column.name in read]
        weights = units.weights()
        self.terms = [
            Term(traced, self.space.size, None if weights is None else weights[own], own)
            for traced, own in groups.group_traces(loglik, self.space, dataset, members)
        ]
        self._count_units(units)

    def _count_units(self, units: Units) -> None:
        self.units, self.weight_scale = units, units.weight_scale
        self.clusters = 0 if units.cluster is None else int(units.cluster.max()) + 1
        self._count: float = sum(term.trace.values_returned for term in self.terms)
        if units.freq_weights is not None:
            self._count = float(units.freq_weights.sum())


def require_rows(traced: Trace, purpose: str) -> None:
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
