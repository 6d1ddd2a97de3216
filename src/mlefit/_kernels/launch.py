"""Compile a kernel once for all equal programs, with its block split over the local devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

import jax
import jax.numpy as jnp

from mlefit._data import devices
from mlefit._data.threads import in_background
from mlefit._kernels.derivatives import derivatives
from mlefit._kernels.fusing import one_kernel
from mlefit._kernels.program import Constants, Program
from mlefit._runtime import WIDE_VECTORS, Array

_NARROW = 8  # numbers a row
_PREPARED: WeakSet[Callable[..., Array]] = WeakSet()


def options_for(*programs: Program) -> dict[str, Any]:
    """XLA's tree of partial sums only slows the short sums of a tile, unless its rows are wide."""
    narrow = devices.on_cpu() and all(
        program.n and program.width <= _NARROW for program in programs
    )
    return WIDE_VECTORS | {"xla_disable_hlo_passes": "tree_reduction_rewriter"} if narrow else {}


@lru_cache(maxsize=128)
def compiled(
    kernel: Callable[..., Array], program: Program, per_row: bool, *options: Any
) -> Callable[..., Array]:
    """``kernel(u, constants, columns, count)``, which gives a sum or else one line ``per_row``."""
    bound = partial(kernel, program, *options)
    if program.n is None:
        return jax.jit(bound)
    if devices.count() == 1 and kernel is derivatives:
        if program.is_elementwise:
            return one_kernel(bound)
        return jax.jit(bound, compiler_options=options_for(program))
    if devices.count() == 1:
        return jax.jit(bound)

    def on_one_device(
        u: Any, constants: Constants, columns: Sequence[Array], count: Array
    ) -> Array:
        rows = program.block_rows(columns)
        own = jnp.clip(count - rows * jax.lax.axis_index(devices.AXIS), 0, rows)
        result = bound(u, constants, columns, own)
        return result if per_row else jax.lax.psum(jnp.where(own > 0, result, 0), devices.AXIS)

    split, shared = devices.SPLIT, devices.SHARED
    inputs = shared, shared, split, shared
    return jax.jit(devices.spread(on_one_device, inputs, split if per_row else shared))


def ahead(function: Callable[..., Array], first_call: Callable[[], Any]) -> None:
    """Make a function's first call in the background, so that it is compiled when it is needed."""
    if function not in _PREPARED:
        _PREPARED.add(function)
        in_background(first_call)
