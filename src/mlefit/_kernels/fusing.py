"""Have XLA compile a whole function as one CPU kernel, as it does by itself for tiny loops.

Otherwise each operation is a kernel, whose launch costs as much as its work on a hundred rows, and
which is compiled on its own. The request is a hint: where XLA ignores it, only time is lost.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from mlefit._graph.graph import Graph
from mlefit._runtime import WIDE_VECTORS, Array

# One kernel cannot call a library or the runtime, as scatters, sorts and large products do.
_SELF_CONTAINED = frozenset(
    """argmax argmin bitcast_convert_type broadcast_in_dim concatenate cond cumprod cumsum
    custom_jvp_call dynamic_slice dynamic_update_slice gather iota pad platform_index reduce
    reduce_and reduce_max reduce_min reduce_or reduce_sum reshape rev scan slice split squeeze stack
    transpose unstack while xla_metadata_value""".split()  # noqa: SIM905
)
_SMALL_FACTOR = 256  # numbers
_OPTIONS = WIDE_VECTORS | {"xla_disable_hlo_passes": "tree_reduction_rewriter,dot-library-passes"}


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like ``jax.jit``. A function that cannot be one kernel is compiled as usual."""

    @jax.jit
    def reading_all(*args: Any) -> tuple[Any, Array]:
        # XLA aborts on an argument that such a kernel never reads.
        firsts = [leaf.ravel()[0] for leaf in jax.tree.leaves(args)]
        return function(*args), jnp.array(firsts, float)

    def hinted(*args: Any) -> Any:
        if not all(leaf.size for leaf in jax.tree.leaves(args)):
            return function(*args), None
        if not _is_self_contained(Graph.of(reading_all.trace(*args).jaxpr)):
            return reading_all(*args)
        return set_xla_metadata(reading_all(*args), xla_cpu_small_call="true", inlineable="false")

    fused, plain = jax.jit(hinted, compiler_options=_OPTIONS), jax.jit(function)
    refused = False

    def call(*args: Any) -> Any:
        nonlocal refused
        try:
            return plain(*args) if refused else fused(*args)[0]
        except jax.errors.JaxRuntimeError:  # each release hands other operations to a library
            refused = True
            return plain(*args)

    return call


def _is_self_contained(graph: Graph) -> bool:
    for node in graph.nodes:
        small = all(prod(graph.shape(value)) <= _SMALL_FACTOR for value in node.inputs)
        known = node.name in _SELF_CONTAINED or (node.name == "dot_general" and small)
        bodies = (body for graphs in node.inner.values() for body in graphs)
        if not ((known or node.is_elementwise) and all(map(_is_self_contained, bodies))):
            return False
    return True
