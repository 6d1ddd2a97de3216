"""A family's data and what goes with it, as one dict that the engine can cut into rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, listing
from mlefit._families.censoring import Censored, censored
from mlefit._runtime import Array

_PER_ROW = ("event", "freq_weights", "sampling_weights", "cluster", "group")
ENDS = ("truncated[0]", "truncated[1]")


class Bundle(NamedTuple):
    """``data`` has the values under ``"x"``. ``options`` refer to its other columns by key."""

    data: dict[str, Any]
    options: dict[str, Any]
    names: list[Any] | None
    """The columns of a frame that make up a multivariate observation."""


def bundle(data: Any, multivariate: bool, options: Mapping[str, Any], reserved: Any = ()) -> Bundle:
    """Gather the arrays among ``options``. If ``data`` is a frame, they may name its columns."""
    options = dict(options)
    named = [*reserved, *named_columns(options)]
    column, extras = options.pop("column", None), _extras(options)
    table = Dataset() if isinstance(data, np.ndarray | list | tuple) else Dataset.of(data)
    others, names = [key for key in table.sources if key not in named], None
    if isinstance(column, tuple):
        x: Any = censored(*(table.beside("column", name).values for name in column))
    elif column is not None:
        x = table.source("column", column)
    elif not table.sources:
        x = list(data) if isinstance(data, tuple) and not isinstance(data, Censored) else data
    elif multivariate:
        columns = [table.beside(repr(key), table.sources[key]).values for key in others]
        x, names = np.stack(columns, axis=-1), others
    elif len(others) == 1:
        x = table.sources[others[0]]
    else:
        raise InputError(
            f"The data has columns {listing(others)}. Name the one to fit with column=."
        )
    found = {role: table.source(role, value) for role, value in extras.items()}
    found |= {f"by {name}": table.source("by", name) for name in reserved}
    options |= {role: role for role in extras if role in _PER_ROW[1:]}
    return Bundle({"x": x, **found}, options, names)


def own_options(options: Mapping[str, Any], member: int) -> dict[str, Any]:
    """The options for one of a list of data sets: a list among them has one item a data set."""

    def own(value: Any) -> Any:
        return value[member] if isinstance(value, list) else value

    listed = {name: own(options[name]) for name in _PER_ROW if name in options}
    if isinstance(window := options.get("truncated"), tuple):
        listed["truncated"] = tuple(map(own, window))
    return {**options, **listed}


def has_arrays(options: Mapping[str, Any]) -> list[str]:
    """The options that hold a value for each row, and so belong to one data set."""
    return [name.split("[")[0] for name, value in _extras(dict(options)).items() if np.ndim(value)]


def named_columns(options: Mapping[str, Any]) -> list[str]:
    return [value for value in _extras(dict(options)).values() if isinstance(value, str)]


def arguments(data: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    """The arguments of ``Family.loglik``, from a bundle's data, concrete or traced."""
    window = tuple(data.get(end) for end in ENDS)
    truncated = None if all(end is None for end in window) else window
    return data["x"], {"event": data.get("event"), "truncated": truncated}


def _extras(options: dict[str, Any]) -> dict[str, Any]:
    """Take from the options whatever may differ by row. An infinite end truncates nothing."""
    extras = {name: options.pop(name, None) for name in _PER_ROW}
    window = options.pop("truncated", None)
    try:
        ends = {} if window is None else dict(zip(ENDS, window, strict=True))
    except (TypeError, ValueError):
        raise InputError("truncated must be a pair, (lower, upper).") from None
    finite = {
        name: end for name, end in ends.items() if not (isinstance(end, float) and np.isinf(end))
    }
    return {name: value for name, value in (extras | finite).items() if value is not None}
