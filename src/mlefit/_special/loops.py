"""A recurrence whose length differs by element, and that is differentiable in every mode.

Reverse mode cannot pass through a ``while_loop``. So the loop itself carries the partial
derivative in each argument that varies, and the chain rule is applied outside it. A Hessian then
runs one loop, whose cost does not grow with the number of parameters behind the arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from mlefit._runtime import Array


def count_down(step: Callable[..., Array], count: Array, *args: Array) -> Array:
    """From 0, apply ``state = step(m, state, *args)`` for ``m = count, ..., 1``, elementwise."""
    arrays = (jnp.asarray(arg, float) for arg in args)
    return _count_down(step, 0.0, jax.lax.stop_gradient(count), *arrays)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _count_down(step: Callable[..., Any], zeros: Any, count: Array, *args: Array) -> Any:
    """The same for a state that is a nest of numbers, shaped like ``zeros``."""

    def run(count: Array, *args: Array) -> tuple[Array, ...]:
        def advance(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            return carry[0] - 1, step(*carry, *args)

        start = count, jax.tree.map(lambda _: jnp.zeros_like(count), zeros)
        _, state = jax.lax.while_loop(lambda carry: carry[0] > 0, advance, start)
        return tuple(jax.tree.leaves(state))

    return jax.tree.unflatten(jax.tree.structure(zeros), jnp.vectorize(run)(count, *args))


def _count_down_jvp(
    step: Callable[..., Any], zeros: Any, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Any, Any]:
    dots = {i: dot for i, dot in enumerate(tangents[1:]) if not isinstance(dot, SymbolicZero)}

    # Each partial is an array of its own: stacked ones keep XLA from vectorising over the rows.
    def step_with_partials(m: Array, carried: Any, *args: Array) -> Any:
        state, partials = carried

        def along(i: int) -> Any:
            def moved(state: Any, arg: Array) -> Any:
                return step(m, state, *args[:i], arg, *args[i + 1 :])

            return jax.jvp(moved, (state, args[i]), (partials[i], jnp.ones_like(args[i])))[1]

        return step(m, state, *args), {i: along(i) for i in dots}

    def chain(*partials: Array) -> Array:
        return sum(slope * dot for slope, dot in zip(partials, dots.values(), strict=True))

    wider = zeros, dict.fromkeys(dots, zeros)
    state, partials = _count_down(jax.jit(step_with_partials), wider, *primals)
    return state, jax.tree.map(chain, *partials.values())


_count_down.defjvp(_count_down_jvp, symbolic_zeros=True)
