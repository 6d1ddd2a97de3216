"""Families for maxima, and for the excesses over a threshold."""

from __future__ import annotations

import math
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.moments import given, log_mean_exp, root_mean_square, thinned
from mlefit._families.tracing import numpy_for
from mlefit._parameters.constraints import Constraint, positive, real
from mlefit._runtime import Array, Floats
from mlefit._special.elementary import expm1_ratio, log_factorial_ratio, log_ratio, safe_exp, unbend
from mlefit._special.tails import Tails, log_hazard_tails

_TINY = float(np.finfo(np.float64).tiny)


class Gumbel(Family):
    """``Gumbel(loc, scale)``, for maxima: the cdf is ``exp(-exp(-(x - loc) / scale))``."""

    domains = {"loc": real, "scale": positive}

    @staticmethod
    def log_density(x: Array, loc: Array, scale: Array) -> Array:
        z = (x - loc) / scale
        return -z - safe_exp(-z) - jnp.log(scale)

    @staticmethod
    def log_tails(x: Array, loc: Array, scale: Array) -> Tails:
        upper, lower = log_hazard_tails((loc - x) / scale)
        return lower, upper

    @staticmethod
    def expectation(loc: Array, scale: Array) -> Array:
        return loc + np.euler_gamma * scale

    @staticmethod
    def inverse_cdf(q: Array, loc: Array, scale: Array) -> Array:
        return loc - scale * jnp.log(-jnp.log(q))

    @staticmethod
    def solve(x: Floats, loc: Array = None, scale: Array = None) -> Params | None:
        return None if scale is None else Gumbel.guess(x, scale=scale)

    @staticmethod
    def standard_errors(x: Floats, scale: Array) -> Params:
        return {"loc": scale / math.sqrt(len(x))}

    @staticmethod
    def guess(x: Floats, loc: Array = None, scale: Array = None) -> Params:
        spread = root_mean_square(x - given(loc, x.mean())) * math.sqrt(6) / math.pi
        scale = np.mean(given(scale, spread or 1.0))
        return {"loc": -scale * log_mean_exp(-x / scale), "scale": scale}


class _Generalised(Family):
    """A family whose ``shape`` bends a standard law, and can thereby end its support."""

    def neutral(self, x: Floats, start: Mapping[str, Constraint]) -> Params:
        # Only these moves are sure to widen the support.
        factors = {"scale": 1.5, "shape": 0.5}
        moved = {name: start[name].value * factors.get(name, 1.0) for name in start}
        if list(start) == ["loc"]:
            moved["loc"] -= np.copysign(np.min(self.held["scale"]) / 2, np.mean(self.held["shape"]))
        return moved


class GEV(_Generalised):
    """``GEV(loc, scale, shape)``. A positive shape is a heavy upper tail, and 0 is the Gumbel."""

    domains = {"loc": real, "scale": positive, "shape": real}

    @staticmethod
    def support(
        loc: Array = np.nan, scale: Array = np.nan, shape: Array = np.nan
    ) -> tuple[Array, Array]:
        return _end(loc, scale, shape, -np.inf), _end(loc, scale, shape, np.inf)

    @staticmethod
    def log_density(x: Array, loc: Array, scale: Array, shape: Array) -> Array:
        z = unbend((x - loc) / scale, shape)
        return -(1 + shape) * z - safe_exp(-z) - jnp.log(scale)

    @staticmethod
    def log_tails(x: Array, loc: Array, scale: Array, shape: Array) -> Tails:
        return Gumbel.log_tails(unbend((x - loc) / scale, shape), 0.0, 1.0)

    @staticmethod
    def expectation(loc: Array, scale: Array, shape: Array) -> Array:
        finite = jnp.where(shape < 1, shape, 0.0)
        standard = _bend(-log_factorial_ratio(-finite), finite)
        return jnp.where(shape < 1, loc + scale * standard, jnp.inf)

    @staticmethod
    def inverse_cdf(q: Array, loc: Array, scale: Array, shape: Array) -> Array:
        return loc + scale * _bend(-jnp.log(-jnp.log(q)), shape)

    @staticmethod
    def typical(loc: Array, scale: Array, shape: Array) -> Array:
        return loc

    @staticmethod
    def guess(x: Floats, loc: Array = None, scale: Array = None, shape: Array = None) -> Params:
        # Quantiles exist where moments do not. These are at Gumbel values of -1, 0 and 1.
        low, middle, high = np.quantile(thinned(x), np.exp(-np.exp([1.0, 0.0, -1.0])))
        skewed = np.log((high - middle) / (middle - low)) if low < middle < high else 0.0
        start = {
            "loc": given(loc, middle),
            "scale": given(scale, (high - low) / 2 or x.std() or 1.0),
            "shape": given(shape, np.clip(skewed, -0.5, 3.0)),
        }
        return _covering(x, start, scale=scale, shape=shape)


