"""Choose how to reach the maximum: from where, on which rows, and with which optimiser."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import optax

from mlefit._errors import InputError, require_count
from mlefit._estimation import subsample
from mlefit._estimation.ascent import Ending, ascend
from mlefit._estimation.findings import Cause, Refusal
from mlefit._estimation.first_order import Optax
from mlefit._estimation.history import Progress, Trail
from mlefit._estimation.peak import Peak, confirm, generic_direction
from mlefit._estimation.search import Failure, Maximum, Search
from mlefit._estimation.start import feasible_start
from mlefit._estimation.symptoms import looks_negated, unsettled
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import COLD, PRECISION, WARM, resolution

_NEWTON_STEPS = 2_000
_OPTIMIZER_STEPS = 20_000
_OPTIMIZER_TOL = 1e-3
_DENSE_LIMIT = 1_000  # coordinates; past it, one eigendecomposition costs many gradients
_LBFGS_STEPS = 1_000


@dataclass(frozen=True)
class Options:
    """How to search. See ``ml.fit``."""

    optimizer: Any = None
    tol: float | None = None
    max_steps: int | None = None
    seed: int = 0
    starts: int = 1
    progress: bool | None = None
    boldness: float = COLD
    """That of the first step, which may be high for a start that comes from the data."""
    persevere: bool = True
    """Whether a failure deserves a second search and a closer look, which extra starts do not."""

    def __post_init__(self) -> None:
        if not (self.tol is None or (isinstance(self.tol, Real) and 0 < self.tol < np.inf)):
            raise InputError(f"tol must be a positive number of standard errors, not {self.tol!r}.")
        require_count("max_steps", self.max_steps or 0, least=0)
        require_count("seed", self.seed, least=0)
        require_count("starts", self.starts)
        if self.progress not in (None, True, False):
            raise InputError(f"progress must be True, False or None, not {self.progress!r}.")


def find_maximum(
    objective: Objective, start: Floats, free: Mask, options: Options
) -> tuple[Maximum | Failure, Trail]:
    """The verdict on a search over the ``free`` coordinates, and the path that led to it."""
    by_default = options.optimizer is None or not free.any()
    usual_steps = _NEWTON_STEPS if by_default else _OPTIMIZER_STEPS
    with Progress(options.progress) as progress:
        trail = Trail(usual_steps if options.max_steps is None else options.max_steps, progress)
        if by_default:
            outcome = _by_default(objective, start, free, options, trail)
        else:
            outcome = _by_optimizer(objective, start, free, options, trail)
    if (
        options.persevere
        and isinstance(outcome, Failure)
        and outcome.refusal.cause.status in ("unbounded", "stalled")
    ):
        sample = subsample.subsample(objective, options.seed) or objective
        if outcome.refusal.cause is not Cause.OPTIMIZER_STOPPED and looks_negated(
            sample, start, free
        ):
            outcome = outcome._replace(refusal=outcome.refusal._replace(cause=Cause.NEGATED))
    return outcome, trail


def _by_default(
    objective: Objective, start: Floats, free: Mask, options: Options, trail: Trail
) -> Maximum | Failure:
    sample = subsample.subsample(objective, options.seed) if free.any() else None
    point: Point | Peak | None = None
    if free.sum() > _DENSE_LIMIT:
        first = _feasible(objective, start, free, order=1)
        stepper = Optax(objective, first, optax.lbfgs(), tol=None)
        trail.record(first)
        steps = min(_LBFGS_STEPS, trail.steps_left)
        point = objective(ascend(objective, first, stepper, steps, trail.record).best.u, free)
        trail.path.pop()
    elif sample is not None:
        if not sample(start, free).is_finite:
            start = _feasible(objective, start, free).u
        point, regular = subsample.warm_start(
            objective, sample, start, free, trail.max_steps, options.boldness
        )
        if regular:
            point = subsample.finish(objective, sample, point, trail, options.tol or PRECISION)
    if isinstance(point, Peak):
        return _on_summit(Maximum.regular(point))
    search = Search(objective, free, trail, options.tol)
    if point is None or not point.is_finite:
        outcome = search.run(_feasible(objective, start, free), options.boldness)
    else:
        outcome = search.run(point, WARM)
    if isinstance(outcome, Failure) and options.persevere and options.max_steps is None:
        outcome = _second_opinion(objective, start, free, options, trail, outcome)
    if isinstance(outcome, Failure):
        return outcome
    if objective.method is Method.DIFFERENCES:  # autodiff may have failed only far from here
        exact = Objective(objective.likelihood, Method.GUARDED)
        peak = (
            confirm(exact, exact(outcome.point.u, outcome.point.free), 1e-4)
            if objective.has_rules
            else None
        )
        if peak and exact.method is Method.GUARDED and peak.factor.size:
            objective.method, outcome = exact.method, outcome._replace(peak=peak)
    return _on_summit(outcome)


def _second_opinion(
    objective: Objective,
    start: Floats,
    free: Mask,
    options: Options,
    trail: Trail,
    failure: Failure,
) -> Maximum | Failure:
    """Bold first steps can land on a plateau, and a symmetric start can be one. Avoid both."""
    if failure.refusal.cause is Cause.DIVERGES or not objective.likelihood.is_small:
        return failure
    chart = objective(start, free).chart(objective.space)
    nudge = (
        1e-2 * np.where(chart.origin == 0, 1.0, chart.origin) * generic_direction(int(free.sum()))
    )
    u = start.copy()
    u[free] = chart.point(chart.origin + nudge)
    point, again = objective(u, free), Trail(trail.max_steps, trail.progress)
    if not point.is_finite:
        return failure
    outcome = Search(objective, free, again, options.tol).run(point, COLD**3)
    if outcome.point.value <= failure.point.value + 1e3 * resolution(failure.point.value):
        return failure
    trail.path += again.path
    return outcome


def _by_optimizer(
    objective: Objective, start: Floats, free: Mask, options: Options, trail: Trail
) -> Maximum | Failure:
    """The user's optimizer alone moves the estimate. Newton's method only judges where it ends."""
    tol, first = (
        options.tol or _OPTIMIZER_TOL,
        _feasible(objective, start, free, order=1, search=False),
    )
    trail.record(first)
    stepper = Optax(objective, first, options.optimizer, tol)
    last, ending = ascend(objective, first, stepper, trail.steps_left, trail.record)
    last = objective(last.u, free)
    judge = Trail(len(trail.path) + _NEWTON_STEPS)
    judge.path = trail.path[:-1]
    verdict = Search(objective, free, judge, None).run(last, 1.0)
    if isinstance(verdict, Failure):
        if (
            verdict.refusal.cause.status in ("unbounded", "unidentified")
            and verdict.point.value >= first.value
        ):
            return verdict._replace(point=last)
    else:
        top = _on_summit(verdict).point
        gap = (last.u - top.u)[top.free]
        irregular = 0 if (top.free == free).all() else np.sqrt(max(top.value - last.value, 0))
        if max(np.sqrt(-gap @ top.hessian @ gap), irregular) <= 1.5 * tol:
            u = np.where(free & ~top.free & ~verdict.sharp, top.u, last.u)
            value = last.value if (u == last.u).all() else objective.value(u)
            return verdict._replace(
                peak=verdict.peak._replace(point=top._replace(u=u, value=value))
            )
    cause = Cause.OPTIMIZER_TOO_SLOW if ending is Ending.OUT_OF_STEPS else Cause.OPTIMIZER_STOPPED
    return Failure(last, Refusal(cause, unsettled(last)))


def _feasible(
    objective: Objective, start: Floats, free: Mask, order: int = 2, search: bool = True
) -> Point:
    point = objective(start, free, order)
    if point.value == -np.inf:
        point = objective(feasible_start(objective, start, free, search), free, order)
    return point


def _on_summit(maximum: Maximum) -> Maximum:
    """Take the last Newton step. It is too short to change the Hessian, so it needs no pass."""
    peak = maximum.peak
    point = peak.point._replace(u=peak.summit, value=peak.point.value + peak.distance**2 / 2)
    return maximum._replace(peak=peak._replace(point=point))
