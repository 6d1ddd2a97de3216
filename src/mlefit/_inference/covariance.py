"""Covariances that are made from the units' scores, a block at a time.

Scores are taken along the columns of the inverse information's factor. In those coordinates the
information is the identity, so a sandwich is just its filling.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlefit._errors import InputError, require_count
from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.objective import Objective
from mlefit._runtime import Floats, Indices


@dataclass(frozen=True)
class NeweyWest:
    """A request for errors that allow for serial correlation."""

    lags: int | None


def newey_west(lags: int | None = None) -> NeweyWest:
    """For ``cov=``: errors robust to heteroskedasticity and serial correlation, in row order.

    They use Bartlett weights and no small-sample factor. By default, ``lags`` is
    ``floor(4 * (n / 100) ** (2 / 9))``.
    """
    require_count("lags", 0 if lags is None else lags, least=0)
    return NeweyWest(lags)


class Covariance:
    """A choice of covariance, checked against the model before any work is done."""

    def __init__(self, cov: Any, likelihood: Likelihood) -> None:
        given, self._lags = likelihood.given, None
        if isinstance(cov, NeweyWest):
            count = likelihood.nobs or 0
            self._lags = int(4 * (count / 100) ** (2 / 9)) if cov.lags is None else cov.lags
            cov = "newey_west"
        elif not (cov is None or (isinstance(cov, str) and cov in ("hessian", "opg", "sandwich"))):
            raise InputError(
                f"cov must be 'hessian', 'opg', 'sandwich' or ml.newey_west(lags), not {cov!r}."
            )
        implied = "cluster" in given or "sampling_weights" in given
        self.kind: str = cov or ("sandwich" if implied else "hessian")
        self.robust = self.kind in ("sandwich", "newey_west")
        self._clusters = likelihood.clusters

        conflicts = {
            "cluster, which implies clustered errors": self._clusters and self.kind != "sandwich",
            "sampling_weights, which imply sandwich errors": implied and not self.robust,
            "a prior, whose covariance is Laplace's": likelihood.prior and self.kind != "hessian",
            "freq_weights, group or shards, since it needs rows in time order": self._lags
            is not None
            and (
                "freq_weights" in given or likelihood.is_grouped or likelihood.processes.count > 1
            ),
        }
        for other, clashes in conflicts.items():
            if clashes:
                raise InputError(f"The {self.kind} covariance cannot be combined with {other}.")
        if self.kind != "hessian":
            likelihood.require_units(f"The {self.kind} covariance")
        if self._clusters == 1:
            raise InputError("cluster has only one label. Clustered errors need many clusters.")
        if self._lags is not None and self._lags >= (likelihood.nobs or 0):
            raise InputError(f"lags is {self._lags}, but there are {likelihood.nobs} observations.")

    def describe(self, cluster: Any, has_prior: bool) -> str:
        if self._clusters:
            by = f" by {cluster}" if isinstance(cluster, str) else ""
            return f"clustered{by} ({self._clusters:,} clusters)"
        return {
            "hessian": "Laplace approximation" if has_prior else "observed information",
            "opg": "outer product of scores (OPG)",
            "sandwich": "sandwich (HC0)",
            "newey_west": f"Newey-West ({self._lags} lags)",
        }[self.kind]

    def factor(self, objective: Objective, u: Floats, inverse_information: Floats) -> Floats:
        """A factor of this covariance, from one of the inverse observed information."""
        if self.kind == "hessian" or not inverse_information.size:
            return inverse_information
        blocks = unit_scores(objective, u, inverse_information)
        filling: Any
        if self._lags is not None:
            filling = _bartlett((scores for scores, _ in blocks), self._lags)
            objective.likelihood.require_fixed_order("Newey-West's covariance")
        else:
            nothing = np.zeros((inverse_information.shape[1],) * 2)
            filling = sum(((scores.T * counts) @ scores for scores, counts in blocks), nothing)
            filling = objective.likelihood.processes.add("scores", filling)
            filling = filling * (self._clusters / (self._clusters - 1) if self._clusters else 1)
        if not np.isfinite(filling).all():
            raise InputError(f"The {self.kind} covariance is undefined: a score is not finite.")
        spreads, axes = np.linalg.eigh(filling)
        if self.robust:
            return np.asarray(inverse_information @ axes * np.sqrt(np.maximum(spreads, 0)))
        if spreads[0] <= 1e-10:
            raise InputError(
                "The outer product of the scores is singular: some parameter rests on a single "
                "observation, or on none. Use cov='hessian'."
            )
        return np.asarray(inverse_information @ axes / np.sqrt(spreads))


def unit_scores(
    objective: Objective, u: Floats, directions: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """This process's blocks of the scores of what is independent, rows or clusters, and counts."""
    likelihood = objective.likelihood
    totals = np.zeros((likelihood.clusters, directions.shape[1]))
    for units, scores in likelihood.scores(u, directions, objective.method.name):
        counts = np.ones(len(scores)) if units.freq_weights is None else units.freq_weights
        if units.sampling_weights is not None:
            scores = scores * (units.sampling_weights[:, None] / likelihood.weight_scale)
        if units.cluster is None:
            yield scores, counts
        else:
            _add_by_label(totals, units.cluster, counts, scores)
    if likelihood.clusters:
        processes = likelihood.processes  # a cluster may have rows on several
        own = processes.add("clusters", totals)[processes.index :: processes.count]
        yield own, np.ones(len(own))


def _add_by_label(totals: Floats, labels: Indices, counts: Floats, scores: Floats) -> None:
    from scipy.sparse import csc_array

    present, local = np.unique(labels, return_inverse=True)
    totals[present] += csc_array((counts, local, np.arange(len(labels) + 1))) @ scores


def _bartlett(blocks: Iterator[Floats], lags: int) -> Floats:
    """Two rows ``k`` apart share ``lags + 1 - k`` windows of that length: Bartlett's weights."""
    filling, recent = np.zeros(()), None
    for block in blocks:
        recent = np.zeros((lags, block.shape[1])) if recent is None else recent
        rows = np.vstack([recent, block])
        filling, recent = filling + _window_products(rows, lags), rows[len(rows) - lags :]
    assert recent is not None
    return np.asarray(filling + _window_products(np.vstack([recent, 0 * recent]), lags)) / (
        lags + 1
    )


def _window_products(rows: Floats, lags: int) -> Floats:
    running = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])
    windows = running[lags + 1 :] - running[: len(running) - lags - 1]
    return np.asarray(windows.T @ windows)
