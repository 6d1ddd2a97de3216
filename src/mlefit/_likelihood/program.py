"""How a traced likelihood runs on one block: which work is shared, and which is done per tile."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data.blocks import Blocking, on_cpu
from mlefit._likelihood.fingerprint import fingerprint, numbering
from mlefit._likelihood.graph import Apply, Node, Values
from mlefit._likelihood.guards import Guarded
from mlefit._likelihood.rows import row_axis, touches_rows
from mlefit._likelihood.tiles import Tile, weigh
from mlefit._likelihood.tracing import Trace
from mlefit._runtime import Array

Sums = TypeVar("Sums")

_TILE_ROWS = 512
_TILE_NUMBERS = 2**17  # in the largest array of a tile, so that it stays in a core's cache
_BLOCK_ROWS = 2**17
_BLOCK_NUMBERS = 2**19
_BLOCK_WORK = 2**20  # so that Ctrl-C never waits long for a block
_ACCELERATOR_FACTOR = 64  # a launch costs more there, and its arithmetic less


class Constants(NamedTuple):
    """The inputs that are the same for every block. Scalars travel as one array."""

    n: Array
    scalars: Array
    arrays: list[Array]


class Rows(NamedTuple):
    """One tile: its data, each row's weight (0 for padding), and its share of all n rows."""

    values: Values
    weights: Array
    share: Array
    first: Array = 0


class Predictor(NamedTuple):
    """A product ``design @ coefficients`` of data and parameters."""

    node: Node
    design: int
    coefficients: int
    contracted: int
    """The axis of the coefficients that meets the design's columns."""


