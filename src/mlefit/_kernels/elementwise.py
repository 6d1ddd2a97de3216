"""The Hessian of rows that are computed from single numbers, as those of most distributions are.

Slopes in the coordinates go forward through the graph, and the result's sensitivities go back. Each
curved operation then adds its own second derivatives, times the slopes of its operands and the
sensitivity to its output. Unlike JAX's Hessian, this skips every zero and the lower triangle.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from mlefit._graph.graph import Node, Values
from mlefit._graph.rows import sums_rows
from mlefit._kernels.block import Block
from mlefit._kernels.program import Rows
from mlefit._runtime import LEGACY_EMITTER, Array

Slopes: TypeAlias = dict[int, Array]
"""By coordinate, without those that are always zero."""

_LINEAR = {"add", "add_any", "neg", "reduce_sum", "select_n", "sub"}
_UNCHANGED = {"broadcast_in_dim", "convert_element_type", "copy"}
_RESHAPING = {"broadcast_in_dim", "reduce_sum"}
_STRAIGHT = {("mul", 0, 0), ("mul", 1, 1), ("div", 0, 0)}


class Local(NamedTuple):
    """One operation's result, and its derivatives by the positions of the operands that move.

    They are functions that multiply, since a second derivative alone can overflow or vanish where
    its product with a slope is ordinary, as in the log of a density of 1e-200.
    """

    value: Array
    times_slope: dict[int, Callable[[Array], Array]]
    times_bend: dict[tuple[int, int], Callable[[Array], Array]]


class ElementwiseBlock(Block):
    """For a program that ``is_elementwise``. A sum over rows counts as n times each row."""

    def reduce(self) -> tuple[Array, Array]:
        return jax.jacfwd(self._inputs_at)(self.u), jnp.eye(len(self.u))

    def second_order(self, basis: Array, rows: Rows) -> tuple[Array, Array, Array]:
        program, (values, _) = self.program, self.prepare(rows)
        slopes = {
            value: {k: basis[i, k] for k in program.coordinates_of(value)}
            for i, value in enumerate(program.direct)
        }
        tape = self._forward(values, slopes, rows)

        terms: dict[Hashable, Array] = {}
        sensitivities: Values = {}
        for output in program.graph.outputs:
            weight = rows.weights / (1 if program.graph.shape(output) else self.constants.n)
            _add(terms, "value", weight * values[output])
            _add(sensitivities, output, weight)
        for node, local in reversed(tape):
            if (own := sensitivities.get(node.outputs[0])) is None:
                continue
            for i, times_slope in local.times_slope.items():
                _add(sensitivities, node.inputs[i], times_slope(own))
            for (i, j), times_bend in local.times_bend.items():
                bent = {k: own * times_bend(slope) for k, slope in slopes[node.inputs[j]].items()}
                _add_products(terms, slopes[node.inputs[i]], bent, mirrored=i != j)

        terms |= {value: sensitivities[value] for value in program.direct if value in sensitivities}
        sums, span = dict(zip(terms, _sums(list(terms.values())), strict=True)), range(len(self.u))
        gradient = [sums.get(value, 0.0) for value in program.direct]
        hessian = [[sums.get((min(i, j), max(i, j)), 0.0) for j in span] for i in span]
        return sums["value"], jnp.array(gradient), jnp.array(hessian)

    def _forward(
        self, values: Values, slopes: dict[int, Slopes], rows: Rows
    ) -> list[tuple[Node, Local]]:
        """Fill in the values and slopes, and list the operations that move."""
        program, tape = self.program, []
        apply = program.apply(rows, guarded=False)

        def run(node: Node, *args: Array) -> Array:
            if sums_rows(program.graph, node, program.n or 0):
                return self.constants.n * args[0]
            if node.name in _RESHAPING and not program.graph.shape(node.outputs[0]):
                return args[0]
            if node.name == "select_n":
                return apply(node, *jnp.broadcast_arrays(*args))[0]
            return apply(node, *args)[0]

        for node in program.row_nodes:
            (output,), args = node.outputs, [values[value] for value in node.inputs]
            moving = [i for i, value in enumerate(node.inputs) if value in slopes]
            if not (moving and program.graph.is_float(output)) or node.name == "stop_gradient":
                values[output] = run(node, *args)
                continue
            local = _differentiate(node.name, partial(run, node), args, moving)
            values[output], slopes[output] = local.value, {}
            for i, times_slope in local.times_slope.items():
                for k, slope in slopes[node.inputs[i]].items():
                    _add(slopes[output], k, times_slope(slope))
            tape.append((node, local))
        return tape


def _differentiate(
    name: str, function: Callable[..., Array], args: list[Array], moving: list[int]
) -> Local:
    if name in _UNCHANGED:
        return Local(function(*args), {0: lambda x: x}, {})
    if name in _LINEAR:
        # The operation itself is its derivative, so a branch that is not taken spreads no NaN.
        rest = [0.0 if jnp.result_type(arg).kind == "f" else arg for arg in args]
        return Local(function(*args), {i: _varying(function, rest, i) for i in moving}, {})

    def along(i: int, *args: Array) -> tuple[Array, Array]:
        return jax.jvp(_varying(function, args, i), (args[i],), (jnp.ones_like(args[i]),))

    def times_bend(push: Callable[[Array], Any], j: int, slope: Array) -> Array:
        return push(jnp.broadcast_to(slope, jnp.shape(args[j])))[1]

    firsts = {}
    bends: dict[tuple[int, int], Callable[[Array], Array]] = {}
    for i, j in combinations_with_replacement(moving, 2):
        if (name, i, j) not in _STRAIGHT:
            firsts[i], push = jax.linearize(_varying(partial(along, i), args, j), args[j])
            bends[i, j] = partial(times_bend, push, j)
    firsts |= {i: along(i, *args) for i in moving if i not in firsts}
    slopes: Any = {i: partial(jnp.multiply, slope) for i, (_, slope) in firsts.items()}
    return Local(firsts[moving[0]][0], slopes, bends)


def _varying(function: Callable[..., Array], args: Sequence[Array], i: int) -> Callable[..., Array]:
    return lambda x: function(*args[:i], x, *args[i + 1 :])


def _add_products(
    terms: dict[Hashable, Array], left: Slopes, right: Slopes, mirrored: bool
) -> None:
    """Add the upper triangle of ``outer(left, right)``, and perhaps that of its mirror image."""
    for i, j in product(left, right):
        if i <= j or mirrored:
            term = left[i] * right[j]
            _add(terms, (min(i, j), max(i, j)), 2 * term if mirrored and i == j else term)


def _add(sums: dict[Any, Array], key: Hashable, term: Array) -> None:
    sums[key] = sums[key] + term if key in sums else term


def _sums(terms: list[Array]) -> Any:
    """One loop for all sums stores nothing, but XLA's newer emitter does not vectorise it."""
    if not LEGACY_EMITTER:
        return [term.sum() for term in terms]
    return jax.lax.reduce(terms, [0.0] * len(terms), lambda a, b: list(map(jnp.add, a, b)), [0])
