"""How well a fitted distribution describes the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlefit._families.censoring import Censored
from mlefit._families.distribution import Distribution
from mlefit._reports.tables import Displayed, Table
from mlefit._runtime import Floats


class Statistic(NamedTuple):
    statistic: float
    pvalue: float


@dataclass(frozen=True, repr=False)
class Goodness(Displayed):
    """Kolmogorov-Smirnov and Anderson-Darling. ``failed`` replicates had no estimate."""

    ks: Statistic
    ad: Statistic
    replications: int
    failed: int

    @classmethod
    def of(cls, observed: Floats, simulated: Floats, replications: int) -> Goodness:
        pvalues = (1 + (simulated >= observed).sum(axis=0)) / (1 + len(simulated))
        pvalues[np.isinf(observed) | (len(simulated) == 0)] = np.nan
        ks, ad = map(Statistic, observed, pvalues)
        return cls(ks, ad, replications, replications - len(simulated))

    def table(self) -> Table:
        named = {"Kolmogorov-Smirnov": self.ks, "Anderson-Darling": self.ad}
        rows = [[name, f"{own.statistic:.4f}", f"{own.pvalue:.3f}"] for name, own in named.items()]
        failed = f", of which {self.failed:,} had no estimate" * bool(self.failed)
        note = f"P-values from {self.replications:,} parametric replicates{failed}."
        return Table([], ["", "statistic", "p-value"], rows, [note])


def statistics(distribution: Distribution, x: Floats, truncated: Any) -> Floats:
    """Both statistics of the samples along the last axis, which takes their place.

    Where the cdf jumps, Anderson-Darling uses the middle of the jump.
    """
    at_most, at_least = _log_tails(distribution, x, x, truncated)
    order, n = np.argsort(at_most - at_least, axis=-1), x.shape[-1]
    at_most, at_least = (np.take_along_axis(tail, order, -1) for tail in (at_most, at_least))
    ranks = np.arange(1, n + 1)
    gaps = np.maximum(ranks / n - np.exp(at_most), -np.expm1(at_least) - (ranks - 1) / n)
    jump = np.maximum(np.exp(at_most) + np.expm1(at_least), 0.0)
    lower, upper = (
        tail + np.log1p(-np.where(jump > 1e-12, jump / np.exp(tail), 0.0) / 2)
        for tail in (at_most, at_least)
    )
    squares = -n - ((2 * ranks - 1) * (lower + upper[..., ::-1])).sum(axis=-1) / n
    return np.stack([gaps.max(axis=-1), squares], axis=-1)


def residuals(
    distribution: Distribution, x: Any, conditions: dict[str, Any], rng: np.random.Generator
) -> Floats:
    from scipy.special import ndtri_exp

    lower, upper = x if isinstance(x, Censored) else (x, x)
    if (event := conditions["event"]) is not None:
        lower, upper = np.where(event, x, x + distribution.discrete), np.where(event, x, np.inf)
    at_most, at_least = _log_tails(distribution, lower, upper, conditions["truncated"])
    mass = np.exp(distribution.loglik(Censored(lower, upper), truncated=conditions["truncated"]))
    share = rng.random(len(lower))
    mass = np.where(
        np.exp(at_most) + np.expm1(at_least) > 1e-12, mass, mass * distribution.discrete
    )
    # Work from the smaller tail, so that a row far out keeps its digits.
    below = at_most + np.log1p(-np.nan_to_num(share * mass / np.exp(at_most)))
    above = at_least + np.log1p(-np.nan_to_num((1 - share) * mass / np.exp(at_least)))
    return np.asarray(np.where(below < above, ndtri_exp(below), -ndtri_exp(above)))


def _log_tails(
    distribution: Distribution, lower: Floats, upper: Floats, truncated: Any
) -> tuple[Floats, Floats]:
    """``log P(X <= upper)`` and ``log P(X >= lower)``, within the truncation window."""
    infinity = np.full(np.shape(lower), np.inf)
    ranges = Censored(-infinity, upper), Censored(lower, infinity)
    at_most, at_least = (distribution.loglik(rows, truncated=truncated) for rows in ranges)
    return at_most, at_least
