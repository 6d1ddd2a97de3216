"""Sum a compiled kernel over blocks of rows, on all cores."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._data.columns import Column
from mlefit._data.threads import cores, in_parallel
from mlefit._runtime import Array, Floats

Kernel: TypeAlias = Callable[[Sequence[Array], int], Array]
"""Takes the columns of one block and the number of real rows in it."""

_ALIGNMENT = 64  # bytes; JAX copies any host buffer that is not aligned so
_WORTH_A_THREAD = 4096  # rows


class Blocking(NamedTuple):
    """Buffers hold ``block`` rows, and a kernel reads them ``tile`` rows at a time."""

    tile: int
    block: int


class Blocks:
    """Columns of equal length, cut into blocks of one fixed shape, so a new n compiles nothing."""

    def __init__(self, columns: Sequence[Column], length: int, blocking: Blocking) -> None:
        self.columns, self.length, self.blocking = columns, length, blocking
        per_core = max(-(-length // cores()), _WORTH_A_THREAD)
        step = min(blocking.block, _round_up(per_core, blocking.tile))
        self._spans = [range(length)[start : start + step] for start in range(0, length, step)]
        self._scratch = threading.local()

    def take(self, rows: NDArray[np.intp]) -> Blocks:
        return Blocks([column.take(rows) for column in self.columns], len(rows), self.blocking)

    def sum(self, kernel: Kernel) -> Floats:
        """Add the kernel's results in row order, so that thread timing cannot change the sum."""
        results = self._results(kernel)
        return np.asarray(sum(results, next(results)))

    def each(self, kernel: Kernel) -> Iterator[Floats]:
        """The results of a kernel that gives one line a row, without those of the padding."""
        for span, result in zip(self._spans, self._results(kernel), strict=True):
            yield np.asarray(result)[: len(span)]

    def _results(self, kernel: Kernel) -> Iterator[Array]:
        resident = self._resident
        if resident and (len(resident) == 1 or not on_cpu()):
            return (kernel(*block) for block in resident)

        def work(index: int) -> Floats:
            return np.asarray(kernel(*(resident[index] if resident else self._load(index))))

        return in_parallel(work, range(len(self._spans)))

    def whole(self) -> list[Array]:
        """All rows as one block, for a function that must be traced in one piece."""
        return self._stage(range(self.length), _round_up(self.length, self.blocking.tile))

    @cached_property
    def _resident(self) -> list[tuple[list[Array], int]]:
        """Blocks are copied once for an accelerator or if they are few, and else on each pass."""
        if on_cpu() and len(self._spans) > cores():
            return []
        return [(self._stage(span, self.blocking.block), len(span)) for span in self._spans]

    def _stage(self, span: range, size: int) -> list[Array]:
        return list(jax.device_put(self._fill(self._buffers(size), span)))

    def _load(self, index: int) -> tuple[list[Array], int]:
        if not hasattr(self._scratch, "buffers"):
            self._scratch.buffers = self._buffers(self.blocking.block)
        return self._fill(self._scratch.buffers, self._spans[index]), len(self._spans[index])

    def _buffers(self, size: int) -> list[NDArray[Any]]:
        return [_aligned((size, *column.shape[1:]), column.dtype) for column in self.columns]

    def _fill(self, buffers: list[NDArray[Any]], span: range) -> list[NDArray[Any]]:
        count = len(span)
        for buffer, column in zip(buffers, self.columns, strict=True):
            buffer[:count] = column.values[span.start : span.stop]
            # A weight of zero does not cancel NaN, so the last tile is padded with a real row.
            buffer[count : _round_up(count, self.blocking.tile)] = buffer[0]
        return buffers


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


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % _ALIGNMENT
    return raw[skip : skip + size].view(dtype).reshape(shape)