class GeneralizedPareto(_Generalised):
    """``GeneralizedPareto(scale, shape)``, for excesses from 0. Shape 0 is the exponential."""

    domains = {"scale": positive, "shape": real}
    includes_ends = (True, False)

    @staticmethod
    def support(scale: Array = np.nan, shape: Array = np.nan) -> tuple[Array, Array]:
        return 0.0, _end(0.0, scale, shape, np.inf)

    @staticmethod
    def log_density(x: Array, scale: Array, shape: Array) -> Array:
        return -(1 + shape) * unbend(x / scale, shape) - jnp.log(scale)

    @staticmethod
    def log_upper_tail(x: Array, scale: Array, shape: Array) -> Array:
        return -unbend(x / scale, shape)

    @staticmethod
    def expectation(scale: Array, shape: Array) -> Array:
        return jnp.where(shape < 1, scale / (1 - jnp.where(shape < 1, shape, 0.0)), jnp.inf)

    @staticmethod
    def inverse_cdf(q: Array, scale: Array, shape: Array) -> Array:
        return scale * _bend(-jnp.log1p(-q), shape)

    @staticmethod
    def guess(x: Floats, scale: Array = None, shape: Array = None) -> Params:
        # These quantiles are at exponential values of 1 and 2.
        first, second = np.quantile(thinned(x), -np.expm1([-1.0, -2.0]))
        skewed = np.log(second / first - 1) if 0 < first < second else 0.0
        bend = np.mean(given(shape, np.clip(skewed, -0.5, 3.0)))
        spread = first * (bend / np.expm1(bend) if bend else 1.0) or x.mean()
        start = {"loc": 0.0, "scale": given(scale, spread), "shape": given(shape, bend)}
        return _covering(x, start, scale=scale, shape=shape)


class Pareto(Family):
    """``Pareto(scale, shape)``, whose upper tail from ``scale`` on is ``(scale / x)^shape``."""

    domains = {"scale": positive, "shape": positive}
    includes_ends = (True, False)

    @staticmethod
    def support(scale: Array = _TINY, shape: Array = None) -> tuple[Array, Array]:
        return scale, np.inf

    @staticmethod
    def log_density(x: Array, scale: Array, shape: Array) -> Array:
        return Pareto.log_upper_tail(x, scale, shape) + jnp.log(shape) - jnp.log(x)

    @staticmethod
    def log_upper_tail(x: Array, scale: Array, shape: Array) -> Array:
        return -shape * log_ratio(x, scale)

    @staticmethod
    def expectation(scale: Array, shape: Array) -> Array:
        return GeneralizedPareto.expectation(scale, 1 / shape)

    @staticmethod
    def inverse_cdf(q: Array, scale: Array, shape: Array) -> Array:
        return scale * jnp.exp(-jnp.log1p(-q) / shape)

    @staticmethod
    def solve(x: Floats, scale: Array = None, shape: Array = None) -> Params:
        scale = given(scale, x.min())
        return {"scale": scale, "shape": 1 / np.log1p((x - scale) / scale).mean()}

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        return {"shape": Pareto.solve(x, **held)["shape"] / math.sqrt(len(x))}

    @staticmethod
    def guess(x: Floats, scale: Array = None, shape: Array = None) -> Params:
        shape = Pareto.solve(x, scale)["shape"]
        return {"scale": x.min() / (1 + 0.05 / shape), "shape": shape}

    @staticmethod
    def data_bounds(smallest: float, largest: float) -> dict[str, tuple[float, float]]:
        return {"scale": (0.0, smallest)}


def _bend(z: Array, shape: Array) -> Array:
    """``(exp(shape z) - 1) / shape``, the inverse of ``unbend``."""
    return z * expm1_ratio(shape * z)


def _end(loc: Array, scale: Array, shape: Array, infinity: float) -> Array:
    """The end of the support on one side, which is finite if the shape has the other sign."""
    xp = numpy_for((loc, scale, shape))
    finite = shape < 0 if infinity > 0 else shape > 0
    return xp.where(finite, loc - scale / xp.where(finite, shape, 1.0), infinity)


def _covering(x: Floats, start: Params, *, scale: Array, shape: Array) -> Params:
    """The start, with one free parameter moved if that is needed to bring the data inside."""
    # The support ends where this reaches 1.
    reach = -start["shape"] * (x - start["loc"]) / start["scale"]
    excess = reach.max() / 0.9
    if excess <= 1:
        return start
    if shape is None:
        return start | {"shape": start["shape"] / excess}
    if scale is None:
        return start | {"scale": start["scale"] * excess}
    shifts = (0.9 - reach) * scale / shape
    return start | {"loc": start["loc"] + shifts[reach.argmax()]}
