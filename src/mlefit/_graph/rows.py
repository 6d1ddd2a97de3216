"""Prove from its graph that a function treats each of n rows on its own.

Every axis of length n is taken for the row axis. If no value has two, and every operation maps
position i of that axis to position i of its result, then the function commutes with taking any
subset of the rows. Sums over rows may end it, if the result is affine in them. An operation that is
not listed here fails the proof, which costs speed and never correctness.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

from mlefit._graph.graph import Graph, Node

_REARRANGE = frozenset({"broadcast_in_dim", "squeeze", "transpose"})
_EXTREMES = frozenset({"reduce_and", "reduce_max", "reduce_min", "reduce_or"})
_ALONG_AXES = {
    **dict.fromkeys(["reduce_sum", "reduce_prod", "reduce_max", "reduce_min"], "axes"),
    **dict.fromkeys(["reduce_and", "reduce_or", "argmax", "argmin"], "axes"),
    "unstack": "axis",
}
_WITHIN_AXES = {
    **dict.fromkeys(["cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", "split"], "axis"),
    **dict.fromkeys(["concatenate", "sort"], "dimension"),
    "rev": "dimensions",
}
_LINEAR = _REARRANGE | {"add", "add_any", "concatenate", "copy", "neg", "reduce_sum", "reshape"}
_LINEAR |= {"select_n", "slice", "stack", "sub", "convert_element_type"}


def row_axis(graph: Graph, value: int, n: int) -> int | None:
    shape = graph.shape(value)
    return shape.index(n) if n in shape else None


def touches_rows(graph: Graph, node: Node, n: int) -> bool:
    return any(n in graph.shape(value) for value in node.inputs + node.outputs)


def sums_rows(graph: Graph, node: Node, n: int) -> bool:
    """Whether a node adds over the rows, as ``jnp.sum(a)`` and ``a @ b`` do."""
    if node.name == "reduce_sum":
        return row_axis(graph, node.inputs[0], n) in node.params["axes"]
    if node.name == "dot_general":
        return row_axis(graph, node.inputs[0], n) in node.params["dimension_numbers"][0][0]
    return False


def has_one_test(node: Node) -> bool:
    """Whether this is a while loop that stops for all rows at once."""
    tests = node.inner.get("cond_jaxpr", [])
    return node.name == "while" and not tests[0].shape(tests[0].outputs[0])


def independent_rows(graph: Graph, n: int, parameters: Iterable[int] = ()) -> bool:
    """Whether the graph's total is a sum over rows, plus terms that read no row."""
    if n < 2 or any(n in graph.shape(value) for value in (*parameters, *graph.constants)):
        return False
    if any(graph.shape(value).count(n) > 1 for value in graph.used()):
        return False
    sums: set[int] = set()
    for node in graph.nodes:
        if not sums.isdisjoint(node.inputs):
            if touches_rows(graph, node, n) or not _affine(graph, node, sums):
                return False
            sums.update(node.outputs)
        elif sums_rows(graph, node, n):
            if not graph.is_float(node.outputs[0]):
                return False
            sums.update(node.outputs)
        elif touches_rows(graph, node, n) and not _keeps_rows_apart(graph, node, n):
            return False
    return True


def row_by_row(graph: Graph, n: int) -> bool:
    """Whether the graph keeps rows apart throughout, without even a sum over them."""
    return independent_rows(graph, n) and not any(sums_rows(graph, x, n) for x in graph.nodes)


def ignores_padding(graph: Graph, n: int) -> bool:
    """Whether copies of the first row, added at the end, change nothing but sums over rows.

    Rows may meet in sums, which can then be masked, and in extremes, which copies leave alone.
    """
    if any(graph.shape(value).count(n) > 1 for value in graph.used()):
        return False

    def harmless(node: Node) -> bool:
        if sums_rows(graph, node, n) or node.name in _EXTREMES or _keeps_rows_apart(graph, node, n):
            return True
        if node.name == "slice":
            axis = row_axis(graph, node.inputs[0], n)
            return axis is not None and bool(node.params["limit_indices"][axis] <= 1)
        bodies = [body for graphs in node.inner.values() for body in graphs]
        return has_one_test(node) and all(ignores_padding(body, n) for body in bodies)

    return all(harmless(node) for node in graph.nodes if touches_rows(graph, node, n))


