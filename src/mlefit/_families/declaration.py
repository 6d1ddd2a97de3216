"""What a family declares about itself, and the defaults for what it leaves out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, listing
from mlefit._families.domains import Domain, admits, displaced, require_valid
from mlefit._families.tracing import as_floats, is_traced
from mlefit._parameters.constraints import Constraint
from mlefit._runtime import Array, Floats, float64
from mlefit._special.elementary import log1mexp
from mlefit._special.tails import Tails

Params: TypeAlias = dict[str, Any]


class Declaration:
    """A family's parameters and hooks. ``Family`` builds every public method from these.

    Hooks are pure functions, usually static, that take the parameters by name. Those written in
    JAX see only valid parameters and points inside the support.
    """

    domains: Mapping[str, Domain]
    """Each parameter's constraint, in the constructor's order."""
    support: Any = (-np.inf, np.inf)
    """The two ends, or a function of the parameters. Its defaults stand for those not yet known."""
    includes_ends: tuple[bool, bool] = (False, False)
    """Whether a continuous family can take the value at each end. A discrete one always can."""
    discrete: bool = False
    """Whether the values are whole numbers."""
    multivariate: bool = False
    """Whether one observation is a vector, along the last axis."""
    ranks: Mapping[str, int] = {}
    """The number of axes of each parameter that is a vector or a matrix."""
    may_be_zero: tuple[str, ...] = ()
    """Positive parameters for which 0 is a distribution too."""
    required: tuple[str, ...] = ()
    """Parameters that must be given, because they cannot be estimated."""

    def __init_subclass__(cls) -> None:
        # As a pytree, a family passes through jit and vmap, and new values compile nothing.
        jax.tree_util.register_pytree_node(
            cls, lambda family: ([vars(family)], None), lambda _, parts: cls._assemble(*parts)
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(self.domains, args, strict=False))
        if len(args) > len(given) or given.keys() & kwargs.keys():
            raise InputError(f"{self.name} takes {listing(list(self.domains))}, each at most once.")
        self.held: Params = {}
        self._hold(given | kwargs)
        if missing := [name for name in self.required if name not in self.held]:
            raise InputError(f"{self.name} needs {listing(missing)}, which cannot be estimated.")

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self._arguments())})"

    @property
    def name(self) -> str:
        """The family's name, for messages and reports."""
        return type(self).__name__

    @property
    def free(self) -> list[str]:
        """The parameters that were left out, and so are to be estimated."""
        return [name for name in self.domains if name not in self.held]

    def at(self, params: Mapping[str, Any]) -> Self:
        """This family with some or all of its parameters set, to values that may be traced."""
        family = self._assemble(vars(self))
        family._hold(params)
        return family

    # Hooks in JAX.

    def log_density(self, x: Array, *args: Any, **params: Any) -> Array:
        """The log density, or the log probability of a discrete value."""
        raise self._undeclared("log_density")

    def log_lower_tail(self, x: Array, *args: Any, **params: Any) -> Array:
        """``log P(X <= x)``. Declare this, the upper tail, both, or ``log_tails``."""
        if not self.declares("log_upper_tail"):
            raise self._undeclared("tail probabilities")
        return log1mexp(self.log_upper_tail(x, **params))

    def log_upper_tail(self, x: Array, *args: Any, **params: Any) -> Array:
        """``log P(X > x)``."""
        return log1mexp(self.log_lower_tail(x, **params))

    def log_tails(self, x: Array, *args: Any, **params: Any) -> Tails:
        """The lower and upper tail, for a family that finds them together."""
        return self.log_lower_tail(x, **params), self.log_upper_tail(x, **params)

    def expectation(self, *args: Any, **params: Any) -> Array:
        """The mean: infinite if it diverges, and NaN if it is undefined."""
        raise self._undeclared("mean")

    def inverse_cdf(self, q: Array, *args: Any, **params: Any) -> Array:
        """The quantile at ``0 < q < 1``. Where it is not declared, the tails are inverted."""
        raise self._undeclared("inverse_cdf")

    def typical(self, *args: Any, **params: Any) -> Array:
        """A value where nothing overflows, to stand in for those outside the support."""
        low, high = self.ends()
        if self.declares("inverse_cdf"):
            return self.inverse_cdf(0.5, **params)
        if self.discrete:
            return jnp.clip(0.0, low, high)
        beside = jnp.clip(0.0, low + 1, high - 1)
        return jnp.where(jnp.isfinite(high - low), (low + high) / 2, beside)

    def conditions(self, *args: Any, **params: Any) -> dict[str, Array]:
        """What the parameters must meet beyond their domains, as ``{wording: truth}``."""
        return {}

    # Hooks in NumPy. Those that take data get the held parameters only.

    def draw(self, rng: np.random.Generator, size: Any, /, *args: Any, **params: Any) -> Array:
        """Random values. Where it is not declared, they are quantiles of uniform ones."""
        raise self._undeclared("draw")

    def solve(self, x: Floats, *args: Any, **held: Any) -> Params | None:
        """The maximum-likelihood estimate in closed form, or None if there is none."""
        return None

    def standard_errors(self, x: Floats, *args: Any, **held: Any) -> Params:
        """The standard errors of the closed form, for the parameters that have one."""
        return {}

    def guess(self, x: Floats, *args: Any, **held: Any) -> Params:
        """A cheap start under which the data are possible. By default, the closed form."""
        return self.solve(x, **held) or dict.fromkeys(self.free, np.nan)

    def data_bounds(self, smallest: float, largest: float) -> dict[str, tuple[float, float]]:
        """The range that the extremes of the data leave to parameters that end the support."""
        return {}

    def neutral(self, x: Floats, start: Mapping[str, Constraint]) -> Params:
        """Values away from a start, under which the data are still possible."""
        spread = x.std(axis=0)
        step = np.where(spread > 0, spread / 2, 1.0)
        return {name: displaced(constraint, step) for name, constraint in start.items()}

    # What the declarations imply.

    def declares(self, hook: str) -> bool:
        """Whether this family has its own version of a hook."""
        return getattr(type(self), hook) is not getattr(Declaration, hook)

    def ends(self) -> tuple[Array, Array]:
        """The ends of the support, as far as the held parameters tell."""
        low, high = self.support(**self.held) if callable(self.support) else self.support
        return low, high

    def excludes(self, x: Array) -> Array:
        """Which values lie outside the support, in NumPy or JAX. NaN does not."""
        low, high = self.ends()
        has_low, has_high = (True, True) if self.discrete else self.includes_ends
        outside = (x < low if has_low else x <= low) | (x > high if has_high else x >= high)
        return outside | (abs(x) == np.inf) | (self.discrete and abs(x - x.round()) > 0)

    def valid(self) -> Array:
        """Where the parameters, all given, describe a distribution."""
        valid: Array = True
        for name, value in self.held.items():
            entries = admits(self.domains[name](value), zero=name in self.may_be_zero)
            valid &= entries.all(axis=tuple(range(-self.ranks.get(name, 0), 0)))
        for holds in self.conditions(**self.held).values():
            valid &= holds
        return valid

    def batch_shape(self) -> tuple[int, ...]:
        """The shape that the given parameters broadcast to, without their own axes."""
        shapes = [v.shape[: v.ndim - self.ranks.get(name, 0)] for name, v in self.held.items()]
        try:
            return jax.lax.broadcast_shapes((), *shapes)
        except ValueError:
            raise InputError(
                f"{self.name}'s parameters do not broadcast: {listing(shapes)}."
            ) from None

    def _hold(self, params: Mapping[str, Any]) -> None:
        if unknown := [name for name in params if name not in self.domains]:
            raise InputError(
                f"{self.name} has no {listing(unknown)}: it takes {listing(list(self.domains))}."
            )
        given = {name: self._checked(name, v) for name, v in params.items() if v is not None}
        self.held = self.held | given
        self.batch_shape()
        if len(self.held) == len(self.domains) and not is_traced(self.held):
            with float64():
                conditions = self.conditions(**self.held)
            if failed := [wording for wording, holds in conditions.items() if not np.all(holds)]:
                raise InputError(f"{self.name} needs {listing(failed)}.")

    def _checked(self, name: str, value: Any) -> Array:
        label, rank = f"{self.name}'s {name}", self.ranks.get(name, 0)
        value = as_floats(value, label)
        if value.ndim < rank:
            raise InputError(f"{label} must be a {'vector' if rank == 1 else 'matrix'}.")
        try:
            if not is_traced(value):
                with float64():
                    require_valid(self.domains[name](value), zero=name in self.may_be_zero)
        except InputError as requirement:
            raise InputError(f"{label} must {requirement}.") from None
        return value

    def _arguments(self) -> list[str]:
        def show(value: Array) -> str:
            if is_traced(value) or value.size > 9:
                return f"<array of shape {value.shape}>"
            return f"{value:g}" if value.ndim == 0 else str(value.tolist())

        return [f"{name}={show(self.held[name])}" for name in self.domains if name in self.held]

    def _undeclared(self, what: str) -> InputError:
        return InputError(f"{self.name} has no {what}.")

    @classmethod
    def _assemble(cls, attributes: Mapping[str, Any]) -> Self:
        family = object.__new__(cls)
        vars(family).update(attributes)
        return family
