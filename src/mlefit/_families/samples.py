"""A family's view of concrete data: which rows are impossible, and what to start a search from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mlefit._errors import InputError, name_rows
from mlefit._families.censoring import Censored, as_rows
from mlefit._families.distribution import Distribution
from mlefit._runtime import Array, Floats, Mask


class Sample(NamedTuple):
    """Data reduced to what a start needs."""

    points: Floats
    """One possible value for each row that is not missing."""
    kept: Mask
    """The rows that have a point."""
    extremes: tuple[float, float] | None
    """Some value is known to be at most the first, and some value at least the second."""


def refuse_impossible(family: Distribution, x: Any, event: Any, truncated: Any) -> None:
    """Raise an InputError that names the rows which no value of the free parameters allows."""
    x, event, (first, last) = as_rows(x, event, truncated)
    lower, upper = _ends_of_rows(family, x, event)
    for name, end in [("truncated[0]", first), ("truncated[1]", last)]:
        _require_one_per_row(name, np.shape(end), lower)
    if lower is upper:
        outside = _excluded(family, lower)
    else:
        outside = np.where(lower == upper, family.excludes(lower), _misses(family, lower, upper))
    _refuse(outside, f"The data are outside the support of {family!r}{_describe_support(family)}")

    if truncated is not None:
        family.require_univariate("Censoring and truncation")
        first, last = -np.inf if first is None else first, np.inf if last is None else last
        empty = np.greater(first, last) if family.discrete else np.greater_equal(first, last)
        _refuse(np.broadcast_to(empty, lower.shape), "The truncation window is empty")
        touches = (lower < upper) & ((upper == first) | (lower == last))
        outside = (upper < first) | (lower > last) | (not family.discrete and touches)
        _refuse(outside, "The data are outside the truncation window")


def refuse_idle_window(family: Distribution, x: Any, event: Any, truncated: Any) -> None:
    """Zero-truncated invites ``(0, inf)``, which would give the untruncated fit without a word."""
    x, event, (first, last) = as_rows(x, event, truncated)
    if not family.discrete or first is None or last is not None or np.ndim(first):
        return
    if (
        np.all(first == family.ends()[0])
        and not (_ends_of_rows(family, x, event)[0] <= first).any()
    ):
        raise InputError(
            f"A truncation window includes its ends, so one from {first:g} leaves nothing out. If "
            f"{first:g} cannot be seen, pass truncated=({first + 1:g}, np.inf); else leave it out."
        )


def summarise(family: Distribution, x: Any, event: Any = None) -> Sample:
    """Stand a point in for each censored row: its middle, or its one finite end."""
    x, event, _ = as_rows(x, event, None)
    lower, upper = _ends_of_rows(family, x, event)
    points = lower
    if lower is not upper:
        low, high = family.ends()
        start, end = np.where(lower < low, low, lower), np.where(upper > high, high, upper)
        middle = np.where(np.isinf(start), end, np.where(np.isinf(end), start, (start + end) / 2))
        points = np.floor(middle) if family.discrete else middle
    missing = np.isnan(points).reshape(len(points), -1).any(axis=1)
    kept = ~(missing | _excluded(family, points))
    if not kept.any():
        raise InputError(f"No row of the data says anything about {family.name}'s parameters.")
    points = points if kept.all() else points[kept]
    return Sample(points, kept, (float(np.nanmin(upper)), float(np.nanmax(lower))))


def _ends_of_rows(family: Distribution, x: Any, event: Any) -> tuple[Floats, Floats]:
    """The least and greatest value of each row, as the same object if all are exact."""
    lower, upper = x if isinstance(x, Censored) else (x, x)
    if lower.ndim != 1 + family.multivariate or not lower.size:
        layout = "one row for each observation" if family.multivariate else "one axis"
        raise InputError(f"{family.name} needs data with {layout}, not of shape {lower.shape}.")
    _require_one_per_row(f"A held parameter of {family.name}", family.batch_shape(), lower)
    if event is not None:
        _require_one_per_row("event", event.shape, lower)
        _refuse((event != 0) & (event != 1) & ~np.isnan(event), "event is neither true nor false")
    if event is not None or lower is not upper:
        family.require_univariate("Censoring and truncation")
    if event is None:
        return lower, upper
    return np.where(event, x, np.floor(x) + 1 if family.discrete else x), np.where(event, x, np.inf)


def _excluded(family: Distribution, x: Floats) -> Mask:
    """Which values are outside the support. For a plain interval, the extremes usually tell."""
    plain = type(family).excludes is Distribution.excludes and not family.discrete
    if plain and not any(map(np.ndim, family.ends())):
        extremes = np.array([x.min(), x.max()])
        if not (family.excludes(extremes) | np.isnan(extremes)).any():
            return np.zeros(len(x), bool)
    return np.asarray(family.excludes(x))


def _misses(family: Distribution, lower: Floats, upper: Floats) -> Mask:
    """Which intervals hold none of the family's mass."""
    low, high = family.ends()
    lower, upper = np.where(lower < low, low, lower), np.where(upper > high, high, upper)
    return np.asarray(family.just_below(lower) >= (np.floor(upper) if family.discrete else upper))


def _describe_support(family: Distribution) -> str:
    low, high = family.ends()
    if family.multivariate or np.ndim(low) or np.ndim(high) or np.isnan([low, high]).any():
        return ""
    if family.discrete:
        return f", the whole numbers from {low:g} to {high:g},"
    has_low, has_high = family.includes_ends
    return f", {'[' if has_low else '('}{low:g}, {high:g}{']' if has_high else ')'},"


def _require_one_per_row(name: str, shape: tuple[int, ...], rows: Floats) -> None:
    if shape not in [(), rows.shape[:1]]:
        raise InputError(
            f"{name} must be one value, or one for each of the {len(rows):,} rows, "
            f"not of shape {shape}."
        )


def _refuse(rows: Array, problem: str) -> None:
    if rows.any():
        raise InputError(f"{problem} in {name_rows(np.asarray(rows))}.")
