"""Climb, check, and act on what the checks find, until there is a verdict."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mlefit._estimation import bounds, flats, kinks
from mlefit._estimation.ascent import Ending, Newton, Run, ascend
from mlefit._estimation.findings import Cause, Finding, Refusal, Resume
from mlefit._estimation.history import Trail
from mlefit._estimation.peak import Peak, confirm, polish
from mlefit._estimation.rounding import in_noise
from mlefit._estimation.symptoms import against_wall, derivatives_are_wrong, last_resort
from mlefit._estimation.walks import Trend
from mlefit._likelihood.objective import Method, Objective, Point
from mlefit._runtime import Mask
from mlefit._solver.trust_region import PRECISION

_ABYSS = -1e30
_ROUNDS = 40
_AS_NEAR_AS_ROUNDING_ALLOWS = 3e-3  # standard errors


class Maximum(NamedTuple):
    """A checked maximum. The peak holds the coordinates that are on a bound or a kink."""

    peak: Peak
    on_bound: Mask
    sharp: Mask

    @classmethod
    def regular(cls, peak: Peak) -> Maximum:
        return cls(peak, np.zeros_like(peak.point.free), np.zeros_like(peak.point.free))

    @property
    def point(self) -> Point:
        return self.peak.point


class Failure(NamedTuple):
    point: Point
    refusal: Refusal


class Search:
    """One search over the ``free`` coordinates. Ordinarily it is one climb and one confirmation."""

    def __init__(self, objective: Objective, free: Mask, trail: Trail, tol: float | None) -> None:
        self.objective, self.free, self.trail = objective, free, trail
        self._aim = PRECISION if tol is None else tol
        self._tol = tol

    def run(self, point: Point, boldness: float) -> Maximum | Failure:
        self.trail.record(point)
        for _ in range(_ROUNDS + int(self.free.sum())):
            stepper = Newton(self.objective.space, point, self._aim, boldness)
            run = ascend(self.objective, point, stepper, self.trail.steps_left, self.trail.record)
            finding = self._judge(run)
            if isinstance(finding, Maximum):
                return finding
            if isinstance(finding, Refusal):
                return Failure(run.best, finding)
            point, boldness = finding.point, 1.0
            if not self.trail.steps_left:
                break
            if point is not run.best:
                self.trail.record(point)
        return Failure(point, self._give_up(Run(point, run.ending)))

    def _judge(self, run: Run) -> Maximum | Refusal | Resume:
        objective, top = self.objective, run.best
        within = self._aim
        if run.ending is not Ending.OUT_OF_STEPS:
            within = max(2 * within, _AS_NEAR_AS_ROUNDING_ALLOWS if self._tol is None else 0)
        if peak := confirm(objective, top, within):
            return self._check_bounds(Maximum.regular(peak), top)
        if run.ending is Ending.ARRIVED and self._aim > PRECISION:
            self._aim = PRECISION  # a loose tol may stop too early for any proof
            return Resume(top)
        if run.ending is Ending.ARRIVED and (nearer := polish(objective, top)):
            return Resume(nearer)
        if run.ending is Ending.RAN_AWAY and top.value < _ABYSS:
            return Resume(top)  # a long way out of a very bad start is no runaway
        if run.ending is Ending.RAN_AWAY or not top.is_finite:
            return self._give_up(run)
        if run.ending is Ending.OUT_OF_STEPS:
            drift = flats.follow_drift(objective, top, self.trail.path)
            return drift if isinstance(drift, Refusal) else self._give_up(run)

        finding = bounds.reach_bounds(objective, top) or self._diagnose(run)
        if isinstance(finding, Refusal) and self._held(top).any():
            return self._release(top) or finding
        return finding or self._give_up(run)

    def _diagnose(self, run: Run) -> Maximum | Finding:
        objective, top = self.objective, run.best
        if found := in_noise(objective, top, self.trail.path[0].u):
            return found
        drift = flats.follow_drift(objective, top, self.trail.path)
        if isinstance(drift, Refusal):
            return drift
        if mended := self._mend_derivatives(run):
            return mended
        flat = None if run.ending is Ending.ROUGH else drift or flats.follow_ridge(objective, top)
        return flat or self._explore(run)

    def _mend_derivatives(self, run: Run) -> Finding:
        objective, top = self.objective, run.best
        # Guards also carry the value past a wall that is only 0 * log(0).
        walled = objective.method is Method.AUTODIFF and against_wall(objective, top)
        if (walled or derivatives_are_wrong(objective, top)) and objective.distrust():
            return Resume(objective(top.u, top.free))
        return None

    def _explore(self, run: Run) -> Maximum | Finding:
        """Walk each axis. If nothing is flat, the maximum may be on a kink."""
        objective, top = self.objective, run.best
        if walled := against_wall(objective, top):
            return Refusal(Cause.WALL, walled)
        survey = kinks.Survey.of(objective, top)
        highest = survey.highest
        idle = survey.having(lambda up, down: up is down is Trend.LEVEL)
        if idle and (highest.trend is not Trend.RISES or run.ending is not Ending.ARRIVED):
            return Refusal(Cause.NO_EFFECT, idle)
        open_ended = survey.having(lambda up, down: Trend.LEVEL in (up, down))
        found = None if open_ended else kinks.settle(objective, survey)
        if isinstance(found, kinks.Kink):
            return self._check_bounds(Maximum(found.peak, ~self.free, found.sharp), top)
        if found is None and highest.trend is Trend.RISES:
            return Resume(objective(highest.u, top.free))
        if open_ended:
            upwards = survey.having(lambda up, down: up is Trend.LEVEL)
            return Refusal(
                Cause.LEVELS_OFF, open_ended, [1 if i in upwards else -1 for i in open_ended]
            )
        return found

    def _check_bounds(self, maximum: Maximum, top: Point) -> Maximum | Refusal | Resume:
        held = self._held(top)
        if not held.any():
            return maximum._replace(on_bound=held)
        return bounds.leave_bounds(self.objective, top, held, self.free) or maximum._replace(
            on_bound=held
        )

    def _release(self, top: Point) -> Resume | None:
        """A parameter that was held too early can make others look flat."""
        finding = bounds.leave_bounds(self.objective, top, self._held(top), self.free)
        return finding if isinstance(finding, Resume) else None

    def _held(self, top: Point) -> Mask:
        return bounds.on_bounds(self.objective.space, top.u, self.free & ~top.free)

    def _give_up(self, run: Run) -> Refusal:
        start = self.trail.path[0].u
        return last_resort(self.objective.space, run, start, out_of_steps=not self.trail.steps_left)
