"""The kernel that gives each row's own slopes, from which robust covariances are made."""

from __future__ import annotations

from collections.abc import Sequence

import jax

from mlefit._kernels.program import Constants, Program, Rows
from mlefit._runtime import Array

_STEP = 1e-3  # directions are a standard error long


def scores(
    program: Program,
    how: str,
    point: tuple[Array, Array],
    constants: Constants,
    columns: Sequence[Array],
    count: Array,
) -> Array:
    """One line for each row of the block, and one column for each direction."""
    (u, directions), graph = point, program.graph

    def on_tile(rows: Rows) -> Array:
        def values(u: Array) -> Array:
            apply = program.apply(rows, guarded=how == "GUARDED")
            result = graph.run(program.bind(u, constants) | rows.values, graph.nodes, apply)
            return result[graph.outputs[0]].sum(axis=range(1, len(graph.shape(graph.outputs[0]))))

        def slope(direction: Array) -> Array:
            if how == "DIFFERENCES":
                return (values(u + _STEP * direction) - values(u - _STEP * direction)) / (2 * _STEP)
            return jax.jvp(values, (u,), (direction,))[1]

        if how == "DIFFERENCES":  # one at a time, as a callback may not allow vmap
            return jax.lax.map(slope, directions.T).T
        return jax.vmap(slope, 1, 1)(directions)

    return program.map_tiles(on_tile, constants.n, columns, count)
