"""Fit one model to many data sets: regular maxima in batches, and the rest one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlefit._data.collection import Collection
from mlefit._data.dataset import Dataset
from mlefit._data.selection import Sampling
from mlefit._errors import InputError
from mlefit._estimation.batch import Batch, Climbs, Load
from mlefit._estimation.history import Progress
from mlefit._estimation.multistart import dispersed, rank
from mlefit._inference.estimates import Estimates
from mlefit._inference.record import Record
from mlefit._inference.shelves import Shelf, shelves
from mlefit._inference.solution import Problem, Solution, solve
from mlefit._likelihood.lanes import Lanes
from mlefit._likelihood.likelihood import Likelihood
from mlefit._parameters.chart import Chart
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Indices

Place: TypeAlias = Callable[[Floats, Mapping[str, Array], Indices], None]
"""``place(starts, columns, lengths)`` moves copies of the shared start to stacked data sets."""


@dataclass(frozen=True)
class Model:
    """A problem without data, and what a family adds to it."""

    problem: Problem
    single: Callable[[Dataset], Solution]
    """The fit that a single call would make."""
    own_params: Callable[[Dataset], Mapping[str, Any]] | None = None
    """The starts and bounds of a single fit, where they depend on the data."""
    shares_start: bool = True
    """Whether to try the problem's start first, which is quicker."""
    place: Place | None = None
    known: Callable[[Dataset, float], Record | None] | None = None
    """The result without a search, if there is one, given the height that the batch reached."""
    is_final: Callable[[Floats], bool] | None = None
    """Whether a regular maximum, by its entries, is what the single fit would return."""

    @classmethod
    def of(cls, problem: Problem) -> Model:
        quiet = problem.with_options({"progress": False})
        return cls(problem, lambda dataset: replace(quiet, data=dataset).solve())


def fit_all(model: Model, collection: Collection, with_factors: bool = False) -> Estimates:
    problem, space = model.problem, Space(model.problem.params)
    estimates = Estimates.blank(space, len(collection.keys), with_factors)
    plain = not (problem.sampling.given or problem.options.optimizer or problem.cov)
    with Progress(problem.options.progress, "fit", len(collection.keys)) as progress:
        for shelf in shelves(problem.loglik, space, collection) if plain and space.size else ():
            for done in _Run(model, space, shelf, estimates):
                progress.advance(done)
        for member in map(int, np.flatnonzero(estimates.status == "invalid")):
            try:
                estimates.add(member, model.single(collection.dataset(member)).record)
            except InputError as refusal:
                estimates.add(member, refusal)
            progress.advance()
    if (estimates.status == "invalid").all():  # then it is the model that is wrong
        raise InputError(f"No data set could be fitted. The first says: {estimates.messages[0]}")
    return estimates


