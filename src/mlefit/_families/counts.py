"""Families for counts that have no upper limit."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.moments import given
from mlefit._parameters.constraints import positive, up_to_infinity
from mlefit._runtime import Array, Floats
from mlefit._special.gamma import log_negative_binomial, log_poisson
from mlefit._special.incomplete import log_gamma_tails, log_negative_binomial_tails
from mlefit._special.tails import Tails


class Poisson(Family):
    """``Poisson(rate)``, with mean and variance ``rate``."""

    domains = {"rate": positive}
    may_be_zero = ("rate",)
    support = (0.0, np.inf)
    discrete = True

    @staticmethod
    def log_density(x: Array, rate: Array) -> Array:
        return log_poisson(x, rate)

    @staticmethod
    def log_tails(x: Array, rate: Array) -> Tails:
        upper, lower = log_gamma_tails(x + 1, rate)
        return lower, upper

    @staticmethod
    def expectation(rate: Array) -> Array:
        return rate

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, rate: Array) -> Array:
        return rng.poisson(rate, size)

    @staticmethod
    def solve(x: Floats) -> Params:
        return {"rate": x.mean()}

    @staticmethod
    def standard_errors(x: Floats) -> Params:
        return {"rate": np.sqrt(x.mean() / len(x))}


class NegativeBinomial(Family):
    """``NegativeBinomial(mu, size)``, with variance ``mu + mu^2 / size``. ``inf`` is Poisson."""

    domains = {"mu": positive, "size": up_to_infinity}
    may_be_zero = ("mu",)
    support = (0.0, np.inf)
    discrete = True

    @staticmethod
    def log_density(x: Array, mu: Array, size: Array) -> Array:
        return log_negative_binomial(x, mu, size)

    @staticmethod
    def log_tails(x: Array, mu: Array, size: Array) -> Tails:
        return log_negative_binomial_tails(x, mu, size)

    @staticmethod
    def expectation(mu: Array, size: Array) -> Array:
        return mu

    @staticmethod
    def draw(rng: np.random.Generator, shape: Any, mu: Array, size: Array) -> Array:
        size = np.minimum(size, 1e30)
        return rng.poisson(rng.gamma(size, mu / size, shape))

    @staticmethod
    def solve(x: Floats, mu: Array = None, size: Array = None) -> Params | None:
        return None if size is None else {"mu": x.mean()}

    @staticmethod
    def standard_errors(x: Floats, size: Array) -> Params:
        return {"mu": np.sqrt(x.mean() * (1 + x.mean() / size) / len(x))}

    @staticmethod
    def guess(x: Floats, mu: Array = None, size: Array = None) -> Params:
        mu = given(mu, x.mean())
        excess = max(np.mean((x - mu) ** 2 - mu), np.mean(mu) / 20)
        return {"mu": mu, "size": np.mean(mu**2) / excess}
