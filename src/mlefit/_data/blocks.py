"""Sum a compiled kernel over blocks of rows, on all cores or devices."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._data import devices
from mlefit._data.buffers import Window, buffers, window
from mlefit._data.columns import Column
from mlefit._data.threads import cores
from mlefit._runtime import Array, Floats, Indices

Kernel: TypeAlias = Callable[[Sequence[Array], int], Array]
"""Takes the columns of one block and the number of real rows in it."""
Block: TypeAlias = tuple[list[Array], int]

_WORTH_A_THREAD = 4096  # rows
_SHORT = 2**14  # rows; a block with fewer is no quicker


class Blocking(NamedTuple):
    """Each device gets ``block`` rows, and a kernel reads them ``tile`` rows at a time."""

    tile: int
    block: int

    def rows(self, length: int) -> int:
        """The rows of one launch. An accelerator computes them all, so few rows get fewer."""
        needed = max(1 << (length // devices.count()).bit_length(), _SHORT)
        return devices.count() * (self.block if devices.on_cpu() else min(self.block, needed))

    def pad(self, buffer: NDArray[Any], count: int) -> NDArray[Any]:
        """A weight of zero does not cancel NaN, so the last tile is filled with a real row."""
        buffer[count : round_up(count, self.tile)] = buffer[0]
        return buffer


class Blocks:
    """Columns of equal length, cut into blocks of one fixed shape, so a new n compiles nothing."""

    def __init__(self, columns: Sequence[Column], length: int, blocking: Blocking) -> None:
        self.columns, self.length, self.blocking = columns, length, blocking
        self._rows = blocking.rows(length)
        self._spans = [range(*ends) for ends in pairwise(self._edges())]
        self._scratch = threading.local()

    def take(self, rows: Indices) -> Blocks:
        return Blocks([column.take(rows) for column in self.columns], len(rows), self.blocking)

    def sum(self, kernel: Kernel) -> Floats:
        if not self.length:  # a process may have no rows, and still needs zeros of the right shape
            return np.zeros(kernel(_placed(buffers(self.columns, self._rows)), 0).shape)
        return _add(self._results(kernel))

    def each(self, kernel: Kernel) -> Iterator[Floats]:
        """The results of a kernel that gives one line a row, without those of the padding."""
        source, tile = self, self.blocking.tile
        if devices.uses_threads():  # its result is as long as a block, however few rows are in it
            short = Blocking(tile, min(self.blocking.block, max(_SHORT, tile)))
            source = Blocks(self.columns, self.length, short)
        for span, result in zip(source._spans, source._results(kernel), strict=True):
            yield result[: len(span)]

    def whole(self) -> list[Array]:
        """All rows as one block, for a function that must be traced in one piece."""
        rows = buffers(self.columns, round_up(self.length, self.blocking.tile))
        everything = range(self.length)
        return [
            jax.device_put(self._fill(*pair, everything))
            for pair in zip(rows, self.columns, strict=True)
        ]

    def _edges(self) -> list[int]:
        """Threads get even shares. Windows need slack, and cannot reach an array's two ends."""
        (tile, block), length = self.blocking, self.length
        if not devices.uses_threads() or block < 4 * tile:
            return [*range(0, length, self._rows), length]
        first, last = (tile, (length // tile - 1) * tile) if length > 2 * block else (0, length)
        shares = cores() * max(-(-(last - first) // (cores() * (block - tile))), 1)
        step = round_up(max(-(-(last - first) // shares), _WORTH_A_THREAD), tile)
        return sorted({0, *range(first, last, min(step, block - tile)), last, length})

    def _results(self, kernel: Kernel) -> Iterator[Floats]:
        resident = self._resident

        def launch(index: int) -> Array:
            span = self._spans[index]
            return kernel(resident[index] if index < len(resident) else self._load(span), len(span))

        if len(self._spans) == 1:
            return iter([np.asarray(launch(0))])
        return devices.run_all(launch, range(len(self._spans)))

    @cached_property
    def _resident(self) -> list[list[Array]]:
        """The blocks that are copied only once: a few on a CPU, and else as many as fit."""
        if devices.on_cpu():
            most = cores() * (len(self._spans) <= cores())
        else:
            row = sum(prod(column.shape[1:]) * column.dtype.itemsize for column in self.columns)
            most = devices.room() // max(row * self._rows, 1)
        return [self._stage(span) for span in self._spans[:most]]

    def _load(self, span: range) -> list[Array]:
        if not devices.uses_threads():
            return self._stage(span)
        if not hasattr(self._scratch, "buffers"):
            self._scratch.buffers = buffers(self.columns, self._rows)
        needed = round_up(len(span), self.blocking.tile)
        return [
            window(column, span.start, needed, self._rows)
            or _placed([self._fill(buffer, column, span)])[0]
            for buffer, column in zip(self._scratch.buffers, self.columns, strict=True)
        ]

    def _stage(self, span: range) -> list[Array]:
        def cut(column: Column) -> Array:
            if column.on_device is not None:
                return _cut(column.on_device, span.start, self._rows, column.dtype)
            return self._fill(buffers([column], self._rows)[0], column, span)

        return _placed(list(map(cut, self.columns)))

    def _fill(self, buffer: NDArray[Any], column: Column, span: range) -> NDArray[Any]:
        buffer[: len(span)] = column.values[span.start : span.stop]
        return self.blocking.pad(buffer, len(span))


class Streamed:
    """Rows that are read again for each sum. ``read(rows)`` gives them in new buffers that long."""

    def __init__(
        self, read: Callable[[int], Iterable[Block]], length: int, blocking: Blocking
    ) -> None:
        self._read, self.length, self._blocking = read, length, blocking

    def sum(self, kernel: Kernel) -> Floats:
        def launch(block: Block) -> Array:
            arrays, count = block
            return kernel(_placed([self._blocking.pad(array, count) for array in arrays]), count)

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


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _placed(arrays: list[Array]) -> list[Array]:
    """Whole buffers in the form that kernels take."""
    if devices.uses_threads():
        return [Window(array.reshape(-1), 0) for array in arrays]
    return devices.place(arrays)


def _add(results: Iterator[Floats]) -> Floats:
    """Add in row order, so that timing cannot change the sum."""
    return np.asarray(sum(results, next(results)))


@jax.jit(static_argnums=(2, 3))
def _cut(array: Array, first: int, rows: int, dtype: np.dtype[Any]) -> Array:
    """A block of an array that is on a device already. The last row serves as padding."""
    return array.take(first + jax.numpy.arange(rows), 0, mode="clip").astype(dtype)
