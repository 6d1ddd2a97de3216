"""Turn a family and its data into a problem for the engine, for one data set or for many."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mlefit._data.collection import Collection, collect
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._families import large
from mlefit._families.censoring import Censored
from mlefit._families.declaration import Params
from mlefit._families.inputs import (
    Bundle,
    arguments,
    bundle,
    has_arrays,
    named_columns,
    own_options,
)
from mlefit._families.samples import refuse_idle_window
from mlefit._families.starts import Estimable
from mlefit._inference.estimates import Estimates
from mlefit._inference.solution import Problem, Solution
from mlefit._parameters.constraints import Constraint
from mlefit._parameters.layout import map_leaves, unflatten
from mlefit._runtime import Array, Floats, Mask
from mlefit._solver.trust_region import WARM
from mlefit._streams.processes import Processes
from mlefit._streams.stream import Stream

_ARGUMENTS = {"x", "event", "truncated[0]", "truncated[1]"}
_RETRY_STARTS = 12


class Fitter:
    """A family with the options of a fit. Its methods take the data of a bundle."""

    def __init__(self, family: Estimable, parts: Bundle, neutral: bool = False) -> None:
        if not family.free:
            raise InputError(f"{family!r} has no parameter left to estimate. Leave some out.")
        self.family, self._names, self._neutral = family, parts.names, neutral
        self.options = dict(parts.options)
        self.given = self.options.pop("start", None)
        if not (neutral or self.given or family.has_many_maxima):
            self.options["boldness"] = WARM

    def loglik(self, p: Params, data: Mapping[str, Any]) -> Array:
        x, conditions = arguments(data)
        return self.family.at(data.get("held", {})).at(p).loglik(x, **conditions)

    def solve(self, dataset: Dataset | Stream) -> Solution:
        problem = Problem.of(self.loglik, self.params(dataset), dataset, **self.options)
        solution = self._arranged(problem.solve())
        searches = problem.options.starts == 1 and not (
            problem.options.optimizer or problem.options.max_steps
        )
        if self.family.has_many_maxima and searches and not solution.record.converged:
            again = self._arranged(problem.with_options({"starts": _RETRY_STARTS}).solve())
            solution = again if again.record.converged else solution
        return solution

    def params(self, dataset: Dataset | Stream) -> Params:
        if isinstance(dataset, Stream):
            read = dataset.open().read(None)
            pieces = ((origin, numbers(Dataset.of(piece))) for origin, piece in read)
            return self.start(large.reduced(self.family, pieces, dataset.processes))
        data = numbers(dataset)
        if large.rows_of(data) > large.PIECE and not (self.family.per_row() or self._neutral):
            data = large.reduced(self.family, large.in_pieces(data), Processes())
        return self.start(data)

    def fail_collapsed(self, estimates: Estimates, nobs: float | None) -> None:
        """Replicates are not put in order, so that each component stays with the estimate's."""
        for i in np.flatnonzero(estimates.converged).tolist():
            if reason := self.family.collapse(
                unflatten(estimates.layout, estimates.values[i]), nobs
            ):
                estimates.fail(i, "unbounded", reason)

    def start(self, data: Mapping[str, Any]) -> Params:
        x, conditions = arguments(data)
        self.family.check(x, **conditions)
        refuse_idle_window(self.family, x, **conditions)
        if self._neutral and not self.given:
            start = self.family.neutral_start(x, event=conditions["event"])
        else:
            start = self.family.start(x, event=conditions["event"], given=self.given)

        def named(name: str, own: Constraint) -> Constraint:
            return own if name == "weights" else replace(own, names=self._names)

        return dict(map_leaves(named, start)) if self._names else start

    def _arranged(self, solution: Solution) -> Solution:
        """The solution with its components in order, or as a failure if one has collapsed."""
        record = solution.record
        if not record.converged:
            return solution
        params = record.nested(record.values)
        if reason := self.family.collapse(params, record.nobs):
            unknown = record.factor * np.nan
            failed = replace(record, status="unbounded", message=reason, factor=unknown)
            return replace(solution, record=failed)
        order = self.family.reordering(record.layout, params)
        if order is None:
            return solution
        start = solution.placed(dict(enumerate(record.values[order])))
        moved = solution.again(start, solution.free, starts=1, optimizer=None)
        searched = replace(
            moved.record,
            path_loglik=record.path_loglik,
            path_values=record.path_values[:, order],
            starts=record.starts,
            maxima=[(loglik, count, values[order]) for loglik, count, values in record.maxima],
        )
        return replace(moved, problem=solution.problem, record=searched)


def prepare(
    family: Estimable, data: Any, options: Mapping[str, Any], neutral: bool = False
) -> tuple[Fitter, Dataset | Stream]:
    if isinstance(data, Stream):
        return _prepare_stream(family, data, options)
    parts = bundle(data, family.multivariate, options)
    dataset = Dataset.of(parts.data | {"held": family.per_row()})
    dataset.refuse_empty()
    return Fitter(family, parts, neutral), dataset


def _prepare_stream(
    family: Estimable, stream: Stream, options: Mapping[str, Any]
) -> tuple[Fitter, Stream]:
    if family.per_row() or (has_arrays(options) and not stream.in_memory):
        raise InputError(
            "With a stream, what has a value for each row must be a column, given by its name. For "
            "a held parameter, use the family's logpdf in your own log-likelihood."
        )
    column, keys = options.get("column"), None
    if column is not None:
        keys = [*(column if isinstance(column, tuple) else [column]), *named_columns(options)]
    parts = bundle(stream.open().example, family.multivariate, options)
    bundled = stream.map(lambda piece: bundle(piece, family.multivariate, options).data, keys)
    return Fitter(family, parts), bundled


def prepare_many(
    family: Estimable, datasets: Any, by: Any, options: Mapping[str, Any]
) -> tuple[Fitter, Collection]:
    if isinstance(datasets, list) and datasets and by is None:
        each = [
            bundle(data, family.multivariate, own_options(options, i))
            for i, data in enumerate(datasets)
        ]
        return Fitter(family, each[0]), collect([parts.data for parts in each], None)
    names = [by] if isinstance(by, str) else by if isinstance(by, list) else []
    if isinstance(datasets, np.ndarray | list) or not all(isinstance(name, str) for name in names):
        names = []  # then they are the labels themselves
    parts = bundle(datasets, family.multivariate, options, names)
    if by is None:
        return Fitter(family, parts), collect(parts.data, None)
    keys = [f"by {name}" for name in names]
    labels = keys[0] if isinstance(by, str) and keys else keys or by
    return Fitter(family, parts), collect(parts.data | {"held": family.per_row()}, labels)


def numbers(dataset: Dataset) -> dict[str, Any]:
    """A bundle's data in NumPy. Rows of weight 0 are absent, so their values become NaN."""
    for key in dataset.unreadable.keys() & _ARGUMENTS:
        raise dataset.unreadable[key]
    data = dataset.build([column.values for column in dataset.columns])
    if not isinstance(data["x"], np.ndarray | Censored):
        raise InputError("The data must be an array of numbers, or censored(lower, upper).")
    for key in data.keys() & {"freq_weights", "sampling_weights"}:
        data["x"] = jax.tree.map(partial(_blanked, data[key] == 0), data["x"])
    return {key: data[key] for key in data.keys() & _ARGUMENTS}


def _blanked(absent: Mask, x: Floats) -> Floats:
    return np.where(absent, np.nan, x.T).T if x.shape[:1] == absent.shape and absent.any() else x
