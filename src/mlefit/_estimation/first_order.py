"""Any optax optimizer as a stepper: the user's own, and L-BFGS where Hessians are too dear."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mlefit._errors import InputError
from mlefit._estimation.ascent import Ending
from mlefit._estimation.peak import Peak, as_peak
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Array, Floats

_WINDOW = 50  # steps; a warm-up schedule may rest for a while
_SETTLED = 1e-3


class Optax:
    """Applies an optimizer to minus the mean log-likelihood, in unconstrained coordinates.

    It sees them as a dict like ``params``. With a ``tol``, it stops that many standard errors from
    the maximum, by a Hessian that is renewed now and then. Without one it stops when gains fade.
    """

    order = 1

    def __init__(
        self, objective: Objective, start: Point, optimizer: Any, tol: float | None
    ) -> None:
        if not all(callable(getattr(optimizer, part, None)) for part in ("init", "update")):
            raise InputError("optimizer must be an optax optimizer, such as optax.adam(0.1).")
        self.best, self._objective, self._tol = start, objective, tol
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._chart = start.chart(objective.space)
        self._offset = self._chart.standard(self._chart.centre) - self._chart.origin
        self._z = self._chart.origin
        self._state = jax.jit(self._optimizer.init)(self._nest(self._z + self._offset))
        self._jitted = jax.jit(self._traced_update)
        self._data: Any = None
        self._recent: deque[Point] = deque(maxlen=_WINDOW)
        self._peak: Peak | None = None
        self._steps = self._next_renewal = 0

    def step(self, point: Point) -> Floats | Ending:
        if not point.is_finite:
            return Ending.STUCK
        self.best = point
        self._recent.append(point)
        if ending := self._ending(point):
            return ending
        self._steps += 1
        gradient = self._chart.slopes(point.u[point.free])[0] * point.gradient
        self._z = self._z + self._update(point.value, gradient)
        return point.placed(self._chart.point(self._z))

    def _ending(self, point: Point) -> Ending | None:
        full = len(self._recent) == _WINDOW
        if self._tol is None:
            settled = full and point.value - self._recent[-20].value < _SETTLED
            return Ending.ARRIVED if settled else None
        if self._steps >= self._next_renewal or self._distance(point) <= self._tol:
            exact = self._objective(point.u, point.free)
            gradient, hessian = self._chart.pull_back(
                point.u[point.free], exact.gradient, exact.hessian
            )
            self._peak = as_peak(exact._replace(gradient=gradient, hessian=hessian))
            self._next_renewal = 2 * self._steps + 4
            if self._distance(point) <= self._tol:
                return Ending.ARRIVED
        resting = full and all(np.array_equal(point.u, past.u) for past in self._recent)
        return Ending.STUCK if resting else None

    def _distance(self, point: Point) -> float:
        if self._peak is None:
            return np.inf
        gradient = self._chart.slopes(point.u[point.free])[0] * point.gradient
        return float(np.linalg.norm(gradient @ self._peak.factor))

    def _update(self, value: float, gradient: Floats) -> Floats:
        try:
            update, self._state = self._jitted(self._z, value, gradient, self._state, self._data)
        except _SearchesLines:
            guarded = self._objective.method is not Method.AUTODIFF
            self._total, self._data = self._objective.likelihood.as_function(guarded)
            return self._update(value, gradient)
        except NotImplementedError as error:
            raise InputError(
                "This optimizer differentiates the log-likelihood itself, and JAX has no "
                f"derivative for it: {error}. Leave out optimizer=."
            ) from error
        return np.asarray(update)

    def _traced_update(self, z: Array, value: Array, gradient: Array, state: Any, data: Any) -> Any:
        def total(u: Array) -> Array:
            if data is None:
                raise _SearchesLines
            return self._total(u, data)

        return self._apply(z, value, gradient, state, total)

    def _coordinates(self, z: Array) -> Array:
        return jnp.asarray(self.best.u).at[self.best.free].set(self._chart.point(z))

    def _apply(
        self, z: Array, value: Array, gradient: Array, state: Any, total: Callable[[Array], Array]
    ) -> Any:
        """One traced update. ``total(u)`` is the log-likelihood, for an optimizer that asks."""
        rows = self._objective.likelihood.nobs or 1

        def value_fn(params: Any) -> Array:
            return -total(self._coordinates(self._flatten(params) - self._offset)) / rows

        grad, params = self._nest(-gradient / rows), self._nest(z + self._offset)
        updates, state = self._optimizer.update(
            grad, state, params, value=-value / rows, grad=grad, value_fn=value_fn
        )
        return self._flatten(updates), state

    def _nest(self, flat: Array) -> Any:
        space, parts, used = self._objective.space, [], 0
        for leaf in space.leaves:
            size = int(self.best.free[leaf.coordinates].sum())
            part, used = flat[used : used + size], used + size
            parts.append(part.reshape(leaf.start.shape) if size == leaf.start.size else part)
        return space.nest(parts)

    def _flatten(self, nested: Any) -> Array:
        space = self._objective.space
        positions = jax.tree.leaves(space.nest(range(len(space.leaves))))  # JAX sorts dict keys
        parts = dict(zip(positions, jax.tree.leaves(nested), strict=True))
        return jnp.concatenate([parts[i].ravel() for i in range(len(parts))])


class _SearchesLines(Exception):
    """The optimizer calls the likelihood. Only then is the data worth copying into one piece."""
