"""What the checks can find at a point that is not a regular maximum."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from mlefit._likelihood.objective import Point

Status: TypeAlias = Literal[
    "converged", "boundary", "unbounded", "unidentified", "stalled", "max_steps"
]
SUCCESSES: tuple[Status, ...] = ("converged", "boundary")
"""The verdicts that come with an estimate."""


class Cause(Enum):
    """Why there is no estimate: the status, and a message about the parameters at fault."""

    LEVELS_OFF = (
        "unbounded",
        "There is no finite maximum: the log-likelihood keeps rising, ever more slowly, as "
        "{moves}. In a regression this is separation: a covariate or a level predicts some "
        "outcomes perfectly, so drop or merge it, or add a prior. Otherwise the data favour a "
        "limit of the model, so fit that simpler model or bound the parameter with ml.interval.",
    )
    DIVERGES = (
        "unbounded",
        "There is no finite maximum: the log-likelihood rises without limit as {moves}. Typically "
        "a variance collapses because the model fits some rows exactly, as with identical values "
        "or a mixture component on one point. Simplify the model, start elsewhere, or keep the "
        "parameter away from its limit with ml.interval.",
    )
    NEGATED = (
        "unbounded",
        "There is no finite maximum, but there is a regular minimum, so the function looks like a "
        "negative log-likelihood: it rises as {moves}. mlefit maximises, so remove the minus sign, "
        "or add the log if it is missing.",
    )
    RIDGE = (
        "unidentified",
        "The maximum is not unique: {names} can change together without changing the "
        "log-likelihood, as far as float64 can tell. Typically columns are collinear, as with an "
        "intercept and a dummy for every level, or parameters enter only through their sum or "
        "product. Drop one or hold it with ml.fixed; centre covariates that are nearly collinear.",
    )
    NO_EFFECT = (
        "unidentified",
        "The maximum is not unique: the log-likelihood does not change with {names}. Typically a "
        "parameter is never used or cancels out, its column is all zeros, or another estimate "
        "switches it off. Remove it or hold it with ml.fixed.",
    )
    WALL = (
        "stalled",
        "The search stopped where a small change in {names} makes the log-likelihood NaN or "
        "infinite, although it was still rising. If that edge is a real limit, declare it with "
        "ml.positive or ml.interval. If it is overflow, work on the log scale, with functions "
        "such as jax.nn.log_sigmoid, logsumexp and logpdf.",
    )
    ROUNDING = (
        "stalled",
        "Rounding error hides the maximum in {names}: float64 cannot resolve the log-likelihood "
        "or the estimates to a fraction of a standard error. Centre and scale the data, and avoid "
        "float32 and differences of large terms.",
    )
    UNCONFIRMED = (
        "stalled",
        "The search stopped at a point that could not be confirmed as a maximum in {names}. The "
        "log-likelihood may have jumps, or its information may be singular. Try other start "
        "values, or hold a threshold with ml.fixed and compare fits over a grid.",
    )
    OUT_OF_STEPS = (
        "max_steps",
        "The search ran out of steps with {names} still moving. Raise max_steps, or start nearer "
        "the maximum.",
    )
    OPTIMIZER_STOPPED = (
        "stalled",
        "The optimizer stopped moving or diverged, with {names} short of the maximum. Change its "
        "learning rate, or leave out optimizer= to use the default, which needs no tuning.",
    )
    OPTIMIZER_TOO_SLOW = (
        "max_steps",
        "The optimizer ran out of steps with {names} short of the maximum. Raise max_steps or "
        "tol, change its learning rate, or leave out optimizer= to use the default.",
    )
    MINIBATCH_NOISE = (
        "max_steps",
        "The optimizer ran out of steps with {names} short of the maximum. Minibatches need many "
        "epochs, and often a decaying learning rate such as optax.cosine_decay_schedule. Raise "
        "max_steps or tol (in standard errors), change the rate, or leave out optimizer=.",
    )

    def __init__(self, status: Status, message: str) -> None:
        self.status, self.message = status, message

    @property
    def is_level(self) -> bool:
        """Whether the search did reach the greatest height, although not at a single point."""
        return self in (Cause.LEVELS_OFF, Cause.RIDGE, Cause.NO_EFFECT)


class Refusal(NamedTuple):
    """A cause, the coordinates that it concerns and, for a runaway, where each one heads.

    A sign of 1 or -1 is the upper or lower end of the range, and 0 is zero.
    """

    cause: Cause
    coordinates: Sequence[int]
    signs: Sequence[float] = ()


class Resume(NamedTuple):
    """A better place for the search to go on from."""

    point: Point


Finding: TypeAlias = Refusal | Resume | None
