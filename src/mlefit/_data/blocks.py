"""Sum a compiled kernel over blocks of rows, on all cores or devices."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._data import devices
from mlefit._data.columns import Column
from mlefit._data.threads import cores
from mlefit._runtime import Array, Floats, Indices

Kernel: TypeAlias = Callable[[Sequence[Array], int], Array]
"""Takes the columns of one block and the number of real rows in it."""
Block: TypeAlias = tuple[list[Array], int]

_ALIGNMENT = 64  # bytes; JAX copies any host buffer that is not aligned so
_WORTH_A_THREAD = 4096  # rows
_SHORTEST = 2**14  # rows in an accelerator's block; fewer are no quicker


class Blocking(NamedTuple):
    """Each device gets ``block`` rows, and a kernel reads them ``tile`` rows at a time."""

    tile: int
    block: int

    def rows(self, length: int) -> int:
        """The rows of one launch. An accelerator computes them all, so few rows get fewer."""
        needed = max(1 << (length // devices.count()).bit_length(), _SHORTEST)
        return devices.count() * (self.block if devices.on_cpu() else min(self.block, needed))

    def padded(self, block: Block) -> Block:
        """A weight of zero does not cancel NaN, so the last tile is filled with a real row."""
        buffers, count = block
        for buffer in buffers:
            buffer[count : round_up(count, self.tile)] = buffer[0]
        return block


class Blocks:
    """Columns of equal length, cut into blocks of one fixed shape, so a new n compiles nothing."""

    def __init__(self, columns: Sequence[Column], length: int, blocking: Blocking) -> None:
        self.columns, self.length, self.blocking = columns, length, blocking
        self._rows = step = blocking.rows(length)
        if devices.uses_threads():
            step = min(step, round_up(max(-(-length // cores()), _WORTH_A_THREAD), blocking.tile))
        self._spans = [range(length)[start : start + step] for start in range(0, length, step)]
        self._scratch = threading.local()

    def take(self, rows: Indices) -> Blocks:
        return Blocks([column.take(rows) for column in self.columns], len(rows), self.blocking)

    def sum(self, kernel: Kernel) -> Floats:
        if not self.length:  # a process may have no rows, and still needs zeros of the right shape
            return np.zeros(kernel(buffers(self.columns, self._rows), 0).shape)
        return _add(self._results(kernel))

    def each(self, kernel: Kernel) -> Iterator[Floats]:
        """The results of a kernel that gives one line a row, without those of the padding."""
        for span, result in zip(self._spans, self._results(kernel), strict=True):
            yield result[: len(span)]

    def whole(self) -> list[Array]:
        """All rows as one block, for a function that must be traced in one piece."""
        rows = buffers(self.columns, round_up(self.length, self.blocking.tile))
        return list(jax.device_put(self._fill(rows, range(self.length))[0]))

    def _results(self, kernel: Kernel) -> Iterator[Floats]:
        resident = self._resident

        def launch(index: int) -> Array:
            return kernel(*(resident[index] if index < len(resident) else self._load(index)))

        if len(self._spans) == 1:
            return iter([np.asarray(launch(0))])
        return devices.run_all(launch, range(len(self._spans)))

    @cached_property
    def _resident(self) -> list[Block]:
        """The blocks that are copied only once: a few on a CPU, and else as many as fit."""
        if devices.on_cpu():
            most = cores() * (len(self._spans) <= cores())
        else:
            row = sum(prod(column.shape[1:]) * column.dtype.itemsize for column in self.columns)
            most = devices.room() // max(row * self._rows, 1)
        return [self._stage(span) for span in self._spans[:most]]

    def _load(self, index: int) -> Block:
        if not devices.uses_threads():
            return self._stage(self._spans[index])
        if not hasattr(self._scratch, "buffers"):
            self._scratch.buffers = buffers(self.columns, self._rows)
        return self._fill(self._scratch.buffers, self._spans[index])

    def _stage(self, span: range) -> Block:
        def cut(column: Column) -> Array:
            if column.on_device is not None:
                return _cut(column.on_device, span.start, self._rows, column.dtype)
            (buffer,) = buffers([column], self._rows)
            buffer[: len(span)] = column.values[span.start : span.stop]
            return self.blocking.padded(([buffer], len(span)))[0][0]

        return devices.place(list(map(cut, self.columns))), len(span)

    def _fill(self, empty: list[NDArray[Any]], span: range) -> Block:
        for buffer, column in zip(empty, self.columns, strict=True):
            buffer[: len(span)] = column.values[span.start : span.stop]
        return self.blocking.padded((empty, len(span)))


class Streamed:
    """Rows that are read again for each sum. ``read(rows)`` gives them in new buffers that long."""

    def __init__(
        self, read: Callable[[int], Iterable[Block]], length: int, blocking: Blocking
    ) -> None:
        self._read, self.length, self._blocking = read, length, blocking

    def sum(self, kernel: Kernel) -> Floats:
        def launch(block: Block) -> Array:
            return kernel(devices.place(self._blocking.padded(block)[0]), block[1])

        return _add(devices.run_all(launch, self._read(self._blocking.rows(self.length))))


class Whole:
    """Columns as a single block, for a function whose rows depend on each other."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._arrays = list(jax.device_put([column.widened() for column in columns]))

    def sum(self, kernel: Kernel) -> Floats:
        return np.asarray(kernel(self._arrays, 0))

    def each(self, kernel: Kernel) -> Iterator[Floats]:
        yield self.sum(kernel)

    def whole(self) -> list[Array]:
        return self._arrays


def buffers(columns: Iterable[Column], rows: int) -> list[NDArray[Any]]:
    """Empty arrays for so many rows of each column, which JAX takes without a copy."""

    def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = prod(shape) * dtype.itemsize
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        skip = -raw.ctypes.data % _ALIGNMENT
        return raw[skip : skip + size].view(dtype).reshape(shape)

    return [aligned((rows, *column.shape[1:]), column.dtype) for column in columns]


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _add(results: Iterator[Floats]) -> Floats:
    """Add in row order, so that timing cannot change the sum."""
    return np.asarray(sum(results, next(results)))


@jax.jit(static_argnums=(2, 3))
def _cut(array: Array, first: int, rows: int, dtype: np.dtype[Any]) -> Array:
    """A block of an array that is on a device already. The last row serves as padding."""
    return array.take(first + jax.numpy.arange(rows), 0, mode="clip").astype(dtype)
