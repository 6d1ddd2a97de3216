"""The user's nested parameters, as one flat vector of coordinates and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mlefit._errors import InputError
from mlefit._parameters.constraints import Constraint, Fixed, real
from mlefit._runtime import Array, Floats, Mask

MAX_PARAMETERS = 10_000
"""Standard errors need a dense matrix, which takes 800 MB at this size."""

_OFF_THE_BOUND = 0.01
_JUST_INSIDE = 1e-30
_IMAGINARY_STEP = 1e-150


@dataclass(frozen=True, eq=False)
class Leaf:
    """One named parameter: where its coordinates are, and where its entries are."""

    name: str
    constraint: Constraint
    start: Floats
    coordinates: slice
    entries: slice

    @property
    def held(self) -> bool:
        return isinstance(self.constraint, Fixed)

    def value(self, u: Array) -> Array:
        if self.held:
            return self.start
        return self.constraint.decode(u[self.coordinates], self.start.shape)

    def push(self, u: Floats, moves: Floats) -> Floats:
        """How the entries change with each column of coordinate ``moves``."""
        own, moves = u[self.coordinates], moves[self.coordinates]
        if not own.size:
            return np.zeros((self.start.size, moves.shape[1]))

        def slope(direction: Floats) -> Floats:
            # A complex step is exact to rounding, and needs no compilation.
            value = self.constraint.decode(own + 1j * _IMAGINARY_STEP * direction, self.start.shape)
            return np.asarray(value.imag.ravel() / _IMAGINARY_STEP)

        if self.constraint.entrywise:
            return slope(np.ones(own.size))[:, None] * moves
        return np.column_stack([slope(axis) for axis in np.eye(own.size)]) @ moves

    def labels(self) -> list[str]:
        shape, names = self.start.shape, self.constraint.names
        if names is None:
            axes: list[Any] = [range(length) for length in shape]
        else:
            names = [names] if isinstance(names, str) else list(names)
            per_axis = len(shape) > 1 and all(n is None or np.ndim(n) for n in names)
            axes = names if per_axis else [names] * len(shape)
            axes = [range(k) if a is None else a for a, k in zip(axes, shape, strict=False)]
            if tuple(len(set(map(str, axis))) for axis in axes) != shape:
                raise InputError(
                    f"The names of {self.name!r} must be distinct and fit its shape {shape}."
                )
        indices = (",".join(map(str, index)) for index in product(*axes))
        return [f"{self.name}[{index}]" for index in indices] if shape else [self.name]


class Space:
    """All the parameters of a model.

    *Entries* are the numbers that the user sees, flattened. *Coordinates*, ``u``, are the free
    dimensions behind them; each ranges over ``[low, high]`` whatever the others are.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        if not isinstance(params, Mapping) or not params:
            raise InputError("params must be a dict of start values, such as {'mu': 0.0}.")
        self.leaves: list[Leaf] = []
        self._boxes: list[Floats] = []
        self._layout = _map_leaves(self._add, params)
        start, self.low, self.high = np.hstack(self._boxes)
        self.size = len(start)
        self.start = _step_inside(start, self.low, self.high)
        self.labels = tuple(label for leaf in self.leaves for label in leaf.labels())

    def nest(self, values: Sequence[Any]) -> dict[str, Any]:
        """One value per leaf, arranged like the user's dict."""
        remaining = iter(values)
        nested: dict[str, Any] = _map_leaves(lambda *_: next(remaining), self._layout)
        return nested

    def unflatten(self, entries: Floats) -> dict[str, Any]:
        """Entries along the first axis, as the user's dict. Further axes come last."""
        shapes = [leaf.start.shape + entries.shape[1:] for leaf in self.leaves]
        parts = [entries[leaf.entries] for leaf in self.leaves]
        return self.nest([a.reshape(shape)[()] for a, shape in zip(parts, shapes, strict=True)])

    def entries(self, u: Floats) -> Floats:
        return np.concatenate([leaf.value(u).ravel() for leaf in self.leaves])

    def push(self, u: Floats, moves: Floats) -> Floats:
        """How the entries change with each column of coordinate ``moves``."""
        return np.vstack([leaf.push(u, moves) for leaf in self.leaves])

    def moved_by(self, u: Floats, coordinate: int) -> Mask:
        """The entries that change with one coordinate."""
        moved: Mask = self.push(u, np.eye(self.size, 1, -coordinate))[:, 0] != 0
        return moved

    def label(self, coordinate: int) -> str:
        """The entry that stands for a coordinate in messages."""
        return self.labels[self.moved_by(self.start, coordinate).argmax()]

    @cached_property
    def limits(self) -> Floats:
        """The lowest and the highest value of each entry, as two rows."""
        ends = (leaf.constraint.limits(leaf.start.shape) for leaf in self.leaves)
        return np.hstack([np.reshape(pair, (2, -1)) for pair in ends])

    @cached_property
    def held(self) -> Mask:
        """The entries that the user holds."""
        return np.concatenate([np.full(leaf.start.size, leaf.held) for leaf in self.leaves])

    @cached_property
    def repeats(self) -> Mask:
        """The entries that a table can leave out, such as the upper half of a covariance."""
        return np.concatenate(
            [leaf.constraint.repeats(leaf.start.shape).ravel() for leaf in self.leaves]
        )

    def encode(self, entries: Floats) -> Floats:
        """The coordinates of flat entries, moved just inside any bound that they are on."""
        u = np.empty(self.size)
        for leaf in self.leaves:
            if not leaf.held:
                u[leaf.coordinates] = _encode(
                    leaf.name, leaf.constraint, entries[leaf.entries].reshape(leaf.start.shape)
                )
        margin = np.maximum(np.spacing(abs(u)), _JUST_INSIDE)
        return np.where(u == self.low, u + margin, np.where(u == self.high, u - margin, u))

    def pair(self, values: Mapping[str, Any]) -> Iterator[tuple[int, float]]:
        """Match values, given by nested name or by flat label, with the entries' positions."""
        by_name = {leaf.name: leaf for leaf in self.leaves}
        given: dict[str, Any] = {}
        _map_leaves(given.__setitem__, values)
        for name, value in given.items():
            if name in by_name:
                shape, first = by_name[name].start.shape, by_name[name].entries.start
            elif name in self.labels:
                shape, first = (), self.labels.index(name)
            else:
                raise InputError(f"There is no parameter {name!r}. There are: {list(by_name)}.")
            if np.shape(value) not in (shape, ()):
                raise InputError(f"{name!r} has shape {shape}, not {np.shape(value)}.")
            yield from enumerate(np.full(shape, value, float).ravel().tolist(), first)

    def _add(self, name: str, spec: Any) -> Leaf:
        constraint = spec if isinstance(spec, Constraint) else real(spec)
        start = _numbers(name, constraint)
        used = self.leaves[-1].coordinates.stop if self.leaves else 0
        listed = self.leaves[-1].entries.stop if self.leaves else 0
        box = np.empty((3, 0))
        if not isinstance(constraint, Fixed):
            box = np.array([_encode(name, constraint, start), *constraint.box(start.shape)])
        if used + box.shape[1] > MAX_PARAMETERS:
            raise InputError(
                f"With {name!r} the model has {used + box.shape[1]:,} free parameters, and the "
                f"limit is {MAX_PARAMETERS:,}: standard errors need a dense matrix of that size."
            )
        spans = slice(used, used + box.shape[1]), slice(listed, listed + start.size)
        self.leaves.append(Leaf(name, constraint, start, *spans))
        self._boxes.append(box)
        return self.leaves[-1]


