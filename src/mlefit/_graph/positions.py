"""Rewrite ``a[arange(n), y]`` as a lookup within each row, which the proof about rows knows."""

from __future__ import annotations

import numpy as np

from mlefit._graph.graph import Graph, Node, Values

_INDICES = (np.int32, np.int64)


def without_positions(graph: Graph, captured: Values) -> None:
    """Change each gather that pairs row i of an array with row i of its other indices."""
    makers = graph.makers()

    def is_position(value: int) -> bool:
        """Whether this is 0, 1, 2 and so on, as a vector or a column."""
        shape, node = graph.shape(value), makers.get(value)
        if not shape or shape[1:] not in ((), (1,)) or graph.avals[value].dtype not in _INDICES:
            return False
        if node is None:
            known = captured.get(value)
            return known is not None and np.array_equal(np.ravel(known), np.arange(len(known)))
        if node.name == "select_n":  # JAX wraps negative indices, of which there are none
            return never_holds(node.inputs[0]) and is_position(node.inputs[1])
        if node.name in ("broadcast_in_dim", "convert_element_type"):
            return graph.shape(node.inputs[0])[:1] == shape[:1] and is_position(node.inputs[0])
        return node.name == "iota" and node.params["dimension"] == 0

    def never_holds(test: int) -> bool:
        if (node := makers.get(test)) is None:
            return not np.any(captured.get(test, True))
        below_zero = node.name == "lt" and not np.any(graph.constants.get(node.inputs[1], True))
        return below_zero and is_position(node.inputs[0])

    def rewritten(node: Node) -> list[Node]:
        join = makers.get(node.inputs[1]) if node.name == "gather" else None
        if not (join and join.name == "concatenate" and join.params["dimension"] == 1):
            return [node]
        numbers, (rows, *rest) = node.params["dimension_numbers"], graph.shape(node.inputs[1])
        if rest != [len(join.inputs)] or numbers.operand_batching_dims:
            return [node]
        for part, axis in enumerate(numbers.start_index_map):
            whole = graph.shape(node.inputs[0])[axis] == rows
            if whole and axis in numbers.collapsed_slice_dims and is_position(join.inputs[part]):
                return _batched(graph, node, join, part, axis)
        return [node]

    nodes = [new for node in graph.nodes for new in rewritten(node)]
    if len(nodes) > len(graph.nodes):
        graph.nodes = nodes
        graph.nodes = graph.needed_for(graph.outputs)


def _batched(graph: Graph, gather: Node, join: Node, part: int, axis: int) -> list[Node]:
    old, numbers = graph.avals[join.outputs[0]], gather.params["dimension_numbers"]
    indices = graph.new(old.update(shape=(old.shape[0], old.shape[1] - 1)))
    numbers = numbers._replace(
        collapsed_slice_dims=tuple(a for a in numbers.collapsed_slice_dims if a != axis),
        start_index_map=tuple(a for a in numbers.start_index_map if a != axis),
        operand_batching_dims=(axis,),
        start_indices_batching_dims=(0,),
    )
    promises = {"unique_indices": False, "indices_are_sorted": False}
    return [
        join._replace(inputs=join.inputs[:part] + join.inputs[part + 1 :], outputs=(indices,)),
        gather._replace(
            inputs=(gather.inputs[0], indices),
            params=gather.params | promises | {"dimension_numbers": numbers},
        ),
    ]
