"""Decide which rows take part, and with which weights and labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mlefit._data.columns import Column
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, name_rows
from mlefit._runtime import Floats, Indices, Mask

Missing: TypeAlias = Literal["raise", "drop", "keep"]


@dataclass(frozen=True)
class Sampling:
    """How the rows were sampled, as the user gave it: arrays or column names. See ``ml.fit``."""

    freq_weights: Any = None
    sampling_weights: Any = None
    cluster: Any = None
    group: Any = None
    missing: Missing = "raise"

    def __post_init__(self) -> None:
        if self.missing not in ("raise", "drop", "keep"):
            raise InputError(f"missing must be 'raise', 'drop' or 'keep', not {self.missing!r}.")

    @property
    def given(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if v is not None and name != "missing"}

    def read(self, dataset: Dataset) -> dict[str, Column]:
        """Each option that is given as a column of numbers."""
        columns = {}
        for name, values in self.given.items():
            if name.endswith("weights"):
                columns[name] = weights = dataset.beside(name, values).as_float()
                unusable = (weights.values < 0) | np.isinf(weights.values)
                if unusable.any():
                    raise InputError(f"{name} is negative or infinite in {name_rows(unusable)}.")
            else:
                columns[name] = dataset.labels(name, values)
        return columns


class Units(NamedTuple):
    """What is known about each independent unit: a row or, with ``group=``, a group."""

    freq_weights: Floats | None = None
    sampling_weights: Floats | None = None
    cluster: Indices | None = None

    def take(self, rows: Indices) -> Units:
        return Units(*(None if values is None else values[rows] for values in self))  # type: ignore[arg-type]

    def weights(self, scale: float | None = None) -> Floats | None:
        """Each unit's weight. Sampling weights average 1, so no tolerance feels their scale."""
        if self.sampling_weights is None:
            return self.freq_weights
        relative: Floats = self.sampling_weights / np.float64(scale or self.weight_scale)
        return relative if self.freq_weights is None else relative * self.freq_weights

    @property
    def weight_scale(self) -> float:
        if self.sampling_weights is None:
            return 1.0
        return float(np.average(self.sampling_weights, weights=self.freq_weights))


class Selection(NamedTuple):
    """The rows that remain."""

    dataset: Dataset
    options: dict[str, Any]
    """The weights, and labels numbered from 0."""
    positions: Indices | None
    """Where the rows are in the user's data, if any were left out."""
    dropped: int


def select_rows(
    dataset: Dataset,
    used: Iterable[Column],
    options: dict[str, Column],
    n: int | None,
    missing: Missing,
) -> Selection:
    kept, dropped = rows_kept(used, options, n, missing)
    if n is not None and kept is not None:
        if not kept.size:
            raise InputError("The data is empty without its rows that are missing or of weight 0.")
        dataset, options = dataset.take(kept, n), {k: c.take(kept) for k, c in options.items()}
    arrays = {
        name: c.widened()
        if name.endswith("weights")
        else np.unique(c.values, return_inverse=True)[1]
        for name, c in options.items()
    }
    return Selection(dataset, arrays, kept, dropped)


def rows_kept(
    used: Iterable[Column], options: dict[str, Column], n: int | None, missing: Missing
) -> tuple[Indices | None, int]:
    """The rows that are neither of weight 0 nor missing, if not all, and how many are missing."""
    for name, column in options.items():
        if column.shape != (n,):
            raise InputError(f"{name} has shape {column.shape}, but there are {n} rows.")
    weights = [column.values == 0 for name, column in options.items() if name.endswith("weights")]
    absent = np.any(weights, axis=0)
    incomplete: Any = np.False_
    for column in [*(used if missing != "keep" else []), *options.values()]:
        flags = _missing_rows(column, absent, n)
        if flags is not None and (missing != "drop" or len(flags) != n):
            raise InputError(
                f"{column.name} is missing in {name_rows(flags)}. Remove or fill those entries"
                + (", or pass missing='drop'." if missing == "raise" else ".")
            )
        incomplete = incomplete if flags is None else incomplete | flags
    left_out = absent | incomplete
    return np.flatnonzero(~left_out) if np.any(left_out) else None, int(np.sum(incomplete))


def _missing_rows(column: Column, absent: Any, n: int | None) -> Mask | None:
    entries = column.missing()
    if entries is None:
        return None
    flags = np.asarray(entries.reshape(max(column.shape[:1], default=1), -1).any(axis=1))
    flags = flags & ~absent if len(flags) == n else flags
    return flags if flags.any() else None
