"""Quicker forms of the operations that cost most in a Hessian.

A quotient's own derivative divides once for each direction, where one reciprocal serves them all.
JAX's trigamma function takes 300 ns a value, and a series a twentieth of that. The series gives NaN
below 0, and so hands over to the guarded derivatives, which take no shortcut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from mlefit._likelihood.graph import Apply, Node
from mlefit._runtime import Array
from mlefit._special.elementary import reciprocal
from mlefit._special.gamma import digamma


@dataclass(frozen=True)
class Shortcuts:
    """Wraps ``apply``. Elementwise values stay exactly as they are; only derivatives change."""

    apply: Apply

    def __call__(self, node: Node, *args: Array) -> Sequence[Array]:
        if node.name in _QUICKER and args[0].dtype == "float64":
            return [_QUICKER[node.name](*args)]
        if (
            node.name == "triangular_solve"
            and args[0].ndim == 2
            and args[1].size > 4 * args[0].size
        ):
            # Many right-hand sides: one inverse and a product, whose derivatives are products too.
            (inverse,) = node.bind(args[0], jnp.eye(len(args[0]), dtype=args[0].dtype))
            return [inverse @ args[1] if node.params["left_side"] else args[1] @ inverse]
        return self.apply(node, *args)


def _with_slope(function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Array:
    quick = jax.custom_jvp(function)
    quick.defjvp(lambda x, tangent: (quick(*x), slope(*x) * tangent[0]))
    return quick


@jax.custom_jvp
def _divide(top: Array, bottom: Array) -> Array:
    return lax.div(top, bottom)


@partial(_divide.defjvp, symbolic_zeros=True)
def _divide_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    quotient, zero = _divide(*primals), jax.custom_derivatives.SymbolicZero
    top, bottom = (None if isinstance(tangent, zero) else tangent for tangent in tangents)
    change = (
        top if bottom is None else -quotient * bottom if top is None else top - quotient * bottom
    )
    return quotient, jnp.broadcast_to(change * reciprocal(primals[1]), quotient.shape)


_QUICKER = {
    "div": _divide,
    "lgamma": _with_slope(lax.lgamma, digamma),
    "log": _with_slope(lax.log, reciprocal),
    "log1p": _with_slope(lax.log1p, lambda x: reciprocal(1 + x)),
}
