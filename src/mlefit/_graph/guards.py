"""Derivatives that survive infinities in branches which the result does not use.

``jnp.where`` drops the value of a branch, but its derivative is multiplied by zero, and zero times
infinity is NaN. So is the derivative of ``cdf(inf)``. If each elementwise operation reports a slope
of zero where its own slope is not finite, no NaN can arise. Where that zero is wrong, the verdict's
check of derivatives against values finds out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

from mlefit._graph.graph import Apply, Graph, Node
from mlefit._runtime import Array

_CONSTANT_SLOPE = {"abs", "add", "clamp", "convert_element_type", "copy", "neg", "select_n", "sub"}


@dataclass(frozen=True)
class Guarded:
    """Wraps ``apply`` with guards. ``varying`` holds the values that depend on the parameters."""

    graph: Graph
    varying: set[int]
    apply: Apply

    def __call__(self, node: Node, *args: Array) -> Sequence[Array]:
        moving = [i for i, value in enumerate(node.inputs) if value in self.varying]
        moving = [i for i in moving if self.graph.is_float(node.inputs[i])]
        if not moving or node.name in _CONSTANT_SLOPE or not self._is_elementwise(node):
            return self.apply(node, *args)
        if node.name in ("max", "min"):
            # JAX averages the two sides of a tie, which is right for slopes but not for curvature.
            first = args[0] >= args[1] if node.name == "max" else args[0] < args[1]
            return [jnp.where(first | jnp.isnan(args[0]), *args)]
        result = _guard(lambda *args: self.apply(node, *args)[0], moving)(*args)
        if node.name == "mul" and len(moving) == 1:
            # In y * log(p), a datum of 0 switches the term off even where p has rounded to 0.
            result = jnp.where((args[1 - moving[0]] == 0) & jnp.isinf(args[moving[0]]), 0, result)
        return [result]

    def _is_elementwise(self, node: Node) -> bool:
        if len(node.outputs) != 1 or not self.graph.is_float(node.outputs[0]):
            return False
        if node.name != "custom_jvp_call":
            return node.is_elementwise
        body, others = node.inner["call_jaxpr"][0], ("broadcast_in_dim", "custom_jvp_call")
        return all(inner.is_elementwise or inner.name in others for inner in body.walk())


def _guard(function: Callable[..., Array], moving: Sequence[int]) -> Callable[..., Array]:
    """An elementwise function whose derivatives of every order are finite."""

    def slope(index: int, *args: Array) -> Array:
        def along(x: Array) -> Array:
            return function(*args[:index], x, *args[index + 1 :])

        exact = jax.jvp(along, (args[index],), (jnp.ones_like(args[index]),))[1]
        return jnp.where(jnp.isfinite(exact), exact, 0.0)

    @jax.custom_jvp
    def guarded(*args: Array) -> Array:
        return function(*args)

    @guarded.defjvp
    def rule(args: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        terms = [_guard(partial(slope, i), moving)(*args) * tangents[i] for i in moving]
        return guarded(*args), sum(terms[1:], terms[0])

    return guarded