class _Run:
    """Fits one shelf into ``estimates``. Iterating does the work, and counts the fits done."""

    def __init__(self, model: Model, space: Space, shelf: Shelf, estimates: Estimates) -> None:
        self._model, self._space, self._shelf, self._estimates = model, space, shelf, estimates
        self._collection = shelf.collection
        self._problem = replace(model.problem, loglik=shelf.masked or model.problem.loglik)
        self._free = np.ones(space.size, bool)
        self._incomplete = np.zeros(len(shelf.collection.keys), bool)

    def __iter__(self) -> Iterator[int]:
        try:
            batch = self._prepare()
        except InputError:  # the single fits will say why
            return
        model = self._model
        load = partial(self._load, shared=model.shares_start)
        for members, climbs in batch.climb(self._shelf.members, load):
            if model.shares_start and model.own_params and not climbs.regular.all():
                climbs = self._from_own_starts(batch, members, climbs)
            if self._problem.options.starts > 1:
                climbs = self._best_of_starts(batch, members, climbs)
            yield from self._settle(members, climbs)

    def _prepare(self) -> Batch:
        problem, dataset = self._problem, self._shelf.dataset(int(self._shelf.members[0]))
        keep = Sampling(missing="keep")  # missing values are looked for in each data set
        self._likelihood = likelihood = Likelihood(
            problem.loglik, self._space, dataset, keep, problem.prior, check_indices=False
        )
        self._used = likelihood.terms[0].trace.columns
        real = dataset.columns[:-1] if self._shelf.masked else dataset.columns
        self._positions = {column.name: i for i, column in enumerate(real)}
        self._lanes = [Lanes(likelihood.terms[0], self._used, self._shelf.length)]
        self._lanes += [Lanes(likelihood.prior)] if likelihood.prior else []
        return Batch(self._lanes, self._free, problem.options)

    def _load(self, members: Indices, shared: bool) -> Load:
        columns = {}
        for value, column in self._used.items():
            stacked = self._shelf.stack(self._positions.get(column.name), members)
            keeps_nan = self._problem.sampling.missing == "keep" and column.dtype.kind == "f"
            if stacked.dtype.kind == "f" and not keeps_nan:
                gapped = np.isnan(stacked).reshape(len(members), -1).any(axis=1)
                self._incomplete[members[gapped]] = True
            columns[value] = stacked.astype(column.dtype, copy=False)
        start, low, high = self._boxes(members, shared)
        if shared and self._model.place:
            named = {column.name: columns[value] for value, column in self._used.items()}
            self._model.place(start, named, self._collection.lengths[members])
        own = [lanes.own({} if i else columns) for i, lanes in enumerate(self._lanes)]
        return Load(start, low, high, own)

    def _boxes(self, members: Indices, shared: bool = False) -> Floats:
        """Each member's start and bounds."""
        boxes = np.repeat(_box(self._space), len(members), axis=1)
        if shared or self._model.own_params is None:
            return boxes
        for member in np.unique(members):
            try:
                own = Space(self._model.own_params(self._collection.dataset(member)))
                boxes[:, members == member] = _box(own)
            except (InputError, ValueError):  # the latter if it has other parameters than the rest
                self._incomplete[member] = True
        return boxes

    def _from_own_starts(self, batch: Batch, members: Indices, first: Climbs) -> Climbs:
        """Climb again where the shared start, which may not even be feasible, has failed."""
        failed, merged = np.flatnonzero(~first.regular), Climbs(*map(np.array, first))
        for lanes, again in batch.climb(failed, lambda own: self._load(members[own], False)):
            for whole, part in zip(merged, again, strict=True):
                whole[lanes] = part
        return merged

    def _best_of_starts(self, batch: Batch, members: Indices, first: Climbs) -> Climbs:
        extra, seed = self._problem.options.starts - 1, self._problem.options.seed
        charts, drawn = [Chart(*box) for box in self._boxes(members).swapaxes(0, 1)], []
        for i, rows in enumerate(self._collection.lengths[members]):
            around = (first.u[i], first.factor[i]) if first.regular[i] else None
            drawn.append(dispersed(charts[i], around, rows, extra, seed))
        starts, owners = np.concatenate(drawn), np.repeat(members, extra)
        shared = self._model.shares_start

        def load(own: Indices) -> Load:
            return self._load(owners[own], shared)._replace(start=starts[own])

        runs = batch.climb(np.arange(len(starts)), load)
        parts = zip(first, *(climbs for _, climbs in runs), strict=True)
        every, whose = Climbs(*map(np.concatenate, parts)), np.concatenate([members, owners])
        pairs = zip(charts, members, strict=True)
        best = [_best(chart, every, np.flatnonzero(whose == member)) for chart, member in pairs]
        return Climbs(*(part[best] for part in every))

    def _settle(self, members: Indices, climbs: Climbs) -> Iterator[int]:
        model, space = self._model, self._space
        usable = ~self._incomplete[members]
        regular = climbs.regular & usable
        if model.is_final:
            regular[regular] = list(map(model.is_final, space.entries(climbs.u[regular])))
        u, value, factor = (part[regular] for part in climbs[:3])
        loglik = value - self._likelihood.log_prior(u)
        self._estimates.add_regular(space, members[regular], u, factor, self._free, loglik)
        yield int(regular.sum())
        finish = self._look_up if model.own_params else self._resume
        for i in np.flatnonzero(~regular & usable & np.isfinite(climbs.value)):
            with suppress(InputError):  # whatever is left here is fitted in full
                if record := finish(int(members[i]), Climbs(*(part[i] for part in climbs))):
                    self._estimates.add(int(members[i]), record)
                    yield 1

    def _look_up(self, member: int, climb: Climbs) -> Record | None:
        known = self._model.known
        return known(self._collection.dataset(member), climb.value) if known else None

    def _resume(self, member: int, climb: Climbs) -> Record | None:
        """The single search, on padded data so that it shares the shelf's compiled kernels."""
        several = self._problem.options.starts > 1
        options = replace(self._problem.options, starts=1, progress=False)
        problem = replace(self._problem, data=self._shelf.dataset(member), options=options)
        start = climb.u if several else self._space.start
        record = solve(problem, problem.objective(), start, self._free).record
        return record if record.converged or not several else None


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
