"""Wald, score and likelihood-ratio tests."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlefit._errors import InputError, listing
from mlefit._estimation.peak import as_peak
from mlefit._inference.covariance import Covariance
from mlefit._inference.derived import Function, delta
from mlefit._inference.record import Record
from mlefit._inference.solution import Solution
from mlefit._parameters.holding import just_inside

_EQUAL = 1e-5  # log-likelihoods


@dataclass(frozen=True)
class Test:
    """A test statistic, its degrees of freedom and its p-value. ``note`` says what is unusual."""

    __test__ = False  # for pytest, which collects by name

    name: str
    statistic: float
    df: int
    pvalue: float
    note: str = ""

    def __str__(self) -> str:
        line = (
            f"{self.name} test: statistic {self.statistic:.4g}, df {self.df}, p = {self.pvalue:.3g}"
        )
        return f"{line}\n{self.note}".strip()


def wald(record: Record, function: Function) -> Test:
    estimate, factor = delta(function, record)
    estimate, factor = estimate.ravel(), factor.reshape(estimate.size, -1)
    se = np.linalg.norm(factor, axis=1)
    if not (se > 0).all():
        raise InputError(
            "A Wald test needs a standard error for every restriction, and one has none: it is "
            "constant, or rests on an estimate that is on a bound or a kink. Use ml.lr_test."
        )
    axes, spreads, _ = np.linalg.svd(factor / se[:, None], full_matrices=False)
    distinct = spreads > 1e-7  # a restriction that others imply adds nothing
    scaled, axes = estimate / se, axes[:, distinct]
    if np.linalg.norm(scaled - axes @ (scaled @ axes)) > 1e-5 * (1 + np.linalg.norm(scaled)):
        raise InputError(
            "The restrictions contradict each other, or their covariance is singular, as when "
            "there are more of them than clusters."
        )
    statistic, df = float(np.sum((scaled @ axes / spreads[distinct]) ** 2)), int(distinct.sum())
    return Test("Wald", statistic, df, _tail(statistic, df))


def score(full: Solution, null: Solution) -> Test:
    """The Newton step from the null, in the tested coordinates, against its own covariance."""
    space, estimate, tested = full.space, null.estimate, full.free & ~null.free
    if not tested.any():
        raise InputError("A score test needs at least one free parameter to hold.")
    if (estimate.smooth != null.free).any() or (estimate.exact != estimate.inside).any():
        raise InputError(
            "The score test does not apply to a null on a bound or a kink. Use ml.lr_test."
        )
    point, covariance, note = full.objective(estimate.inside, full.free), full.covariance, ""
    if peak := as_peak(point):
        information = np.zeros((space.size, len(peak.factor)))
        information[full.free] = peak.factor
    elif covariance.robust or (full.estimate.smooth != full.free).any():
        raise InputError(
            "The observed information at this null is not positive definite, as happens far from "
            "the estimate. Use a Wald or a likelihood-ratio test."
        )
    else:  # the outer product needs only some basis to be computed in
        information, covariance = full.estimate.factor, Covariance("opg", full.objective.likelihood)
        if full.covariance.kind != "opg":
            note = "This is the OPG form, as the information at the null is not positive definite."
    factor = covariance.factor(full.objective, estimate.inside, information)
    bread = information if covariance.robust else factor
    step = (bread @ (point.gradient @ bread[full.free]))[tested]
    se = np.linalg.norm(factor[tested], axis=1)
    whitened = np.linalg.lstsq(factor[tested] / se[:, None], step / se)[0]
    statistic, df = float(whitened @ whitened), int(tested.sum())
    return Test("Score", statistic, df, _tail(statistic, df), note)


def likelihood_ratio(null: Record, full: Record, solution: Solution | None) -> Test:
    """``solution`` is the full model's, if its likelihood is still at hand."""
    df, statistic = full.nparams - null.nparams, 2 * (full.loglik - null.loglik)
    if df <= 0:
        raise InputError(
            f"The null must have fewer free parameters than the full model, not {null.nparams} "
            f"against {full.nparams}. The order is lr_test(null, full)."
        )
    if statistic < -_EQUAL - 1e-13 * abs(full.loglik):
        raise InputError(
            f"The statistic is negative ({statistic:.3g}): the null fits better. Either the models "
            "are not nested, or the full fit is a lower local maximum; try it with starts=."
        )
    statistic = max(statistic, 0.0)
    edges, identified = _null_on_bounds(null, full, solution)
    if not edges:
        unknown = ~np.isin(full.labels, null.labels) & np.isfinite(full.limits).any(axis=0)
        note = "A stored fit cannot tell if this null is on a bound. If so, p is conservative."
        note *= solution is None and bool(unknown.any())
        return Test("Likelihood-ratio", statistic, df, _tail(statistic, df), note)
    note = f"The null puts {listing(edges)} on a bound"
    if not identified:
        note += ", where other parameters drop out. No chi-squared law applies; simulate the null."
        return Test("Likelihood-ratio", statistic, df, np.nan, note)
    note += f", so the p-value is from an equal mixture of chi-squared with {df - 1} and {df} df"
    note += "." if len(edges) == 1 and not full.on_bound.any() else ", which is conservative here."
    pvalue = 1.0 if statistic < _EQUAL else (_tail(statistic, df - 1) + _tail(statistic, df)) / 2
    return Test("Likelihood-ratio", statistic, df, pvalue, note)


def _null_on_bounds(
    null: Record, full: Record, solution: Solution | None
) -> tuple[list[str], bool]:
    """The entries that the null puts on a bound, and whether the rest is then still identified.

    A null that is written as a model of its own, like Poisson within the negative binomial, is
    recognised by having the log-likelihood of the full model with an entry on its bound.
    """
    known, edges = {label: i for i, label in enumerate(null.labels)}, []
    for i in np.flatnonzero(~full.held & ~full.repeats):
        label, j = full.labels[i], known.get(full.labels[i])
        if j is not None and not null.held[j]:
            continue
        for limit in full.limits[:, i]:
            declared = j is not None and null.values[j] == limit
            if j is not None and not declared:
                continue
            there = None if solution is None else _held_at(solution, label, limit, null.loglik)
            if declared or (there and abs(there.loglik - null.loglik) < 10 * _EQUAL):
                edges.append(label)
                if there and there.status == "unidentified":
                    return edges, False
                break
    return edges, True


def _held_at(solution: Solution, label: str, limit: float, height: float) -> Record | None:
    """The fit with an entry on its limit, unless that is no bound or is hopelessly far below."""
    try:
        start, free = solution.holding({label: limit})
        hopeless = height - 1e3 * (solution.record.loglik - height + 1)
        if solution.objective.value(just_inside(solution.space, start)) < hopeless:
            return None
        return solution.again(start, free, optimizer=None, starts=1, progress=False).record
    except InputError:
        return None


def _tail(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic)) if df else 0.0
