"""Any univariate family with extra mass at zero."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError
from mlefit._families.declaration import Params
from mlefit._families.domains import probability
from mlefit._families.family import Family
from mlefit._families.mixture import Mixture
from mlefit._families.samples import Sample
from mlefit._families.tracing import numpy_for
from mlefit._runtime import Array, Floats, Mask
from mlefit._special.elementary import log_weighted_sum
from mlefit._special.tails import Tails, mix_tails, settle_tails


class ZeroInflated(Family):
    """``ZeroInflated(family)``: 0 with probability ``zero``, and otherwise a draw from the family.

    Its parameters are the family's and ``zero``. With a continuous family, every 0 is an extra
    one, and ``pdf(0)`` is its probability.
    """

    domains = {"zero": probability}

    def __init__(self, family: Family, zero: Any = None) -> None:
        if not isinstance(family, Family) or isinstance(family, Mixture | ZeroInflated):
            raise InputError(
                "ZeroInflated takes one plain family: ZeroInflated(Poisson()). "
                "For a mixture, inflate one of its components."
            )
        family.require_univariate("Extra zeros")
        self.family = family
        super().__init__(zero=zero)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.family.discrete

    @property
    def includes_ends(self) -> tuple[bool, bool]:  # type: ignore[override]
        has_low, has_high = self.family.includes_ends
        return has_low or bool(np.all(self.ends()[0] == 0)), has_high

    @property
    def free(self) -> list[str]:
        return self.family.free + super().free

    def at(self, params: Mapping[str, Any]) -> Self:
        inflated = super().at({"zero": params.get("zero")})
        inflated.family = self.family.at(_without_zero(params))
        return inflated

    def valid(self) -> Array:
        return super().valid() & self.family.valid()

    def batch_shape(self) -> tuple[int, ...]:
        return jax.lax.broadcast_shapes(super().batch_shape(), self.family.batch_shape())

    def ends(self) -> tuple[Array, Array]:
        xp, (low, high) = numpy_for(self), self.family.ends()
        return xp.minimum(low, 0.0), xp.maximum(high, 0.0)

    def excludes(self, x: Array) -> Array:
        return self.family.excludes(x) & (x != 0)

    def just_below(self, x: Array) -> Array:
        if self.discrete:
            return self.family.just_below(x)
        return numpy_for(x).where(x == 0, -np.finfo(x.dtype).tiny, x)

    def density(self, x: Array) -> Array:
        ordinary = self.family.density(x if self.discrete else jnp.where(x == 0, jnp.inf, x))
        return log_weighted_sum(self._weights(), [jnp.where(x == 0, 0.0, -jnp.inf), ordinary])

    def tails(self, x: Array) -> Tails:
        atom = settle_tails((x, x), none_below=x < 0, none_above=x >= 0)
        return mix_tails(self._weights(), [atom, self.family.tails(x)])

    def expectation(self, zero: Array) -> Array:
        return (1 - zero) * self.family.mean()

    def draw(self, rng: np.random.Generator, size: Any, zero: Array) -> Array:
        return np.where(rng.random(size) < zero, 0.0, self.family.sample(size, rng))

    def per_row(self) -> Params:
        return self.family.per_row() | super().per_row()

    def start_from(self, sample: Sample, given: Mapping[str, Any]) -> Params:
        """Start the family on the rows that are not 0, and put half the zeros down to it."""
        rows = self._ordinary(sample.points)
        ordinary = Sample(sample.points[rows], rows, None)
        if sample.extremes and not self.discrete:
            ordinary = ordinary._replace(extremes=(ordinary.points.min(), ordinary.points.max()))
        start = self.family.subset(rows).start_from(ordinary, _without_zero(given))
        return start | super().start_from(sample, {n: v for n, v in given.items() if n == "zero"})

    def guess(self, x: Floats) -> Params:
        return {"zero": np.mean(x == 0) / (2 if self.discrete else 1)}

    def away_from(self, start: Params, points: Floats) -> Params:
        return self.family.away_from(
            super().away_from(start, points), points[self._ordinary(points)]
        )

    @property
    def has_one_maximum(self) -> bool:  # type: ignore[override]
        return self.family.has_one_maximum or self.family.declares("solve")

    @property
    def is_bounded_by_data(self) -> bool:
        return self.family.is_bounded_by_data

    def parameters(self) -> Params:
        return self.family.parameters() | super().parameters()

    def released(self) -> Self:
        inflated = super().released()
        inflated.family = self.family.released()
        return inflated

    def _ordinary(self, points: Floats) -> Mask:
        rows: Mask = points != 0
        if not rows.any():
            raise InputError(f"The data are all 0, which says nothing about {self.family!r}.")
        return rows

    def _weights(self) -> list[Array]:
        return [self.held["zero"], 1 - self.held["zero"]]

    def _arguments(self) -> list[str]:
        return [repr(self.family), *super()._arguments()]


def _without_zero(params: Mapping[str, Any]) -> Params:
    return {name: value for name, value in params.items() if name != "zero"}
