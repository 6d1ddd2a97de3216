"""Find the slips that JAX lets pass in silence: unintended broadcasts and indices out of range."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, listing, name_rows
from mlefit._graph.graph import Apply, Graph, Node, Values
from mlefit._graph.rows import has_one_test, sums_rows
from mlefit._graph.tracing import Trace
from mlefit._kernels.program import Constants, Program, Rows
from mlefit._runtime import Array, Floats

_INDEXING = {"dynamic_slice", "dynamic_update_slice", "gather", "scatter", "scatter-add"}
_COMPARISONS = {"eq", "ge", "gt", "le", "lt", "ne"}
_AS_IT_IS = {"broadcast_in_dim", "convert_element_type", "reshape", "slice", "squeeze"}


def refuse_square_result(trace: Trace) -> None:
    """Refuse an (n, n) result that comes from broadcasting (n, 1) against (n,)."""
    graph, n = trace.graph, trace.length
    given = [graph.shape(value) for value in (*trace.parameters, *trace.columns, *trace.captured)]
    if n is None or n < 2 or any(shape.count(n) > 1 for shape in given):
        return
    # A sum over all pairs may be meant, unless an input has the telltale axis of length 1.
    through = {"custom_jvp_call"}
    if any(shape[1:] == (1,) for shape in given):
        through |= {"reduce_sum"}
    results = set(graph.outputs)
    for node in reversed(graph.nodes):
        partial_sum = node.name == "reduce_sum" and graph.shape(node.outputs[0])
        passes = node.is_elementwise or (node.name in through and not partial_sum)
        if passes and not results.isdisjoint(node.outputs):
            results.update(node.inputs)
    per_category = any(n in graph.shape(value) for value in trace.parameters)
    if not per_category and any(graph.shape(value) == (n, n) for value in results):
        columns = [column.name for column in trace.columns.values() if column.shape == (n, 1)]
        raise InputError(
            f"The log-likelihood has shape ({n}, {n}): an array of shape ({n}, 1) was broadcast "
            f"against one of shape ({n},). Flatten {listing(columns) or 'the first'} with .ravel()."
        )


def is_a_mean(trace: Trace) -> bool:
    """Whether the result is a sum over the rows, divided by their number."""
    graph, n = trace.graph, trace.length
    makers = graph.makers()
    node = makers.get(graph.outputs[0])
    while node and node.name in ("neg", "convert_element_type"):
        node = makers.get(node.inputs[0])
    if not (n and node and node.name == "div" and (total := makers.get(node.inputs[0]))):
        return False
    divisor = (graph.constants | trace.captured).get(node.inputs[1])
    return sums_rows(graph, total, n) and not trace.is_tuple and bool(np.all(divisor == n))


def indexing_nodes(graph: Graph, given: Sequence[int]) -> list[Node]:
    """The nodes whose indices might be out of range, because the user supplied them."""
    supplied = graph.downstream(given)

    def at_risk(node: Node) -> bool:
        if node.name not in _INDEXING:
            inner = [x for bodies in node.inner.values() for body in bodies for x in body.walk()]
            # checkify cannot enter a loop whose rows stop at different times.
            closed = any(x.name == "while" and not has_one_test(x) for x in [node, *inner])
            is_jax_own = node.params.get("branches_platforms")
            return not (closed or is_jax_own) and any(x.name in _INDEXING for x in inner)
        if isinstance(fill := node.params.get("fill_value"), float) and np.isfinite(fill):
            return False  # the user has said what such an index gives
        return node.name.startswith("dynamic") or node.inputs[1] in supplied

    return list(filter(at_risk, graph.nodes))


def count_bad_indices(
    program: Program, u: Array, constants: Constants, columns: Sequence[Array], count: Array
) -> Array:
    """A kernel whose result is positive if any index in the block is out of range."""
    graph = program.graph
    suspects = indexing_nodes(graph, program.given)
    given = program.bind(u, constants)

    def work(rows: Rows) -> Array:
        apply = _unwrapping(graph, program.data, program.apply(rows, guarded=False))
        errors = _check(graph, suspects, given | rows.values, apply)
        flags = [leaf.any() for leaf in jax.tree.leaves(errors) if leaf.dtype == bool]
        return jnp.array(flags).sum(dtype=float)

    return program.sum_tiles(work, jnp.zeros(()), constants.n, columns, count)


def explain_bad_index(trace: Trace, u: Floats, positions: Any) -> InputError:
    graph = trace.graph
    suspects = indexing_nodes(graph, [*trace.columns, *trace.captured])
    apply = _unwrapping(graph, trace.columns, Node.bind)
    errors = jax.jit(lambda given: _check(graph, suspects, given, apply))(trace.at(u))
    node, report = next((x, e.get()) for x, e in zip(suspects, errors, strict=True) if e.get())
    index, size = (int(re.findall(rf"{word} (-?\d+)", report)[0]) for word in ("index", "size"))
    if index < 0 and not any((column.values == index).any() for column in trace.columns.values()):
        index -= size  # JAX has already wrapped it once
    reason = (
        "JAX would count a negative one from the end, although pandas gives the code -1 to a "
        "missing category. Drop such rows. If you mask them, or mean the end, write index % length."
        if -size <= index < 0
        else "JAX would use the nearest entry without a word. If that is what you mean, apply "
        "jnp.clip to the index."
    )
    where = [
        f"{column.name} ({name_rows(column.values == index, positions)})"
        for value, column in trace.columns.items()
        if not graph.downstream([value]).isdisjoint(node.inputs) and (column.values == index).any()
    ]
    return InputError(
        f"The index {index} is out of range for an axis of length {size}"
        + (f", in {listing(where)}" if where else "")
        + f". Indices count from 0, and {reason}"
    )


def not_finite(
    program: Program, n: int, u: Array, constants: Constants, columns: Sequence[Array], count: Array
) -> Array:
    """A kernel that flags the rows whose value is not finite, as far as rows can be told apart."""
    graph, n = program.graph, program.n or n
    summed = [node.inputs[0] for node in graph.nodes if node.name == "reduce_sum"]
    terms = [v for v in graph.outputs if graph.shape(v)[:1] == (n,)]
    terms = terms or [v for v in summed if graph.shape(v)[:1] == (n,) and graph.is_float(v)]

    def flag(rows: Rows) -> Array:
        given, apply = program.bind(u, constants) | rows.values, program.apply(rows, guarded=False)
        values = graph.run(given, graph.nodes, apply)
        flags = jnp.zeros(len(rows.weights) if program.n else n, bool)
        for term in terms:
            flags |= ~jnp.isfinite(values[term]).reshape(len(flags), -1).all(axis=1)
        return flags

    return program.map_tiles(flag, constants.n, columns, count)


def _unwrapping(graph: Graph, data: Collection[int], apply: Apply) -> Apply:
    """Leave negative the indices that come straight from the data, so that the check finds them.

    A column that the function also compares with something is spared, as it masks such rows.
    """
    makers = graph.makers()

    def origin(value: int) -> int:
        node = makers.get(value)
        return origin(node.inputs[0]) if node and node.name in _AS_IT_IS else value

    def is_wrap(node: Node) -> bool:
        if node.name != "select_n" or graph.is_float(node.outputs[0]):
            return False
        test, index, moved = (node.inputs[i] for i in (0, 1, -1))
        steps = [(makers[v].name, makers[v].inputs[0]) for v in (test, moved) if v in makers]
        return steps == [("lt", index), ("add", index)]

    wraps = list(filter(is_wrap, graph.nodes))
    tests = {node.outputs[0] for node in graph.nodes if node.name in _COMPARISONS}
    tests -= {node.inputs[0] for node in wraps}
    unmasked = set(data) - {origin(value) for test in tests for value in makers[test].inputs}
    undone = {node.outputs for node in wraps if origin(node.inputs[1]) in unmasked}
    return lambda node, *args: args[1:2] if node.outputs in undone else apply(node, *args)


def _check(graph: Graph, suspects: list[Node], given: Values, apply: Apply) -> list[Any]:
    from jax.experimental import checkify

    needed = graph.needed_for(value for node in suspects for value in node.inputs)
    values = graph.run(given, needed, apply)

    def check(node: Node) -> Any:
        checked = checkify.checkify(lambda *args: apply(node, *args), checkify.index_checks)
        return checked(*(values[value] for value in node.inputs))[0]

    return list(map(check, suspects))
