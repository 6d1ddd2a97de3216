"""Integrate normal random effects out of a likelihood, by adaptive Gauss-Hermite quadrature."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, require_count
from mlefit._runtime import Array, Floats

_DEFAULT_NODES = {1: 60, 2: 21, 3: 9}  # per axis, by the number of effects
_MOST_NODES, _MOST_POINTS, _MOST_EFFECTS = 150, 100_000, 12
_STEPS = 200
_ARRIVED = 1e-9  # in the effect's own posterior standard deviations


def marginalize(
    f: Callable[[Array], Array], shape: int | tuple[int, ...] = (), nodes: int | None = None
) -> Array:
    """``log E exp(f(u))`` for a standard normal ``u``, for use inside a log-likelihood.

    The nodes are centred on the integrand's mode and scaled by its curvature there. The first and
    second derivatives of the result are exact, the moves of that mode included.

    Args:
        f: The log-likelihood given the effects. If it returns an array, that is summed.
        shape: The shape of ``u``. Scale and correlate the effects inside ``f``.
        nodes: Per effect; 1 is the Laplace approximation. By default 60 for one effect, 21 for
            two, 9 for three, and 5 beyond.
    """
    shape = tuple(np.atleast_1d(shape).tolist()) if shape != () else ()
    size = prod(shape)
    nodes = _DEFAULT_NODES.get(size, 5) if nodes is None else nodes
    require_count("nodes", nodes)
    if not 0 < size <= _MOST_EFFECTS or nodes > _MOST_NODES or nodes**size > _MOST_POINTS:
        raise InputError(
            f"marginalize takes up to {_MOST_EFFECTS} effects, {_MOST_NODES} nodes for each and "
            f"{_MOST_POINTS:,} points in all, not {size} with {nodes}. Use group= for independent "
            "effects, or fewer nodes."
        )
    with jax.enable_x64(True):
        # One trace of f serves every use, and its closure can be frozen for the search.
        traced = jax.make_jaxpr(lambda u: jnp.sum(f(u.reshape(shape))) - u @ u / 2)(np.zeros(size))

        def joint(closure: Any, u: Array) -> Array:
            return jax.core.eval_jaxpr(traced.jaxpr, closure, u)[0]

        result = _integrate(joint, traced.consts, *_grid(nodes, size))
    return result if isinstance(result, jax.core.Tracer) else np.float64(result)


def _integrate(
    joint: Callable[[Any, Array], Array], closure: Any, points: Floats, log_weights: Floats
) -> Array:
    frozen = jax.lax.stop_gradient(closure)
    mode, root, found = _mode(lambda u: joint(frozen, u), points.shape[1])
    # These steps do not move the mode. Each makes one more order of its derivatives exact.
    for _ in range(2):
        mode = mode + root @ (jax.grad(joint, 1)(closure, mode) @ root)
    root = _inverse_root(-jax.hessian(joint, 1)(closure, mode))
    values = jax.vmap(lambda point: joint(closure, mode + root @ point))(points)
    total = jax.nn.logsumexp(values + log_weights) + sum(
        jnp.log(root[i, i]) for i in range(len(root))
    )
    return jnp.where(found, total, jnp.nan)


def _mode(joint: Callable[[Array], Array], size: int) -> tuple[Array, Array, Array]:
    """Newton's method with step halving: the mode, a covariance factor, and if it was found."""

    def advance(state: Any) -> Any:
        best, height, step, root, distance, count = state
        u = best + step
        (value, slope), bend = jax.value_and_grad(joint)(u), -jax.hessian(joint)(u)
        own = _inverse_root(bend)
        concave = jnp.isfinite(own).all()
        own = jnp.where(concave, own, np.eye(size))  # the prior's curvature will do meanwhile
        whitened = slope @ own
        length = jnp.sqrt(whitened @ whitened)
        better = (value >= height - 1e-13 * (1 + abs(height))) & jnp.isfinite(length)
        newton = own @ whitened
        newton = newton / jnp.maximum(abs(newton).max() / (3 + abs(u).max()), 1.0)
        advanced = u, value, newton, own, jnp.where(concave, length, jnp.inf)
        kept = best, height, step / 2, root, distance
        return *(jnp.where(better, a, b) for a, b in zip(advanced, kept, strict=True)), count + 1

    def unfinished(state: Any) -> Array:
        return (state[4] > _ARRIVED) & (state[5] < _STEPS)

    start = np.zeros(size), np.float64(-np.inf), np.zeros(size), np.eye(size), np.float64(np.inf), 0
    mode, _, step, root, distance, _ = jax.lax.while_loop(unfinished, advance, start)
    return mode + step, root, distance < 1e-4


def _inverse_root(matrix: Array) -> Array:
    """The upper triangular ``R`` with ``R @ R.T`` the inverse; NaN unless positive definite.

    This is Gram-Schmidt, written out: on tiny matrices, arithmetic is far quicker than LAPACK.
    """
    columns: list[Array] = []
    for axis in np.eye(len(matrix)):
        column = axis - sum((axis @ matrix @ earlier) * earlier for earlier in columns)
        columns.append(column / jnp.sqrt(column @ matrix @ column))
    return jnp.stack(columns, axis=1)


def _grid(nodes: int, size: int) -> tuple[Floats, Floats]:
    """The product rule's points, and their log weights for an integrand that includes the prior."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    log_weights = np.log(weights / weights.sum()) + points**2 / 2
    index = np.array(list(product(range(nodes), repeat=size)))
    return points[index], log_weights[index].sum(axis=1)
