"""Resample rows, clusters or groups by giving the same problem other weights."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mlefit._data.selection import Units
from mlefit._errors import InputError, require_count
from mlefit._estimation.batch import Batch, Load
from mlefit._estimation.history import Progress
from mlefit._estimation.options import Options
from mlefit._inference.covariance import unit_scores
from mlefit._inference.estimates import Estimates
from mlefit._inference.record import normal_quantile
from mlefit._inference.solution import Solution, solve
from mlefit._likelihood.lanes import Lanes
from mlefit._likelihood.objective import Method, Objective
from mlefit._parameters.holding import just_inside
from mlefit._runtime import Floats, Indices
from mlefit._solver.trust_region import WARM

_FROM_THE_ESTIMATE = Options(tol=1e-5, boldness=WARM)
_DRAWS_AT_ONCE = 2**15  # a generator costs more to start than a small replicate does to draw


class Resampling:
    """Replicate ``i`` depends on the seed and on ``i`` alone, however the work is divided."""

    def __init__(self, solution: Solution, seed: int) -> None:
        likelihood = solution.objective.likelihood
        require_count("seed", seed, least=0)
        likelihood.require_exchangeable("The bootstrap")
        if solution.covariance.kind == "newey_west":
            raise InputError(
                "The bootstrap resamples rows as if they were independent, which Newey-West errors "
                "say they are not. Use cluster= with blocks of time."
            )
        counts = likelihood.units.freq_weights
        if counts is not None and likelihood.units.cluster is None and (counts % 1).any():
            raise InputError("The bootstrap needs freq_weights that are whole numbers.")
        self._solution, self._seed, self._units = solution, seed, likelihood.units
        self._count = sum(term.trace.values_returned for term in likelihood.terms)
        self._draws = lru_cache(maxsize=4)(self._draw)

    def units(self, replicate: int) -> Units:
        block, line = divmod(replicate, max(_DRAWS_AT_ONCE // self._count, 1))
        return self._units._replace(freq_weights=self._draws(block)[line], cluster=None)

    def _draw(self, block: int) -> Floats:
        """How often each unit occurs, in a few replicates."""
        rng, (counts, _, clusters) = np.random.default_rng([self._seed, block]), self._units
        lines = max(_DRAWS_AT_ONCE // self._count, 1)
        if clusters is None and counts is not None:
            return rng.multinomial(int(counts.sum()), counts / counts.sum(), lines).astype(float)
        size = self._count if clusters is None else clusters.max() + 1
        picks = rng.integers(size, size=(lines, size)) + size * np.arange(lines)[:, None]
        drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(lines, size).astype(float)
        return drawn if clusters is None else drawn[:, clusters] * (1 if counts is None else counts)

    def one(self, replicate: int) -> Solution:
        solution, units = self._solution, self.units(replicate)
        objective = Objective(
            solution.objective.likelihood.reweighted(units), solution.objective.method
        )
        problem = replace(solution.problem, cov=None, options=Options(progress=False))
        return solve(problem, objective, solution.restart, solution.free)

    def run(self, replications: int, show: bool | None) -> Estimates:
        require_count("replications", replications)
        solution, space = self._solution, self._solution.space
        estimates, members = Estimates.blank(space, replications), np.arange(replications)
        likelihood = solution.objective.likelihood.reweighted(self.units(0))
        lanes = [Lanes(term) for term in likelihood.all_terms]
        box = just_inside(space, solution.restart), space.low, space.high

        def load(chunk: Indices) -> Load:
            weights = np.array([self.units(int(i)).weights() for i in chunk])
            own = [part.own({}, weights if part.program.weighted else None) for part in lanes]
            start, low, high = (np.broadcast_to(a, (len(chunk), space.size)) for a in box)
            return Load(start, low, high, own)

        # The batch gives the observed information's errors and the plain log-likelihood only.
        plain = self._units.sampling_weights is None and solution.free.any()
        with Progress(show, "fit", replications) as progress:
            if plain and solution.objective.method is not Method.DIFFERENCES:
                for chunk, climbs in Batch(lanes, solution.free, _FROM_THE_ESTIMATE).climb(
                    members, load
                ):
                    u, value, factor = (part[climbs.regular] for part in climbs[:3])
                    u = np.where(solution.free, u, solution.estimate.exact)
                    loglik = value - likelihood.log_prior(u)
                    estimates.add_regular(
                        space, chunk[climbs.regular], u, factor, solution.free, loglik
                    )
                    progress.advance(int(climbs.regular.sum()))
            for i in map(int, members[~estimates.converged]):
                try:
                    estimates.add(i, self.one(i).record)
                except InputError as problem:
                    estimates.add(i, problem)
                progress.advance()
        return estimates


def intervals(replicates: Floats, level: float, bca: tuple[Floats, Floats] | None = None) -> Floats:
    """Ends along a last axis. ``bca`` holds the estimates and their accelerations."""
    from scipy.special import ndtr, ndtri

    roots = np.broadcast_to(normal_quantile(level) * np.array([-1, 1]), (replicates.shape[1], 2))
    if bca is not None:
        estimate, acceleration = bca
        below = ((replicates < estimate).mean(axis=0) + (replicates <= estimate).mean(axis=0)) / 2
        bias = ndtri(np.clip(below, 0.5 / len(replicates), 1 - 0.5 / len(replicates)))[:, None]
        roots = bias + (bias + roots) / np.maximum(1 - acceleration[:, None] * (bias + roots), 1e-9)
    pairs = zip(replicates.T, ndtr(roots), strict=True)
    return np.array([np.quantile(own, shares, method="inverted_cdf") for own, shares in pairs])


def accelerations(solution: Solution, slopes: Floats) -> Floats:
    """A sixth of the skewness of the units' influence on quantities with these whitened slopes."""
    estimate, (second, third) = solution.estimate, np.zeros((2, len(slopes)))
    for scores, counts in unit_scores(solution.objective, estimate.inside, estimate.factor):
        influence = scores @ np.nan_to_num(slopes).T
        second, third = second + counts @ influence**2, third + counts @ influence**3
    return np.asarray(np.nan_to_num(third / (6 * np.power(second, 1.5))))
