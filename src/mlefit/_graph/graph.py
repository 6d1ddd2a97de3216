"""A traced function as a flat list of primitive operations, which can be read and run in parts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from mlefit._graph.elementwise import is_elementwise
from mlefit._runtime import Array
from mlefit._special.gamma import betaln

Values: TypeAlias = dict[int, Array]

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"}
_BETALN = jax.jit(betaln)
_JAX_FOLDER = jax.__path__[0] + os.sep
_JAXPRS = (core.Jaxpr, core.ClosedJaxpr)
_SIMPLE_NUMBERS = {0.0, 0.5, 1.0, 2.0, np.inf}


class Node(NamedTuple):
    """One operation. ``inner`` holds the graphs among its parameters, such as a loop's body."""

    primitive: Any
    params: dict[str, Any]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    inner: dict[str, list[Graph]]
    has_effects: bool
    is_elementwise: bool

    @property
    def name(self) -> str:
        return str(self.primitive.name)

    @property
    def rule(self) -> str:
        """The name of its custom derivative rule, if JAX itself has written one."""
        rule = self.params.get("jvp_jaxpr_fun")
        name, _, place = rule.debug_info.func_src_info.partition(" at ") if rule else ("", "", "")
        return name if place.startswith(_JAX_FOLDER) else ""

    def bind(self, *args: Array, **changed: Any) -> Sequence[Array]:
        params = self.primitive.get_bind_params(self.params | changed)
        result = self.primitive.bind(*args, **params)
        return result if self.primitive.multiple_results else [result]


Apply: TypeAlias = Callable[..., Sequence[Array]]
"""``apply(node, *args)`` computes a node's outputs."""


@dataclass(eq=False)
class Graph:
    """Values are numbered, and ``avals`` gives their shapes and types. Calls are inlined."""

    avals: list[Any] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    constants: Values = field(default_factory=dict)

    @classmethod
    def of(cls, jaxpr: Any, captured: Values | None = None) -> Graph:
        """Read a jaxpr, without the operations that its result does not need.

        If ``captured`` is given, what the function took from closures and globals goes there and
        not into the graph, so that one compiled graph serves for any such values.
        """
        graph = cls()
        graph.inputs = [graph.new(var.aval) for var in _open(jaxpr).invars]
        graph.outputs = graph._inline(jaxpr, graph.inputs, captured, outermost=True)
        graph.nodes = graph.needed_for(graph.outputs)
        return graph

    def shape(self, value: int) -> tuple[int, ...]:
        return tuple(getattr(self.avals[value], "shape", ()))

    def is_float(self, value: int) -> bool:
        return getattr(getattr(self.avals[value], "dtype", None), "kind", "") == "f"

    def needed_for(self, values: Iterable[int]) -> list[Node]:
        live, kept = set(values), []
        for node in reversed(self.nodes):
            if node.has_effects or not live.isdisjoint(node.outputs):
                live.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def makers(self) -> dict[int, Node]:
        """The node that computes each value."""
        return {value: node for node in self.nodes for value in node.outputs}

    def used(self) -> set[int]:
        return {*self.outputs, *(value for node in self.nodes for value in node.inputs)}

    def downstream(self, values: Iterable[int], stop_at: str = "") -> set[int]:
        """These values and all that depend on them, other than through one primitive."""
        reached = set(values)
        for node in self.nodes:
            if node.name != stop_at and not reached.isdisjoint(node.inputs):
                reached.update(node.outputs)
        return reached

    def walk(self) -> Iterator[Node]:
        """Every node, those of inner graphs too."""
        for node in self.nodes:
            yield node
            for graphs in node.inner.values():
                for graph in graphs:
                    yield from graph.walk()

    def run(self, given: Values, nodes: Iterable[Node], apply: Apply = Node.bind) -> Values:
        values = self.constants | given
        for node in nodes:
            results = apply(node, *(values[value] for value in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
        return values

    def call(self, args: Iterable[Array], apply: Apply = Node.bind) -> list[Array]:
        values = self.run(dict(zip(self.inputs, args, strict=True)), self.nodes, apply)
        return [values[output] for output in self.outputs]

    def new(self, aval: Any) -> int:
        self.avals.append(aval)
        return len(self.avals) - 1

    def _inline(
        self, jaxpr: Any, args: Sequence[int], captured: Values | None, outermost: bool = False
    ) -> list[int]:
        def constant(aval: Any, value: Any, may_vary: bool) -> int:
            if captured is not None and jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
                # NumPy cannot hold a key, but it can hold the key's bits.
                bits = np.asarray(jax.random.key_data(value))
                wrap = partial(jax.random.wrap_key_data, impl=jax.random.key_impl(value))
                held = constant(jax.typeof(bits), bits, may_vary)
                return self._inline(jax.make_jaxpr(wrap)(bits), [held], captured)[0]
            number = self.new(aval)
            (captured if may_vary and captured is not None else self.constants)[number] = value
            return number

        def read(atom: Any) -> int:
            if not isinstance(atom, core.Literal):
                return known[atom]
            # XLA simplifies around simple numbers, and JAX's own functions never change theirs.
            aval: Any = atom.aval
            tunable = outermost and aval.dtype.kind == "f" and aval.ndim == 0
            tunable = tunable and abs(float(atom.val)) not in _SIMPLE_NUMBERS
            return constant(aval, atom.val, tunable or aval.ndim > 0)

        body = _open(jaxpr)
        known = dict(zip(body.invars, args, strict=True))
        for var, value in zip(body.constvars, getattr(jaxpr, "consts", ()), strict=True):
            known[var] = constant(var.aval, value, may_vary=True)
        for eqn in body.eqns:
            inputs = tuple(map(read, eqn.invars))
            if eqn.primitive.name in _CALLS:
                outputs = self._inline(_called(eqn), inputs, captured)
            else:
                outputs = [self.new(var.aval) for var in eqn.outvars]
                inner = {key: graphs for key, p in eqn.params.items() if (graphs := _graphs(p))}
                avals, effects = [self.avals[value] for value in inputs], bool(eqn.effects)
                plain = not (inner or effects) and is_elementwise(eqn.primitive, eqn.params, avals)
                self.nodes.append(
                    Node(eqn.primitive, eqn.params, inputs, (*outputs,), inner, effects, plain)
                )
            known.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in body.outvars]


def _called(eqn: Any) -> Any:
    """The body of a call. On jax 0.12, that of ``betaln`` takes seconds to compile."""
    body = eqn.params[_CALLS[eqn.primitive.name]]
    source = _open(body).debug_info.func_src_info
    if (
        eqn.params.get("name") == "_betaln"
        and _JAX_FOLDER in source
        and body.out_avals[0].dtype == float
    ):
        return _BETALN.trace(*(jax.ShapeDtypeStruct(x.shape, float) for x in body.in_avals)).jaxpr
    return body


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _graphs(param: Any) -> list[Graph]:
    items = param if isinstance(param, tuple) else [param]
    return [Graph.of(item) for item in items if isinstance(item, _JAXPRS)]
