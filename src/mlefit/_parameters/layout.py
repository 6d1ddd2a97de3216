"""How flat entries are arranged in the user's nested dict.

A *layout* is that dict with each parameter replaced by an array of its entries' positions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlefit._errors import InputError, listing
from mlefit._parameters.constraints import Constraint
from mlefit._runtime import Array

Layout: TypeAlias = dict[str, Any]


def map_leaves(
    visit: Callable[[str, Any], Any], tree: Any, name: str = "", like: Any = None
) -> Any:
    """Apply ``visit(name, leaf)`` in the user's order, which JAX's own trees do not keep.

    A list of numbers or arrays is one leaf, unless ``like``, a layout, has a list there.
    """
    if isinstance(tree, Mapping):
        prefix, like = f"{name}." if name else "", like if isinstance(like, dict) else {}
        return {k: map_leaves(visit, v, f"{prefix}{k}", like.get(k)) for k, v in tree.items()}
    if isinstance(tree, list | tuple) and (isinstance(like, list) or _holds_parameters(tree)):
        likes = dict(enumerate(like if isinstance(like, list) else []))
        return [map_leaves(visit, v, f"{name}[{i}]", likes.get(i)) for i, v in enumerate(tree)]
    return visit(name, tree)


def by_name(layout: Layout, tree: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves of a dict that is nested like the layout, by their flat names."""
    leaves: dict[str, Any] = {}
    map_leaves(leaves.__setitem__, tree, like=layout)
    return leaves


def unflatten(layout: Layout, entries: Array, axis: int = 0) -> dict[str, Any]:
    """Entries along one axis, as the user's dict. Each parameter's own axes take its place."""

    def pick(_: str, positions: Array) -> Array:
        picked = entries[(slice(None),) * axis + (positions,)]
        if isinstance(picked, np.ndarray):
            picked.flags.writeable = False
        return picked

    nested: dict[str, Any] = map_leaves(pick, layout, like=layout)
    return nested


def locate(layout: Layout, labels: Sequence[str], name: str) -> Array:
    """The positions of a parameter, or of the one entry that has this label."""
    parameters = by_name(layout, layout)
    if name in parameters:
        return parameters[name]
    if name in labels:
        return np.array(labels.index(name))
    raise InputError(f"There is no parameter {name!r}. There are {listing(labels, most=20)}.")


def pair(layout: Layout, labels: Sequence[str], values: Mapping[str, Any]) -> dict[int, float]:
    """Match values, given by nested name or by flat label, with the entries' positions."""
    if not isinstance(values, Mapping):
        raise InputError(f"Expected a dict of values by parameter name, not {values!r}.")
    paired: dict[int, float] = {}
    for name, value in by_name(layout, values).items():
        positions = locate(layout, labels, name)
        if np.shape(value) not in (positions.shape, ()):
            raise InputError(f"{name!r} has shape {positions.shape}, not {np.shape(value)}.")
        numbers = np.full(positions.shape, value, float)
        paired.update(zip(positions.ravel().tolist(), numbers.ravel().tolist(), strict=True))
    return paired


def _holds_parameters(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(map(_holds_parameters, item))
    return isinstance(item, Mapping | Constraint)
