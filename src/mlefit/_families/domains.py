"""What a family's domains mean for a value: whether it is valid, and where a search may start."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mlefit._errors import InputError
from mlefit._parameters.constraints import Constraint, Covariance, Reciprocal, Simplex, interval
from mlefit._runtime import Array, Floats

Domain: TypeAlias = Callable[..., Constraint]

probability: Domain = partial(interval, low=0.0, high=1.0)
SUM_TOLERANCE = 1e-6  # shares may be typed by hand or held in float32


def admits(constraint: Constraint, *, zero: bool) -> Array:
    """Which entries are valid, in NumPy or JAX. ``zero`` lets a positive parameter be 0."""
    value, low, high = constraint.value, constraint.low, constraint.high
    if isinstance(constraint, Simplex):
        return (value >= 0) & (abs(value.sum(axis=-1, keepdims=True) - 1) < SUM_TOLERANCE)
    above = value > low if _is_positive(constraint) and not zero else value >= low
    finite = isinstance(constraint, Reciprocal) or abs(value) < np.inf
    return above & (value <= high) & finite


def require_valid(constraint: Constraint, *, zero: bool) -> None:
    """Raise an InputError that completes "... must", unless the concrete value is valid."""
    if not constraint.entrywise:
        constraint.encode(constraint.value)
    invalid = ~admits(constraint, zero=zero)
    if invalid.any():
        raise InputError(f"be {_wanted(constraint, zero)}, not {constraint.value[invalid][0]:g}")


def off_the_edge(constraint: Constraint) -> Constraint:
    """The start, or one inside its domain if degenerate data put it on or beyond an edge."""
    value, low, high = constraint.value, constraint.low, constraint.high
    if isinstance(constraint, Covariance):
        spread = np.sqrt(np.diagonal(value))
        regular = spread.all() and np.linalg.eigvalsh(value / np.outer(spread, spread))[0] > 1e-12
        return constraint if regular else replace(constraint, value=_diagonal(value))
    if isinstance(constraint, Simplex):
        blend = 0.0 if value.all() else 0.01
        return replace(constraint, value=(1 - blend) * value + blend / value.shape[-1])
    inside = (value > low) & (value < high)
    if np.isfinite(low) and np.isfinite(high):
        margin = (high - low) / 100
        fallback = np.clip(np.nan_to_num(value), low + margin, high - margin)
    else:
        fallback = np.clip(0.0, low + 1, high - 1)
    return replace(constraint, value=np.where(inside, value, fallback)[()])


def displaced(constraint: Constraint, step: Floats) -> Floats:
    """Another value in the domain, on the same scale. An unbounded one moves by ``step``."""
    value, low, high = constraint.value, constraint.low, constraint.high
    moved: Floats
    if isinstance(constraint, Covariance):
        moved = 1.5 * _diagonal(value)
    elif isinstance(constraint, Simplex):
        tilted = np.sqrt(value) * np.linspace(1, np.e, value.shape[-1])
        moved = tilted / tilted.sum(axis=-1, keepdims=True)
    elif np.isfinite(low) and np.isfinite(high):
        moved = value + (np.where(value - low < high - value, high, low) - value) / 3
    elif np.isfinite(low) or np.isfinite(high):
        moved = value + (value - (low if np.isfinite(low) else high)) / 2
    else:
        moved = value + step
    return moved


def _wanted(constraint: Constraint, zero: bool) -> str:
    if isinstance(constraint, Reciprocal):
        return "above 0"
    if _is_positive(constraint):
        return f"finite and {'at least' if zero else 'above'} 0"
    if np.isinf([constraint.low, constraint.high]).all():
        return "finite"
    return f"between {constraint.low:g} and {constraint.high:g}"


def _is_positive(constraint: Constraint) -> bool:
    return bool(np.all(constraint.low == 0) and np.all(constraint.high == np.inf))


def _diagonal(covariance: Floats) -> Floats:
    variances = np.diagonal(covariance)
    return np.diag(np.where(variances > 0, variances, 1.0))
