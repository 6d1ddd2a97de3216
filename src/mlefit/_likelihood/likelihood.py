"""The user's function joined with its data: a sum of kernels over blocks."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlefit._data.blocks import Blocks, Whole
from mlefit._data.columns import Column, from_array
from mlefit._data.dataset import Dataset
from mlefit._errors import name_rows
from mlefit._likelihood import slips
from mlefit._likelihood.kernels import compiled, derivatives
from mlefit._likelihood.program import Program
from mlefit._likelihood.rows import independent_rows, row_axis
from mlefit._likelihood.selection import Missing, select_rows
from mlefit._likelihood.tiles import RowsNotProven
from mlefit._likelihood.tracing import LogLikelihood, trace
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Floats, Mask

_SMALL_WORK = 2**19  # numbers; below it, a Hessian costs less than compiling a lighter kernel


class Likelihood:
    """A checked model. Independent rows run in blocks; anything else runs on the whole data."""

    def __init__(
        self,
        loglik: LogLikelihood,
        space: Space,
        data: Any,
        freq_weights: Any = None,
        missing: Missing = "raise",
    ) -> None:
        self.space = space
        self.trace, self._weights, self._positions, self.dropped = select_rows(
            partial(trace, loglik, space), space, Dataset.of(data), freq_weights, missing
        )
        self._scale = 1.0
        slips.refuse_square_result(self.trace)
        graph, n = self.trace.graph, self.trace.length
        self._plan(n if n and independent_rows(graph, n, self.trace.parameters) else None)
        has_indices = slips.indexing_nodes(graph, [*self.trace.columns, *self.trace.captured])
        if has_indices and self.sum(slips.count_bad_indices, space.start):
            raise slips.explain_bad_index(self.trace, space.start, self._positions)

    @property
    def nobs(self) -> float | None:
        """How many values the function returns, counting weights. None for a total."""
        if self._weights is not None:
            return float(self._weights.values.sum(dtype=np.float64))
        shapes = map(self.trace.graph.shape, self.trace.graph.outputs)
        return sum(shape[0] for shape in shapes if shape) or None

    @property
    def rows(self) -> int | None:
        """How many rows there are to choose from, if they are independent."""
        return self._source.length if isinstance(self._source, Blocks) else None

    @property
    def is_small(self) -> bool:
        program = self._program
        work = (self.rows or 1) * max(program.width * program.directions, program.size**2 // 16)
        return work <= _SMALL_WORK

    def sum(self, kernel: Callable[..., Array], u: Floats, *options: Any) -> Floats:
        """Add ``kernel(program, *options, u, constants, columns, count)`` over the blocks."""
        try:
            on_block = partial(compiled(kernel, self._program, *options), u, self._constants)
            return self._scale * self._source.sum(on_block)
        except RowsNotProven:
            compiled.cache_clear()
            self._plan(None)
            return self.sum(kernel, u, *options)

    def derivatives(self, u: Floats, order: int, guarded: bool) -> tuple[float, Floats, Floats]:
        """The value, gradient and Hessian. Those above ``order`` are empty."""
        flat, size = self.sum(derivatives, u, order, guarded), len(u)
        hessian = flat[1 + size :].reshape((size * (order == 2),) * 2)
        return float(flat[0]), flat[1 : 1 + size], (hessian + hessian.T) / 2

    def as_function(self, guarded: bool) -> tuple[Callable[..., Array], Any]:
        """``f(u, *arguments)``, the total as one traceable function, and those arguments."""
        arguments = self._constants, self._source.whole()
        kernel = partial(derivatives, self._program, 0, guarded, count=self.rows or 1)
        return (lambda u, *arguments: kernel(u, *arguments)[0]), arguments

    def on_rows(self, rows: NDArray[np.intp]) -> Likelihood:
        """An estimate of this likelihood from some of its independent rows."""
        assert isinstance(self._source, Blocks)
        part = copy(self)
        part._source = self._source.take(rows)
        part._scale = self._source.length / len(rows)
        return part

    def rows_not_finite(self, u: Floats) -> Mask:
        flags: Mask = slips.rows_not_finite(self.trace, u)
        return flags

    def name_rows(self, flags: Mask) -> str:
        return name_rows(flags, self._positions)

    def _plan(self, n: int | None) -> None:
        trace, weights = self.trace, [] if self._weights is None else [self._weights]
        self._program = program = Program(trace, n, self.space.size, bool(weights))
        shared = {v: c.widened() for v, c in trace.columns.items() if v not in program.columns}
        self._constants = program.pack(shared | trace.captured)
        self._scale = 1.0
        self._source: Blocks | Whole
        if n is None:
            self._source = Whole(weights)
        else:
            columns = [self._rows_first(value, n) for value in program.columns]
            self._source = Blocks(columns + weights, n, program.blocking)

    def _rows_first(self, value: int, n: int) -> Column:
        graph, column = self.trace.graph, self.trace.columns.get(value)
        array = np.asarray(self.trace.captured[value]) if column is None else column.values
        moved = from_array("", np.moveaxis(array, row_axis(graph, value, n) or 0, 0))
        return Column("", moved.shape, graph.avals[value].dtype, moved.read)