class Program:
    """A graph with its inputs sorted by role. It holds no data, and equal programs share kernels.

    ``n`` is the length of the row axis if rows are proven independent. If it is None, the whole
    data is the only tile.
    """

    def __init__(self, trace: Trace, n: int | None, size: int, weighted: bool) -> None:
        graph, number = trace.graph, numbering(trace.graph)
        self.graph, self.n, self.size, self.weighted = graph, n, size, weighted
        self.layout = {
            value: (leaf.constraint.decode, leaf.coordinates.start, leaf.coordinates.stop)
            for value, leaf in trace.parameters.items()
            if value in number
        }
        self.given = given = sorted([*trace.columns, *trace.captured], key=number.__getitem__)
        self.columns = [value for value in given if n in graph.shape(value)]
        self.scalars = [
            v for v in given if not graph.shape(v) and graph.avals[v].dtype == "float64"
        ]
        self.arrays = [value for value in given if value not in self.columns + self.scalars]
        layout = tuple((number[value], *place) for value, place in self.layout.items())
        self.key: Hashable = fingerprint(graph, n), layout, size, weighted, n is None
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.key == other.key

    def pack(self, given: Values) -> Constants:
        scalars = np.array([given[value] for value in self.scalars], np.float64)
        packed = Constants(np.float64(self.n or 1), scalars, [given[v] for v in self.arrays])
        constants: Constants = jax.device_put(packed)
        return constants

    def bind(self, u: Array, constants: Constants) -> Values:
        """The graph's inputs, but for the rows."""
        given = dict(zip(self.arrays, constants.arrays, strict=True))
        given |= {value: constants.scalars[i] for i, value in enumerate(self.scalars)}
        for value, (decode, start, stop) in self.layout.items():
            given[value] = decode(u[start:stop], self.graph.shape(value))
        return given

    def share(self, u: Array, constants: Constants, guarded: bool) -> Values:
        """Do the work that reads no row, once for the whole block."""
        return self.graph.run(self.bind(u, constants), self._stages[0], self.apply(None, guarded))

    def sum_tiles(
        self,
        work: Callable[[Rows], Sums],
        zero: Sums,
        n: Array,
        columns: Sequence[Array],
        count: Array,
    ) -> Sums:
        """Add ``work`` over the tiles that hold the first ``count`` rows of a block."""

        def add(sums: Sums, rows: Rows) -> Sums:
            added: Sums = jax.tree.map(jnp.add, sums, work(rows))
            return added

        return self.fold_tiles(add, zero, n, columns, count)

    def fold_tiles(
        self,
        step: Callable[[Sums, Rows], Sums],
        state: Sums,
        n: Array,
        columns: Sequence[Array],
        count: Array,
    ) -> Sums:
        if self.n is None:
            return step(state, Rows({}, columns[0] if self.weighted else None, 1.0))
        axes = [self.graph.shape(value).index(self.n) for value in self.columns]
        size = min([self.blocking.tile, *(len(column) for column in columns)])

        def on_tile(index: Array, state: Sums) -> Sums:
            first = index * size
            parts = [jax.lax.dynamic_slice_in_dim(column, first, size) for column in columns]
            weights = jnp.where(first + jnp.arange(size) < count, 1.0, 0.0)
            if self.weighted:
                weights *= parts.pop()
            data = zip(self.columns, parts, axes, strict=True)
            values = {value: jnp.moveaxis(part, 0, axis) for value, part, axis in data}
            return step(state, Rows(values, weights, jnp.minimum(count - first, size) / n, first))

        if columns and len(columns[0]) == size:
            return on_tile(0, state)
        folded: Sums = jax.lax.fori_loop(0, -(-count // size), on_tile, state)
        return folded

    def apply(self, rows: Rows | None, guarded: bool) -> Apply:
        """The way to run a node on a tile.

        A sum over rows becomes n times the tile's mean, and `total` takes the tile's share of the
        result. As the result is affine in such sums, the tiles add up to it exactly.
        """
        apply: Apply = Node.bind
        if rows is not None and self.n is not None:
            apply = Tile(self.graph, self.n, len(rows.weights), rows.weights / rows.share)
        return Guarded(self.graph, self.varying, apply) if guarded else apply

    def total(self, values: Values, rows: Rows) -> Array:
        """The tile's part of the log-likelihood."""

        def part(output: int) -> Array:
            axis = row_axis(self.graph, output, self.n) if self.n else 0 if self.weighted else None
            if axis is None:
                return rows.share * values[output].sum()
            return weigh(values[output], rows.weights, axis).sum()

        return sum(map(part, self.graph.outputs))

    @cached_property
    def varying(self) -> set[int]:
        """The values that depend on the parameters."""
        return self.graph.downstream(self.layout)

    @cached_property
    def _stages(self) -> tuple[list[Node], list[Node]]:
        """The nodes that are shared by all rows, and the others."""
        if self.n is None:
            return [], self.graph.nodes
        touching = [node for node in self.graph.nodes if touches_rows(self.graph, node, self.n)]
        later = self.graph.downstream(value for node in touching for value in node.outputs)
        shared = [node for node in self.graph.nodes if later.isdisjoint(node.outputs)]
        return shared, [node for node in self.graph.nodes if not later.isdisjoint(node.outputs)]

    @cached_property
    def data_nodes(self) -> list[Node]:
        return [node for node in self._stages[1] if self.varying.isdisjoint(node.outputs)]

    @cached_property
    def predictors(self) -> list[Predictor]:
        found = (self._as_predictor(node) for node in self._stages[1] if node.name == "dot_general")
        return [predictor for predictor in found if predictor]

    @cached_property
    def row_nodes(self) -> list[Node]:
        """What remains after the shared work, the work on data alone, and the predictors."""
        done = {predictor.node.outputs for predictor in self.predictors}
        varying = (node for node in self._stages[1] if not self.varying.isdisjoint(node.outputs))
        return [node for node in varying if node.outputs not in done]

    @cached_property
    def direct(self) -> list[int]:
        """The shared values through which parameters reach the rows, predictors apart."""
        read = [value for node in self.row_nodes for value in node.inputs] + self.graph.outputs
        made = {value for node in self._stages[1] for value in node.outputs}
        moving = self.graph.downstream(self.layout, stop_at="stop_gradient")
        shared = (v for v in dict.fromkeys(read) if v in moving and v not in made)
        return [value for value in shared if self.graph.is_float(value)]

    @cached_property
    def directions(self) -> int:
        """How many directional derivatives of the gradient make the Hessian."""
        outputs = sum(self.numbers(predictor.node.outputs[0]) for predictor in self.predictors)
        return outputs + min(self.size, sum(map(self.numbers, self.direct)))

    @cached_property
    def width(self) -> int:
        """The most numbers that an array holds per row or, without a row axis, in all."""
        made = [value for node in self.row_nodes for value in node.outputs]
        return max(map(self.numbers, made + ([] if self.n else self.direct)), default=1) or 1

    @cached_property
    def blocking(self) -> Blocking:
        factor = 1 if on_cpu() else _ACCELERATOR_FACTOR
        work = self.width * max(self.directions, 1)
        tile = min(_TILE_ROWS, _TILE_NUMBERS // work)
        # Each tile adds, and each block transforms, a matrix as large as the Hessian.
        tile = _power_of_two(max(tile * factor, min(self.size, 8 * _TILE_ROWS), 16))
        per_row = sum(map(self.numbers, self.columns)) or 1
        block = min(_BLOCK_ROWS, _BLOCK_NUMBERS // per_row, _BLOCK_WORK // work)
        block = max(factor * block, 8 * self.size, tile)
        return Blocking(tile, _power_of_two(block))

    def numbers(self, value: int) -> int:
        """The size of a value, not counting its row axis."""
        return prod(length for length in self.graph.shape(value) if length != self.n)

    def _as_predictor(self, node: Node) -> Predictor | None:
        contracted, batch = node.params["dimension_numbers"]
        for side in (0, 1):
            design, coefficients = node.inputs[side], node.inputs[1 - side]
            data, other = self.graph.shape(design), self.graph.shape(coefficients)
            is_matrix = len(data) == 2 and self.n in data and 0 not in data
            is_design = is_matrix and design not in self.varying
            is_shared = len(other) <= 2 and self.n not in other and coefficients in self.varying
            if is_design and is_shared and len(contracted[0]) == 1 and not batch[0]:
                return Predictor(node, design, coefficients, contracted[1 - side][0])
        return None


def _power_of_two(at_most: int) -> int:
    return 1 << (at_most.bit_length() - 1)
