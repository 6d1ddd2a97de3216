"""Families for positive values, such as durations."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.moments import given, log_mean_exp, mean
from mlefit._families.symmetric import Logistic, Normal
from mlefit._parameters.constraints import Constraint, positive, real
from mlefit._runtime import Array, Floats
from mlefit._special.elementary import safe_exp, safe_log
from mlefit._special.gamma import log_gamma, log_gamma_kernel
from mlefit._special.incomplete import log_gamma_tails
from mlefit._special.tails import (
    Tails,
    both_tails,
    fold,
    log_hazard_tails,
    log_logistic_tails,
    log_normal_density,
    mills_ratio,
)


class Exponential(Family):
    """``Exponential(rate)``, with mean ``1 / rate``."""

    domains = {"rate": positive}
    support = (0.0, np.inf)
    includes_ends = (True, False)

    @staticmethod
    def log_density(x: Array, rate: Array) -> Array:
        return jnp.log(rate) - rate * x

    @staticmethod
    def log_upper_tail(x: Array, rate: Array) -> Array:
        return -rate * x

    @staticmethod
    def expectation(rate: Array) -> Array:
        return 1 / rate

    @staticmethod
    def inverse_cdf(q: Array, rate: Array) -> Array:
        return -jnp.log1p(-q) / rate

    @staticmethod
    def solve(x: Floats) -> Params:
        return {"rate": 1 / x.mean()}

    @staticmethod
    def standard_errors(x: Floats) -> Params:
        return {"rate": 1 / (x.mean() * math.sqrt(len(x)))}


class Gamma(Family):
    """``Gamma(shape, scale)``, with mean ``shape * scale``."""

    domains = {"shape": positive, "scale": positive}
    support = (0.0, np.inf)

    @staticmethod
    def log_density(x: Array, shape: Array, scale: Array) -> Array:
        return log_gamma_kernel(shape, x / scale) - jnp.log(x)

    @staticmethod
    def log_tails(x: Array, shape: Array, scale: Array) -> Tails:
        return log_gamma_tails(shape, x / scale)

    @staticmethod
    def expectation(shape: Array, scale: Array) -> Array:
        return shape * scale

    @staticmethod
    def typical(shape: Array, scale: Array) -> Array:
        return shape * scale / 100  # far below the mean, the tails take the fewest terms

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, shape: Array, scale: Array) -> Array:
        return rng.gamma(shape, scale, size)

    @staticmethod
    def solve(x: Floats, shape: Array = None, scale: Array = None) -> Params | None:
        return None if shape is None else {"scale": x.mean() / shape}

    @staticmethod
    def standard_errors(x: Floats, shape: Array) -> Params:
        return {"scale": x.mean() / shape / np.sqrt(len(x) * shape)}

    @staticmethod
    def guess(x: Floats, shape: Array = None, scale: Array = None) -> Params:
        if scale is not None:
            return {"shape": np.mean(x / scale)}
        # The shape solves log(shape) - digamma(shape) = gap. This is within 2% of the root.
        gap = -np.log(x / x.mean()).mean()
        shape = given(shape, (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap))
        return {"shape": shape, "scale": np.mean(x / shape)}


class Weibull(Family):
    """``Weibull(shape, scale)``, whose upper tail is ``exp(-(x / scale)^shape)``."""

    domains = {"shape": positive, "scale": positive}
    support = (0.0, np.inf)

    @staticmethod
    def log_density(x: Array, shape: Array, scale: Array) -> Array:
        log_hazard = shape * (jnp.log(x) - jnp.log(scale))
        return log_hazard - safe_exp(log_hazard) + jnp.log(shape) - jnp.log(x)

    @staticmethod
    def log_tails(x: Array, shape: Array, scale: Array) -> Tails:
        return log_hazard_tails(shape * (jnp.log(x) - jnp.log(scale)))

    @staticmethod
    def expectation(shape: Array, scale: Array) -> Array:
        return scale * jnp.exp(log_gamma(1 + 1 / shape))

    @staticmethod
    def typical(shape: Array, scale: Array) -> Array:
        return scale

    @staticmethod
    def inverse_cdf(q: Array, shape: Array, scale: Array) -> Array:
        return scale * (-jnp.log1p(-q)) ** (1 / shape)

    @staticmethod
    def solve(x: Floats, shape: Array = None, scale: Array = None) -> Params | None:
        return None if shape is None else {"scale": Weibull.guess(x, shape)["scale"]}

    @staticmethod
    def standard_errors(x: Floats, shape: Array) -> Params:
        return {"scale": Weibull.guess(x, shape)["scale"] / (shape * math.sqrt(len(x)))}

    @staticmethod
    def guess(x: Floats, shape: Array = None, scale: Array = None) -> Params:
        logs = np.log(x)
        spread = logs.std() if scale is None else np.sqrt(np.mean((logs - np.log(scale)) ** 2))
        shape = np.mean(given(shape, math.pi / (math.sqrt(6) * spread) if spread else 1.0))
        return {"shape": shape, "scale": np.exp(log_mean_exp(shape * logs) / shape)}


class LogNormal(Family):
    """``LogNormal(mu, sigma)``, whose log is ``Normal(mu, sigma)``."""

    domains = {"mu": real, "sigma": positive}
    support = (0.0, np.inf)

    @staticmethod
    def log_density(x: Array, mu: Array, sigma: Array) -> Array:
        return Normal.log_density(jnp.log(x), mu, sigma) - jnp.log(x)

    @staticmethod
    def log_tails(x: Array, mu: Array, sigma: Array) -> Tails:
        return Normal.log_tails(jnp.log(x), mu, sigma)

    @staticmethod
    def expectation(mu: Array, sigma: Array) -> Array:
        return jnp.exp(mu + sigma**2 / 2)

    @staticmethod
    def typical(mu: Array, sigma: Array) -> Array:
        return 1.0

    @staticmethod
    def inverse_cdf(q: Array, mu: Array, sigma: Array) -> Array:
        return jnp.exp(Normal.inverse_cdf(q, mu, sigma))

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, mu: Array, sigma: Array) -> Array:
        return rng.lognormal(mu, sigma, size)

    @staticmethod
    def solve(x: Floats, **held: Array) -> Params:
        return Normal.solve(np.log(x), **held)

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        return Normal.standard_errors(np.log(x), **held)

    def neutral(self, x: Floats, start: Mapping[str, Constraint]) -> Params:
        return super().neutral(np.log(x), start)


class LogLogistic(Family):
    """``LogLogistic(shape, scale)``, whose odds of being below ``x`` are ``(x / scale)^shape``."""

    domains = {"shape": positive, "scale": positive}
    has_one_maximum = True
    support = (0.0, np.inf)

    @staticmethod
    def log_density(x: Array, shape: Array, scale: Array) -> Array:
        return sum(LogLogistic.log_tails(x, shape, scale)) + jnp.log(shape) - jnp.log(x)

    @staticmethod
    def log_tails(x: Array, shape: Array, scale: Array) -> Tails:
        return log_logistic_tails(shape * (jnp.log(x) - jnp.log(scale)))

    @staticmethod
    def expectation(shape: Array, scale: Array) -> Array:
        angle = math.pi / jnp.where(shape > 1, shape, 2.0)
        return jnp.where(shape > 1, scale * angle / jnp.sin(angle), jnp.inf)

    @staticmethod
    def inverse_cdf(q: Array, shape: Array, scale: Array) -> Array:
        return scale * (q / (1 - q)) ** (1 / shape)

    @staticmethod
    def guess(x: Floats, shape: Array = None, scale: Array = None) -> Params:
        logs = Logistic.guess(np.log(x), None if scale is None else np.log(scale))
        return {"shape": 1 / logs["scale"], "scale": np.exp(logs["loc"])}


class InverseGaussian(Family):
    """``InverseGaussian(mu, shape)``, with mean ``mu`` and variance ``mu^3 / shape``."""

    domains = {"mu": positive, "shape": positive}
    support = (0.0, np.inf)

    @staticmethod
    def log_density(x: Array, mu: Array, shape: Array) -> Array:
        z = jnp.sqrt(shape) * (x / mu - 1) / jnp.sqrt(x)
        return log_normal_density(z) + (jnp.log(shape) - 3 * jnp.log(x)) / 2

    @staticmethod
    def log_tails(x: Array, mu: Array, shape: Array) -> Tails:
        # Both terms of the usual formula are the same normal density times a Mills ratio.
        root = jnp.sqrt(shape) / jnp.sqrt(x)
        distance, below = fold(root * (x / mu - 1))
        mirrored = mills_ratio(root * (x / mu + 1))
        ratios = mills_ratio(distance) + jnp.where(below, mirrored, -mirrored)
        return both_tails(log_normal_density(distance) + safe_log(ratios), below)

    @staticmethod
    def expectation(mu: Array, shape: Array) -> Array:
        return mu

    typical = expectation

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, mu: Array, shape: Array) -> Array:
        return rng.wald(mu, shape, size)

    @staticmethod
    def solve(x: Floats, mu: Array = None, shape: Array = None) -> Params:
        mu = given(mu, mean(x))
        return {"mu": mu, "shape": given(shape, 1 / np.mean((x / mu - 1) ** 2 / x))}

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        mu, shape = InverseGaussian.solve(x, **held).values()
        return {"mu": mu * np.sqrt(mu / (shape * len(x))), "shape": shape * math.sqrt(2 / len(x))}
