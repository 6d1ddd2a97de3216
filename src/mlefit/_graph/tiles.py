"""Run a graph that was traced on n rows on a tile of them.

Tracing the user's function again on a tile would change what ``len(x)`` means and break arrays held
in closures. Changing the shapes in the graph does neither.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp

from mlefit._graph.graph import Apply, Graph, Node
from mlefit._graph.rows import (
    has_one_test,
    resized,
    row_axis,
    row_by_row,
    sums_rows,
    touches_rows,
)
from mlefit._graph.shortcuts import takes_shortcut, with_shortcuts
from mlefit._runtime import Array

_RULES: WeakKeyDictionary[Graph, dict[tuple[int, ...], Graph]] = WeakKeyDictionary()


class RowsNotProven(Exception):
    """A custom derivative rule, which is traced only on use, fails the proof of independence."""


@dataclass(frozen=True)
class Tile:
    """Applies the nodes of ``graph`` to ``size`` rows. Sums over rows use ``weights``."""

    graph: Graph
    n: int
    size: int
    weights: Array = None
    bind: Apply = Node.bind

    def __call__(self, node: Node, *args: Array) -> Sequence[Array]:
        graph, n = self.graph, self.n
        if not touches_rows(graph, node, n):
            return self.bind(node, *args)
        if sums_rows(graph, node, n):
            axis = row_axis(graph, node.inputs[0], n)
            return node.bind(weigh(args[0], self.weights, axis), *args[1:])
        if node.name == "custom_jvp_call":
            if self.bind is with_shortcuts and takes_shortcut(node, args):
                return self.bind(node, *args)
            return self._with_custom_rule(node, args)
        if has_one_test(node):
            return self._loop(node, args)
        if node.name in ("cond", "scan", "while"):
            bodies = {key: tuple(map(self._retrace, graphs)) for key, graphs in node.inner.items()}
            return node.bind(
                *args, **{k: b if k == "branches" else b[0] for k, b in bodies.items()}
            )
        return self.bind(node, *args, **resized(graph, node, n, self.size))

    def _call(self, graph: Graph, args: Sequence[Array]) -> list[Array]:
        return graph.call(args, replace(self, graph=graph))

    def _loop(self, node: Node, args: Sequence[Array]) -> Sequence[Array]:
        """Written anew, and not only retraced, since sums in its body read the weights."""
        (test,), (body,) = node.inner["cond_jaxpr"], node.inner["body_jaxpr"]
        first = node.params["cond_nconsts"]
        second = first + node.params["body_nconsts"]
        return jax.lax.while_loop(
            lambda state: self._call(test, [*args[:first], *state])[0],
            lambda state: self._call(body, [*args[first:second], *state]),
            list(args[second:]),
        )

    def _retrace(self, body: Graph) -> Any:
        inputs = [_like(body.avals[value], {self.n: self.size}) for value in body.inputs]
        return jax.make_jaxpr(lambda *args: self._call(body, args))(*inputs)

    def _with_custom_rule(self, node: Node, args: Sequence[Array]) -> Sequence[Array]:
        """The rule is bound to the traced shapes too, so it is traced there and resized in turn."""

        @jax.custom_jvp
        def function(*args: Array) -> list[Array]:
            return self._call(node.inner["call_jaxpr"][0], args)

        def rule(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
            zero = jax.custom_derivatives.SymbolicZero
            moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, zero)}
            graph = self._rule(node, tuple(moving))
            results = self._call(graph, [*args, *moving.values()])
            return results[: len(node.outputs)], results[len(node.outputs) :]

        function.defjvp(rule, symbolic_zeros=True)
        return function(*args)

    def _rule(self, node: Node, moving: tuple[int, ...]) -> Graph:
        """From a node's operands and the tangents of some, to its results and their tangents."""
        known = _RULES.setdefault(node.inner["call_jaxpr"][0], {})

        def derivative(args: list[Array], tangents: dict[int, Array]) -> Any:
            def original(changed: dict[int, Array]) -> list[Array]:
                return list(node.bind(*(dict(enumerate(args)) | changed).values()))

            return jax.jvp(original, ({i: args[i] for i in tangents},), (tangents,))

        if moving not in known:
            full = [_like(self.graph.avals[value], {}) for value in node.inputs]
            known[moving] = Graph.of(jax.make_jaxpr(derivative)(full, {i: full[i] for i in moving}))
        if not row_by_row(known[moving], self.n):
            raise RowsNotProven
        return known[moving]


def weigh(values: Array, weights: Array, axis: int | None) -> Array:
    others = [other for other in range(values.ndim) if other != axis]
    return values * jnp.expand_dims(weights, others).astype(
        values.dtype if weights.dtype == bool else float
    )


def _like(aval: Any, lengths: dict[int, int]) -> jax.ShapeDtypeStruct:
    shape = tuple(lengths.get(length, length) for length in aval.shape)
    return jax.ShapeDtypeStruct(shape, aval.dtype, weak_type=aval.weak_type)
