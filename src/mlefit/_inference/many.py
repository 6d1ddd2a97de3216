"""Fit one model to many data sets: regular maxima in batches, and the rest one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlefit._data.buckets import bucket_lengths, padded_rows
from mlefit._data.collection import Collection
from mlefit._data.columns import from_array
from mlefit._data.dataset import Dataset
from mlefit._data.selection import Sampling
from mlefit._errors import InputError
from mlefit._estimation.batch import Batch, Climbs, Load
from mlefit._estimation.history import Progress
from mlefit._estimation.multistart import dispersed, rank
from mlefit._graph.tracing import LogLikelihood
from mlefit._inference.estimates import Estimates
from mlefit._inference.record import Record
from mlefit._inference.solution import Problem, Solution, solve
from mlefit._likelihood.lanes import Lanes
from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.padding import Padding
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Indices


@dataclass(frozen=True)
class Model:
    """A problem without data, and what a family adds to it."""

    problem: Problem
    single: Callable[[Dataset], Solution]
    """The fit that a single call would make."""
    own_params: Callable[[Dataset], Mapping[str, Any]] | None = None
    """Starts and bounds from each data set, where one start does not serve for all."""
    is_final: Callable[[Floats], bool] | None = None
    """Whether a regular maximum, by its entries, is what the single fit would return."""
    is_plain: bool = False
    """Whether the single fit is just the problem, from the same start."""

    @classmethod
    def of(cls, problem: Problem) -> Model:
        quiet = problem.with_options({"progress": False})
        return cls(problem, lambda dataset: replace(quiet, data=dataset).solve(), is_plain=True)


class Shelf(NamedTuple):
    """Data sets that one compiled loop serves. With a mask, they are padded to ``length``."""

    members: Indices
    length: int
    masked: LogLikelihood | None


def fit_all(model: Model, collection: Collection, with_factors: bool = False) -> Estimates:
    problem, space = model.problem, Space(model.problem.params)
    estimates = Estimates.blank(space, len(collection.keys), with_factors)
    plain = not (problem.sampling.given or problem.options.optimizer or problem.cov)
    with Progress(problem.options.progress, "fit", len(collection.keys)) as progress:
        for shelf in _shelves(problem.loglik, space, collection) if plain and space.size else ():
            for done in _Run(model, space, collection, shelf, estimates):
                progress.advance(done)
        for member in map(int, np.flatnonzero(estimates.status == "invalid")):
            estimates.add(member, _attempt(lambda i: model.single(collection.dataset(i)), member))
            progress.advance()
    if (estimates.status == "invalid").all():  # then it is the model that is wrong
        raise InputError(f"No data set could be fitted. The first says: {estimates.messages[0]}")
    return estimates


def _attempt(fit: Callable[..., Solution], *arguments: Any) -> Record | InputError:
    try:
        return fit(*arguments).record
    except InputError as problem:
        return problem


def _shelves(loglik: LogLikelihood, space: Space, collection: Collection) -> Iterator[Shelf]:
    for members in collection.kinds():
        members = members[collection.lengths[members] > 0]
        lengths = collection.lengths[members]
        if len(np.unique(lengths)) == 1:
            yield Shelf(members, int(lengths[0]), None)
        elif members.size:
            example = collection.dataset(members[lengths.argmax()])
            masked, padded = _masked(loglik, space, example, lengths), bucket_lengths(lengths)
            # Without a mask each length is traced, and padded only if its rows prove independent.
            kinds = padded if masked else lengths
            for kind in np.unique(kinds):
                yield Shelf(members[kinds == kind], int(padded[kinds == kind][0]), masked)


def _masked(
    loglik: LogLikelihood, space: Space, example: Dataset, sizes: Indices
) -> LogLikelihood | None:
    """The function of padded columns followed by their mask, if padding leaves it the same."""
    total = Padding(loglik, space, example, sizes.max(), sizes).total()
    return total and (lambda p, arrays: total(p, arrays[:-1], arrays[-1]))


class _Run:
    """Fits one shelf into ``estimates``. Iterating does the work, and counts the fits done."""

    def __init__(
        self, model: Model, space: Space, collection: Collection, shelf: Shelf, estimates: Estimates
    ) -> None:
        self._model, self._space, self._collection = model, space, collection
        self._shelf, self._estimates = shelf, estimates
        self._problem = replace(model.problem, loglik=shelf.masked or model.problem.loglik)
        self._free = np.ones(space.size, bool)
        self._incomplete = np.zeros(len(collection.keys), bool)

    def __iter__(self) -> Iterator[int]:
        try:
            batch = self._prepare()
        except InputError:  # the single fits will say why
            return
        options = self._problem.options
        for members, first in batch.climb(self._shelf.members, self._load):
            if options.starts > 1:
                first = self._best_of_starts(batch, members, first)
            self._settle(members, first)
            yield int((self._estimates.status[members] != "invalid").sum())

    def _prepare(self) -> Batch:
        problem, dataset = self._problem, self._dataset(int(self._shelf.members[0]))
        keep = Sampling(missing="keep")  # missing values are looked for in each data set
        self._likelihood = likelihood = Likelihood(
            problem.loglik, self._space, dataset, keep, problem.prior, check_indices=False
        )
        used = likelihood.terms[0].trace.columns
        names = [column.name for column in dataset.columns]
        self._used = {value: (names.index(c.name), c.dtype) for value, c in used.items()}
        self._lanes = [Lanes(likelihood.terms[0], used, self._shelf.length)]
        self._lanes += [Lanes(likelihood.prior)] if likelihood.prior else []
        self._mask_column = len(names) - 1 if self._shelf.masked else None
        return Batch(self._lanes, self._free, problem.options)

    def _dataset(self, member: int) -> Dataset:
        """One data set as the shelf's function takes it."""
        dataset, lengths = self._collection.dataset(member), self._collection.lengths[[member]]
        if not self._shelf.masked:
            return dataset
        (rows,), (mask,) = padded_rows(0 * lengths, lengths, self._shelf.length)
        columns = [*dataset.take(rows, lengths[0]).columns, from_array("mask", mask)]
        return replace(dataset, columns=columns, build=list)

    def _load(self, members: Indices, starts: Floats | None = None) -> Load:
        lengths = self._collection.lengths[members]
        length, columns = self._shelf.length if self._shelf.masked else int(lengths[0]), {}
        for value, (column, dtype) in self._used.items():
            if column == self._mask_column:
                columns[value] = padded_rows(0 * lengths, lengths, length)[1].astype(dtype)
                continue
            stacked = self._collection.stack(column, members, length)
            keeps_nan = self._problem.sampling.missing == "keep" and dtype.kind == "f"
            if stacked.dtype.kind == "f" and not keeps_nan:
                gapped = np.isnan(stacked).reshape(len(members), -1).any(axis=1)
                self._incomplete[members[gapped]] = True
            columns[value] = stacked.astype(dtype, copy=False)
        start, low, high = self._boxes(members)
        own = [lanes.own({} if i else columns) for i, lanes in enumerate(self._lanes)]
        return Load(start if starts is None else starts, low, high, own)

    def _boxes(self, members: Indices) -> Floats:
        """Each member's start and bounds."""
        shared, own_params = _box(self._space), self._model.own_params
        boxes = np.repeat(shared, len(members), axis=1)
        if own_params is None:
            return boxes
        for member in np.unique(members):
            try:
                own = Space(own_params(self._collection.dataset(member)))
                boxes[:, members == member] = _box(own)
            except InputError:
                self._incomplete[member] = True
        return boxes

    def _best_of_starts(self, batch: Batch, members: Indices, first: Climbs) -> Climbs:
        extra, seed = self._problem.options.starts - 1, self._problem.options.seed
        charts, drawn = [Chart(*box) for box in self._boxes(members).swapaxes(0, 1)], []
        for i, rows in enumerate(self._collection.lengths[members]):
            around = (first.u[i], first.factor[i]) if first.regular[i] else None
            drawn.append(dispersed(charts[i], around, rows, extra, seed))
        starts, owners = np.concatenate(drawn), np.repeat(members, extra)
        runs = batch.climb(np.arange(len(starts)), lambda own: self._load(owners[own], starts[own]))
        parts = zip(first, *(climbs for _, climbs in runs), strict=True)
        every, owners = Climbs(*map(np.concatenate, parts)), np.concatenate([members, owners])
        pairs = zip(charts, members, strict=True)
        best = [_best(chart, every, np.flatnonzero(owners == member)) for chart, member in pairs]
        return Climbs(*(part[best] for part in every))

    def _settle(self, members: Indices, climbs: Climbs) -> None:
        model, space = self._model, self._space
        usable = ~self._incomplete[members]
        regular = climbs.regular & usable
        if model.is_final:
            regular[regular] = list(map(model.is_final, space.entries(climbs.u[regular])))
        u, value, factor = (part[regular] for part in climbs[:3])
        loglik = value - self._likelihood.log_prior(u)
        self._estimates.add_regular(space, members[regular], u, factor, self._free, loglik)
        if model.own_params:
            return
        # Padded data share the shelf's compiled kernels. Whatever fails here is fitted in full.
        is_the_single_fit = model.is_plain and self._problem.options.starts == 1
        for i in np.flatnonzero(~regular & usable & np.isfinite(climbs.value)):
            result = _attempt(self._resume, int(members[i]), climbs.u[i])
            if isinstance(result, Record) and (result.converged or is_the_single_fit):
                self._estimates.add(int(members[i]), result)

    def _resume(self, member: int, end: Floats) -> Solution:
        options = replace(self._problem.options, starts=1, progress=False)
        problem = replace(self._problem, data=self._dataset(member), options=options)
        start = end if self._problem.options.starts > 1 else self._space.start
        return solve(problem, problem.objective(), start, self._free)


def _box(space: Space) -> Floats:
    return np.array([space.start, space.low, space.high])[:, None]


def _best(chart: Chart, every: Climbs, own: Indices) -> int:
    """The best regular end, or an irregular one that is higher: it may be on a bound."""
    top = own[np.nan_to_num(every.value[own], nan=-np.inf).argmax()]
    regular = own[every.regular[own]]
    if not regular.size:
        return int(top)
    errors = np.linalg.norm(every.factor[regular], axis=2)
    winner = regular[rank(chart, every.value[regular], every.u[regular], errors)[0][0]]
    higher = not every.regular[top] and every.value[top] > every.value[winner] + 1e-6
    return int(top if higher else winner)
