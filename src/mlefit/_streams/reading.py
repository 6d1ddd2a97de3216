"""Passes over a stream. Every piece is checked, and every pass must give the rows of the first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlefit._data.blocks import Block
from mlefit._data.buffers import buffers
from mlefit._data.columns import Column, from_labels
from mlefit._data.dataset import Dataset
from mlefit._data.selection import Sampling, rows_kept
from mlefit._errors import InputError, listing, within
from mlefit._runtime import Indices
from mlefit._streams.stream import Stream

_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 2**17  # rows; a longer piece is cut, so that nothing made from it is large


class Chunk(NamedTuple):
    """Rows that take part: the columns that are read, and the weights and labels, by name."""

    arrays: dict[str, NDArray[Any]]
    origin: str
    positions: Indices
    """Where the rows are in their file or, without one, in the stream."""


class Reading:
    """The columns with these ``names``, out of a stream whose pieces are like ``example``."""

    def __init__(self, stream: Stream, sampling: Sampling) -> None:
        example, self._read = stream.open()
        self.example, self._sampling = Dataset.of(example), sampling
        self.names: list[str] = []
        self.dtypes: dict[str, np.dtype[Any]] = {}
        """The widest type in which each column has come."""
        self.checksums: dict[str, list[NDArray[np.uint64]]] | None = None
        """By file: one for each column, one for how the columns pair up, and one for row order."""
        self.is_reordered = False
        self.dropped = 0
        for name, value in sampling.given.items():
            if not (stream.in_memory or isinstance(value, str)):
                raise InputError(f"With a stream, {name} must be the name of a column.")
            self.example.source(name, value)

    def whole(self) -> dict[str, NDArray[Any]]:
        """The rows of a stream that is one piece in memory, without a copy if all are kept."""
        arrays, kept, _ = self._checked(self.example)
        return arrays if kept is None else {name: array[kept] for name, array in arrays.items()}

    def chunks(self) -> Iterator[Chunk]:
        """One pass. It ends in an error if it differs from the first."""
        labels = [value for value in self._sampling.given.values() if isinstance(value, str)]
        keys = [*(key for name, key in self.example.keys.items() if name in self.names), *labels]
        seen: dict[str, int] = defaultdict(int)
        checksums: dict[str, list[Any]] = {}
        self.dropped = 0
        for origin, piece in self._read(keys or None):
            with within(origin, seen[origin]):
                arrays, kept, length = self._checked(Dataset.of(piece))
            for start in range(0, length if kept is None else len(kept), _CHUNK):
                cut = slice(start, min(start + _CHUNK, length))
                rows = np.arange(cut.start, cut.stop) if kept is None else kept[cut]
                own = {name: a[cut if kept is None else rows] for name, a in arrays.items()}
                checksums[origin] = list(
                    map(
                        np.add,
                        _checksums(own, self.names, seen[origin] + rows),
                        checksums.get(origin, repeat(0)),
                    )
                )
                yield Chunk(own, origin, seen[origin] + rows)
            seen[origin] += length
        self._compare(checksums)

    def _checked(self, piece: Dataset) -> tuple[dict[str, NDArray[Any]], Indices | None, int]:
        """A piece's arrays, the rows to keep if not all, and how many it has."""
        if all(column.shape[:1] in ((), (0,)) for column in piece.columns) and (
            piece.columns or not piece.unreadable
        ):
            if not piece.columns or any(column.shape for column in piece.columns):
                return {}, None, 0
            raise InputError("Each block of a stream must hold rows, and not single numbers.")
        if piece.constants != self.example.constants:
            raise InputError("The plain values in the data differ from block to block.")
        columns = [column for column in map(self._finder(piece), self.names) if column.shape]
        lengths = {column.shape[0] for column in columns}
        if len(lengths) != 1:
            sizes = listing([f"{column.name} has {column.shape[0]:,}" for column in columns])
            raise InputError(
                f"In a stream or a shard, every array must have one entry for each row, but "
                f"{sizes}. Hold arrays that all rows share in a closure."
            )
        (length,), missing, options = lengths, self._sampling.missing, self._sampling.read(piece)
        kept, dropped = rows_kept(columns, options, length, missing)
        self.dropped += dropped
        for column in columns:
            gapped = missing == "keep" and column.missing() is not None
            dtype = np.dtype(float) if gapped else column.dtype
            self.dtypes[column.name] = np.result_type(dtype, self.dtypes.get(column.name, dtype))
        arrays = {c.name: c.values for c in columns} | {k: c.values for k, c in options.items()}
        if "cluster" in options:
            arrays["cluster"] = _labels(piece.source("cluster", self._sampling.cluster))
        return arrays, kept, length

    def _finder(self, piece: Dataset) -> Callable[[str], Column]:
        found, first = ({c.name: c for c in each.columns} for each in (piece, self.example))

        def find(name: str) -> Column:
            column, like = found.get(name), first[name]
            if column is None:
                unreadable = piece.unreadable.get(self.example.keys.get(name))
                raise unreadable or InputError(f"{name} is in the first block, but not in this.")
            if (len(column.shape), column.shape[1:]) != (len(like.shape), like.shape[1:]):
                raise InputError(
                    f"{name} has shape {column.shape} here, and {like.shape} at first."
                )
            if not (like.shape or np.array_equal(column.values, like.values)):
                raise InputError(f"{name} is a single number that differs from block to block.")
            return column

        return find

    def _compare(self, checksums: dict[str, list[Any]]) -> None:
        first = self.checksums = checksums if self.checksums is None else self.checksums
        for origin in first | checksums:
            then, now = first.get(origin, []), checksums.get(origin, [])
            if len(then) == len(now) and all(map(np.array_equal, then[:-1], now)):
                self.is_reordered |= not np.array_equal(then[-1], now[-1])
                continue
            if origin:
                raise InputError(f"{origin} has changed between two passes over the data.")
            raise InputError(
                f"The stream has changed between two passes{', and is now empty' * (not now)}. Its "
                "function must yield the same rows afresh each time it is called: it cannot return "
                "an iterator that is used up, or draw random numbers without a seed."
            )


