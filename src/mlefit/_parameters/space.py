"""The user's nested parameters, as one flat vector of coordinates and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mlefit._errors import InputError
from mlefit._parameters.constraints import Constraint, Fixed, real
from mlefit._parameters.layout import Layout, map_leaves
from mlefit._runtime import Array, Floats, Indices, Mask

MAX_PARAMETERS = 10_000
"""Standard errors need a dense matrix, which takes 800 MB at this size."""

_OFF_THE_BOUND = 0.01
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
        """The value at coordinates ``u``, which may have leading axes."""
        shape = u.shape[:-1] + self.start.shape
        if self.held:
            return np.broadcast_to(self.start, shape)
        return self.constraint.decode(u[..., self.coordinates], shape)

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
        self.leaves: list[Leaf] = []
        self._boxes: list[Floats] = []
        self.layout: Layout = map_leaves(self._add, params) if isinstance(params, Mapping) else {}
        if not self.leaves:
            raise InputError("params must be a dict of start values, such as {'mu': 0.0}.")
        start, self.low, self.high = np.hstack(self._boxes)
        self.size = len(start)
        self.start = _step_inside(start, self.low, self.high)
        self.labels = tuple(label for leaf in self.leaves for label in leaf.labels())

    def nest(self, values: Sequence[Any]) -> dict[str, Any]:
        """One value per leaf, arranged like the user's dict."""
        remaining = iter(values)
        nested: dict[str, Any] = map_leaves(
            lambda *_: next(remaining), self.layout, like=self.layout
        )
        return nested

    def leaf_of(self, entry: int) -> Leaf:
        return next(leaf for leaf in self.leaves if entry < leaf.entries.stop)

    def entries(self, u: Floats) -> Floats:
        """The entries at coordinates ``u``, along the last axis."""
        flat = (leaf.value(u).reshape(*u.shape[:-1], leaf.start.size) for leaf in self.leaves)
        return np.concatenate(list(flat), axis=-1)

    def slopes(self, u: Floats, moves: Floats) -> Floats:
        """How the entries change with moves of the coordinates, along the last axis.

        A complex step is exact to rounding, and needs no compilation.
        """
        return self.entries(u + 1j * _IMAGINARY_STEP * moves).imag / _IMAGINARY_STEP

    def push(self, u: Floats, moves: Floats) -> Floats:
        """How the entries change with each column of coordinate ``moves``."""
        return self.slopes(u, moves.T).T

    def jacobian(self, u: Floats, leaf: Leaf) -> Floats:
        """The slopes of one leaf's entries in its own coordinates."""
        span = leaf.coordinates
        return self.push(u, np.eye(self.size, span.stop - span.start, -span.start))[leaf.entries]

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
    def repeats(self) -> Mask:
        """The entries that a table can leave out, such as the upper half of a covariance."""
        return np.concatenate(
            [leaf.constraint.repeats(leaf.start.shape).ravel() for leaf in self.leaves]
        )

    def _add(self, name: str, spec: Any) -> Indices:
        constraint = spec if isinstance(spec, Constraint) else real(spec)
        index: Any = getattr(constraint.value, "index", None)  # a pandas series names its entries
        if (
            constraint.names is None
            and getattr(index, "is_unique", False)
            and np.ndim(constraint.value) == 1
        ):
            constraint = replace(constraint, names=list(index))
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
        return np.arange(listed, listed + start.size).reshape(start.shape)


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
        shown = np.array2string(value, threshold=12, separator=", ").rstrip(".")
        raise InputError(f"Parameter {name!r} must {requirement}, not {shown}.") from None


def _step_inside(u: Floats, low: Floats, high: Floats) -> Floats:
    """Bounds are closed, so a start may be on one, but a search has to begin between them."""
    nudge = _OFF_THE_BOUND * np.minimum(high - low, np.maximum(abs(u), 1.0))
    return np.where(u <= low, low + nudge, np.where(u >= high, high - nudge, u))