def resized(graph: Graph, node: Node, n: int, rows: int | None) -> dict[str, Any]:
    """The node's parameters that state the number of rows, changed to ``rows``."""
    changed = {}
    for key, value in node.params.items():
        if key in ("shape", "new_sizes", "limit_indices", "slice_sizes"):
            described = node.outputs[0] if key in ("shape", "new_sizes") else node.inputs[0]
            axis = row_axis(graph, described, n)
            if axis is not None and value[axis] == n:
                changed[key] = (*value[:axis], rows, *value[axis + 1 :])
    return changed


def _affine(graph: Graph, node: Node, sums: set[int]) -> bool:
    summed = [value in sums for value in node.inputs]
    if node.name in ("mul", "dot_general"):
        return not all(summed)
    if node.name == "div":
        return not summed[1]
    return node.name in _LINEAR and graph.is_float(node.outputs[0])


def _keeps_rows_apart(graph: Graph, node: Node, n: int) -> bool:
    name, params = node.name, node.params
    if node.is_elementwise or name in _REARRANGE or name == "dot_general":
        return True
    axes = [row_axis(graph, value, n) for value in node.inputs]
    result = row_axis(graph, node.outputs[0], n) if node.outputs else None
    if name in _ALONG_AXES:
        return axes[0] not in _as_tuple(params[_ALONG_AXES[name]])
    if name in _WITHIN_AXES:
        return axes[0] == result and result not in _as_tuple(params[_WITHIN_AXES[name]])
    match name:
        case "custom_jvp_call" | "cond" | "while" | "scan":
            bodies = [body for graphs in node.inner.values() for body in graphs]
            small_constants = all(not body.shape(c) for body in bodies for c in body.constants)
            portable = small_constants or name == "custom_jvp_call"
            return portable and params.get("length") != n and all(row_by_row(b, n) for b in bodies)
        case "iota":
            return bool(result != params["dimension"])
        case "stack":
            return bool(result != params["axis"])
        case "slice" | "dynamic_slice":
            return axes[0] == result
        case "dynamic_update_slice":
            return axes[0] == axes[1]
        case "pad":
            same_axis = result is not None and axes[0] == result
            return same_axis and not any(params["padding_config"][result])
        case "reshape":
            if axes[0] is None or result is None or params["dimensions"] is not None:
                return False
            before, after = graph.shape(node.inputs[0]), graph.shape(node.outputs[0])
            return prod(before[: axes[0]]) == prod(after[:result])
        case "gather" | "scatter" | "scatter-add":
            return _indexes_within_rows(graph, node, axes, n)
        case "cholesky":
            return True  # a square matrix has no single axis of length n
        case "triangular_solve":
            return True  # likewise, so the rows are a batch or separate right-hand sides
    return False


def _indexes_within_rows(graph: Graph, node: Node, axes: list[int | None], n: int) -> bool:
    numbers, (source, indices) = node.params["dimension_numbers"], axes[:2]
    if indices == len(graph.shape(node.inputs[1])) - 1:
        return False
    if source in numbers.operand_batching_dims:
        return True
    if node.name == "gather":
        sizes = node.params["slice_sizes"]
        if source is None:
            return n not in sizes
        return bool(sizes[source] == n and source not in numbers.start_index_map)
    if source is None or indices is not None or axes[2] is None:
        return False
    windows = [
        a for a in range(len(graph.shape(node.inputs[0]))) if a not in numbers.inserted_window_dims
    ]
    return (
        not numbers.operand_batching_dims
        and source not in numbers.scatter_dims_to_operand_dims
        and dict(zip(windows, numbers.update_window_dims, strict=True)).get(source) == axes[2]
    )


def _as_tuple(axes: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(axes) if isinstance(axes, Iterable) else (axes,)
