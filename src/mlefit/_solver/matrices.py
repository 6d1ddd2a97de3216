"""Factor symmetric matrices, in NumPy or JAX. Small traced ones take plain arithmetic.

A call of LAPACK costs more than a small factorisation, and cannot be part of a single kernel.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._runtime import EPSILON, Array

SMALL = 8
"""The most rows that a matrix has if it is factored here."""


def inverse_root(matrix: Array) -> Array:
    """The upper triangle ``F`` for which ``F @ F.T`` is the inverse.

    Unless the matrix is positive definite, NumPy raises LinAlgError and JAX's result is not finite.
    """
    xp, size = matrix.__array_namespace__(), len(matrix)
    if xp is np or size > SMALL:
        return xp.linalg.inv(xp.linalg.cholesky(matrix)).T
    rest, columns = jnp.hstack([matrix, np.eye(size)]), []
    for _ in range(size):
        line = rest[0, 1:] / jnp.sqrt(rest[0, 0])
        rest = rest[1:, 1:] - line[:-size, None] * line
        columns.append(line[-size:])
    return jnp.stack(columns, axis=1)


def solve(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """The solution, and the least of Cholesky's pivots: 0 or NaN unless positive definite."""
    if not isinstance(matrix, np.ndarray):
        root = inverse_root(matrix)
        return root @ (vector @ root), (1 / root.diagonal()).min()
    try:
        least = np.linalg.cholesky(matrix).diagonal().min()
        return np.linalg.solve(matrix, vector), least
    except np.linalg.LinAlgError:
        return vector * np.nan, np.nan


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues, and their vectors as columns."""
    values, vectors = matrix.__array_namespace__().linalg.eigh(matrix)
    return values, vectors


def eigh_by_rotations(matrix: Array) -> tuple[Array, Array]:
    """Like ``eigh`` but unsorted: Jacobi's method turns away the largest entry off the diagonal."""
    axes, negligible = np.arange(len(matrix)), EPSILON * abs(matrix).max()

    def off_diagonal(matrix: Array) -> Array:
        return jnp.where(axes[:, None] < axes, abs(matrix), 0.0)

    def rotate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        matrix, vectors = state
        p, q = divmod(off_diagonal(matrix).argmax(), len(axes))
        slope = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
        tangent = 1 / (slope + jnp.copysign(jnp.sqrt(1 + slope**2), slope))
        cosine = jax.lax.rsqrt(1 + tangent**2)

        def turn(own: Array) -> Array:
            first, second = cosine * own[:, p, None], cosine * own[:, q, None]
            own = jnp.where(axes == p, first - tangent * second, own)
            return jnp.where(axes == q, second + tangent * first, own)

        gone = (axes[:, None] == p) & (axes == q)
        return jnp.where(gone | gone.T, 0.0, turn(turn(matrix).T)), turn(vectors)

    matrix, vectors = jax.lax.while_loop(
        lambda state: off_diagonal(state[0]).max() > negligible,
        rotate,
        (matrix, np.eye(len(axes))),
    )
    return matrix.diagonal(), vectors
