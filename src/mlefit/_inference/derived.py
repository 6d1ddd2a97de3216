"""Functions of the parameters, and their standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import jax
import numpy as np

from mlefit._errors import InputError
from mlefit._inference.record import Record
from mlefit._parameters.layout import Layout, unflatten
from mlefit._runtime import Floats

Function: TypeAlias = Callable[[dict[str, Any]], Any]

_STEP = 1e-2  # standard errors
_WORTH_COMPILING = 400  # calls


def evaluate(function: Function, layout: Layout, entries: Floats) -> Floats:
    """``function(p)`` at each line of entries. It may be written in NumPy or in JAX."""

    def at(line: Any) -> Any:
        result = function(unflatten(layout, line))
        if result is None:
            raise InputError("The function returned None. It must return a number or an array.")
        return result

    if len(entries) > _WORTH_COMPILING:
        try:
            return np.asarray(
                jax.jit(jax.vmap(lambda line: jax.numpy.asarray(at(line))))(entries), float
            )
        except TypeError:  # JAX cannot trace it
            pass
    try:
        return np.array([np.asarray(at(line), float) for line in entries])
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The function must take the dict of parameters and return numbers: {error!r}. "
            "The entries of an array go by position, not by name."
        ) from error


def names_of(function: Function, record: Record) -> list[Any]:
    """The keys of a function that returns a dict. Any failure is left for `evaluate` to explain."""
    with suppress(LookupError, TypeError, ValueError):
        if isinstance(value := function(record.nested(record.values)), Mapping):
            return list(value)
    return []


def linearise(
    function: Function, layout: Layout, values: Floats, factors: Floats, limits: Floats
) -> tuple[Floats, Floats]:
    """For each fit, the function's value and a factor of its covariance along a last axis.

    Slopes come from differences along the covariance's own axes. That needs no compilation, serves
    any function, and is good to about nine digits.
    """
    undefined, steps = np.isnan(factors).any(axis=2), np.nan_to_num(factors).swapaxes(1, 2)
    room = np.minimum(values - limits[0], limits[1] - values)[:, None]
    sizes = np.min(room / abs(steps) / 100, axis=2, initial=_STEP, where=steps != 0)[..., None]
    moved = [values[:, None] + k * sizes * steps for k in (-2, -1, 1, 2)]
    # Entries without an error are moved too, to learn whether the function depends on them.
    inwards = np.where(values - limits[0] < limits[1] - values, 1, -1)
    nudged = np.where(np.isinf(values), 10.0, values + inwards * 1e-7 * (abs(values) + 1e-2))
    lines = np.concatenate(
        [values[:, None], np.where(undefined, nudged, values)[:, None], *moved], axis=1
    )

    results = evaluate(function, layout, lines.reshape(-1, lines.shape[2]))
    results = np.moveaxis(results.reshape(*lines.shape[:2], *results.shape[1:]), 1, -1)
    estimate, far_down, down, up, far_up = results[..., 0], *np.split(results[..., 2:], 4, axis=-1)
    sizes = sizes.reshape(len(sizes), *[1] * (results.ndim - 2), -1)
    slopes = (8 * (up - down) - (far_up - far_down)) / (12 * sizes)
    return estimate, np.where((results[..., 1] == estimate)[..., None], slopes, np.nan)


def delta(function: Function, record: Record) -> tuple[Floats, Floats]:
    """The function's value at one fit, and a factor of its covariance."""
    estimate, factor = linearise(
        function, record.layout, record.values[None], record.factor[None], record.limits
    )
    return estimate[0], factor[0]
