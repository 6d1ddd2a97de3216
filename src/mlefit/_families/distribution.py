"""A family with every parameter given: densities, tails, quantiles and samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError, listing
from mlefit._families.censoring import Censored, as_rows, row_loglik
from mlefit._families.declaration import Declaration
from mlefit._families.inversion import invert_cdf
from mlefit._families.tracing import as_floats, compiled, is_traced, numpy_for
from mlefit._runtime import Array, Floats, float64
from mlefit._special.tails import Tails, settle_tails

_REDRAWS, _PADDED_UP_TO = 20, 2**16


class Distribution(Declaration):
    """The methods that need all parameters, which broadcast against the argument.

    Concrete inputs give NumPy float64. Traced ones give traced arrays, NaN where a parameter is
    invalid, and twice differentiable in every parameter.
    """

    def logpdf(self, x: Any) -> Array:
        """The log density, or log probability if discrete. It is ``-inf`` outside the support."""
        return self._evaluate(_logpdf, as_floats(x, "x"))

    def pdf(self, x: Any) -> Array:
        """The density, or the probability if discrete."""
        return _exp(self.logpdf(x))

    def cdf(self, x: Any) -> Array:
        """``P(X <= x)``."""
        return _exp(self.logcdf(x))

    def logcdf(self, x: Any) -> Array:
        """``log P(X <= x)``, accurate far into both tails."""
        return self._evaluate(_logcdf, as_floats(x, "x"))

    def logsf(self, x: Any) -> Array:
        """``log P(X > x)``, accurate far into both tails."""
        return self._evaluate(_logsf, as_floats(x, "x"))

    def quantile(self, q: Any) -> Array:
        """The smallest value whose cdf reaches ``q``. At 0 and 1, the ends of the support."""
        q = as_floats(q, "q")
        if not is_traced(q) and ((q < 0) | (q > 1)).any():
            raise InputError("q must lie between 0 and 1.")
        return self._evaluate(_quantile, q)

    def mean(self) -> Array:
        """The mean: infinite if it diverges, and NaN if it is undefined."""
        return self._evaluate(_mean)

    def loglik(self, x: Any, *, event: Any = None, truncated: Any = None) -> Array:
        """The log-likelihood of each row, under any mix of censoring and truncation.

        ``x`` is exact values, or ``censored(lower, upper)`` for ``lower <= X <= upper``. Where
        ``event`` is false, a row is right-censored: all that is known is ``X > x``.
        ``truncated=(lower, upper)`` says that a row could be seen only if ``lower <= X <= upper``.

        For a discrete family, note which ends count. Counts without zeros are
        ``truncated=(1, inf)``, and a row at 3 without an event is ``censored(4, inf)``.
        """
        x, event, window = as_rows(x, event, truncated)
        if isinstance(x, Censored) or event is not None or truncated is not None:
            self.require_univariate("Censoring and truncation")
        return self._evaluate(_loglik, x, event, window)

    def sample(
        self, size: int | tuple[int, ...] | None = None, seed: Any = None, *, truncated: Any = None
    ) -> Floats:
        """Random values of shape ``size``, which is by default that of the parameters.

        A multivariate family adds a last axis. ``seed`` is a number or a NumPy generator.
        ``truncated=(lower, upper)`` draws only values with ``lower <= X <= upper``.
        """
        self._require_all_given()
        if is_traced(self):
            raise InputError("sample needs concrete parameters: call it outside the likelihood.")
        rng = np.random.default_rng(seed)
        with float64():
            batch = self.batch_shape()
            try:
                shape = np.broadcast_to(np.empty(batch), batch if size is None else size).shape
            except (TypeError, ValueError):
                raise InputError(
                    f"size must be a shape that the parameters' {batch} broadcasts to, not {size}."
                ) from None
            if truncated is not None:
                return self._sample_within(shape, rng, *as_rows(0.0, None, truncated)[2])
            if self.declares("draw"):
                return np.asarray(self.draw(rng, shape, **self.held), np.float64)[()]
            levels = rng.random(shape)
            if batch or levels.size > _PADDED_UP_TO:
                return np.asarray(self.quantile(levels))[()]
            # Each shape is compiled for, and toy experiments differ in size.
            padded = np.resize(levels, 2 ** (levels.size - 1).bit_length())
            return np.asarray(self.quantile(padded)[: levels.size].reshape(shape))[()]

    # The hooks, extended to every point. These run in a trace.

    def density(self, x: Array) -> Array:
        """The log density at any point."""
        outside = self.excludes(x)
        inside = self._standing_in(outside[..., None] if self.multivariate else outside, x)
        return jnp.where(outside, -jnp.inf, self.log_density(inside, **self.held))

    def tails(self, x: Array) -> Tails:
        """The log lower and upper tails at any point."""
        self.require_univariate("Tail probabilities and quantiles")
        low, high = self.ends()
        x = jnp.floor(x) if self.discrete else x
        before = (x < low if self.discrete else x <= low) | (x == -jnp.inf)
        after = (x >= high) | (x == jnp.inf)
        tails = self.log_tails(self._standing_in(before | after, x), **self.held)
        return settle_tails(tails, none_below=before, none_above=after)

    def just_below(self, x: Array) -> Array:
        """A point whose lower tail is ``P(X < x)``."""
        return numpy_for(x).ceil(x) - 1 if self.discrete else x

    def require_univariate(self, purpose: str) -> None:
        """Refuse a purpose that has no meaning for vectors."""
        if self.multivariate:
            raise InputError(f"{purpose} need a univariate family, which {self.name} is not.")

    def _sample_within(self, shape: Any, rng: np.random.Generator, first: Any, last: Any) -> Floats:
        """Draw again while that soon succeeds, as it compiles nothing. Invert the cdf otherwise."""
        self.require_univariate("Censoring and truncation")
        first, last = -np.inf if first is None else first, np.inf if last is None else last
        try:
            values = np.broadcast_to(np.nan + first + last, shape)
        except ValueError:
            raise InputError(f"The ends of truncated must broadcast to size, {shape}.") from None
        for _ in range(_REDRAWS):
            drawn = self.sample(shape, rng)
            inside = (drawn >= first) & (drawn <= last)
            values = np.where(inside, drawn, values)
            if not np.isnan(values).any():
                return values[()]
            if inside.mean() < 0.5:
                break
        low, high = self.cdf(self.just_below(np.asarray(first))), self.cdf(last)
        if not np.all(high - low > 1e-12 * high):
            raise InputError("The truncation window has too little probability to sample from.")
        inverted = np.clip(self.quantile(low + (high - low) * rng.random(shape)), first, last)
        return np.where(np.isnan(values), inverted, values)[()]

    def _standing_in(self, unsafe: Array, x: Array) -> Array:
        """``x`` with a typical value where it is unsafe, so that no derivative there is NaN."""
        return jnp.where(unsafe, self.typical(**jax.lax.stop_gradient(self.held)), x)

    def _evaluate(self, method: Callable[..., Array], *args: Any) -> Array:
        self._require_all_given()
        return method(self, *args)

    def _require_all_given(self) -> None:
        if self.free:
            raise InputError(
                f"{self!r} has no value for {listing(self.free)}. Give every parameter, or "
                "estimate those left out with fit()."
            )


def _exp(value: Array) -> Array:
    with np.errstate(all="ignore"):
        return numpy_for(value).exp(value)


def _if_valid(family: Distribution, value: Array, *points: Array) -> Array:
    known = family.valid()
    for point in points:
        known &= ~jnp.isnan(point)
    return jnp.where(known, value, jnp.nan)


@compiled
def _logpdf(family: Distribution, x: Array) -> Array:
    return _if_valid(family, family.density(x), x[..., 0] if family.multivariate else x)


@compiled
def _logcdf(family: Distribution, x: Array) -> Array:
    return _if_valid(family, family.tails(x)[0], x)


@compiled
def _logsf(family: Distribution, x: Array) -> Array:
    return _if_valid(family, family.tails(x)[1], x)


@compiled
def _loglik(family: Distribution, *rows: Any) -> Array:
    points = [] if family.multivariate else jax.tree.leaves(rows)
    return _if_valid(family, row_loglik(family, *rows), *points)


@compiled
def _quantile(family: Distribution, q: Array) -> Array:
    family.require_univariate("Quantiles")
    (low, high), inside = family.ends(), (q > 0) & (q < 1)
    level = jnp.where(inside, q, 0.5)
    if family.declares("inverse_cdf"):
        value = family.inverse_cdf(level, **family.held)
    else:
        value = invert_cdf(family, level)
    return _if_valid(family, jnp.select([inside, q == 0, q == 1], [value, low, high], jnp.nan))


@compiled
def _mean(family: Distribution) -> Array:
    valid = family.valid()
    mean = family.expectation(**family.held)
    return jnp.where(valid[..., None] if family.multivariate else valid, mean, jnp.nan)
