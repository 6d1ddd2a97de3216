"""A scaled trust-region Newton method as an optax transformation.

It is written against the array API. On the host it runs in NumPy and compiles nothing; given JAX
arrays, it can be jitted and vmapped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import optax

from mlefit._runtime import EPSILON, Array
from mlefit._solver import matrices

Eigh: TypeAlias = Callable[[Array], tuple[Array, Array]]

PRECISION = 1e-6
"""The decrement at which to stop. One more step, which is free, squares it."""
PATIENCE = 12
"""The number of idle steps at which to stop."""
REACH = 4.0
"""A long step on a log scale. Longer ones can land on a plateau, or where rounding rules."""
COLD, WARM = 0.1, 10.0
"""The boldness that suits a guess, and one that suits a start near the maximum."""

_NEGATIVE_CURVATURE = 1e-10  # relative to the largest; anything less may be rounding
_SECULAR_STEPS = 6
_FIRM_PIVOT = 1e-3


class TrustRegionState(NamedTuple):
    """The best point so far with its derivatives, and how far its quadratic model is trusted."""

    params: Array
    value: Array
    gradient: Array
    hessian: Array
    scale: Array
    radius: Array
    accepted: Array
    """Whether the last point that was seen became the best."""
    decrement: Array
    """``sqrt(g' H^-1 g)``, the distance to go in standard errors; infinite at a saddle."""
    least_decrement: Array
    idle: Array
    """How many steps in a row have made no progress that rounding could not explain."""


def resolution(value: Array) -> Array:
    """A change in a log-likelihood this small may be rounding, and is never of consequence."""
    return 1e-6 + 64 * EPSILON * abs(value)


def trust_region_newton(
    reach: Array = np.inf, boldness: float = COLD, eigh: Eigh = matrices.eigh
) -> optax.GradientTransformationExtraArgs:
    """Minimise a function of a flat vector, given ``value`` and ``hessian`` in each update.

    Each step minimises the quadratic model within an ellipsoid, exactly, so it leaves saddles. The
    axes follow ``sqrt|H_ii|``, so units do not matter. A point that is no better, or is not
    finite, is dropped: the next update leads from there to a shorter step from the best point.

    Args:
        reach: The longest step in each coordinate.
        boldness: The first radius, as a multiple of the scaled gradient's length.
        eigh: Gives the eigenvalues of a symmetric matrix in any order, and their vectors.
    """

    def init(params: Array) -> TrustRegionState:
        xp = params.__array_namespace__()
        zeros, infinity = xp.zeros_like(params), xp.asarray(np.inf)
        return TrustRegionState(
            params, infinity, zeros, xp.diag(zeros), zeros, infinity,
            xp.asarray(False), infinity, infinity, xp.asarray(0),
        )  # fmt: skip

    def update(
        gradient: Array, state: Any, params: Array, *, value: Array, hessian: Array, **_: Any
    ) -> tuple[Array, TrustRegionState]:
        xp = params.__array_namespace__()
        first = state.value == np.inf
        moved = params - state.params
        promised = -moved @ (state.gradient + state.hessian @ moved / 2)
        gained = _gain(state, moved, value, gradient)
        finite = xp.isfinite(value) & xp.isfinite(gradient).all() & xp.isfinite(hessian).all()
        quality = xp.where(finite & (promised > 0), gained / promised, -np.inf)
        accepted = first | (quality > 1e-4)

        seen = params, value, gradient, hessian
        best, value, gradient, hessian = (
            xp.where(accepted, new, old) for new, old in zip(seen, state[:4], strict=True)
        )
        scale = xp.maximum(state.scale / 2, xp.sqrt(abs(hessian.diagonal())))
        scale = xp.where(accepted, xp.where(scale > 0, scale, abs(gradient)), state.scale)
        unit = xp.where(scale > 0, scale, 1.0)

        length = xp.linalg.norm(moved * state.scale)
        growth = 2 + 2 * (abs(quality - 1) < 0.05)
        radius = xp.where(quality > 0.75, xp.maximum(state.radius, growth * length), state.radius)
        radius = xp.where(quality > 0.25, radius, xp.minimum(length, radius) / 4)
        opening = boldness * xp.maximum(xp.linalg.norm(gradient / unit), 1.0)
        radius = xp.where(first, opening, xp.maximum(radius, 1e-100))

        step, decrement = _best_step(gradient / unit, hessian / unit / unit[:, None], radius, eigh)
        step = step / unit
        step = step / xp.max(abs(step) / reach, initial=1.0)

        progress = first | (accepted & (gained > resolution(value)))
        progress |= decrement < 0.9 * state.least_decrement
        searching = ~accepted & (promised > resolution(value))
        return best + step - params, TrustRegionState(
            best, value, gradient, hessian, scale, radius, accepted, decrement,
            least_decrement=xp.where(progress, decrement, state.least_decrement),
            idle=xp.where(progress, 0, state.idle + ~searching),
        )  # fmt: skip

    return optax.GradientTransformationExtraArgs(init, update)


def _gain(state: TrustRegionState, moved: Array, value: Array, gradient: Array) -> Array:
    """How much the value fell. Gradients resolve the last steps, which rounding hides in values."""
    by_values = state.value - value
    by_gradients = -moved @ (state.gradient + gradient) / 2
    agree = abs(by_values - by_gradients) <= resolution(value)
    return moved.__array_namespace__().where(agree, by_gradients, by_values)


def _best_step(gradient: Array, hessian: Array, radius: Array, eigh: Eigh) -> tuple[Array, Array]:
    """Minimise ``g's + s'Hs/2`` over ``|s| <= radius``. Also return the Newton decrement.

    Newton's step serves if it is short and well determined, at a tenth of the eigenvectors' cost.
    """
    xp, (step, pivot) = gradient.__array_namespace__(), matrices.solve(hessian, -gradient)
    newton = step, xp.sqrt(abs(gradient @ step))
    serves = (pivot > _FIRM_PIVOT) & (step @ step <= radius**2)
    if xp is np:
        return newton if serves else _damped_step(gradient, *eigh(hessian), radius)
    # Under vmap a branch runs always, but a loop only if some lane needs it.
    best: tuple[Array, Array] = jax.lax.while_loop(
        lambda state: ~state[1],
        lambda _: (_damped_step(gradient, *eigh(hessian), radius), True),
        (newton, serves),
    )[0]
    return best


def _damped_step(
    gradient: Array, curvatures: Array, axes: Array, radius: Array
) -> tuple[Array, Array]:
    xp, least = gradient.__array_namespace__(), curvatures.min()
    slopes = gradient @ axes
    largest = xp.maximum(abs(curvatures).max(), EPSILON)
    saddle = least < -_NEGATIVE_CURVATURE * largest
    shifted = xp.where(saddle, curvatures - least, abs(curvatures)) + 4 * EPSILON * largest
    decrement = xp.where(saddle, np.inf, xp.sqrt((slopes**2 / shifted).sum()))
    # At a saddle the gradient may vanish along the way down, which then needs a push.
    way_down = xp.arange(len(slopes)) == curvatures.argmin()
    push = xp.where(saddle & way_down, 1e-8 * radius * largest, 0.0)
    slopes = (slopes + xp.copysign(push, slopes)) / radius

    # Newton's method on 1/|s(damping)| = 1 climbs to the root from this lower bound.
    damping = xp.maximum((abs(slopes) - shifted).max(), 0.0)
    for _ in range(_SECULAR_STEPS):
        damped = shifted + damping
        squares = (slopes / damped) ** 2
        excess = xp.maximum(xp.sqrt(squares.sum()) - 1, 0.0)
        if xp is np and not excess:  # a traced loop cannot stop early, and need not
            break
        damping = damping + excess * squares.sum() / ((squares / damped).sum() + 1e-300)
    return -radius * (axes @ (slopes / (shifted + damping))), decrement
