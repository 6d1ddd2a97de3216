"""A term prepared for many fits at once, each in its own lane of a vmap."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data.blocks import round_up
from mlefit._graph.graph import Values
from mlefit._graph.rows import row_axis
from mlefit._kernels import slips
from mlefit._kernels.derivatives import derivatives
from mlefit._kernels.program import Constants, Program
from mlefit._likelihood.term import Term
from mlefit._runtime import VECTOR, Array, Floats

Inputs: TypeAlias = dict[str, Array]
"""A program's inputs by their place in ``given``, which equal programs agree on."""


class Lanes:
    """The inputs in ``varying`` differ by lane, and the weights do if the term has any.

    Independent rows are padded to ``length``, so that terms of several lengths compile once.
    """

    def __init__(self, term: Term, varying: Collection[int] = (), length: int = 0) -> None:
        program, trace = term.program, term.trace
        self.program, self._term = program, term
        n, tile = program.n or 0, program.blocking.tile
        length = max(length, n) if n else 0
        length = round_up(length, VECTOR if length <= tile else tile)
        self._padded = np.arange(length) * (np.arange(length) < n)
        given = {v: c.widened() for v, c in trace.columns.items() if v not in varying}
        self.shared = jax.device_put(
            self._arrange(given | trace.captured, 0) | {"n": np.array(n or 1)}
        )
        held = sum(program.numbers(value) for value in varying) * max(length, 1)
        work = max(min(length, tile), 1) * program.width * max(program.directions, 1)
        self.numbers = work + held + length

    def own(self, columns: Values, weights: Floats | None = None) -> Inputs:
        """One call's inputs, from arrays with a leading axis. Weights are by unit."""
        inputs = self._arrange(columns, 1)
        if weights is not None:
            weights = weights if self._term.units is None else weights[:, self._term.units]
            inputs["weights"] = weights[:, self._padded] if self.program.n else weights
        return inputs

    def _arrange(self, arrays: Values, leading: int) -> Inputs:
        program, inputs = self.program, {}
        for value, array in arrays.items():
            if value in program.columns:
                axis = leading + (row_axis(program.graph, value, program.n or 0) or 0)
                array = np.moveaxis(np.asarray(array), axis, leading)
                if len(self._padded) > array.shape[leading]:
                    array = array.take(self._padded, leading)
            inputs[str(program.given.index(value))] = array
        return inputs


def evaluate(program: Program, order: int, guarded: bool, u: Array, inputs: Inputs) -> Array:
    """One lane's derivatives up to ``order``."""
    return derivatives(program, order, guarded, u, *_as_block(program, inputs))


def count_bad_indices(program: Program, u: Array, inputs: Inputs) -> Array:
    if not slips.indexing_nodes(program.graph, program.given):
        return 0
    return slips.count_bad_indices(program, u, *_as_block(program, inputs))


def _as_block(program: Program, inputs: Inputs) -> tuple[Constants, list[Array], Array]:
    given = {value: inputs[str(i)] for i, value in enumerate(program.given)}
    scalars = jnp.array([given[value] for value in program.scalars], float)
    constants = Constants(inputs["n"], scalars, [given[value] for value in program.arrays])
    weights = [inputs["weights"]] if program.weighted else []
    return constants, [given[value] for value in program.columns] + weights, inputs["n"]
