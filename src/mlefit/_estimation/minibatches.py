"""Stochastic gradient ascent: an optax optimizer on minibatches, judged on all the data.

A plain minibatch's gradient is noisy even at the maximum, so it never gets within a small part of a
standard error. But the judgement after each epoch yields the whole data's gradient. From then on, a
minibatch estimates only the change since that point (SVRG), and its noise fades with the distance.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data.blocks import round_up
from mlefit._errors import InputError
from mlefit._estimation.ascent import Ending
from mlefit._estimation.first_order import Optax
from mlefit._estimation.options import Options
from mlefit._kernels.derivatives import derivatives
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Array, Floats

_WINDOW_NUMBERS = 2**22  # of data, in the minibatches of one compiled loop


class Minibatches(Optax):
    """Between two evaluations of the whole data, it takes one epoch: each row once."""

    def __init__(
        self, objective: Objective, start: Point, options: Options, tol: float, steps: int
    ) -> None:
        super().__init__(objective, start, options.optimizer, tol)
        likelihood = objective.likelihood
        if likelihood.processes.count > 1:
            raise InputError("batch_size= does not work on shards. Leave it out.")
        if not likelihood.rows or objective.method is Method.DIFFERENCES:
            raise InputError(
                "batch_size= needs a log-likelihood that JAX can differentiate, whose rows are "
                "independent. A lag, x.mean() or groups of very uneven sizes need all the data."
            )
        self._rows, program = likelihood.rows, likelihood.terms[0].program
        self._size = min(options.batch_size or 1, self._rows)
        width = sum(map(program.numbers, program.columns)) + 1
        self._window = round_up(min(max(_WINDOW_NUMBERS // width, 1), self._rows), self._size)
        self._rng, self._allowed = np.random.default_rng(options.seed), steps
        self._loop = jax.jit(self._traced_loop, static_argnums=0)
        self.updates = 0

    def _ending(self, point: Point) -> Ending | None:
        spent = self.updates >= self._allowed
        self._next_renewal = 0 if spent else self._next_renewal
        return super()._ending(point) or (Ending.OUT_OF_STEPS if spent else None)

    def _update(self, value: float, gradient: Floats) -> Floats:
        likelihood, z = self._objective.likelihood, self._z
        guarded = self._objective.method is Method.GUARDED
        constants = [term.constants for term in likelihood.all_terms]
        anchor = self.best.u, self.best.gradient, float(self.updates > 0)
        for columns, count in likelihood.shuffled(self._rng, self._window):
            steps = min(-(-count // self._size), self._allowed - self.updates)
            z, self._state = self._loop(
                guarded, (z, self._state), anchor, constants, columns, count, steps
            )
            self.updates += steps
            z = np.asarray(z)  # waiting here bounds the memory, and lets Ctrl-C through
            if self.updates >= self._allowed:
                break
        return np.asarray(z - self._z)

    def _traced_loop(
        self,
        guarded: bool,
        carry: Any,
        anchor: tuple[Array, Array, Array],
        constants: Sequence[Any],
        columns: Sequence[Array],
        count: Array,
        steps: Array,
    ) -> Any:
        data, *others = (term.program for term in self._objective.likelihood.all_terms)
        tile, free = data.blocking.tile, self.best.free
        offsets = np.arange(self._size if self._size <= tile else round_up(self._size, tile))

        def step(index: Array, carry: Any) -> Any:
            first = index * self._size
            real = jnp.minimum(count - first, self._size)
            batch = [column[first + offsets * (offsets < real)] for column in columns]

            def estimate(order: int, u: Array) -> Array:
                # A short last batch counts for less, so that an epoch adds up to the whole data.
                own = derivatives(data, order, guarded, u, constants[0], batch, real)
                prior = (derivatives(p, order, guarded, u, constants[1], [], 0) for p in others)
                return (own * self._rows + sum(prior) * real) / self._size

            z, state = carry
            u = self._coordinates(z)
            flat, there = jax.lax.map(partial(estimate, 1), jnp.stack([u, anchor[0]]))
            correction = anchor[1] * real / self._size - there[1:][free]
            gradient = flat[1:][free] + anchor[2] * correction
            gradient *= self._chart.slopes(u[free])[0]
            update, state = self._apply(z, flat[0], gradient, state, lambda u: estimate(0, u)[0])
            return z + update, state

        # An optimizer's state may change type in its first update, which a loop does not allow.
        like = jax.eval_shape(step, 0, carry)
        carry = jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), carry, like)
        return jax.lax.fori_loop(0, steps, step, carry)
