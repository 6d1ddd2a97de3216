"""One traced function joined with its data: a sum of kernels over blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from mlefit._data import devices
from mlefit._data.blocks import Blocks, Streamed, Whole
from mlefit._data.columns import Column, from_array
from mlefit._graph.rows import independent_rows, row_axis
from mlefit._graph.tiles import RowsNotProven
from mlefit._graph.tracing import Trace
from mlefit._kernels import slips
from mlefit._kernels.derivatives import derivatives
from mlefit._kernels.launch import ahead, compiled
from mlefit._kernels.program import Program
from mlefit._runtime import Array, Floats, Indices, Mask


class Term:
    """Independent rows run in blocks. Anything else runs on the whole data.

    ``units`` says which of the likelihood's units its rows are, where they are not all in order.
    """

    def __init__(
        self, trace: Trace, size: int, weights: Floats | None = None, units: Indices | None = None
    ) -> None:
        self.trace, self.weights, self.units, self._size = trace, weights, units, size
        n = trace.length
        self._plan(n if n and independent_rows(trace.graph, n, trace.parameters) else None)

    @property
    def rows(self) -> int | None:
        """How many rows there are to choose from, if they are independent."""
        return None if isinstance(self.source, Whole) else self.source.length

    def work(self, rows: int) -> int:
        """Roughly, how many numbers a Hessian takes."""
        program = self.program
        return rows * max(program.width * program.directions, program.size**2 // 16)

    def sum(self, kernel: Callable[..., Array], u: Floats, *options: Any) -> Floats:
        """Add ``kernel(program, *options, u, constants, columns, count)`` over the blocks."""
        try:
            return self._scale * self.source.sum(self._bind(kernel, False, u, options))
        except RowsNotProven:
            compiled.cache_clear()
            self._plan(None)
            return self.sum(kernel, u, *options)

    def prepare(self, kernel: Callable[..., Array], options: tuple[Any, ...]) -> None:
        """Start to compile a kernel. Any failure is left for its first use to meet."""
        if isinstance(self.source, Blocks) and devices.uses_threads():
            empty = Blocks(self.source.columns, 0, self.source.blocking)
            ahead(
                compiled(kernel, self.program, False, *options),
                partial(empty.sum, self._bind(kernel, False, np.ones(self._size), options)),
            )

    def each(
        self, kernel: Callable[..., Array], u: Any, *options: Any
    ) -> Iterator[tuple[Indices, Floats]]:
        """A kernel's results for each row, block by block, with the units that they belong to."""
        assert not isinstance(self.source, Streamed)
        first = 0
        for result in self.source.each(self._bind(kernel, True, u, options)):
            rows = np.arange(first, first := first + len(result))
            yield rows if self.units is None else self.units[rows], result

    def as_function(self, guarded: bool) -> tuple[Callable[..., Array], Any]:
        """``f(u, *arguments)``, the total as one traceable function, and those arguments."""
        assert not isinstance(self.source, Streamed)
        kernel = partial(derivatives, self.program, 0, guarded, count=self.rows or 1)
        return (lambda u, *arguments: kernel(u, *arguments)[0]), (
            self.constants,
            self.source.whole(),
        )

    def on_rows(self, rows: Indices) -> Term:
        """An estimate of this term from some of its independent rows."""
        assert isinstance(self.source, Blocks)
        return self.over(self.source.take(rows), self.source.length / len(rows))

    def over(self, source: Blocks | Streamed, scale: float = 1.0) -> Self:
        """This function on other rows, with its sums scaled."""
        other = copy(self)
        other.source, other._scale = source, scale
        return other

    def reweighted(self, weights: Floats) -> Term:
        """This term with other weights for the likelihood's units."""
        own = weights if self.units is None else weights[self.units]
        return Term(self.trace, self._size, own, self.units)

    def has_bad_indices(self, u: Floats) -> bool:
        has_indices = slips.indexing_nodes(self.trace.graph, self.program.given)
        return bool(has_indices and self.sum(slips.count_bad_indices, u))

    def not_finite(self, u: Floats) -> Mask:
        """Flags for the rows whose log-likelihood is NaN or infinite."""
        n = 0 if self.program.n else self.trace.length or 0
        return np.concatenate([flags for _, flags in self.each(slips.not_finite, u, n)]).astype(
            bool
        )

    def _bind(self, kernel: Callable[..., Array], per_row: bool, u: Any, options: Any) -> Any:
        return partial(compiled(kernel, self.program, per_row, *options), u, self.constants)

    def _plan(self, n: int | None) -> None:
        trace, weights = self.trace, [] if self.weights is None else [from_array("", self.weights)]
        self.program = program = Program(trace, n, self._size, bool(weights))
        shared = {v: c.widened() for v, c in trace.columns.items() if v not in program.columns}
        self.constants, self._scale = program.pack(shared | trace.captured), 1.0
        self.source: Blocks | Streamed | Whole
        if n is None:
            self.source = Whole(weights)
        else:
            columns = [self._rows_first(value, n) for value in program.columns]
            self.source = Blocks(columns + weights, n, program.blocking)

    def _rows_first(self, value: int, n: int) -> Column:
        graph, column = self.trace.graph, self.trace.columns.get(value)
        axis, dtype = row_axis(graph, value, n) or 0, graph.avals[value].dtype
        if column is not None and not axis:
            return replace(column, dtype=dtype, read=lambda: column.values)
        array = np.asarray(self.trace.captured[value]) if column is None else column.values
        moved = np.moveaxis(array, axis, 0)
        return Column("", moved.shape, dtype, lambda: moved)


def spread_over(length: int, size: int, rng: np.random.Generator) -> Indices:
    """One random row from each of ``size`` stretches, since data is often sorted."""
    edges = np.arange(size + 1) * length // max(size, 1)
    return rng.integers(edges[:-1], edges[1:])
