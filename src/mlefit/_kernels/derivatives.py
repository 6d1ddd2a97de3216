"""The value, gradient and Hessian of one block of rows, each written once.

Rows are differentiated in the few shared values that they read, and the chain rule takes the
block's sums back to the coordinates.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp

from mlefit._kernels.block import Block
from mlefit._kernels.elementwise import ElementwiseBlock
from mlefit._kernels.program import Constants, Program
from mlefit._runtime import Array


def derivatives(
    program: Program,
    order: int,
    guarded: bool,
    u: Array,
    constants: Constants,
    columns: Sequence[Array],
    count: Array,
) -> Array:
    """The block's log-likelihood and its derivatives up to ``order``, as one flat array."""
    kind = ElementwiseBlock if program.is_elementwise and not guarded else Block
    block = kind(program, guarded, u, constants)
    add = partial(program.sum_tiles, n=constants.n, columns=columns, count=count)
    zero, zeros = jnp.zeros(()), jnp.zeros_like(block.inputs)
    if order == 0:
        return add(partial(block.value, block.inputs), zero)[None]
    if order == 1:
        value, slope = add(partial(jax.value_and_grad(block.value), block.inputs), (zero, zeros))
        return jnp.append(value, block.pull_back(u, slope))

    basis, reduction = block.reduce()
    work = partial(block.second_order, basis)
    value, slope, reduced = add(work, (zero, zeros, jnp.zeros((len(reduction),) * 2)))
    bend, gradient = jax.jacfwd(lambda u: (block.pull_back(u, slope),) * 2, has_aux=True)(u)
    hessian = reduction.T @ reduced @ reduction + bend
    return jnp.concatenate([value[None], gradient, hessian.ravel()])


def gradient(
    program: Program, u: Array, constants: Constants, columns: Sequence[Array], count: Array
) -> Array:
    """The gradient alone. Most of the logs and gamma functions of a density are in its value."""
    return derivatives(program, 1, False, u, constants, columns, count)[1:]
