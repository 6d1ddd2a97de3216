"""Unconstrained coordinates, in which an optimiser cannot leave the box."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlefit._runtime import Array


class Chart(NamedTuple):
    """Maps ``z`` to ``u`` in ``(low, high)``, entry by entry, in NumPy or JAX.

    ``z`` is ``u`` itself where there is no bound. Otherwise it is the log distance from the bound,
    or the logit between two, less its value at ``centre``. Measuring from the centre keeps all
    the digits of a small value inside very wide bounds.
    """

    centre: Array
    low: Array
    high: Array

    @property
    def bounded(self) -> Array:
        return (self.low > -np.inf) | (self.high < np.inf)

    @property
    def origin(self) -> Array:
        """The ``z`` of the centre."""
        return self.centre.__array_namespace__().where(self.bounded, 0.0, self.centre)

    def standard(self, u: Array) -> Array:
        """The usual log or logit of ``u``, which differs from ``z`` by a constant."""
        xp = u.__array_namespace__()
        above = xp.where(self.low > -np.inf, xp.log(u - self.low), 0.0)
        below = xp.where(self.high < np.inf, xp.log(self.high - u), 0.0)
        return xp.where(self.bounded, above - below, u)

    def locate(self, u: Array) -> Array:
        """The ``z`` of a point."""
        return self.standard(u) - self.standard(self.centre) + self.origin

    def point(self, z: Array) -> Array:
        """The ``u`` at ``z``, computed from whichever is nearest: the centre or an end."""
        xp = z.__array_namespace__()
        if xp is np and not self.bounded.any():
            return z.copy()
        has_low, has_high = self.low > -np.inf, self.high < np.inf
        # Missing ends get finite stand-ins, so that no branch has a NaN derivative.
        above = xp.where(has_low, self.centre - self.low, 1.0)
        below = xp.where(has_high, self.high - self.centre, 1.0)
        shift = xp.clip(xp.where(self.bounded, z, 0.0), -700.0, 700.0)
        growth = xp.exp(shift)
        divisor = has_low * has_high * (above * growth + below) + (has_low != has_high)
        divisor = xp.where(has_low, divisor, growth)
        width = xp.where(has_low & has_high, above + below, 1.0)
        moved = above * (below * xp.expm1(shift) / divisor)
        from_low, from_high = above * (width * growth / divisor), below * (width / divisor)
        u = xp.where(has_low & (from_low < -moved), self.low + from_low, self.centre + moved)
        u = xp.where(has_high & (from_high < moved), self.high - from_high, u)
        return xp.where(self.bounded, u, z)

    def slopes(self, u: Array) -> tuple[Array, Array]:
        """The first and second derivatives of ``u`` in ``z``."""
        xp = u.__array_namespace__()
        above, below = 1 / (u - self.low), 1 / (self.high - u)
        first = xp.where(self.bounded, 1 / (above + below), 1.0)
        return first, first * (first * (above - below))

    def pull_back(self, u: Array, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        """Derivatives in ``u`` as derivatives in ``z``."""
        xp, (first, second) = u.__array_namespace__(), self.slopes(u)
        return first * gradient, first[:, None] * hessian * first + xp.diag(second * gradient)
