"""The result of a fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from mlefit._api.fits import Fits
from mlefit._errors import FitError, InputError
from mlefit._estimation.findings import Status
from mlefit._inference import bootstrap, curves, hypotheses
from mlefit._inference.derived import Derived, Function, delta, evaluate
from mlefit._inference.profile import HigherMaximum
from mlefit._inference.quantities import of_function
from mlefit._inference.record import Record, normal_quantile
from mlefit._inference.signature import Signature, sign
from mlefit._inference.solution import Solution
from mlefit._parameters.layout import pair
from mlefit._reports import export
from mlefit._reports.summary import summarise
from mlefit._reports.verification import Verification
from mlefit._runtime import Floats, float64, frozen

if TYPE_CHECKING:
    import pandas as pd

Resampled: TypeAlias = Literal["bootstrap", "bca"]


class History(NamedTuple):
    """The start, then one entry for each step on the whole data, along a first axis."""

    loglik: Floats
    params: dict[str, Any]


class Fit:
    """A checked maximum with its standard errors: immutable, NumPy float64, on the natural scale.

    A pickled fit keeps its numbers, but not the function or the data.
    """

    _record: Record
    _solution: Solution | None
    _has_response = False
    """Whether the data is a dict with the response under ``"x"``."""

    def __init__(self, record: Record, solution: Solution | None = None) -> None:
        vars(self).update(_record=record, _solution=solution)

    @property
    def params(self) -> dict[str, Any]:
        """The estimates, shaped like the ``params`` that were given."""
        return self._record.nested(self._record.values)

    @property
    def se(self) -> dict[str, Any]:
        """The standard errors, shaped like ``params``: 0 if held, NaN where none exists."""
        return self._record.nested(self._record.se)

    @property
    def names(self) -> list[str]:
        """A label for every entry of every parameter, such as ``beta[price]``."""
        return list(self._record.labels)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the entries in ``names``."""
        return frozen(self._record.factor @ self._record.factor.T)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimate, without any prior."""
        return np.float64(self._record.loglik)

    @property
    def nobs(self) -> float | None:
        """The number of observations. None for a scalar total, unless it was given."""
        return self._record.nobs

    @property
    def dropped(self) -> int:
        """How many rows ``missing="drop"`` left out."""
        return self._record.dropped

    @property
    def nparams(self) -> int:
        """The number of free dimensions: a simplex of three shares has two."""
        return self._record.nparams

    @property
    def aic(self) -> float | None:
        """Like ``aicc`` and ``bic``, it is None with a prior or with sampling weights."""
        return self._record.criteria["aic"]

    @property
    def aicc(self) -> float | None:
        return self._record.criteria["aicc"]

    @property
    def bic(self) -> float | None:
        return self._record.criteria["bic"]

    @property
    def status(self) -> Status:
        return self._record.status

    @property
    def converged(self) -> bool:
        """Whether this is a checked maximum, inside the bounds or on one."""
        return self._record.converged

    @property
    def message(self) -> str:
        """The verdict in words, with the cause and a remedy if it is a failure."""
        return self._record.message

    @property
    def derivatives(self) -> str:
        """Where the derivatives came from: ``"autodiff"`` or ``"differences"``."""
        return "differences" if self._record.by_differences else "autodiff"

    @property
    def steps(self) -> int:
        """The number of steps on the whole data."""
        return len(self._record.path_loglik) - 1

    @property
    def history(self) -> History:
        record = self._record
        return History(frozen(record.path_loglik), record.nested(record.path_values, axis=1))

    @property
    def maxima(self) -> list[dict[str, Any]]:
        """The distinct maxima, best first: ``loglik``, ``params`` and a count of ``starts``."""
        return [
            {"loglik": loglik, "starts": count, "params": self._record.nested(values)}
            for loglik, count, values in self._record.maxima
        ]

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
        """The estimate, standard error and interval of ``fn(p)``, a scalar or an array.

        The methods are those of ``confint``. For ``"profile"``, write ``fn`` with ``jax.numpy``.
        """
        record, root = self._record, normal_quantile(level)
        record.require_maximum("derive")
        with float64():
            estimate, factor = delta(fn, record)
            se = np.linalg.norm(factor, axis=-1)
            if method == "delta":
                ends = estimate[..., None] + root * se[..., None] * [-1, 1]
            elif method == "profile":
                with self._profiling() as solution:
                    each = (
                        of_function(solution, fn, i, estimate.size) for i in range(estimate.size)
                    )
                    ends = np.array(
                        [curves.interval(solution, quantity, root) for quantity in each]
                    )
            elif method in ("bootstrap", "bca"):
                values = evaluate(fn, record.layout, self._replicates(replications, seed))
                bca = self._bca(lambda other: delta(fn, other)) if method == "bca" else None
                se, ends = (
                    values.std(axis=0, ddof=1),
                    bootstrap.intervals(values.reshape(len(values), -1), level, bca),
                )
            else:
                raise InputError(
                    f"method must be 'delta', 'profile', 'bootstrap' or 'bca', not {method!r}."
                )
        return Derived(estimate, se, *np.moveaxis(ends.reshape(*estimate.shape, 2), -1, 0))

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

    def summary(self, level: float = 0.95, *, pvalues: bool = False) -> str:
        """A table of text, or of HTML in a notebook. ``pvalues`` tests each entry against 0."""
        return summarise(self._record, level, pvalues).text()

    def to_frame(self, level: float = 0.95, *, pvalues: bool = False) -> pd.DataFrame:
        """Estimates, standard errors and Wald intervals as a pandas frame, indexed by ``names``."""
        return export.frame(export.columns(self._record, level, pvalues), self.names)

    def to_dict(self) -> dict[str, Any]:
        """The results in plain Python types, ready for JSON: NaN is None, and infinity is text."""
        return export.plain(self._record)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return summarise(self._record, 0.95, False).html()

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A fit is immutable.")

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (vars(self._record), self._signature)

    @cached_property
    def _signature(self) -> Signature:
        assert self._solution is not None
        likelihood = self._solution.objective.likelihood
        weights, arrays = likelihood.selection.options.get("freq_weights"), likelihood.arrays
        rows = self.nobs
        if (groups := likelihood.selection.options.get("group")) is not None:
            rows = len(groups) if weights is None else weights.sum()
        if not self._has_response:
            return sign(arrays, weights, {"observations": rows})
        # Where the response is known, it alone must agree, and so must its censoring.
        response = {name: arrays.pop(name) for name in list(arrays) if name.startswith("data['x']")}
        censored = np.sum(
            (arrays.get("data['event']", 1) == 0) * (1 if weights is None else weights)
        )
        facts = {"observations": rows, "rows without an event": float(censored)}
        return sign(response, weights, facts, [array for array in arrays.values() if array.ndim])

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
        with float64():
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
        fits = (
            replications if isinstance(replications, Fits) else self.bootstrap(replications, seed)
        )
        return fits._usable(self._record.labels)

    def _bca(self, linearised: Any) -> tuple[Floats, Floats]:
        """The estimates and accelerations of whatever ``linearised(record)`` describes."""
        with self._working("A BCa interval") as solution:
            factor = solution.space.push(solution.estimate.inside, solution.estimate.factor)
            estimate, slopes = linearised(replace(self._record, factor=factor))
            return estimate.ravel(), bootstrap.accelerations(
                solution, slopes.reshape(estimate.size, -1)
            )


def restore(fields: dict[str, Any], signature: Signature) -> Fit:
    """Open a pickled fit. Stored fits name this function, so it must stay where it is."""
    fit = Fit(Record(**fields))
    vars(fit)["_signature"] = signature
    return fit
