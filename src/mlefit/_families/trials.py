"""Families for the outcomes of trials."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from mlefit._families.declaration import Params
from mlefit._families.domains import probability
from mlefit._families.family import Family
from mlefit._parameters.constraints import positive, simplex
from mlefit._runtime import Array, Floats
from mlefit._special.beta_binomial import log_beta_binomial, log_beta_binomial_tails
from mlefit._special.elementary import safe_log
from mlefit._special.gamma import log_binomial
from mlefit._special.incomplete import log_beta_tails
from mlefit._special.tails import Tails, both_tails


class Bernoulli(Family):
    """``Bernoulli(p)``: 1 with probability ``p``, and otherwise 0."""

    domains = {"p": probability}
    support = (0.0, 1.0)
    discrete = True

    @staticmethod
    def log_density(x: Array, p: Array) -> Array:
        success = x == 1
        return safe_log(jnp.where(success, p, 1.0)) + _log_failure(p, ~success)

    @staticmethod
    def log_tails(x: Array, p: Array) -> Tails:
        return _log_failure(p), safe_log(p)

    @staticmethod
    def expectation(p: Array) -> Array:
        return p

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, p: Array) -> Array:
        return rng.random(size) < p

    @staticmethod
    def solve(x: Floats) -> Params:
        return Binomial.solve(x, n=1.0)

    @staticmethod
    def standard_errors(x: Floats) -> Params:
        return Binomial.standard_errors(x, n=1.0)


class _OutOfN(Family):
    """Successes in ``n`` trials. ``n`` must be given, and may differ by row."""

    discrete = True
    required = may_be_zero = ("n",)

    @staticmethod
    def support(n: Array, **_: Array) -> tuple[Array, Array]:
        return 0.0, n

    @staticmethod
    def conditions(n: Array, **_: Array) -> dict[str, Array]:
        return {"a whole number n": n == n.round()}


class Binomial(_OutOfN):
    """``Binomial(n, p)``: the successes in ``n`` trials. ``n`` is given, and may differ by row."""

    domains = {"n": positive, "p": probability}

    @staticmethod
    def log_density(x: Array, n: Array, p: Array) -> Array:
        return log_binomial(x, n, p)

    @staticmethod
    def log_tails(x: Array, n: Array, p: Array) -> Tails:
        upper, lower = log_beta_tails(x + 1, jnp.maximum(n - x, 1.0), p)  # n may be 0
        return lower, upper

    @staticmethod
    def expectation(n: Array, p: Array) -> Array:
        return n * p

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, n: Array, p: Array) -> Array:
        return rng.binomial(n.astype(np.int64), p, size)

    @staticmethod
    def solve(x: Floats, n: Array) -> Params:
        return {"p": x.mean() / np.mean(n)}

    @staticmethod
    def standard_errors(x: Floats, n: Array) -> Params:
        p = Binomial.solve(x, n)["p"]
        return {"p": np.sqrt(p * (1 - p) / (len(x) * np.mean(n)))}


class BetaBinomial(_OutOfN):
    """``BetaBinomial(n, a, b)``: a binomial whose ``p`` is a fresh draw from ``Beta(a, b)``."""

    domains = {"n": positive, "a": positive, "b": positive}
    has_one_maximum = True

    @staticmethod
    def log_density(x: Array, n: Array, a: Array, b: Array) -> Array:
        return log_beta_binomial(x, n, a, b)

    @staticmethod
    def log_tails(x: Array, n: Array, a: Array, b: Array) -> Tails:
        return log_beta_binomial_tails(x, jnp.maximum(n, 1.0), a, b)  # n may be 0

    @staticmethod
    def expectation(n: Array, a: Array, b: Array) -> Array:
        return n * a / (a + b)

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, n: Array, a: Array, b: Array) -> Array:
        return rng.binomial(n.astype(np.int64), rng.beta(a, b, size), size)

    @staticmethod
    def guess(x: Floats, n: Array, a: Array = None, b: Array = None) -> Params:
        p = np.clip(x.mean() / np.mean(n), 1e-9, 1 - 1e-9)
        if a is not None or b is not None:
            total = np.mean(b) / (1 - p) if a is None else np.mean(a) / p
        else:
            excess = np.mean((x - n * p) ** 2) / (p * (1 - p)) - np.mean(n)
            correlation = excess / np.mean(n * (n - 1))
            total = 1 / np.clip(correlation, 0.1 / np.max(n), 0.9) - 1
        return {"a": total * p, "b": total * (1 - p)}


class Geometric(Family):
    """``Geometric(p)``: the number of trials up to and including the first success, from 1."""

    domains = {"p": probability}
    support = (1.0, np.inf)
    discrete = True

    @staticmethod
    def conditions(p: Array) -> dict[str, Array]:
        return {"p above 0": p > 0}

    @staticmethod
    def log_density(x: Array, p: Array) -> Array:
        return jnp.log(p) + (x - 1) * _log_failure(p, x > 1)

    @staticmethod
    def log_upper_tail(x: Array, p: Array) -> Array:
        return x * _log_failure(p)

    @staticmethod
    def expectation(p: Array) -> Array:
        return 1 / p

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, p: Array) -> Array:
        return rng.geometric(p, size)

    @staticmethod
    def solve(x: Floats) -> Params:
        return {"p": 1 / x.mean()}

    @staticmethod
    def standard_errors(x: Floats) -> Params:
        p = 1 / x.mean()
        return {"p": p * np.sqrt((1 - p) / len(x))}


class Categorical(Family):
    """``Categorical(p)``: the code ``k``, counted from 0, with probability ``p[k]``."""

    domains = {"p": simplex}
    ranks = {"p": 1}
    discrete = True

    @staticmethod
    def support(p: Array = None) -> tuple[Array, Array]:
        return 0.0, np.inf if p is None else p.shape[-1] - 1.0

    @staticmethod
    def log_density(x: Array, p: Array) -> Array:
        return safe_log(_mass(p, _codes(p) == x[..., None]))

    @staticmethod
    def log_tails(x: Array, p: Array) -> Tails:
        below, above = _mass(p, _codes(p) <= x[..., None]), _mass(p, _codes(p) > x[..., None])
        smaller = jnp.where(below < above, below, above)
        return both_tails(safe_log(smaller), below < above)

    @staticmethod
    def expectation(p: Array) -> Array:
        return (p * _codes(p)).sum(axis=-1)

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, p: Array) -> Array:
        return (rng.random((*size, 1)) >= p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)

    @staticmethod
    def solve(x: Floats) -> Params:
        return {"p": np.bincount(x.astype(np.int64)) / len(x)}

    @staticmethod
    def standard_errors(x: Floats) -> Params:
        p = Categorical.solve(x)["p"]
        return {"p": np.sqrt(p * (1 - p) / len(x))}


def _log_failure(p: Array, counts: Array = True) -> Array:
    """``log(1 - p)`` where it counts and 0 elsewhere, with finite derivatives at ``p = 1``."""
    certain = p == 1
    return jnp.where(counts & certain, -jnp.inf, jnp.log1p(-jnp.where(counts & ~certain, p, 0.0)))


def _codes(p: Array) -> Array:
    return np.arange(p.shape[-1], dtype=float)


def _mass(p: Array, chosen: Array) -> Array:
    return jnp.where(chosen, p, 0.0).sum(axis=-1)
