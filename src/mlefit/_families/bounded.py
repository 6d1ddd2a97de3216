"""Families between two finite ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.moments import given
from mlefit._parameters.constraints import Constraint, positive, real
from mlefit._runtime import Array, Floats
from mlefit._special.gamma import log_beta_kernel
from mlefit._special.incomplete import log_beta_tails
from mlefit._special.tails import Tails, both_tails


class Beta(Family):
    """``Beta(a, b)``, on (0, 1), with mean ``a / (a + b)``."""

    domains = {"a": positive, "b": positive}
    has_one_maximum = True
    support = (0.0, 1.0)

    @staticmethod
    def log_density(x: Array, a: Array, b: Array) -> Array:
        return log_beta_kernel(a, b, x) - jnp.log(x * (1 - x))

    @staticmethod
    def log_tails(x: Array, a: Array, b: Array) -> Tails:
        return log_beta_tails(a, b, x)

    @staticmethod
    def expectation(a: Array, b: Array) -> Array:
        return a / (a + b)

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, a: Array, b: Array) -> Array:
        return rng.beta(a, b, size)

    @staticmethod
    def guess(x: Floats, a: Array = None, b: Array = None) -> Params:
        mean = x.mean()
        if a is None and b is None:
            total = mean * (1 - mean) / x.var() - 1
        else:
            total = np.mean(b) / (1 - mean) if a is None else np.mean(a) / mean
        return {"a": total * mean, "b": total * (1 - mean)}


class Uniform(Family):
    """``Uniform(low, high)``. The estimates are the extremes of the data, and so are on a bound."""

    domains = {"low": real, "high": real}
    includes_ends = (True, True)

    @staticmethod
    def support(low: Array = -np.inf, high: Array = np.inf) -> tuple[Array, Array]:
        return low, high

    @staticmethod
    def conditions(low: Array, high: Array) -> dict[str, Array]:
        return {"low below high": low < high}

    @staticmethod
    def log_density(x: Array, low: Array, high: Array) -> Array:
        return -jnp.log(high - low)

    @staticmethod
    def log_tails(x: Array, low: Array, high: Array) -> Tails:
        below = x - low < high - x
        return both_tails(jnp.log(jnp.where(below, x - low, high - x) / (high - low)), below)

    @staticmethod
    def expectation(low: Array, high: Array) -> Array:
        return (low + high) / 2

    @staticmethod
    def inverse_cdf(q: Array, low: Array, high: Array) -> Array:
        return low + q * (high - low)

    @staticmethod
    def solve(x: Floats, low: Array = None, high: Array = None) -> Params:
        return {"low": x.min(), "high": x.max()}

    @staticmethod
    def guess(x: Floats, low: Array = None, high: Array = None) -> Params:
        margin = (np.max(given(high, x)) - np.min(given(low, x))) / 20 or 1.0
        return {"low": x.min() - margin, "high": x.max() + margin}

    @staticmethod
    def data_bounds(smallest: float, largest: float) -> dict[str, tuple[float, float]]:
        return {"low": (-np.inf, smallest), "high": (largest, np.inf)}

    @staticmethod
    def neutral(x: Floats, start: Mapping[str, Constraint]) -> Params:
        ends = Uniform.solve(x)
        return {name: ends[name] + 10 * (start[name].value - ends[name]) for name in start}
