"""Links between a parameter's range and the line that its linear predictor moves on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, listing
from mlefit._runtime import Array, Floats
from mlefit._special.tails import Tails, log_hazard_tails, log_logistic_tails, log_normal_tails


class Link(NamedTuple):
    forward: Callable[[Any], Any]
    """From the parameter to the predictor, in NumPy."""
    inverse: Callable[[Array], Array]
    """From the predictor to the parameter, in JAX."""
    log_tails: Callable[[Array], Tails] | None = None
    """For a probability, ``log p`` and ``log(1 - p)`` straight from the predictor."""
    breaks_at_zero: bool = False
    """Whether the inverse is monotone only on each side of zero."""

    def ends(self, predictor: Floats, margin: Floats) -> Floats:
        """The predictor's interval, along a first axis, kept on the branch that it is on."""
        ends = np.array([predictor - margin, predictor + margin])
        crosses = self.breaks_at_zero & (ends * predictor < 0)
        return np.where(crosses, np.copysign(0.0, predictor), ends)


def _for_probability(forward: Callable[[Any], Any], log_tails: Callable[[Array], Tails]) -> Link:
    return Link(forward, lambda eta: jnp.exp(log_tails(eta)[0]), log_tails)


def _logit(p: Any) -> Any:
    return np.log(p) - np.log1p(-p)


def _probit(p: Any) -> Any:
    from scipy.special import ndtri

    return ndtri(p)


LINKS = {
    "identity": Link(lambda value: value, lambda eta: eta),
    "log": Link(np.log, jnp.exp),
    "logit": _for_probability(_logit, log_logistic_tails),
    "probit": _for_probability(_probit, log_normal_tails),
    "cloglog": _for_probability(lambda p: np.log(-np.log1p(-p)), log_hazard_tails),
    "loglog": _for_probability(
        lambda p: -np.log(-np.log(p)), lambda eta: log_hazard_tails(-eta)[::-1]
    ),
    "cauchit": Link(lambda p: np.tan(np.pi * (p - 0.5)), lambda eta: jnp.arctan2(1, -eta) / np.pi),
    "inverse": Link(np.reciprocal, jnp.reciprocal, breaks_at_zero=True),
    "inverse_squared": Link(lambda value: value**-2.0, jax.lax.rsqrt, breaks_at_zero=True),
    # A negative predictor is refused, since it would give every maximum a mirror image.
    "sqrt": Link(np.sqrt, lambda eta: eta * jnp.abs(eta), breaks_at_zero=True),
}


def named(name: Any) -> Link:
    if not (isinstance(name, str) and name in LINKS):
        raise InputError(f"There is no link {name!r}. There are {listing(list(LINKS), most=20)}.")
    return LINKS[name]


def spanning(low: Any, high: Any) -> Link:
    """The usual link for a range: identity, log or logit, moved to the range's ends."""
    has_low, has_high = np.isfinite(low).all(), np.isfinite(high).all()
    if not (has_low or has_high):
        return LINKS["identity"]
    if np.all(low == 0) and (not has_high or np.all(high == 1)):
        return LINKS["logit" if has_high else "log"]
    if has_low and has_high:
        return Link(
            lambda value: _logit((value - low) / (high - low)),
            lambda eta: low + (high - low) * jax.nn.sigmoid(eta),
        )
    end, side = (low, 1) if has_low else (high, -1)
    return Link(
        lambda value: side * np.log(side * (value - end)),
        lambda eta: end + side * jnp.exp(side * eta),
    )
