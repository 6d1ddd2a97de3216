"""Many data sets, however they are held, sorted into those of one shape and stacked on demand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from mlefit._data.buckets import padded_rows
from mlefit._data.columns import from_labels
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, name_rows
from mlefit._runtime import Array, Indices


class Collection(Protocol):
    keys: Sequence[Any]
    lengths: Indices
    """The number of rows in each data set."""

    def dataset(self, member: int) -> Dataset: ...

    def kinds(self) -> list[Indices]:
        """The members, in groups that differ in nothing but their values and number of rows."""

    def stack(self, column: int, members: Indices, length: int) -> Array:
        """One column of several members along a first axis, with rows padded to ``length``."""


def collect(datasets: Any, by: Any) -> Collection:
    if by is not None:
        return Split(Dataset.of(datasets), by)
    return Listed(datasets) if isinstance(datasets, list) else Stacked(Dataset.of(datasets))


class Listed:
    """A list of data sets."""

    def __init__(self, items: Sequence[Any]) -> None:
        if not items:
            raise InputError("The list of data sets is empty.")
        self.keys: Sequence[Any] = range(len(items))
        self._items = items
        kinds, lengths = defaultdict(list), []
        for i, item in enumerate(items):
            try:
                dataset = Dataset.of(item)
            except InputError:  # its own fit will say why
                dataset = Dataset()
            n = max((column.shape[0] for column in dataset.columns if column.shape), default=0)
            forms = (
                (c.name, c.dtype, c.shape[:1] == (n,), c.shape[c.shape[:1] == (n,) :])
                for c in dataset.columns
            )
            kinds[(*forms, *dataset.constants)].append(i)
            lengths.append(n)
        self.lengths, self._kinds = np.array(lengths), list(map(np.array, kinds.values()))

    def dataset(self, member: int) -> Dataset:
        # Read again on each use: a million of these would take more memory than their data.
        return Dataset.of(self._items[member])

    def kinds(self) -> list[Indices]:
        return self._kinds

    def stack(self, column: int, members: Indices, length: int) -> Array:
        rows = padded_rows(0 * members, self.lengths[members], length)[0]
        arrays = [self.dataset(member).columns[column].values for member in members]
        return np.stack([
            array[own] if array.shape[:1] == (n,) else array
            for array, own, n in zip(arrays, rows, self.lengths[members], strict=True)
        ])  # fmt: skip


class Stacked:
    """Arrays whose first axis runs over the data sets."""

    def __init__(self, whole: Dataset) -> None:
        shapes = [column.shape for column in whole.columns if column.shape]
        counts = {shape[0] for shape in shapes}
        if len(counts) != 1 or 0 in counts or all(len(shape) < 2 for shape in shapes):
            raise InputError(
                "datasets must be a list of data sets, arrays whose first axis runs over the data "
                "sets, or a frame with by=."
            )
        self._whole, count = whole, shapes[0][0]
        self.keys: Sequence[Any] = range(count)
        self.lengths = np.broadcast_to(max(shape[1] for shape in shapes if len(shape) > 1), count)

    def dataset(self, member: int) -> Dataset:
        return self._whole.take(np.array(member), len(self.keys))

    def kinds(self) -> list[Indices]:
        return [np.arange(len(self.keys))]

    def stack(self, column: int, members: Indices, length: int) -> Array:
        values = self._whole.columns[column].values
        return values[members] if values.ndim else np.broadcast_to(values, members.shape)


class Split:
    """One table whose rows belong to data sets by their labels."""

    def __init__(self, whole: Dataset, by: Any) -> None:
        if isinstance(by, list) and all(
            isinstance(name, str) and name in whole.sources for name in by
        ):
            labels, names = from_labels("by", _joined([whole.source("by", name) for name in by]))
        else:
            labels, names = from_labels("by", whole.source("by", by))
        if (flags := labels.missing()) is not None:
            raise InputError(f"by is missing in {name_rows(flags)}.")
        self._whole, self._n = whole, len(labels.values)
        if not (self._n and any(column.shape[:1] == labels.shape for column in whole.columns)):
            raise InputError(
                f"by has {self._n} labels, but no column of the data has as many rows."
            )
        self._order = np.argsort(labels.values, kind="stable")
        found, self._starts, self.lengths = np.unique(
            labels.values[self._order], return_index=True, return_counts=True
        )
        self.keys: Sequence[Any] = (found if names is None else names[found.astype(int)]).tolist()

    def dataset(self, member: int) -> Dataset:
        first = self._starts[member]
        return self._whole.take(self._order[first : first + self.lengths[member]], self._n)

    def kinds(self) -> list[Indices]:
        return [np.arange(len(self.keys))]

    def stack(self, column: int, members: Indices, length: int) -> Array:
        values = self._whole.columns[column].values
        if values.shape[:1] != (self._n,):
            return np.broadcast_to(values, (len(members), *values.shape))
        return values[
            self._order[padded_rows(self._starts[members], self.lengths[members], length)[0]]
        ]


def _joined(columns: Sequence[Any]) -> Any:
    """Several columns of labels as one of tuples, which is None where any is missing."""
    parts = []
    for column in columns:
        codes, names = from_labels("by", column)
        if (flags := codes.missing()) is not None:
            raise InputError(f"by is missing in {name_rows(flags)}.")
        parts.append((codes.values if names is None else names[codes.values.astype(int)]).tolist())
    return np.fromiter(zip(*parts, strict=True), object, len(parts[0]))