def _map_leaves(visit: Callable[[str, Any], Any], tree: Any, name: str = "") -> Any:
    """Apply ``visit(name, leaf)`` in the user's order, which JAX's own trees do not keep."""
    if isinstance(tree, Mapping):
        prefix = f"{name}." if name else ""
        return {key: _map_leaves(visit, item, f"{prefix}{key}") for key, item in tree.items()}
    if isinstance(tree, list | tuple) and any(map(_holds_parameters, tree)):
        return [_map_leaves(visit, item, f"{name}[{i}]") for i, item in enumerate(tree)]
    return visit(name, tree)


def _holds_parameters(item: Any) -> bool:
    """Tell a list of parameters from a list of numbers, which is one array."""
    if isinstance(item, list | tuple):
        return any(map(_holds_parameters, item))
    return isinstance(item, Mapping | Constraint | Leaf)


def _numbers(name: str, constraint: Constraint) -> Floats:
    try:
        start = np.array(constraint.value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"Parameter {name!r} must start at a number or an array of numbers, "
            f"not {constraint.value!r}."
        ) from None
    usable = ~np.isnan(start) if isinstance(constraint, Fixed) else np.isfinite(start)
    if not usable.all():
        raise InputError(f"Parameter {name!r} must start at finite values.")
    return start


def _encode(name: str, constraint: Constraint, value: Floats) -> Floats:
    try:
        return constraint.encode(value)
    except InputError as requirement:
        shown = np.array2string(value, threshold=12, separator=", ")
        raise InputError(f"Parameter {name!r} must {requirement}, not {shown}.") from None


def _step_inside(u: Floats, low: Floats, high: Floats) -> Floats:
    """Bounds are closed, so a start may be on one, but a search has to begin between them."""
    nudge = _OFF_THE_BOUND * np.minimum(high - low, np.maximum(abs(u), 1.0))
    return np.where(u <= low, low + nudge, np.where(u >= high, high - nudge, u))
