"""One array of the user's data, read as numbers only if the likelihood uses it."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._data import devices
from mlefit._data.threads import cores, in_parallel
from mlefit._errors import InputError, name_rows
from mlefit._runtime import Mask

_SMALL = 2**17
_NOTHING = ("NoneType", "NAType", "NaTType")
_WIDE: dict[str, np.dtype[Any]] = {
    "b": np.dtype(bool),
    "i": np.dtype(np.int64),
    "u": np.dtype(np.int64),
    "f": np.dtype(np.float64),
}


class NotNumbers(InputError):
    """A column cannot be read as numbers, which is a fault only if the likelihood reads it."""


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers with a name. ``dtype`` is what the likelihood sees; missing entries are NaN.

    ``values`` keeps the user's own type and memory where it can, and is widened a block at a time.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], NDArray[Any]]
    on_device: jax.Array | None = None
    """The user's array, if it is on an accelerator. Kernels then read it without the host."""

    @cached_property
    def values(self) -> NDArray[Any]:
        values = self.read()
        # A copy costs little here, and keeps a fit true to its data if the user's array changes.
        return values.copy(order="K") if values.size <= _SMALL else values

    def widened(self) -> NDArray[Any]:
        return self.values.astype(self.dtype, copy=False)

    def missing(self) -> Mask | None:
        """The missing entries, if there are any."""
        if self.on_device is not None and not jax.numpy.isnan(self.on_device).any():
            return None
        values = self.values
        if values.dtype.kind != "f" or not values.size:
            return None
        # The minimum finds NaN without an array of flags as large as the data.
        parts = np.array_split(values, cores()) if values.size > 16 * _SMALL else []
        least = list(in_parallel(partial(np.min, initial=0), parts)) or values.min()
        if not np.isnan(least).any():
            return None
        return np.asarray(np.isnan(values))

    def take(self, rows: NDArray[np.intp]) -> Column:
        shape = (*rows.shape, *self.shape[1:])

        def read() -> NDArray[Any]:
            source = self.values if self.on_device is None else self.on_device
            return np.asarray(source[rows])

        return Column(self.name, shape, self.dtype, read)

    def as_float(self) -> Column:
        return Column(self.name, self.shape, _WIDE["f"], lambda: self.values, self.on_device)


def from_array(name: str, array: Any) -> Column:
    """A column from anything that NumPy reads, or an InputError if it is not numbers."""
    if isinstance(array, jax.Array) and array.dtype.kind in _WIDE and not devices.on_cpu():
        return Column(name, array.shape, _WIDE[array.dtype.kind], lambda: np.asarray(array), array)
    if isinstance(array, Iterator | os.PathLike):
        raise NotNumbers(f"{name} is not in memory. To read it in blocks, see ml.stream.")
    try:
        values = np.asarray(array)
    except InputError:
        raise
    except ValueError:
        raise NotNumbers(f"{name} is not a rectangular array: its rows differ in length.") from None
    absent = np.ma.getmask(array) if isinstance(array, np.ma.MaskedArray) else np.False_
    if values.dtype == object:
        values, absent = _from_objects(name, values, absent)
    if values.dtype.kind not in _WIDE:
        kind = "text" if values.dtype.kind in "UST" else f"{values.dtype} values"
        raise _not_numbers(name, kind)
    dtype = _WIDE[values.dtype.kind]
    if values.dtype == np.uint64 and values.size and values.max() > np.iinfo(np.int64).max:
        dtype = _WIDE["f"]
    if absent is not np.False_ and absent.any():
        values = np.where(absent, np.nan, values.astype(np.float64))
    return Column(name, values.shape, dtype, lambda: values)


def from_series(name: str, series: Any) -> Column:
    """A column from a narwhals series. Plain numbers are not read until they are needed."""
    import narwhals as nw

    kind = series.dtype
    if kind == nw.String and series.implementation.is_pandas_like():
        kind = nw.Object if series.to_native().dtype == object else kind
    if kind.is_float() or (kind.is_integer() and kind != nw.UInt64) or kind == nw.Boolean:
        dtype = _WIDE["f" if kind.is_float() else "i" if kind.is_integer() else "b"]
        return Column(name, (len(series),), dtype, lambda: from_array(name, _read(series)).values)
    if kind == nw.List:
        raise _not_numbers(name, "lists of no fixed length")
    if kind == nw.String or kind.is_temporal():
        raise _not_numbers(name, "text" if kind == nw.String else "dates or times")
    return from_array(name, _read(series))


def from_labels(name: str, labels: Any) -> tuple[Column, NDArray[Any] | None]:
    """A number for each label, NaN where it is missing, and the labels that the numbers index.

    Labels that are plain numbers stand for themselves.
    """
    values = _read(labels) if is_series(labels) else np.asanyarray(labels)
    if values.dtype.kind in _WIDE and not (is_series(labels) and labels.null_count()):
        return from_array(name, values), None
    items = values.tolist()
    if values.ndim != 1:
        raise InputError(f"{name} must be one label for each row, not of shape {values.shape}.")
    distinct = [x for x in dict.fromkeys(items) if type(x).__name__ not in _NOTHING and x == x]
    distinct.sort(key=lambda label: (type(label).__name__, label))
    numbers = {label: float(i) for i, label in enumerate(distinct)}
    codes = np.fromiter(map(numbers.get, items, repeat(np.nan)), float, len(items))
    return from_array(name, codes), np.fromiter(distinct, object, len(distinct))


def is_series(value: Any) -> bool:
    """Whether this is a narwhals series."""
    return hasattr(value, "to_native") and hasattr(value, "dtype")


def _not_numbers(name: str, kind: str) -> NotNumbers:
    return NotNumbers(
        f"{name} holds {kind}, where the log-likelihood needs numbers. Encode it before fitting"
        + (': ml.design("~ name", frame).matrix makes dummy columns.' if "text" in kind else ".")
    )


def _read(series: Any) -> Any:
    values = series.to_numpy()
    if values.dtype != object:
        return values
    return np.ma.array(values, mask=series.is_null().to_numpy())


def _from_objects(name: str, objects: NDArray[Any], absent: Any) -> tuple[NDArray[Any], Mask]:
    """The numbers in an array of Python objects, and where they are missing."""
    if set(map(type, objects.flat)) == {str}:  # as most labels are, and then no row stands out
        raise _not_numbers(name, "text")
    kinds = np.frompyfunc(type, 1, 1)(objects.ravel())
    absent = np.full(objects.shape, absent)
    present_kinds = set()
    for kind in set(kinds):
        where = np.array([k is kind for k in kinds]).reshape(objects.shape)
        if kind.__name__ in _NOTHING:
            absent |= where
        elif not issubclass(kind, numbers.Real | Decimal | np.bool_) and (where & ~absent).any():
            found = "text" if issubclass(kind, str | bytes) else f"{kind.__name__} values"
            raise _not_numbers(name, f"{found} in {name_rows(where & ~absent)}")
        elif (where & ~absent).any():
            present_kinds.add(kind)
    dtype = _WIDE["f"]
    if all(issubclass(kind, bool | np.bool_) for kind in present_kinds):
        dtype = _WIDE["b"]
    elif all(issubclass(kind, numbers.Integral) for kind in present_kinds):
        dtype = _WIDE["i"]
    return np.where(absent, 0, objects).astype(dtype), absent
