"""Quicker forms of the operations that cost most, and of their derivatives, equal up to rounding.

A quotient's own derivative divides once for each direction, where one reciprocal serves them all.
JAX's trigamma function takes 300 ns a value, and a series a twentieth of that. The series gives NaN
below 0, and so hands over to the guarded derivatives, which take no shortcut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.scipy.special import log_ndtr

from mlefit._data import devices
from mlefit._graph.graph import Node
from mlefit._runtime import Array
from mlefit._special import logarithm
from mlefit._special.elementary import reciprocal
from mlefit._special.gamma import digamma
from mlefit._special.tails import log_normal_cdf_slope

_MANY = 16  # numbers; on fewer, a shortcut costs more to trace than it saves


def with_shortcuts(node: Node, *args: Array, **changed: Any) -> Sequence[Array]:
    """Like ``Node.bind``."""
    if takes_shortcut(node, args):
        return [_QUICKER[node.rule or node.name](*args)]
    if node.name == "triangular_solve" and args[0].ndim == 2 and args[1].size > 4 * args[0].size:
        # Many right-hand sides: one inverse and a product, whose derivatives are products too.
        (inverse,) = node.bind(args[0], jnp.eye(len(args[0]), dtype=args[0].dtype))
        return [inverse @ args[1] if node.params["left_side"] else args[1] @ inverse]
    if _joins_columns(node, args):
        # Joined end to end they are plain copies, and a design's products take either layout.
        return [jnp.vstack([arg.T for arg in args]).T]
    return node.bind(*args, **changed)


def takes_shortcut(node: Node, args: Sequence[Array]) -> bool:
    known = (node.rule or node.name) in _QUICKER
    return known and max(map(np.size, args)) >= _MANY and jnp.result_type(*args) == "float64"


def _joins_columns(node: Node, args: Sequence[Array]) -> bool:
    axis, rank = {"concatenate": ("dimension", 2), "stack": ("axis", 1)}.get(node.name, ("", 0))
    return node.params.get(axis) == 1 and args[0].ndim == rank and len(args[0]) >= _MANY


def _with_slopes(function: Callable[..., Array], *slopes: Callable[..., Array]) -> Array:
    """``slopes`` gives the derivative in each argument."""
    quick = jax.custom_jvp(lambda *args: function(*args))  # it would trace any default arguments

    def rule(args: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        value, zero = quick(*args), jax.custom_derivatives.SymbolicZero
        pairs = zip(slopes, tangents, strict=True)
        first, *others = (slope(*args) * t for slope, t in pairs if not isinstance(t, zero))
        return value, jnp.broadcast_to(sum(others, first), value.shape)

    quick.defjvp(rule, symbolic_zeros=True)
    return quick


def _on_cpu(function: Callable[..., Array], usual: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x: (function if devices.on_cpu() else usual)(x)


def _stored_exp(x: Array) -> Array:
    """A call that is not inlined has a loop of its own, and XLA cannot repeat it for each use."""
    return set_xla_metadata(jax.jit(lax.exp)(x), inlineable="false")


_EXP: Callable[..., Array] = _with_slopes(_on_cpu(_stored_exp, lax.exp), lambda x: _EXP(x))
_QUICKER: dict[str, Callable[..., Array]] = {
    "div": _with_slopes(
        lax.div, lambda _, b: reciprocal(b), lambda a, b: -(a * reciprocal(b)) * reciprocal(b)
    ),
    "exp": _EXP,
    "lgamma": _with_slopes(lax.lgamma, digamma),
    "log": _with_slopes(_on_cpu(logarithm.log, lax.log), reciprocal),
    "log1p": _with_slopes(_on_cpu(logarithm.log1p, lax.log1p), lambda x: reciprocal(1 + x)),
    # JAX's own rules for these need the value, and with it logarithms. Softplus is a logaddexp.
    "_log_ndtr_jvp": _with_slopes(log_ndtr, log_normal_cdf_slope),
    "_logaddexp_jvp": _with_slopes(
        jnp.logaddexp, lambda a, b: lax.logistic(a - b), lambda a, b: lax.logistic(b - a)
    ),
}
