"""Choose how to reach the maximum: from where, on which rows, and with which optimiser."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import optax

from mlefit._estimation import frugal, subsample
from mlefit._estimation.ascent import Ending, Run, ascend
from mlefit._estimation.findings import Cause, Refusal
from mlefit._estimation.first_order import Optax
from mlefit._estimation.history import Progress, Trail
from mlefit._estimation.minibatches import Minibatches
from mlefit._estimation.options import Options
from mlefit._estimation.peak import Peak, confirm, generic_direction
from mlefit._estimation.search import Failure, Maximum, Search
from mlefit._estimation.start import feasible_start
from mlefit._estimation.symptoms import cancelled, looks_negated, unsettled
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import COLD, PRECISION, WARM, resolution

_NEWTON_STEPS = 2_000
_OPTIMIZER_STEPS = 20_000
_EPOCHS = 20
_OPTIMIZER_TOL = 1e-3
_DENSE_LIMIT = 1_000  # coordinates; past it, one eigendecomposition costs many gradients
_LBFGS_STEPS = 1_000


def find_maximum(
    objective: Objective, start: Floats, free: Mask, options: Options
) -> tuple[Maximum | Failure, Trail]:
    """The verdict on a search over the ``free`` coordinates, and the path that led to it."""
    by_default = options.optimizer is None or not free.any()
    usual_steps = _NEWTON_STEPS if by_default else _OPTIMIZER_STEPS
    if options.batch_size and not by_default:
        epoch = -(-(objective.likelihood.rows or 0) // options.batch_size)
        usual_steps = max(usual_steps, _EPOCHS * epoch)
    with Progress(options.progress) as progress:
        trail = Trail(usual_steps if options.max_steps is None else options.max_steps, progress)
        attempt = _Attempt(objective, start, free, options, trail)
        outcome = attempt.by_default() if by_default else attempt.by_optimizer()
    if isinstance(outcome, Failure) and options.persevere:
        outcome = attempt.look_again(outcome)
    return outcome, trail


@dataclass(frozen=True)
class _Attempt:
    objective: Objective
    start: Floats
    free: Mask
    options: Options
    trail: Trail

    def by_default(self) -> Maximum | Failure:
        options, ahead = self.options, self._head_start()
        if ahead is None and frugal.pays(self.objective):
            ahead = self._frugal_maximum()
        if isinstance(ahead, Peak):
            return _on_summit(Maximum.regular(ahead))
        search = Search(self.objective, self.free, self.trail, options.tol)
        if ahead and ahead.is_finite:
            outcome = search.run(ahead, WARM)
        else:
            outcome = search.run(self._first_point(), options.boldness)
        if isinstance(outcome, Failure) and options.persevere and options.max_steps is None:
            outcome = self._second_opinion(outcome)
        if isinstance(outcome, Failure):
            return outcome
        return _on_summit(self._without_differences(outcome))

    def by_optimizer(self) -> Maximum | Failure:
        """The user's optimizer alone moves the estimate. Newton's method judges where it ends."""
        tol, first = self.options.tol or _OPTIMIZER_TOL, self._first_point(order=1, search=False)
        stepper: Optax
        if self.options.batch_size:
            stepper = Minibatches(self.objective, first, self.options, tol, self.trail.max_steps)
            last, ending = self._climb(first, stepper, self.trail.max_steps)
            self.trail.updates = stepper.updates
        else:
            stepper = Optax(self.objective, first, self.options.optimizer, tol)
            last, ending = self._climb(first, stepper, self.trail.steps_left)
        judge = Trail(len(self.trail.path) + _NEWTON_STEPS)
        judge.path = self.trail.path[:-1]
        verdict = Search(self.objective, self.free, judge, None).run(last, 1.0)
        if isinstance(verdict, Failure):
            no_estimate = verdict.refusal.cause.status in ("unbounded", "unidentified")
            if no_estimate and verdict.point.value >= first.value:
                return verdict._replace(point=last)
        elif maximum := self._near(_on_summit(verdict), last, tol):
            return maximum
        too_slow = ending is Ending.OUT_OF_STEPS
        cause = Cause.OPTIMIZER_TOO_SLOW if too_slow else Cause.OPTIMIZER_STOPPED
        if self.options.batch_size and too_slow:
            cause = Cause.MINIBATCH_NOISE
        return Failure(last, Refusal(cause, unsettled(last)))

    def look_again(self, failure: Failure) -> Failure:
        """Two slips in the function derail a search in ways that do not point to them."""
        cause = failure.refusal.cause
        if cause.status == "unidentified" or cause in (
            Cause.OPTIMIZER_STOPPED,
            Cause.OPTIMIZER_TOO_SLOW,
            Cause.MINIBATCH_NOISE,
        ):
            return failure
        if idle := cancelled(self.objective, self.trail.path[0].u, failure.point):
            return failure._replace(refusal=Refusal(Cause.NO_EFFECT, idle))
        sample = subsample.subsample(self.objective, self.options.seed) or self.objective
        if failure.refusal.signs and looks_negated(sample, self.start, self.free):
            return failure._replace(refusal=failure.refusal._replace(cause=Cause.NEGATED))
        return failure

    def _first_point(self, order: int = 2, search: bool = True) -> Point:
        objective, free = self.objective, self.free
        point = objective(self.start, free, order)
        if point.value == -np.inf:
            point = objective(feasible_start(objective, self.start, free, search), free, order)
        return point

    def _climb(self, first: Point, stepper: Optax, steps: int) -> Run:
        """Run an optax optimizer, and evaluate the Hessian where it ends."""
        self.trail.record(first)
        last, ending = ascend(self.objective, first, stepper, steps, self.trail.record)
        return Run(self.objective(last.u, self.free), ending)

    def _head_start(self) -> Point | Peak | None:
        """Where Newton steps on the whole data are dear, get near the maximum by other means."""
        objective, free, options, trail = self.objective, self.free, self.options, self.trail
        if free.sum() > _DENSE_LIMIT and objective.likelihood.in_memory:
            steps = min(_LBFGS_STEPS, trail.steps_left)
            first = self._first_point(order=1)
            point = self._climb(first, Optax(objective, first, optax.lbfgs(), None), steps).best
            trail.path.pop()  # the search records it again
            return point
        sample = subsample.subsample(objective, options.seed) if free.any() else None
        if sample is None:
            return None
        first = sample(self.start, free)
        first = first if first.is_finite else sample(self._first_point().u, free)
        tol = options.tol or PRECISION
        return subsample.head_start(objective, sample, first, trail, tol, options.boldness)

    def _frugal_maximum(self) -> Peak | None:
        options, first = self.options, self._first_point()
        tol, steps = options.tol or PRECISION, self.trail.steps_left
        found = frugal.frugal_maximum(self.objective, first, tol, options.boldness, steps)
        peak, path = found or (None, [])
        for point in path:
            self.trail.record(point)
        return peak

    def _second_opinion(self, failure: Failure) -> Maximum | Failure:
        """Bold first steps can land on a plateau, and a symmetric start can be one. Avoid both."""
        objective = self.objective
        if failure.refusal.cause is Cause.DIVERGES or not objective.likelihood.is_small:
            return failure
        first = objective(self.start, self.free)
        chart = first.chart(objective.space)
        sizes = np.where(chart.origin == 0, 1.0, chart.origin)
        nudged = chart.point(chart.origin + 1e-2 * sizes * generic_direction(len(sizes)))
        point = objective(first.placed(nudged), self.free)
        if not point.is_finite:
            return failure
        again = Trail(self.trail.max_steps, self.trail.progress)
        outcome = Search(objective, self.free, again, self.options.tol).run(point, COLD**3)
        if outcome.point.value <= failure.point.value + 1e3 * resolution(failure.point.value):
            return failure
        self.trail.path += again.path
        return outcome

    def _without_differences(self, maximum: Maximum) -> Maximum:
        """Autodiff may have failed only far from the maximum. If it holds there, use it."""
        objective, point = self.objective, maximum.point
        if objective.method is Method.DIFFERENCES and objective.has_rules and point.free.any():
            exact = Objective(objective.likelihood, Method.GUARDED)
            peak = confirm(exact, exact(point.u, point.free), 1e-4)
            if peak and exact.method is Method.GUARDED:
                objective.method = Method.GUARDED
                return maximum._replace(peak=peak)
        return maximum

    def _near(self, maximum: Maximum, last: Point, tol: float) -> Maximum | None:
        """The verdict on the maximum, moved to ``last``, if that is within ``tol`` of it."""
        top = maximum.point
        gap, irregular = (last.u - top.u)[top.free], self.free & ~top.free
        # On a bound or a kink there is no standard error, so go by the log-likelihood.
        squares = -gap @ top.hessian @ gap, (top.value - last.value) * irregular.any()
        if not np.max(squares) <= (1.5 * tol) ** 2:
            return None
        u = np.where(irregular & ~maximum.sharp, top.u, last.u)
        value = last.value if (u == last.u).all() else self.objective.value(u)
        return maximum._replace(peak=maximum.peak._replace(point=top._replace(u=u, value=value)))


def _on_summit(maximum: Maximum) -> Maximum:
    """Take the last Newton step. It is too short to change the Hessian, so it needs no pass."""
    peak = maximum.peak
    point = peak.point._replace(u=peak.summit, value=peak.point.value + peak.distance**2 / 2)
    return maximum._replace(peak=peak._replace(point=point))
