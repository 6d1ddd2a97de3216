"""Compile a kernel once for all equal programs, with its block split over the local devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp

from mlefit._data import devices
from mlefit._likelihood.program import Constants, Program
from mlefit._runtime import Array


@lru_cache(maxsize=128)
def compiled(
    kernel: Callable[..., Array], program: Program, per_row: bool, *options: Any
) -> Callable[..., Array]:
    """``kernel(u, constants, columns, count)``, which gives a sum or else one line ``per_row``."""
    bound = partial(kernel, program, *options)
    if program.n is None or devices.count() == 1:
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
