"""Derivatives of elementwise functions that loop until they converge."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from mlefit._runtime import Array


def carrying_derivatives(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make an elementwise function with a ``while_loop`` differentiable in every mode and order.

    Reverse mode cannot pass through such a loop. So the loop carries the partial derivative in
    each argument that varies, and the chain rule is applied outside it. A Hessian then runs one
    loop, whose cost does not grow with the number of parameters behind the arguments.
    """
    wrapped = jax.custom_jvp(function)

    def jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Any, Any]:
        varying = [i for i, dot in enumerate(tangents) if not isinstance(dot, SymbolicZero)]

        def value_and_partials(*args: Array) -> Any:
            def of_steps(steps: Array) -> Any:
                moved = {i: args[i] + step for i, step in zip(varying, steps, strict=True)}
                return function(*(moved.get(i, arg) for i, arg in enumerate(args)))

            def along(direction: Array) -> Any:
                return jax.jvp(of_steps, (jnp.zeros(len(varying)),), (direction,))

            return jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(varying)))

        def chain(partials: Array) -> Array:
            # Directions come first, and rows last, where the tangents broadcast against them.
            return sum(partial * tangents[i] for i, partial in zip(varying, partials, strict=True))

        value, partials = carrying_derivatives(value_and_partials)(*primals)
        return value, jax.tree.map(chain, partials)

    wrapped.defjvp(jvp, symbolic_zeros=True)
    return wrapped
