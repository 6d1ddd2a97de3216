"""Host memory that JAX takes without a copy, which it does only where that is aligned."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlefit._data.columns import Column
from mlefit._runtime import Array

_ALIGNMENT = 64  # bytes


class Window(NamedTuple):
    """A flat, aligned stretch of memory, in which a block's rows begin after ``skip`` numbers.

    NumPy's large arrays are not aligned, but a stretch that starts a little earlier is.
    """

    flat: Array
    skip: Array


def window(column: Column, first: int, needed: int, rows: int) -> Window | None:
    """A view as long as ``rows`` rows that holds the ``needed`` ones, if the array has one."""
    values = column.values
    if values.dtype != column.dtype or not (values.flags.c_contiguous and values.flags.aligned):
        return None
    flat, width, grain = values.reshape(-1), prod(column.shape[1:]), _ALIGNMENT // values.itemsize
    start = min(first * width, flat.size - rows * width)
    start -= (flat.ctypes.data // values.itemsize + start) % grain
    if start < 0 or (first + needed) * width > start + rows * width:
        return None
    return Window(flat[start : start + rows * width], first * width - start)


def buffers(columns: Iterable[Column], rows: int) -> list[NDArray[Any]]:
    """Empty, aligned arrays for so many rows of each column."""

    def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = prod(shape) * dtype.itemsize
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        skip = -raw.ctypes.data % _ALIGNMENT
        return raw[skip : skip + size].view(dtype).reshape(shape)

    return [aligned((rows, *column.shape[1:]), column.dtype) for column in columns]
