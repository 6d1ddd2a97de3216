"""A family's model for many data sets: where their fits start, and what spares a single search."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mlefit._data.collection import Collection
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._families.declaration import Params
from mlefit._families.fitting import Fitter, numbers, prepare_many
from mlefit._families.inputs import arguments
from mlefit._families.starts import Estimable
from mlefit._inference.many import Model, Place
from mlefit._inference.record import Record
from mlefit._inference.solution import Problem
from mlefit._parameters.layout import unflatten
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Indices
from mlefit._solver.trust_region import resolution

_POOLED = 32  # data sets, from which the start for all is taken
_VALUES = "data['x']"


def set_up(
    family: Estimable, datasets: Any, by: Any, options: Mapping[str, Any]
) -> tuple[Model, Collection]:
    fitter, collection = prepare_many(family, datasets, by, options)
    return model_of(fitter, collection), collection


def model_of(fitter: Fitter, collection: Collection) -> Model:
    """The data sets first try a shared start, unless the start can decide the result."""
    family, count = fitter.family, len(collection.keys)
    alone = family.has_many_maxima or family.is_bounded_by_data or bool(family.per_row())
    # Categories are counted in all the data, so that every fit has the same entries.
    counted = bool(family.ranks) and not (family.multivariate or family.has_many_maxima)
    members = np.flatnonzero(collection.lengths)[:: 1 if counted else count // _POOLED + 1]
    parts = _usable(family, collection, members.tolist())
    placed = None if alone else _placed_start(fitter, parts)
    start, place = placed or (_first_start(fitter, parts if alone else [_pooled(parts)]), None)
    problem = Problem.of(fitter.loglik, start, None, **fitter.options)
    if counted:
        fitter.given = {name: start[name].value for name in family.free}
    fitter.options |= {"progress": False, "on_failure": "return"}
    layout, rows = Space(start).layout, collection.lengths.min()

    def is_final(values: Floats) -> bool:
        params = unflatten(layout, values)
        return family.reordering(layout, params) is None and not family.collapse(params, rows)

    return Model(
        problem,
        fitter.solve,
        own_params=fitter.params,
        shares_start=not alone and problem.options.starts == 1,
        place=place,
        is_final=is_final if family.has_many_maxima else None,
        known=None if problem.prior or family.per_row() else ClosedForms(fitter),
    )


class ClosedForms:
    """A maximum on a bound or a kink takes a single search, unless it has a closed form.

    That must be as high as the batch came. The first of each kind is searched for all the same: it
    gives the verdict, and shows that the formulas and the search agree.
    """

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter
        self._examples: dict[Hashable, Record | None] = {}

    def __call__(self, dataset: Dataset, reached: float) -> Record | None:
        family, data = self._fitter.family, numbers(dataset)
        if data.keys() != {"x"}:
            return None
        estimate, errors = family.closed_form(data["x"]), family.closed_form_se(data["x"])
        values = np.hstack(list(map(np.ravel, estimate.values())))
        se = np.hstack([np.ravel(errors.get(name, 0 * own)) for name, own in estimate.items()])
        # Each length would be compiled for.
        x = data["x"][np.arange(2 ** (len(data["x"]) - 1).bit_length()) % len(data["x"])]
        loglik = float(family.at(estimate).logpdf(x)[: len(data["x"])].sum())
        # Two standard errors would need their covariance too.
        if (se > 0).sum() > 1 or not reached - resolution(loglik) <= loglik < np.inf:
            return None
        kind = np.isnan(se).tobytes(), (values == 0).tobytes()
        if kind not in self._examples:
            found = self._fitter.solve(dataset).record
            agrees = found.converged and found.values.shape == values.shape
            agrees = agrees and abs(found.loglik - loglik) <= resolution(loglik)
            agrees = agrees and np.allclose([found.values, found.se], [values, se], 1e-6, 0, True)
            self._examples[kind] = found if agrees else None
            return found
        example = self._examples[kind]
        return example and replace(example, values=values, factor=se[:, None], loglik=loglik)


def _usable(family: Estimable, collection: Collection, members: list[int]) -> list[Params]:
    """The numbers of those members that the family can have produced."""

    def checked(data: Params) -> Params:
        x, conditions = arguments(data)
        family.check(x, **conditions)
        return data

    if not members:
        raise InputError("The data sets are empty: there is nothing to fit.")
    with suppress(InputError, ValueError):  # only then is it worth checking each one
        parts = [numbers(collection.dataset(member)) for member in members]
        checked(_pooled(parts))
        return parts
    parts, refusal = [], ""
    for member in members:
        try:
            parts.append(checked(numbers(collection.dataset(member))))
        except InputError as error:
            refusal = str(error)
    if not parts:
        raise InputError(f"No data set could be fitted. One says: {refusal}")
    return parts


def _pooled(parts: list[Params]) -> Params:
    def joined(*arrays: Array) -> Array:
        return np.concatenate(arrays) if np.ndim(arrays[0]) else arrays[0]

    pooled: Params = jax.tree.map(joined, *parts)
    return pooled


def _first_start(fitter: Fitter, parts: list[Params]) -> Params:
    for part in parts[:-1]:
        with suppress(InputError):
            return fitter.start(part)
    return fitter.start(parts[-1])


def _placed_start(fitter: Fitter, parts: list[Params]) -> tuple[Params, Place] | None:
    """A start for standardised data, and the function that moves it to each data set.

    Parameters called ``loc`` and ``scale`` are taken at their word. If that is wrong, it is only
    the first start that is poor.
    """
    family, has_loc = fitter.family, "loc" in fitter.family.free
    plain = parts[0].keys() <= {"x", "event"} and isinstance(parts[0]["x"], np.ndarray)
    movable = "scale" in family.free and "loc" not in family.held and not fitter.given
    if not (plain and movable) or family.multivariate or family.discrete:
        return None
    pooled, lengths = _pooled(parts), np.array([len(part["x"]) for part in parts])
    sums = partial(np.add.reduceat, indices=lengths.cumsum() - lengths)
    x = pooled["x"] - has_loc * np.repeat(sums(pooled["x"]) / lengths, lengths)
    try:
        start = fitter.start(pooled | {"x": x / np.repeat(sums(abs(x)) / lengths, lengths)})
    except InputError:
        return None
    where = {leaf.name: leaf.coordinates for leaf in Space(start).leaves}

    def place(u: Floats, columns: Mapping[str, Array], lengths: Indices) -> None:
        def mean(x: Floats) -> Floats:
            padding = (x.shape[1] - lengths) * x[:, 0]
            return np.asarray((x.sum(axis=1) - padding) / lengths)[:, None]

        if np.ndim(values := columns.get(_VALUES, 0.0)) != 2:  # a list may hold other kinds too
            return
        centre = mean(values) if has_loc else 0.0
        deviations = values - centre
        spread = mean(np.abs(deviations, out=deviations))
        u[:, where["scale"]] *= spread
        if has_loc:
            u[:, where["loc"]] = centre + spread * u[:, where["loc"]]

    return start, place
