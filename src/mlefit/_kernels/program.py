"""How a traced likelihood runs on one block: which work is shared, and which is done per tile."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data import devices
from mlefit._data.blocks import Blocking
from mlefit._data.buffers import Window
from mlefit._graph.fingerprint import fingerprint, numbering
from mlefit._graph.graph import Apply, Node, Values
from mlefit._graph.guards import Guarded
from mlefit._graph.rows import row_axis, touches_rows
from mlefit._graph.shortcuts import with_shortcuts
from mlefit._graph.tiles import Tile, weigh
from mlefit._graph.tracing import Trace
from mlefit._runtime import Array

Sums = TypeVar("Sums")

_FEW_NUMBERS = 2**11
_FEW_COORDINATES = 8
_ON_SINGLE_NUMBERS = {"broadcast_in_dim", "custom_jvp_call", "reduce_sum"}
_TILE_ROWS = 512
_TILE_NUMBERS = 2**17  # in the largest array of a tile, so that it stays in a core's cache
_BLOCK_ROWS = 2**17
_BLOCK_NUMBERS = 2**22
_BLOCK_WORK = 2**22  # so that Ctrl-C never waits long for a block
_ACCELERATOR_NUMBERS = 2**26  # in one array: enough to hide the cost of a launch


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
        self.data = [value for value in given if value in trace.columns]
        roles = tuple(value in trace.columns for value in given)
        layout = tuple((number[value], *place) for value, place in self.layout.items())
        self.key: Hashable = fingerprint(graph, n), layout, roles, size, weighted, n is None
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.key == other.key

    def pack(self, given: Values) -> Constants:
        scalars = np.array([given[value] for value in self.scalars], np.float64)
        packed = Constants(np.float64(self.n or 1), scalars, [given[v] for v in self.arrays])
        # On a CPU, each call takes a few small arrays quicker than device_put does once.
        small = devices.on_cpu() and sum(map(np.size, packed.arrays)) <= _FEW_NUMBERS
        constants: Constants = jax.tree.map(np.array, packed) if small else jax.device_put(packed)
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

        return self._fold_tiles(add, zero, n, columns, count)

    def map_tiles(
        self, work: Callable[[Rows], Array], n: Array, columns: Sequence[Array], count: Array
    ) -> Array:
        """Join the results of ``work``, which has one line for each row of a tile."""
        if self.n is None:
            return self._fold_tiles(lambda _, rows: work(rows), None, n, columns, count)
        work = jax.jit(work)  # so that its shape costs no second trace

        def write(block: Array, rows: Rows) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(block, work(rows), rows.first, 0)

        line = jax.eval_shape(lambda: work(self._tile(0 * count, n, columns, count)))
        empty = jnp.zeros((self.block_rows(columns), *line.shape[1:]), line.dtype)
        return self._fold_tiles(write, empty, n, columns, count)

    def block_rows(self, columns: Sequence[Array]) -> int:
        for column, shape in zip(columns, self._row_shapes, strict=False):
            if not isinstance(column, Window):
                return len(column)
            if prod(shape):
                return len(column.flat) // prod(shape)
        return self.blocking.block

    def _fold_tiles(
        self,
        step: Callable[[Sums, Rows], Sums],
        state: Sums,
        n: Array,
        columns: Sequence[Array],
        count: Array,
    ) -> Sums:
        if self.n is None:
            return step(state, Rows({}, columns[0] if self.weighted else None, 1.0))
        if self.block_rows(columns) <= self.blocking.tile:
            return step(state, self._tile(0 * count, n, columns, count))

        def on_tile(index: Array, state: Sums) -> Sums:
            return step(state, self._tile(index, n, columns, count))

        folded: Sums = jax.lax.fori_loop(0, -(-count // self.blocking.tile), on_tile, state)
        return folded

    def _tile(self, index: Array, n: Array, columns: Sequence[Array], count: Array) -> Rows:
        size = min(self.blocking.tile, self.block_rows(columns))
        first = index * size

        def cut(column: Array, shape: tuple[int, ...]) -> Array:
            if isinstance(column, Window):
                start, length = column.skip + first * prod(shape), size * prod(shape)
                return _slice(column.flat, start, length).reshape(size, *shape)
            return column if len(column) == size else _slice(column, first, size)

        parts = list(map(cut, columns, self._row_shapes))
        weights = jnp.where(first + jnp.arange(size) < count, 1.0, 0.0)
        if self.weighted:
            weights *= parts.pop()
        values = {
            value: jnp.moveaxis(part, 0, self.graph.shape(value).index(self.n))
            for value, part in zip(self.columns, parts, strict=True)
        }
        return Rows(values, weights, jnp.minimum(count - first, size) / n, first)

    def apply(self, rows: Rows | None, guarded: bool) -> Apply:
        """The way to run a node on a tile.

        A sum over rows becomes n times the tile's mean, and `total` takes the tile's share of the
        result. As the result is affine in such sums, the tiles add up to it exactly.
        """
        apply: Apply = Node.bind if guarded else with_shortcuts
        if rows is not None and self.n is not None:
            apply = Tile(self.graph, self.n, len(rows.weights), rows.weights / rows.share, apply)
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
    def _row_shapes(self) -> list[tuple[int, ...]]:
        """The shape of one row of each column, and then of the weights."""
        shapes = map(self.graph.shape, self.columns)
        return [*(tuple(length for length in shape if length != self.n) for shape in shapes), ()]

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
    def is_elementwise(self) -> bool:
        """Whether each row is computed from single numbers, in few coordinates and on a CPU."""
        graph = self.graph

        def is_plain(node: Node) -> bool:
            values = node.inputs + node.outputs
            moving = (v for v in values if v in self.varying and graph.is_float(v))
            return (
                (node.is_elementwise or node.name in _ON_SINGLE_NUMBERS)
                and len(node.outputs) == 1
                and all(graph.shape(value) in [(), (self.n,)] for value in values)
                and all(graph.avals[value].dtype == "float64" for value in moving)
            )

        few = self.n and self.size <= _FEW_COORDINATES and not self.predictors
        single = not any(map(graph.shape, self.direct))
        single &= all(graph.shape(value) in [(), (self.n,)] for value in graph.outputs)
        return bool(few and single and devices.on_cpu() and all(map(is_plain, self.row_nodes)))

    def coordinates_of(self, value: int) -> list[int]:
        """The coordinates of the parameters that a value depends on."""
        spans = (span for leaf, (_, *span) in self.layout.items() if value in self._reach[leaf])
        return [k for span in spans for k in range(*span)]

    @cached_property
    def _reach(self) -> dict[int, set[int]]:
        return {leaf: self.graph.downstream([leaf]) for leaf in self.layout}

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
        work = self.width * max(self.directions, 1)
        per_row = sum(map(self.numbers, self.columns)) or 1
        if not devices.on_cpu():  # there, a loop over tiles would wait for the host at every turn
            rows = _power_of_two(max(_ACCELERATOR_NUMBERS // max(work, per_row), 16))
            return Blocking(rows, rows)
        tile = min(_TILE_ROWS, _TILE_NUMBERS // work)
        # Each tile adds, and each block transforms, a matrix as large as the Hessian.
        tile = _power_of_two(max(tile, min(self.size, 8 * _TILE_ROWS), 16))
        block = min(_BLOCK_ROWS, _BLOCK_NUMBERS // per_row, _BLOCK_WORK // work)
        return Blocking(tile, _power_of_two(max(block, 8 * self.size, tile)))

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


def _slice(array: Array, start: Array, length: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)


def _power_of_two(at_most: int) -> int:
    return 1 << (at_most.bit_length() - 1)
