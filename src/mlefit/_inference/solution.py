"""A problem as the user states it, and its solution with everything that inference needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from mlefit._data.selection import Sampling
from mlefit._errors import InputError
from mlefit._estimation.estimate import Estimate
from mlefit._estimation.findings import Cause
from mlefit._estimation.multistart import Best, find_best
from mlefit._estimation.options import Options
from mlefit._estimation.search import Failure
from mlefit._graph.tracing import LogLikelihood
from mlefit._inference.covariance import Covariance
from mlefit._inference.record import Record
from mlefit._kernels.slips import is_a_mean
from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.objective import Method, Objective
from mlefit._likelihood.streamed import StreamedLikelihood
from mlefit._parameters.holding import held_entries, hold, just_inside
from mlefit._parameters.layout import pair
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Mask
from mlefit._streams.stream import Stream, together


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of ``ml.fit``."""

    loglik: LogLikelihood
    params: Mapping[str, Any]
    data: Any
    sampling: Sampling
    options: Options
    prior: Callable[[Any], Any] | None = None
    cov: Any = None
    nobs: float | None = None
    on_failure: Literal["raise", "return"] = "raise"

    def __post_init__(self) -> None:
        if self.on_failure not in ("raise", "return"):
            raise InputError(f"on_failure must be 'raise' or 'return', not {self.on_failure!r}.")
        if self.options.batch_size and self.options.optimizer is None:
            raise InputError(
                "batch_size= needs an optimizer, such as optimizer=optax.adam(0.01). The default "
                "method needs no minibatches: it reads large data only a few times."
            )
        if not (self.nobs is None or (isinstance(self.nobs, Real) and 0 < self.nobs < np.inf)):
            raise InputError(f"nobs must be a positive number, not {self.nobs!r}.")

    @classmethod
    def of(
        cls, loglik: LogLikelihood, params: Mapping[str, Any], data: Any, **keywords: Any
    ) -> Problem:
        """Sort the keywords of ``ml.fit`` by what they concern."""
        return cls(loglik, params, data, Sampling(), Options()).with_options(keywords)

    def with_options(self, keywords: Mapping[str, Any]) -> Problem:
        def among(names: Collection[str]) -> dict[str, Any]:
            return {name: value for name, value in keywords.items() if name in names}

        own = among(["prior", "cov", "nobs", "on_failure"])
        sampling, options = among(vars(self.sampling)), among(vars(self.options))
        if unknown := keywords.keys() - {*own, *sampling, *options}:
            raise TypeError(f"There is no option {unknown.pop()!r}. See ml.fit for the options.")
        return replace(
            self,
            sampling=replace(self.sampling, **sampling),
            options=replace(self.options, **options),
            **own,
        )

    def require_named_columns(self, replaced: Collection[str] = ()) -> None:
        """Arrays beside the data, and a count of it, do not carry over to other data."""
        for name, value in (self.sampling.given | {"nobs": self.nobs}).items():
            if not (value is None or isinstance(value, str) or name in replaced):
                raise InputError(
                    f"{name} belongs to the first data. Give it again for the new data."
                )

    def objective(self) -> Objective:
        kind = StreamedLikelihood if isinstance(self.data, Stream) else Likelihood
        return Objective(
            kind(self.loglik, Space(self.params), self.data, self.sampling, self.prior)
        )

    def solve(self, fixed: Mapping[str, Any] | None = None) -> Solution:
        with together(self.data):
            objective = self.objective()
            space = objective.space
            held = pair(space.layout, space.labels, fixed or {})
            start, free = hold(space, space.start, np.ones(space.size, bool), held)
            return solve(self, objective, start, free)


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    objective: Objective
    covariance: Covariance
    free: Mask
    """The coordinates that were searched over."""
    estimate: Estimate
    record: Record

    @property
    def space(self) -> Space:
        return self.objective.space

    @property
    def restart(self) -> Floats:
        """A start for a related search. Coordinates on a bound go back inside."""
        usable = ~self.free | (self.estimate.smooth | self.estimate.sharp) & self.record.converged
        return np.where(usable, self.estimate.exact, self.space.start)

    def holding(self, fixed: Mapping[str, Any]) -> tuple[Floats, Mask]:
        """A start with more values held, and the coordinates that stay free."""
        values = pair(self.space.layout, self.space.labels, fixed)
        return hold(self.space, self.restart, self.free, values)

    def holds(self, fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The values that an earlier refit holds, by label, and then these."""
        record, leaves = self.record, self.space.leaf_of
        held = (i for i in map(int, np.flatnonzero(record.held)) if not leaves(i).held)
        return {record.labels[i]: record.values[i] for i in held} | dict(fixed)

    def placed(self, values: Mapping[int, float]) -> Floats:
        """The estimate's coordinates, with the entries at these positions changed."""
        space, everything = self.space, np.ones(self.space.size, bool)
        return just_inside(
            space, hold(space, self.estimate.exact, everything, values, alone=False)[0]
        )

    def height(self, values: Mapping[int, float]) -> float:
        return self.objective.value(self.placed(values))

    def again(self, start: Floats, free: Mask, **options: Any) -> Solution:
        if "optimizer" in options:
            options.setdefault("batch_size", None)
        problem = replace(self.problem, options=replace(self.problem.options, **options))
        return solve(
            problem, Objective(self.objective.likelihood, self.objective.method), start, free
        )

    def require_same_data(self) -> None:
        """Large arrays are read again on use, so make sure that they have not changed."""
        if (likelihood := self.objective.likelihood.reread()) is None:
            return
        current = Objective(likelihood, self.objective.method)
        now, then = current.value(self.estimate.inside), self.estimate.value
        if self.record.converged and not abs(now - then) <= 1e-4 + 1e-12 * abs(then):
            raise InputError("The data have changed since this fit was made. Fit again.")


def solve(problem: Problem, objective: Objective, start: Floats, free: Mask) -> Solution:
    space, likelihood = objective.space, objective.likelihood
    covariance = Covariance(problem.cov, likelihood)
    best = find_best(objective, just_inside(space, start), free, problem.options)
    estimate = Estimate.of(best.outcome, space, start, free)
    factor = estimate.factor
    if estimate.succeeded:
        factor = covariance.factor(objective, estimate.inside, factor)
    on_bound, kinked = estimate.without_error(space)
    held = held_entries(space, start, free)
    factor = np.column_stack([space.push(estimate.inside, factor), np.zeros(len(held))])
    factor[on_bound | kinked], factor[held] = np.nan, 0.0

    def loglik(u: Floats, value: float) -> float:
        """The search's value without the prior, and on the scale of the user's weights."""
        return float((value - likelihood.log_prior(u[None])[0]) * likelihood.weight_scale)

    record = Record(
        layout=space.layout,
        labels=space.labels,
        values=space.entries(estimate.exact),
        factor=factor,
        limits=space.limits,
        held=held,
        on_bound=on_bound,
        kinked=kinked,
        repeats=space.repeats,
        loglik=loglik(estimate.inside, estimate.value),
        nobs=problem.nobs or likelihood.nobs,
        nparams=int(free.sum()),
        dropped=likelihood.dropped,
        status=estimate.status,
        message=" ".join([estimate.message, *_notes(objective, best)]),
        by_differences=objective.method is Method.DIFFERENCES,
        errors=covariance.describe(problem.sampling.cluster, problem.prior is not None),
        robust=covariance.robust,
        has_prior=problem.prior is not None,
        has_sampling_weights=problem.sampling.sampling_weights is not None,
        path_loglik=np.array([loglik(past.u, past.value) for past in best.trail.path]),
        path_values=space.entries(
            np.array([np.where(free, past.u, start) for past in best.trail.path])
        ),
        updates=best.trail.updates,
        starts=problem.options.starts,
        maxima=[
            (
                loglik(top.point.u, top.point.value),
                count,
                space.entries(Estimate.of(top, space, start, free).exact),
            )
            for top, count in best.maxima
        ],
    )
    return Solution(problem, objective, covariance, free, estimate, record)


def _notes(objective: Objective, best: Best) -> Iterator[str]:
    if objective.method is Method.DIFFERENCES:
        yield "Derivatives came from finite differences, as JAX's were missing or wrong."
    if is_a_mean(objective.likelihood.terms[0].trace):
        yield (
            "The function returns a mean over the rows, so these standard errors are those of a "
            "single row. For those of the sample, return the rows' values or their sum."
        )
    cause = best.outcome.refusal.cause if isinstance(best.outcome, Failure) else None
    unexplained = cause and cause.status in ("unbounded", "stalled") and cause is not Cause.NEGATED
    if unexplained and best.trail.path[0].value > 0:
        yield "The function was positive from the start: is it a log, and without a minus sign?"
