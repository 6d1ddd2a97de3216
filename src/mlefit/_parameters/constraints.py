"""Constraints, each described as a box of coordinates and a map from that box to the value.

Every edge of a constraint is then the end of one coordinate's range, so that a single
mechanism finds an estimate on a bound, be it a zero share, a tie or a singular covariance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mlefit._errors import InputError
from mlefit._runtime import Array, Floats, Mask

Names: TypeAlias = Sequence[Any] | None
_ROUNDING = 1e-6  # starts may be typed by hand or held in float32


@dataclass(frozen=True, eq=False)
class Constraint:
    """A start value and the set that it may move in. Here, entries range between two ends."""

    value: Any
    names: Names = None
    low: Any = -np.inf
    high: Any = np.inf

    entrywise: ClassVar[bool] = True
    """Whether each entry is its own coordinate."""

    def encode(self, value: Floats) -> Floats:
        """The coordinates of a value, or an InputError that says what the value must be."""
        low, high = self.limits(value.shape)
        _require((low < high).all(), "have its lower bound below its upper bound")
        outside = (value < low) | (value > high)
        if outside.any():
            raise InputError(f"lie in [{low[outside][0]:g}, {high[outside][0]:g}]")
        return value.ravel()

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        """The value at some coordinates, in NumPy or JAX."""
        return coordinates.reshape(shape)

    def box(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The range of each coordinate."""
        low, high = self.limits(shape)
        return low.ravel(), high.ravel()

    def limits(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The range of each entry of the value."""
        try:
            return np.full(shape, self.low, float), np.full(shape, self.high, float)
        except (TypeError, ValueError):
            raise InputError(f"have bounds that are numbers and fit its shape {shape}") from None

    def repeats(self, shape: tuple[int, ...]) -> Mask:
        """The entries that say nothing beyond the others."""
        return np.zeros(shape, bool)

    def uphill(self, value: Floats, slope: Floats, step: float) -> Floats:
        """The value moved along the edge of the set that a gradient in the entries favours most.

        Only a set whose coordinates can cut each other off needs one.
        """
        return value


class Fixed(Constraint):
    """A value that is held, and so has no coordinates."""


class Reciprocal(Constraint):
    """Positive values whose coordinate is ``1 / value``, which makes infinity a bound."""

    def encode(self, value: Floats) -> Floats:
        _require((value > 0).all(), "be above 0")
        return 1 / value.ravel()

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        return 1 / coordinates.reshape(shape)


class Ordered(Constraint):
    """The first entry, then the gaps."""

    entrywise = False

    def encode(self, value: Floats) -> Floats:
        _require(value.ndim >= 1 and (np.diff(value) >= 0).all(), "be a vector in rising order")
        return np.diff(value, prepend=0.0).ravel()

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        return coordinates.reshape(shape).cumsum(axis=-1)

    def box(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        low = np.zeros(shape)
        low[..., 0] = -np.inf
        return low.ravel(), np.full(low.size, np.inf)


class Simplex(Constraint):
    """Stick breaking: each coordinate is an entry's share of what the earlier ones left."""

    entrywise = False

    def encode(self, value: Floats) -> Floats:
        _require(
            value.ndim >= 1 and (value >= 0).all() and (abs(value.sum(-1) - 1) < _ROUNDING).all(),
            "be a vector of non-negative shares that sum to 1",
        )
        left = value[..., ::-1].cumsum(axis=-1)[..., ::-1]
        return np.where(left > 0, value / left, 0.5)[..., :-1].ravel()

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        xp = coordinates.__array_namespace__()
        shares = coordinates.reshape(*shape[:-1], shape[-1] - 1)
        one = xp.ones((*shape[:-1], 1))
        left = xp.concatenate([one, 1 - shares], axis=-1).cumprod(axis=-1)
        return left * xp.concatenate([shares, one], axis=-1)

    def box(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        size = int(np.prod(shape[:-1])) * (shape[-1] - 1)
        return np.zeros(size), np.ones(size)

    def uphill(self, value: Floats, slope: Floats, step: float) -> Floats:
        corner = np.eye(value.shape[-1])[slope.argmax(axis=-1)]
        return np.asarray((value + step * corner) / (1 + step))


class Covariance(Constraint):
    """``L D L'`` with a unit triangle ``L``: a zero in the diagonal ``D`` is a singular matrix."""

    entrywise = False

    def encode(self, value: Floats) -> Floats:
        factor = _cholesky(value)
        pivots = np.diagonal(factor, axis1=-2, axis2=-1)[..., None, :]
        packed = np.where(np.eye(value.shape[-1]), pivots**2, factor / pivots)
        return packed[..., np.tri(value.shape[-1], dtype=bool)].ravel()

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        packed, eye = _unpack_triangle(coordinates, shape, 0), np.eye(shape[-1])
        unit = packed * (1 - eye) + eye
        return _symmetric((unit * (packed * eye).sum(axis=-2, keepdims=True)) @ unit.mT)

    def box(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        low = self.limits(shape)[0][..., np.tri(shape[-1], dtype=bool)].ravel()
        return low, np.full(low.size, np.inf)

    def limits(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        return np.full(shape, np.where(np.eye(shape[-1]), 0, -np.inf)), np.full(shape, np.inf)

    def repeats(self, shape: tuple[int, ...]) -> Mask:
        return np.full(shape, ~np.tri(shape[-1], dtype=bool))

    def uphill(self, value: Floats, slope: Floats, step: float) -> Floats:
        size = np.trace(value, axis1=-2, axis2=-1)[..., None, None]
        return np.asarray(value + step * size * _best_ray(slope))


class Correlation(Constraint):
    """Partial correlations, which range over [-1, 1] independently of each other."""

    entrywise = False

    def encode(self, value: Floats) -> Floats:
        factor = _cholesky(value)
        diagonal = np.diagonal(value, axis1=-2, axis2=-1)
        _require((abs(diagonal - 1) < _ROUNDING).all(), "have ones on its diagonal")
        left = np.sqrt((factor[..., ::-1] ** 2).cumsum(axis=-1)[..., ::-1])
        return np.ravel((factor / left)[..., np.tri(value.shape[-1], k=-1, dtype=bool)])

    @staticmethod
    def decode(coordinates: Array, shape: tuple[int, ...]) -> Array:
        xp, eye = coordinates.__array_namespace__(), np.eye(shape[-1])
        partial = _unpack_triangle(coordinates, shape, -1)
        kept = xp.concatenate([xp.ones((*shape[:-1], 1)), 1 - partial[..., :-1] ** 2], axis=-1)
        factor = (partial + eye) * xp.sqrt(kept.cumprod(axis=-1))
        return _symmetric(factor @ factor.mT) * (1 - eye) + eye

    def box(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        size = int(np.prod(shape[:-1])) * (shape[-1] - 1) // 2
        return -np.ones(size), np.ones(size)

    def repeats(self, shape: tuple[int, ...]) -> Mask:
        return np.full(shape, ~np.tri(shape[-1], k=-1, dtype=bool))

    def uphill(self, value: Floats, slope: Floats, step: float) -> Floats:
        rescaling = np.eye(value.shape[-1]) * (slope * value).sum(axis=-1, keepdims=True)
        moved = value + step * _best_ray(slope - rescaling)
        sizes = np.sqrt(np.diagonal(moved, axis1=-2, axis2=-1))[..., None]
        return np.asarray(moved / sizes / sizes.mT)


def real(value: ArrayLike, *, names: Names = None) -> Constraint:
    """An unconstrained parameter: a bare number or array, but with ``names`` for its entries.

    ``names`` labels a vector's entries. For more axes, give one list of labels per axis.
    """
    return Constraint(value, names)


def positive(value: ArrayLike, *, names: Names = None) -> Constraint:
    """A parameter whose entries are at least 0."""
    return Constraint(value, names, low=0.0)


def interval(
    value: ArrayLike, low: ArrayLike | None, high: ArrayLike | None, *, names: Names = None
) -> Constraint:
    """A parameter whose entries lie in ``[low, high]``. Either end may be infinite, or an array."""
    return Constraint(
        value, names, -np.inf if low is None else low, np.inf if high is None else high
    )


def simplex(value: ArrayLike, *, names: Names = None) -> Constraint:
    """Non-negative shares that sum to 1 along the last axis."""
    return Simplex(value, names, 0.0, 1.0)


def ordered(value: ArrayLike, *, names: Names = None) -> Constraint:
    """Entries in rising order along the last axis, such as the cuts of an ordered logit."""
    return Ordered(value, names)


def covariance(value: ArrayLike, *, names: Names = None) -> Constraint:
    """A covariance matrix, or a stack of them. One list of ``names`` labels rows and columns."""
    return Covariance(value, names)


def correlation(value: ArrayLike, *, names: Names = None) -> Constraint:
    """A correlation matrix, or a stack of them. One list of ``names`` labels rows and columns."""
    return Correlation(value, names, -1.0, 1.0)


def fixed(value: ArrayLike, *, names: Names = None) -> Constraint:
    """A parameter that is held at ``value``."""
    return Fixed(value, names)


def up_to_infinity(value: ArrayLike, *, names: Names = None) -> Constraint:
    """A positive parameter whose limit at infinity is a model too, such as Student's ``df``."""
    return Reciprocal(value, names, low=0.0)


def _require(holds: bool | np.bool_, requirement: str) -> None:
    if not holds:
        raise InputError(requirement)


def _cholesky(matrix: Floats) -> Floats:
    _require(matrix.ndim >= 2 and matrix.shape[-1] == matrix.shape[-2], "be a square matrix")
    try:
        factor = np.asarray(np.linalg.cholesky(matrix), np.float64)
    except np.linalg.LinAlgError:
        raise InputError("be positive definite") from None
    size = np.linalg.norm(factor, axis=-1, keepdims=True)
    _require((abs(matrix - matrix.mT) <= _ROUNDING * size * size.mT).all(), "be symmetric")
    return factor


def _best_ray(slope: Floats) -> Floats:
    """The matrix ``v v'`` of unit size along which this gradient rises most, or 0 if none does."""
    rises, axes = np.linalg.eigh(slope)
    return np.asarray((rises[..., -1:, None] > 0) * axes[..., -1:] * axes[..., -1:].mT)


def _unpack_triangle(coordinates: Array, shape: tuple[int, ...], offset: int) -> Array:
    """Matrices with the coordinates on and below diagonal ``offset``, and zeros above."""
    xp, inside = coordinates.__array_namespace__(), np.tri(shape[-1], k=offset, dtype=bool)
    rows = coordinates.reshape(*shape[:-2], int(inside.sum()))
    padded = xp.concatenate([xp.zeros((*shape[:-2], 1)), rows], axis=-1)
    return padded[..., inside.cumsum().reshape(inside.shape) * inside]


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2
