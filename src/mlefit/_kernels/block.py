"""The shared work at one point, and the derivatives of a tile in the few values that it reads.

For a predictor ``X @ beta`` the rows are differentiated in the predictor itself, so that its
Hessian is one weighted Gram product however long ``beta`` is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from mlefit._graph.graph import Values
from mlefit._graph.rows import row_axis
from mlefit._kernels.program import Constants, Program, Rows
from mlefit._runtime import Array

_NUMBERS_AT_ONCE = 2**22  # in one array, when several directions are differentiated together


class Block:
    """The shared work at one point. ``inputs`` is what rows read of it: coefficients, then rest."""

    def __init__(self, program: Program, guarded: bool, u: Array, constants: Constants) -> None:
        self.program, self.guarded, self.u, self.constants = program, guarded, u, constants
        self.shared = program.share(u, constants, guarded)
        self.inputs, self._unravel = ravel_pytree(self._read(self.shared))
        self._split = sum(program.numbers(p.coefficients) for p in program.predictors)

    def pull_back(self, u: Array, slope: Array) -> Array:
        return jax.vjp(self._inputs_at, u)[1](slope)[0]

    def reduce(self) -> tuple[Array, Array]:
        """The directions in which to move the direct inputs, and the map from ``u`` to all moves.

        They are the inputs' own axes or the coordinates' images, whichever are fewer.
        """
        jacobian = jax.jacfwd(self._inputs_at)(self.u)
        direct, size = jacobian[self._split :], len(self.u)
        if len(direct) <= size:
            return jnp.eye(len(direct)), jacobian
        return direct.T, jnp.vstack([jacobian[: self._split], jnp.eye(size)])

    def value(self, inputs: Array, rows: Rows) -> Array:
        values, designs = self.prepare(rows)
        return self.total(values, rows, self.predict(designs, inputs), inputs[self._split :])

    def second_order(self, basis: Array, rows: Rows) -> tuple[Array, Array, Array]:
        """A tile's value, its gradient in the inputs, and its Hessian in the reduced moves."""
        values, designs = self.prepare(rows)
        etas, direct = self.predict(designs, self.inputs), self.inputs[self._split :]
        spans = _spans([eta.shape[1] for eta in etas])
        outputs = spans[-1].stop if spans else 0
        gradient = jax.value_and_grad(partial(self.total, values, rows), argnums=(0, 1))
        (value, (eta_slopes, direct_slope)), push = jax.linearize(gradient, etas, direct)

        def differentiate(direction: Array) -> Any:
            # Rows are independent, so one direction moves a predictor in every row at once.
            parts = zip(spans, etas, strict=True)
            moves = [jnp.broadcast_to(direction[span], eta.shape) for span, eta in parts]
            return push(moves, direction[outputs:])[1]

        directions = jax.scipy.linalg.block_diag(jnp.eye(outputs), basis)
        eta_bends, direct_bend = self._over(differentiate, directions)

        blocks: list[list[Array]] = []
        for i, (design, span) in enumerate(zip(designs, spans, strict=True)):
            grams = [_gram(design, eta_bends[j][span], designs[j]) for j in range(i, len(designs))]
            cross = jnp.einsum("tk,rtc->kcr", design, eta_bends[i][outputs:])
            cross = cross.reshape(len(grams[0]), len(basis))
            blocks.append([*(row[i].T for row in blocks), *grams, cross])
        blocks.append([*(row[-1].T for row in blocks), direct_bend[outputs:] @ basis.T])
        slopes = [(x.T @ slope).ravel() for x, slope in zip(designs, eta_slopes, strict=True)]
        return value, jnp.concatenate([*slopes, direct_slope]), jnp.block(blocks)

    def prepare(self, rows: Rows) -> tuple[Values, list[Array]]:
        """Do the work on data alone, and give each predictor's design with its rows first."""
        program = self.program
        apply = program.apply(rows, guarded=False)
        values = program.graph.run(self.shared | rows.values, program.data_nodes, apply)
        designs = (self._turn(values[p.design], p.design) for p in program.predictors)
        return values, [design.astype(float) for design in designs]

    def predict(self, designs: Sequence[Array], inputs: Array) -> list[Array]:
        return [x @ beta for x, beta in zip(designs, self._unravel(inputs)[0], strict=True)]

    def total(self, values: Values, rows: Rows, etas: Sequence[Array], direct: Array) -> Array:
        program, graph = self.program, self.program.graph
        spans = _spans([program.numbers(value) for value in program.direct])
        parts = zip(program.direct, spans, strict=True)
        given = {value: direct[span].reshape(graph.shape(value)) for value, span in parts}
        for predictor, eta in zip(program.predictors, etas, strict=True):
            output = predictor.node.outputs[0]
            given[output] = self._turn(eta, output) if len(graph.shape(output)) == 2 else eta[:, 0]
        apply = program.apply(rows, self.guarded)
        return program.total(graph.run(values | given, program.row_nodes, apply), rows)

    def _over(self, function: Callable[[Array], Any], directions: Array) -> Any:
        """Map a function over the directions, as many at a time as memory allows."""
        program = self.program
        at_once = _NUMBERS_AT_ONCE // (program.width * (program.blocking.tile if program.n else 1))
        if at_once >= len(directions):
            return jax.vmap(function)(directions)
        return jax.lax.map(function, directions, batch_size=max(at_once, 1))

    def _inputs_at(self, u: Array) -> Array:
        shared = self.program.share(u, self.constants, self.guarded)
        return ravel_pytree(self._read(shared))[0].astype(float)

    def _read(self, shared: Values) -> tuple[list[Array], list[Array]]:
        predictors = self.program.predictors
        matrices = (jnp.moveaxis(shared[p.coefficients], p.contracted, 0) for p in predictors)
        direct = [shared[value] for value in self.program.direct]
        return [m.reshape(len(m), -1) for m in matrices], [*direct, jnp.zeros(0)]

    def _turn(self, matrix: Array, value: int) -> Array:
        """Switch between the graph's layout of a matrix and the one with rows first."""
        return matrix.T if row_axis(self.program.graph, value, self.program.n or 0) else matrix


def _gram(left: Array, weights: Array, right: Array) -> Array:
    """``sum_t left[t,k] weights[c,t,d] right[t,l]``, as a matrix of (k, c) by (l, d)."""
    weighted = left[:, :, None, None] * jnp.moveaxis(weights, 1, 0)[:, None]
    product = jnp.tensordot(weighted, right, (0, 0)).swapaxes(2, 3)
    return product.reshape(left.shape[1] * len(weights), -1)


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]
