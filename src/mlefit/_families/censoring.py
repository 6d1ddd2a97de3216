"""The log-likelihood of rows that are censored or truncated, for any univariate family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, name_rows
from mlefit._families.tracing import as_floats, is_traced
from mlefit._runtime import Array
from mlefit._special.elementary import log_difference

if TYPE_CHECKING:
    from mlefit._families.distribution import Distribution

Window: TypeAlias = tuple[Array, Array]
"""Two ends. None is an end that is infinite in every row, whose tail need not be computed."""


class Censored(NamedTuple):
    """Rows known only to lie between two ends."""

    lower: Array
    upper: Array


def censored(lower: Any, upper: Any) -> Censored:
    """Data known only to satisfy ``lower <= x <= upper``, row by row.

    ``upper = inf`` is right censoring, ``lower = -inf`` is left censoring, and equal ends are an
    exact value. Both ends count, which matters for a discrete family: "3 or more" is
    ``censored(3, inf)``.
    """
    ends = as_floats(lower, "lower"), as_floats(upper, "upper")
    if is_traced(ends):
        return Censored(*jnp.broadcast_arrays(*ends))
    try:
        lower, upper = np.broadcast_arrays(*ends)
    except ValueError:
        shapes = f"{ends[0].shape} and {ends[1].shape}"
        raise InputError(f"lower and upper must have the same length, not {shapes}.") from None
    if (lower > upper).any():
        raise InputError(f"lower is above upper in {name_rows(lower > upper)}.")
    return Censored(lower, upper)


def as_rows(x: Any, event: Any, truncated: Any) -> tuple[Array, Array, Window]:
    """The arguments that describe the rows, as floats."""
    if not isinstance(x, Censored):
        x = as_floats(x, "The data")
    elif event is None:
        x = censored(*x)
    else:
        raise InputError("Give event= or censored(lower, upper), not both.")
    try:
        low, high = (None, None) if truncated is None else truncated
    except (TypeError, ValueError):
        raise InputError("truncated must be a pair, (lower, upper).") from None
    event = None if event is None else as_floats(event, "event")
    return x, event, (_end(low, -np.inf), _end(high, np.inf))


def row_loglik(family: Distribution, x: Array, event: Array, window: Window) -> Array:
    """The log probability of what each row says, given that its value fell in the window."""
    low, high = window
    if isinstance(x, Censored):
        exact, value = x.lower == x.upper, x.lower
        lower = x.lower if low is None else jnp.maximum(x.lower, low)
        upper = x.upper if high is None else jnp.minimum(x.upper, high)
        after = family.just_below(lower)
    elif event is not None:
        exact, value, upper = event != 0, x, high
        after = x if low is None else jnp.maximum(x, family.just_below(low))
    else:
        return _density_within(family, x, window) - _log_mass(family, window)

    # Each formula is given, in the rows of the other, an infinite end that it treats safely.
    density = _density_within(family, jnp.where(exact, value, jnp.inf), window)
    interval = _log_between(family, jnp.where(exact, -jnp.inf, after), upper)
    return jnp.where(exact, density, interval) - _log_mass(family, window)


def _end(end: Any, infinite: float) -> Array:
    if end is None:
        return None
    end = as_floats(end, "Each end of truncated")
    return None if not is_traced(end) and end.ndim == 0 and end == infinite else end


def _density_within(family: Distribution, x: Array, window: Window) -> Array:
    low, high = window
    outside = (low is not None and x < low) | (high is not None and x > high)
    return jnp.where(outside, -jnp.inf, family.density(x))


def _log_mass(family: Distribution, window: Window) -> Array:
    low, high = window
    return _log_between(family, None if low is None else family.just_below(low), high)


def _log_between(family: Distribution, after: Array, upto: Array) -> Array:
    """``log P(after < X <= upto)``, as a difference of whichever tails are the smaller."""
    if after is None:
        return 0.0 if upto is None else family.tails(upto)[0]
    if upto is None:
        return family.tails(after)[1]
    (below_start, above_start), (below_end, above_end) = family.tails(after), family.tails(upto)
    on_the_left = below_end < above_start
    return log_difference(
        jnp.where(on_the_left, below_end, above_start),
        jnp.where(on_the_left, below_start, above_end),
    )
