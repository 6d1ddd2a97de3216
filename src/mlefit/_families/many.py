"""A family's model for many data sets, and where their fits start."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from mlefit._data.collection import Collection
from mlefit._errors import InputError
from mlefit._families.closed_forms import ClosedForms
from mlefit._families.declaration import Params
from mlefit._families.fitting import Fitter, numbers, prepare_many
from mlefit._families.starts import Estimable
from mlefit._inference.many import Model, Place
from mlefit._inference.solution import Problem
from mlefit._parameters.layout import unflatten
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Indices

_POOLED = 32  # data sets, from which the start for all is taken
_ENOUGH_ROWS = 30
_VALUES = "data['x']"


def set_up(
    family: Estimable, datasets: Any, by: Any, options: Mapping[str, Any]
) -> tuple[Model, Collection]:
    fitter, collection = prepare_many(family, datasets, by, options)
    return model_of(fitter, collection), collection


def model_of(fitter: Fitter, collection: Collection) -> Model:
    """The data sets first try a shared start, unless the start can decide the result."""
    family = fitter.family
    alone = family.has_many_maxima or family.is_bounded_by_data or bool(family.per_row())
    # Categories are counted in all the data, so that every fit has the same entries.
    counted = bool(family.ranks) and not (family.multivariate or family.has_many_maxima)
    parts = _examples(fitter, collection, counted, 1 if alone else _POOLED)
    placed = None if alone else _placed_start(fitter, parts)
    start, place = placed or (fitter.start(_pooled(parts)), None)
    problem = Problem.of(fitter.loglik, start, None, **fitter.options)
    if counted:
        fitter.given = {name: start[name].value for name in family.free}
    fitter.options |= {"progress": False, "on_failure": "return"}
    layout, rows = Space(start).layout, collection.lengths[collection.lengths > 0].min()
    # Heavy tails give several maxima to small samples, and to any whose scale is held.
    is_safe = family.has_one_maximum or family.declares("solve") or (place and rows >= _ENOUGH_ROWS)

    def is_final(values: Floats) -> bool:
        params = unflatten(layout, values)
        return family.reordering(layout, params) is None and not family.collapse(params, rows)

    return Model(
        problem,
        fitter.solve,
        own_params=fitter.params,
        shares_start=bool(is_safe) and not alone and problem.options.starts == 1,
        place=place,
        is_final=is_final if family.has_many_maxima else None,
        known=None if problem.prior or family.per_row() else ClosedForms(fitter),
    )


def _examples(fitter: Fitter, collection: Collection, counted: bool, most: int) -> list[Params]:
    """The numbers of some usable data sets of the commonest form or, if ``counted``, of all."""
    kinds, refusal = sorted(collection.kinds(), key=len, reverse=True), "The data is empty."
    for members in [np.concatenate(kinds)] if counted else kinds:
        filled = np.random.default_rng(0).permutation(members[collection.lengths[members] > 0])
        wanted = len(filled) if counted else most
        with suppress(InputError, ValueError):  # only then is it worth checking each one
            parts = [numbers(collection.dataset(member)) for member in filled[:wanted]]
            if parts and fitter.start(_pooled(parts)):
                return parts
        parts = []
        for member in filled:
            try:
                fitter.start(part := numbers(collection.dataset(member)))
                parts.append(part)
            except InputError as error:
                refusal = str(error)
            if len(parts) == wanted:
                break
        if parts:
            return parts
    raise InputError(f"No data set could be fitted. One says: {refusal}")


def _pooled(parts: list[Params]) -> Params:
    def joined(*arrays: Array) -> Array:
        return np.concatenate(arrays) if np.ndim(arrays[0]) else arrays[0]

    pooled: Params = jax.tree.map(joined, *parts)
    return pooled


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
    standard = []
    for part in parts:
        centre, spread = _centres_and_spreads(part["x"][None], len(part["x"]), has_loc)
        if spread.item() > 0:
            standard.append(part | {"x": (part["x"] - centre.item()) / spread.item()})
    try:
        start = fitter.start(_pooled(standard or parts))
    except InputError:
        return None
    where = {leaf.name: leaf.coordinates for leaf in Space(start).leaves}

    def place(u: Floats, columns: Mapping[str, Array], lengths: Indices) -> None:
        if np.ndim(values := columns.get(_VALUES, 0.0)) != 2:  # a list may hold other kinds too
            return
        centre, spread = _centres_and_spreads(values, lengths, has_loc)
        u[:, where["scale"]] *= spread
        if has_loc:
            u[:, where["loc"]] = centre + spread * u[:, where["loc"]]

    return start, place


def _centres_and_spreads(x: Floats, lengths: Array, centred: bool) -> tuple[Floats, Floats]:
    """Each line's mean, or 0, and its mean distance from that. Padding repeats the first entry."""

    def mean(x: Floats) -> Floats:
        padding = (x.shape[1] - lengths) * x[:, 0]
        return np.asarray((np.einsum("ij->i", x) - padding) / lengths)[:, None]

    centre = mean(x) if centred else np.zeros((len(x), 1))
    deviations = x - centre
    return centre, mean(np.abs(deviations, out=deviations))
