"""A key that is equal for two graphs only if one compiled kernel can serve both."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from mlefit._graph.graph import Graph, Node
from mlefit._graph.rows import resized


def numbering(graph: Graph) -> dict[int, int]:
    """Values numbered by first use, so that columns which are never read do not count."""
    order = [value for node in graph.nodes for value in node.inputs + node.outputs]
    return {value: i for i, value in enumerate(dict.fromkeys(order + graph.outputs))}


def fingerprint(graph: Graph, n: int | None) -> Hashable:
    """Describe the graph. If ``n`` is given, the length of the row axis is left out."""
    number = numbering(graph)
    values = tuple(
        (
            tuple(None if length == n else length for length in graph.shape(value)),
            getattr(graph.avals[value], "dtype", None),
            _freeze(graph.constants[value]) if value in graph.constants else None,
        )
        for value in number
    )
    nodes = tuple(
        (node.primitive, _params(graph, node, n), *map(number.get, node.inputs))
        for node in graph.nodes
    )
    return values, nodes, tuple(map(number.get, graph.outputs))


def _params(graph: Graph, node: Node, n: int | None) -> Hashable:
    params = node.params | (resized(graph, node, n, None) if n else {})
    for key, bodies in node.inner.items():
        params[key] = [(fingerprint(b, n), *map(numbering(b).get, b.inputs)) for b in bodies]
    if "jvp_jaxpr_fun" in params:  # a new object in every trace, so go by where it was written
        params["jvp_jaxpr_fun"] = params["jvp_jaxpr_fun"].debug_info.func_src_info
    return tuple((key, _freeze(value)) for key, value in params.items())


def _freeze(value: Any) -> Hashable:
    if type(value) is list:
        return tuple(map(_freeze, value))
    if isinstance(value, float):
        return value.hex()  # NaN equals itself, and the zeros differ
    if hasattr(value, "__array__") and not isinstance(value, type):
        return np.asarray(value).tobytes()
    try:
        hash(value)
    except TypeError:
        return object()  # equal to nothing, so the graph is compiled afresh
    return value  # type: ignore[no-any-return]