def reblocked(
    chunks: Iterable[Mapping[str, NDArray[Any]]], columns: Sequence[Column], rows: int
) -> Iterator[Block]:
    """Copy chunks of any lengths into new buffers of one length. Their maker may reuse its own."""
    filling, count = buffers(columns, rows), 0
    for chunk in chunks:
        arrays = [chunk[column.name] for column in columns]
        while len(arrays[0]):
            if count == rows:
                yield filling, count
                filling, count = buffers(columns, rows), 0
            taken = min(rows - count, len(arrays[0]))
            for buffer, array in zip(filling, arrays, strict=True):
                buffer[count : count + taken] = array[:taken]
            arrays, count = [array[taken:] for array in arrays], count + taken
    yield filling, count


def _labels(given: Any) -> NDArray[Any]:
    """Labels as numbers or text, which mean the same in every piece as codes do not."""
    codes, names = from_labels("cluster", given)
    if names is None:
        return codes.values
    plain = np.array([x if isinstance(x, int | float) else str(x) for x in names] or [0])
    return np.asarray(plain[np.nan_to_num(codes.values).astype(int)])


def _checksums(
    arrays: Mapping[str, NDArray[Any]], data: Sequence[str], positions: Indices
) -> list[NDArray[np.uint64]]:
    """Sums that wrap around, so that blocks do not matter. Only the last feels the row order."""
    sums, rows = [], np.zeros(len(positions), np.uint64)
    for name, array in arrays.items():
        mixed = _scrambled(array)
        sums.append(mixed.sum(axis=0))
        if name in data:
            rows += mixed[:, 0] if mixed.shape[1] == 1 else mixed.sum(axis=1)
        else:  # weights and labels come last
            sums.append(rows @ mixed)
    return [
        *sums,
        np.array([rows @ rows, len(rows)], np.uint64),
        rows[None] @ positions.view(np.uint64),
    ]


def _scrambled(array: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each entry, with one line a row."""
    if array.dtype.kind == "U":
        codes = np.ascontiguousarray(array).view(np.uint32).reshape(len(array), -1)
        array = (codes @ _ODD ** np.arange(codes.shape[1], dtype=np.uint64)) >> np.uint64(11)
    bits = array.astype(np.float64).view(np.uint64).reshape(len(array), -1)
    bits ^= bits >> np.uint64(32)
    bits *= _ODD
    bits ^= bits >> np.uint64(29)
    return bits
