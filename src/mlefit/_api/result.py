"""The result of a fit, and the inference that it offers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from mlefit._api.fits import Fits
from mlefit._api.reported import Reported
from mlefit._errors import FitError, InputError
from mlefit._inference import bootstrap, curves, hypotheses
from mlefit._inference.derived import Function, delta, evaluate, names_of
from mlefit._inference.profile import HigherMaximum
from mlefit._inference.record import Record, normal_quantile
from mlefit._inference.signature import Signature, signature_of
from mlefit._inference.solution import Solution
from mlefit._parameters.layout import pair
from mlefit._reports.derived import Derived
from mlefit._reports.verification import Verification
from mlefit._runtime import Floats, float64
from mlefit._streams.stream import together

Resampled: TypeAlias = Literal["bootstrap", "bca"]


class Fit(Reported):
    """A checked maximum with its standard errors: immutable, NumPy float64, on the natural scale.

    A pickled fit keeps its numbers, but not the function or the data.
    """

    _solution: Solution | None
    _has_response = False
    """Whether the data is a dict with the response under ``"x"``."""

    def __init__(self, record: Record, solution: Solution | None = None) -> None:
        vars(self).update(_record=record, _solution=solution)

    def confint(
        self,
        level: float = 0.95,
        method: Literal["wald", "profile"] | Resampled = "wald",
        *,
        replications: int | Fits = 2000,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Intervals, shaped like ``params`` with a last axis (lower, upper).

        ``"wald"`` is estimate ± z·se, clipped to the bounds. A ``"profile"`` interval ends on a
        bound, or at infinity, where the likelihood never falls enough. ``"bootstrap"`` is the
        percentile interval and ``"bca"`` the bias-corrected and accelerated one; ``replications``
        is their number, or the result of an earlier ``bootstrap``.
        """
        record = self._record
        if method == "wald":
            return record.nested(record.wald(level))
        if method == "profile":
            with self._profiling() as solution:
                return record.nested(curves.entry_intervals(solution, level))
        if method not in ("bootstrap", "bca"):
            raise InputError(
                f"method must be 'wald', 'profile', 'bootstrap' or 'bca', not {method!r}."
            )
        replicates = self._replicates(replications, seed)
        bca = self._bca(lambda other: (other.values, other.factor)) if method == "bca" else None
        with float64():
            return record.nested(bootstrap.intervals(replicates, level, bca))

    def derive(
        self,
        fn: Function,
        level: float = 0.95,
        method: Literal["delta", "profile"] | Resampled = "delta",
        *,
        replications: int | Fits = 2000,
        seed: int = 0,
    ) -> Derived:
        """The estimate, standard error and interval of ``fn(p)``: a number, array or dict.

        The methods are those of ``confint``. For ``"profile"``, write ``fn`` with ``jax.numpy``.
        """
        record, root = self._record, normal_quantile(level)
        record.require_maximum("derive")
        with float64():
            if names := names_of(fn, record):
                if method in ("bootstrap", "bca") and not isinstance(replications, Fits):
                    replications = self.bootstrap(replications, seed)
                parts = {
                    name: self.derive(
                        partial(_item, fn, name), level, method, replications=replications
                    )
                    for name in names
                }
                return Derived.by_name(parts, level, method)
            estimate, factor = delta(fn, record)
            se = np.linalg.norm(factor, axis=-1)
            if method == "delta":
                ends = estimate[..., None] + root * se[..., None] * [-1, 1]
            elif method == "profile":
                with self._profiling() as solution:
                    ends = curves.function_intervals(solution, fn, estimate.size, root)
            elif method in ("bootstrap", "bca"):
                values = evaluate(fn, record.layout, self._replicates(replications, seed))
                bca = self._bca(lambda other: delta(fn, other)) if method == "bca" else None
                se = values.std(axis=0, ddof=1)
                ends = bootstrap.intervals(values.reshape(len(values), -1), level, bca)
            else:
                raise InputError(
                    f"method must be 'delta', 'profile', 'bootstrap' or 'bca', not {method!r}."
                )
        lower, upper = np.moveaxis(ends.reshape(*estimate.shape, 2), -1, 0)
        return Derived(estimate, se, lower, upper, level, method)

    def profile(self, of: str | Function, values: Any = 41) -> curves.Profile:
        """The profile log-likelihood of one entry, by label, or of a scalar function.

        ``values`` is where to evaluate it, or how many points to spread over the plausible range.
        """
        with self._profiling() as solution:
            return curves.curve(solution, of, values)

    def surface(
        self,
        x: str | Function,
        y: str | Function,
        xs: Any = 31,
        ys: Any = 31,
        *,
        profiled: bool = True,
    ) -> curves.Surface:
        """The log-likelihood over two entries, maximised over the others or with those held."""
        with self._profiling() as solution:
            return curves.surface(solution, (x, y), (xs, ys), profiled)

    def refit(
        self, fixed: Mapping[str, Any] | None = None, data: Any = None, **options: Any
    ) -> Self:
        """The same model with values held, by name or flat label, or on other data.

        ``options`` replace those of ``ml.fit``. New data needs new weights and labels, unless those
        were given as column names.
        """
        with self._working("refit") as solution:
            if data is None and not options:
                return self._like(solution.again(*solution.holding(fixed or {})))._returned()
            return self._restated(solution, solution.holds(fixed or {}), data, options)._returned()

    def wald_test(self, fn: Function) -> hypotheses.Test:
        """Test the null ``fn(p) == 0``, with this fit's covariance."""
        self._record.require_maximum("A Wald test")
        with float64():
            return hypotheses.wald(self._record, fn)

    def score_test(self, fixed: Mapping[str, Any]) -> hypotheses.Test:
        """Test that parameters have these values, from the slope of the likelihood at that null."""
        with self._working("A score test") as solution:
            if self._record.has_prior:
                raise InputError("A score test is not defined for a fit with a prior.")
            null = solution.again(*solution.holding(fixed))
            if not null.record.converged:
                raise FitError(f"The null has no estimate. {null.record.message}", self._like(null))
            return hypotheses.score(solution, null)

    def bootstrap(
        self, replications: int = 2000, seed: int = 0, *, progress: bool | None = None
    ) -> Fits:
        """Fits to resampled rows or, with ``cluster=`` or ``group=``, clusters or groups."""
        self._record.require_maximum("The bootstrap")
        with self._working("The bootstrap") as solution:
            resampling = bootstrap.Resampling(solution, seed)
            estimates = resampling.run(replications, progress)
        return Fits(estimates, range(replications), lambda i: Fit(resampling.one(i).record))

    def verify(self, exact: Mapping[str, Any]) -> Verification:
        """Compare with analytic values, given for some or all parameters, by name or label."""
        record = self._record
        given = pair(record.layout, record.labels, exact)
        if not given:
            raise InputError("verify needs a dict with at least one analytic value.")
        entries, gap = list(given), np.nan
        if self.converged and np.isnan(record.se[entries]).any():
            with self._working("Comparing log-likelihoods") as solution:
                gap = solution.height(given) - solution.estimate.value
        names, values = tuple(record.labels[i] for i in entries), np.array(list(given.values()))
        return Verification(
            names, record.values[entries], values, record.se[entries], gap, self.status
        )

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (vars(self._record), self._signature)

    @cached_property
    def _signature(self) -> Signature:
        assert self._solution is not None
        return signature_of(self._solution.objective.likelihood, self.nobs, self._has_response)

    def _returned(self) -> Self:
        """This fit, or the error that the user asked for in its place."""
        if self._solution and self._solution.problem.on_failure == "raise" and not self.converged:
            raise FitError(self.message, self)
        return self

    def _like(self, solution: Solution) -> Self:
        """A fit of the same kind as this one."""
        return type(self)(solution.record, solution)

    def _restated(
        self, solution: Solution, held: dict[str, Any], data: Any, options: dict[str, Any]
    ) -> Self:
        problem = solution.problem
        if data is not None:
            problem.require_named_columns(options)
            problem = replace(problem, data=data)
        return self._like(problem.with_options(options).solve(held))

    @contextmanager
    def _working(self, purpose: str) -> Iterator[Solution]:
        if self._solution is None:
            raise InputError(
                f"{purpose} needs the function and data, which this fit no longer has."
            )
        with float64(), together(self._solution.problem.data):
            self._solution.require_same_data()
            yield self._solution

    @contextmanager
    def _profiling(self) -> Iterator[Solution]:
        self._record.require_likelihood_ratios("A profile")
        with self._working("A profile") as solution:
            try:
                yield solution
            except HigherMaximum as found:
                better = self._like(
                    solution.again(found.u, solution.free, optimizer=None, starts=1)
                )
                raise FitError(
                    f"The profile found a higher maximum: log-likelihood {better.loglik:.6g} "
                    f"({better.status}) against {self.loglik:.6g}. It is in this error's .fit.",
                    better,
                ) from None

    def _replicates(self, replications: int | Fits, seed: int) -> Floats:
        if not isinstance(replications, Fits):
            replications = self.bootstrap(replications, seed)
        return replications._usable(self._record.labels)

    def _bca(self, linearised: Any) -> tuple[Floats, Floats]:
        """The estimates and accelerations of whatever ``linearised(record)`` describes."""
        with self._working("A BCa interval") as solution:
            factor = solution.space.push(solution.estimate.inside, solution.estimate.factor)
            estimate, slopes = linearised(replace(self._record, factor=factor))
            slopes = slopes.reshape(estimate.size, -1)
            return estimate.ravel(), bootstrap.accelerations(solution, slopes)


def _item(function: Function, name: Any, p: dict[str, Any]) -> Any:
    return function(p)[name]


def restore(fields: dict[str, Any], signature: Signature) -> Fit:
    """Open a pickled fit. Stored fits name this function, so it must stay where it is."""
    fit = Fit(Record(**fields))
    vars(fit)["_signature"] = signature
    return fit
