"""The user's arrays, containers and frames, as a flat list of columns and a way to rebuild them."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, TypeAlias

import jax
import numpy as np

from mlefit._data.columns import Column, NotNumbers, from_array, from_labels, from_series, is_series
from mlefit._data.frames import Frame
from mlefit._errors import InputError, listing
from mlefit._runtime import Indices

Build: TypeAlias = Callable[[Sequence[Any]], Any]


@dataclass
class Dataset:
    """``build(arrays)`` gives the data as the likelihood expects it, from one array a column."""

    columns: list[Column] = field(default_factory=list)
    build: Build = lambda arrays: None
    sources: dict[Any, Any] = field(default_factory=dict)
    """Each column as the user holds it, by its key."""
    keys: dict[str, Any] = field(default_factory=dict)
    """The key of each column, by its name in messages."""
    unreadable: dict[Any, InputError] = field(default_factory=dict)
    """Why a column is not numbers. That matters only if it is read."""
    constants: list[Any] = field(default_factory=list)
    """The plain Python values in the data."""
    taken: tuple[Indices, int] | None = None
    """If this is part of the user's data: which of how many rows."""
    indexes: list[tuple[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, data: Any) -> Dataset:
        dataset = cls()
        dataset.build = dataset._add("data", data)
        return dataset

    def take(self, rows: Indices, length: int) -> Dataset:
        """These rows of every column that has ``length`` rows."""
        taken = [c.take(rows) if c.shape[:1] == (length,) else c for c in self.columns]
        within = self.taken or (rows, length)  # weights and labels are read before any other cut
        return replace(self, columns=taken, taken=within)

    def with_missing_as_nan(self) -> Dataset:
        """Integer and boolean columns with gaps become floats, which alone can hold NaN."""
        gapped = [c.dtype.kind != "f" and c.missing() is not None for c in self.columns]
        columns = [c.as_float() if gap else c for c, gap in zip(self.columns, gapped, strict=True)]
        return replace(self, columns=columns)

    def refuse_empty(self) -> None:
        if self.columns and all(0 in column.shape for column in self.columns):
            raise InputError("The data is empty: there is nothing to fit.")

    def beside(self, name: str, values: Any) -> Column:
        """Numbers such as weights, given as an array or as the key of a column."""
        values = self.source(name, values)
        return self._own(
            from_series(name, values) if is_series(values) else from_array(name, values)
        )

    def labels(self, name: str, values: Any) -> Column:
        """Labels of any kind as numbers, which are equal where the labels are."""
        return self._own(from_labels(name, self.source(name, values))[0])

    def _own(self, column: Column) -> Column:
        whole = self.taken is not None and column.shape[:1] == self.taken[1:]
        return column.take(self.taken[0]) if self.taken and whole else column

    def source(self, name: str, values: Any) -> Any:
        if isinstance(values, str):
            if values not in self.sources:
                raise InputError(f"{name}: {self.explain(values)}")
            values = self.sources[values]
        series = as_narwhals(values)
        if series is None or not is_series(series):
            return values
        self._note_index(name, series)
        return series

    def explain(self, key: Any) -> InputError:
        """Why a key gave the likelihood no column."""
        if key in self.unreadable:
            return self.unreadable[key]
        known = listing([repr(name) for name in self.sources], most=20) or "none"
        return InputError(f"The data has no column {key!r}. Its columns are {known}.")

    def _add(self, name: str, data: Any) -> Build:
        if data is None or (type(data) in (bool, int, str) and name != "data"):
            self.constants.append(data)
            return lambda arrays: data  # not traced, so it can serve as a shape or an option
        if isinstance(data, Mapping):
            return self._add_mapping(data, lambda key: f"{name}[{key!r}]")
        if isinstance(data, list | tuple) and not _is_one_array(data):
            parts = [self._add(f"{name}[{i}]", item) for i, item in enumerate(data)]
            container = getattr(data, "_make", type(data))
            return lambda arrays: container(part(arrays) for part in parts)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return self._add(name, {key: data[key] for key in data.dtype.names})
        table = as_narwhals(data)
        if table is None:
            return self._add_column(from_array(name, data))
        self._note_index(name, table)
        if is_series(table):
            return self._add_column(from_series(name, table))
        columns = {key: table.get_column(key) for key in table.columns}
        build = self._add_mapping(columns, lambda key: f"Column {key!r}")
        return lambda arrays: Frame(build(arrays))

    def _add_column(self, column: Column) -> Build:
        position = len(self.columns)
        self.columns.append(column)
        return lambda arrays: arrays[position]

    def _add_mapping(self, items: Mapping[Any, Any], name: Callable[[Any], str]) -> Build:
        self.sources.update(items)
        self.keys.update({name(key): key for key in items})
        parts = {}
        for key, item in items.items():
            try:
                parts[key] = self._add(name(key), item)
            except NotNumbers as problem:
                self.unreadable[key] = problem
        return lambda arrays: {key: part(arrays) for key, part in parts.items()}

    def _note_index(self, name: str, table: Any) -> None:
        """Rows pair by position. If pandas would pair them differently, neither way is safe."""
        import narwhals as nw

        index = nw.maybe_get_index(table)
        if index is None:
            return
        for other_name, other in self.indexes:
            if other.is_(index):
                return
            if len(other) == len(index) and not other.equals(index) and index.isin(other).all():
                raise InputError(
                    f"{name} and {other_name} have the same index labels in different orders. "
                    "Align them with .reindex(), or pair them by position with .to_numpy()."
                )
        self.indexes.append((name, index))


def as_narwhals(data: Any) -> Any:
    """The data as a narwhals frame or series, or None if it is neither."""
    if isinstance(
        data, np.ndarray | np.generic | jax.Array | list | tuple | range | numbers.Number
    ):
        return None
    import narwhals as nw

    if hasattr(data, "to_struct_array") and not hasattr(data, "to_batches"):
        data = import_module("pyarrow").table(data)  # narwhals reads tables, but not record batches
    try:
        table = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The data has duplicate column names. {error}") from None
    if isinstance(table, nw.LazyFrame):
        raise InputError("The data is a lazy frame. Collect it first.")
    return table if isinstance(table, nw.DataFrame | nw.Series) else None


def _is_one_array(items: Sequence[Any]) -> bool:
    """A list is one array if its items have one shape; a tuple only if they are all scalars."""
    if hasattr(items, "_fields"):
        return False
    kinds = set(map(type, items))
    if not any(hasattr(kind, "__len__") for kind in kinds - {str}):
        return True
    if isinstance(items, tuple) or not all(issubclass(k, list | tuple | np.ndarray) for k in kinds):
        return False
    # Arrays of different types, such as values and indices, keep their types.
    forms = {(item.shape, item.dtype) if hasattr(item, "dtype") else len(item) for item in items}
    return len(forms) == 1 and np.ma.MaskedArray not in kinds
