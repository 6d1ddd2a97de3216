"""Symmetric families on the whole line."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.moments import given, mean, median_and_spread, root_mean_square
from mlefit._parameters.constraints import positive, real, up_to_infinity
from mlefit._runtime import Array, Floats
from mlefit._special.elementary import LOG_TWO
from mlefit._special.gamma import log_student
from mlefit._special.incomplete import log_student_tails
from mlefit._special.tails import (
    Tails,
    both_tails,
    fold,
    log_logistic_tails,
    log_normal_density,
    log_normal_tails,
)


class Normal(Family):
    """``Normal(mu, sigma)``, with mean ``mu`` and standard deviation ``sigma``."""

    domains = {"mu": real, "sigma": positive}

    @staticmethod
    def log_density(x: Array, mu: Array, sigma: Array) -> Array:
        return log_normal_density((x - mu) / sigma) - jnp.log(sigma)

    @staticmethod
    def log_tails(x: Array, mu: Array, sigma: Array) -> Tails:
        return log_normal_tails((x - mu) / sigma)

    @staticmethod
    def expectation(mu: Array, sigma: Array) -> Array:
        return mu

    typical = expectation

    @staticmethod
    def inverse_cdf(q: Array, mu: Array, sigma: Array) -> Array:
        return mu + sigma * ndtri(q)

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, mu: Array, sigma: Array) -> Array:
        return rng.normal(mu, sigma, size)

    @staticmethod
    def solve(x: Floats, mu: Array = None, sigma: Array = None) -> Params:
        mu = given(mu, mean(x))
        return {"mu": mu, "sigma": given(sigma, root_mean_square(x - mu))}

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        sigma = Normal.solve(x, **held)["sigma"]
        return {"mu": sigma / math.sqrt(len(x)), "sigma": sigma / math.sqrt(2 * len(x))}


class StudentT(Family):
    """``StudentT(df, loc, scale)``. At ``df = inf`` it is the normal."""

    domains = {"df": up_to_infinity, "loc": real, "scale": positive}

    @staticmethod
    def log_density(x: Array, df: Array, loc: Array, scale: Array) -> Array:
        return log_student((x - loc) / scale, df) - jnp.log(scale)

    @staticmethod
    def log_tails(x: Array, df: Array, loc: Array, scale: Array) -> Tails:
        return log_student_tails((x - loc) / scale, df)

    @staticmethod
    def expectation(df: Array, loc: Array, scale: Array) -> Array:
        return jnp.where(df > 1, loc, jnp.nan)

    @staticmethod
    def typical(df: Array, loc: Array, scale: Array) -> Array:
        return loc

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, df: Array, loc: Array, scale: Array) -> Array:
        return loc + scale * rng.standard_t(np.minimum(df, 1e30), size)

    @staticmethod
    def guess(x: Floats, df: Array = None, loc: Array = None, scale: Array = None) -> Params:
        loc, spread = median_and_spread(x, loc)
        # The share beyond 3 median distances is 4% for the normal, and grows about as 1 / df.
        excess = np.mean(np.abs(x - loc) > 3 * spread) - 0.043
        df = given(df, 0.19 / np.clip(excess, 0.01, None))
        return {"df": df, "loc": loc, "scale": spread / (0.675 + 0.3 / np.mean(df))}


class Logistic(Family):
    """``Logistic(loc, scale)``, whose cdf is ``1 / (1 + exp(-(x - loc) / scale))``."""

    domains = {"loc": real, "scale": positive}
    has_one_maximum = True

    @staticmethod
    def log_density(x: Array, loc: Array, scale: Array) -> Array:
        return sum(log_logistic_tails((x - loc) / scale)) - jnp.log(scale)

    @staticmethod
    def log_tails(x: Array, loc: Array, scale: Array) -> Tails:
        return log_logistic_tails((x - loc) / scale)

    @staticmethod
    def expectation(loc: Array, scale: Array) -> Array:
        return loc

    @staticmethod
    def inverse_cdf(q: Array, loc: Array, scale: Array) -> Array:
        return loc + scale * (jnp.log(q) - jnp.log1p(-q))

    @staticmethod
    def guess(x: Floats, loc: Array = None, scale: Array = None) -> Params:
        loc = given(loc, median_and_spread(x)[0])
        return {"loc": loc, "scale": np.abs(x - loc).mean() / (2 * LOG_TWO)}


class Laplace(Family):
    """``Laplace(loc, scale)``, with density ``exp(-|x - loc| / scale) / (2 scale)``."""

    domains = {"loc": real, "scale": positive}

    @staticmethod
    def log_density(x: Array, loc: Array, scale: Array) -> Array:
        return -jnp.abs(x - loc) / scale - jnp.log(2 * scale)

    @staticmethod
    def log_tails(x: Array, loc: Array, scale: Array) -> Tails:
        distance, negative = fold((x - loc) / scale)
        return both_tails(-distance - LOG_TWO, negative)

    @staticmethod
    def expectation(loc: Array, scale: Array) -> Array:
        return loc

    @staticmethod
    def inverse_cdf(q: Array, loc: Array, scale: Array) -> Array:
        return loc + scale * jnp.where(q < 0.5, jnp.log(2 * q), -jnp.log(2 * (1 - q)))

    @staticmethod
    def solve(x: Floats, loc: Array = None, scale: Array = None) -> Params:
        loc = given(loc, np.median(x))
        return {"loc": loc, "scale": np.abs(x - loc).mean()}

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        return {"scale": Laplace.solve(x, **held)["scale"] / math.sqrt(len(x))}
