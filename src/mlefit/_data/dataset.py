"""The user's arrays, containers and frames, as a flat list of columns and a way to rebuild them."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlefit._data.columns import Column, NotNumbers, from_array, from_series
from mlefit._errors import InputError, listing

Build: TypeAlias = Callable[[Sequence[Any]], Any]


@dataclass
class Dataset:
    """``build(arrays)`` gives the data as the likelihood expects it, from one array a column."""

    columns: list[Column] = field(default_factory=list)
    build: Build = lambda arrays: None
    keys: dict[Any, Column | InputError] = field(default_factory=dict)
    """Each column by its key, or why it is not numbers. That matters only if it is read."""
    indexes: list[tuple[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, data: Any) -> Dataset:
        dataset = cls()
        dataset.build = dataset._add("data", data)
        return dataset

    def take(self, rows: NDArray[np.intp], length: int) -> Dataset:
        """These rows of every column that has ``length`` rows."""
        taken = [c.take(rows) if c.shape[:1] == (length,) else c for c in self.columns]
        return replace(self, columns=taken)

    def with_missing_as_nan(self) -> Dataset:
        """Integer and boolean columns with gaps become floats, which alone can hold NaN."""
        gapped = [c.dtype.kind != "f" and c.missing() is not None for c in self.columns]
        columns = [c.as_float() if gap else c for c, gap in zip(self.columns, gapped, strict=True)]
        return replace(self, columns=columns)

    def beside(self, name: str, values: Any) -> Column:
        """Per-row values such as weights, given as an array or as the key of a column."""
        if isinstance(values, str):
            found = self.keys.get(values) or self.explain(values)
            if isinstance(found, InputError):
                raise InputError(f"{name}: {found}")
            return found
        series = _narwhals(values)
        if series is None or not hasattr(series, "dtype"):
            return from_array(name, values)
        self._note_index(name, series)
        return from_series(name, series)

    def explain(self, key: Any) -> InputError:
        """Why a key gave the likelihood no column."""
        found = self.keys.get(key)
        if isinstance(found, InputError):
            return found
        known = listing([repr(name) for name in self.keys], most=20) or "none"
        return InputError(f"The data has no column {key!r}. Its columns are {known}.")

    def _add(self, name: str, data: Any) -> Build:
        if data is None or (type(data) in (bool, int, str) and name != "data"):
            return lambda arrays: data  # not traced, so it can serve as a shape or an option
        if isinstance(data, Mapping):
            return self._add_mapping(
                (key, partial(self._add, f"{name}[{key!r}]", item)) for key, item in data.items()
            )
        if isinstance(data, list | tuple) and not _is_one_array(data):
            parts = [self._add(f"{name}[{i}]", item) for i, item in enumerate(data)]
            container = getattr(data, "_make", type(data))
            return lambda arrays: container(part(arrays) for part in parts)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return self._add(name, {key: data[key] for key in data.dtype.names})
        table = _narwhals(data)
        if table is None:
            return self._add_column(from_array(name, data))
        self._note_index(name, table)
        if hasattr(table, "dtype"):
            return self._add_series(name, table)
        return self._add_mapping(
            (key, partial(self._add_series, f"Column {key!r}", table.get_column(key)))
            for key in table.columns
        )

    def _add_series(self, name: str, series: Any) -> Build:
        return self._add_column(from_series(name, series))

    def _add_column(self, column: Column) -> Build:
        position = len(self.columns)
        self.columns.append(column)
        return lambda arrays: arrays[position]

    def _add_mapping(self, items: Iterable[tuple[Any, Callable[[], Build]]]) -> Build:
        parts = {}
        for key, add in items:
            before = len(self.columns)
            try:
                parts[key] = add()
            except NotNumbers as problem:
                self.keys[key] = problem
            else:
                if len(self.columns) == before + 1:
                    self.keys[key] = self.columns[-1]
        return lambda arrays: {key: part(arrays) for key, part in parts.items()}

    def _note_index(self, name: str, table: Any) -> None:
        """Rows pair by position. If pandas would pair them differently, neither way is safe."""
        import narwhals as nw

        index = nw.maybe_get_index(table)
        if index is None:
            return
        for other_name, other in self.indexes:
            if len(other) == len(index) and not other.equals(index) and index.isin(other).all():
                raise InputError(
                    f"{name} and {other_name} have the same index labels in different orders. "
                    "Align them with .reindex(), or pair them by position with .to_numpy()."
                )
        self.indexes.append((name, index))


def _narwhals(data: Any) -> Any:
    """The data as a narwhals frame or series, or None if it is neither."""
    if isinstance(data, np.ndarray | np.generic | list | tuple | range | numbers.Number):
        return None
    import narwhals as nw

    table = nw.from_native(data, allow_series=True, pass_through=True)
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
