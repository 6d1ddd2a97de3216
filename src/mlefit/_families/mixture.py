"""Finite mixtures of any families."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from mlefit._errors import InputError
from mlefit._families.clusters import cluster
from mlefit._families.declaration import Params
from mlefit._families.family import Family
from mlefit._families.samples import Sample
from mlefit._families.tracing import numpy_for
from mlefit._families.trials import Categorical
from mlefit._parameters.constraints import simplex
from mlefit._parameters.layout import Layout
from mlefit._runtime import Array, Floats, Indices, Mask
from mlefit._special.elementary import log_weighted_sum
from mlefit._special.tails import Tails, mix_tails

_FEW_ROWS, _NARROW = 5, 30  # a component this many times narrower, on so few rows, is a spike


class Mixture(Family):
    """``Mixture(*families)``: each row comes from one of the families, chosen by ``weights``.

    Its parameters are ``weights`` and ``components``, a list with each family's parameters.
    Those that a family was given are held, as are ``weights`` if given here.
    """

    domains = {"weights": simplex}
    ranks = {"weights": 1}
    has_many_maxima = True

    def __init__(self, *families: Family, weights: Any = None, components: Any = None) -> None:
        if len(families) < 2 or not all(isinstance(family, Family) for family in families):
            raise InputError("Mixture takes two or more families: Mixture(Normal(), Normal()).")
        if len({(family.discrete, family.multivariate) for family in families}) > 1:
            raise InputError(
                "A mixture's families must be all discrete, all continuous or all multivariate."
            )
        self.families, self.held = list(families), {}
        vars(self).update(vars(self.at({"weights": weights, "components": components})))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.families[0].discrete

    @property
    def multivariate(self) -> bool:  # type: ignore[override]
        return self.families[0].multivariate

    @property
    def includes_ends(self) -> tuple[bool, bool]:  # type: ignore[override]
        has_low, has_high = zip(*(family.includes_ends for family in self.families), strict=True)
        return any(has_low), any(has_high)

    @property
    def free(self) -> list[str]:
        return super().free + ["components"] * any(family.free for family in self.families)

    def at(self, params: Mapping[str, Any]) -> Self:
        mixture = super().at({name: v for name, v in params.items() if name != "components"})
        mixture.families = [family.at(own) for family, own in self._paired(params)]
        return mixture

    def conditions(self, weights: Array) -> dict[str, Array]:
        return {"one weight for each family": weights.shape[-1] == len(self.families)}

    def valid(self) -> Array:
        valid = super().valid()
        for family in self.families:
            valid &= family.valid()
        return valid

    def batch_shape(self) -> tuple[int, ...]:
        shapes = [family.batch_shape() for family in self.families]
        return jax.lax.broadcast_shapes(super().batch_shape(), *shapes)

    def ends(self) -> tuple[Array, Array]:
        xp = numpy_for(self)
        (low, high), *others = (family.ends() for family in self.families)
        for other_low, other_high in others:
            low, high = xp.minimum(low, other_low), xp.maximum(high, other_high)
        return low, high

    def excludes(self, x: Array) -> Array:
        outside: Array = True
        for family in self.families:
            outside &= family.excludes(x)
        return outside

    def just_below(self, x: Array) -> Array:
        below = x
        for family in self.families:
            below = numpy_for(x).minimum(below, family.just_below(x))
        return below

    def density(self, x: Array) -> Array:
        return log_weighted_sum(self._weights(), [family.density(x) for family in self.families])

    def tails(self, x: Array) -> Tails:
        return mix_tails(self._weights(), [family.tails(x) for family in self.families])

    def expectation(self, weights: Array) -> Array:
        shares = [share[..., None] if self.multivariate else share for share in self._weights()]
        return sum(w * family.mean() for w, family in zip(shares, self.families, strict=True))

    def draw(self, rng: np.random.Generator, size: Any, weights: Array) -> Array:
        chosen = Categorical.draw(rng, size, weights)
        chosen = chosen[..., None] if self.multivariate else chosen
        values = [family.sample(size, rng) for family in self.families]
        return np.select([chosen == k for k in range(len(values))], values)

    def per_row(self) -> Params:
        components = [family.per_row() for family in self.families]
        return super().per_row() | ({"components": components} if any(components) else {})

    def start_from(self, sample: Sample, given: Mapping[str, Any]) -> Params:
        """Start each family on one cluster of the data, the first family on the lowest."""
        labels = cluster(sample.points, len(self.families))
        counts = np.bincount(labels, minlength=len(self.families)) + 1
        components = [
            _start_on(family, sample.points, labels == k, own)
            for k, (family, own) in enumerate(self._paired(given))
        ]
        own = {"weights": counts / counts.sum()} if "weights" in self.free else {}
        own |= {name: value for name, value in given.items() if name != "components"}
        return super().start_from(sample, own) | {"components": components}

    def away_from(self, start: Params, points: Floats) -> Params:
        labels = cluster(points, len(self.families))
        components = [
            family.away_from(own, points[_own_rows(family, points, labels == k)])
            for k, (family, own) in enumerate(self._paired(start))
        ]
        return super().away_from(start, points) | {"components": components}

    def order(self, params: Mapping[str, Any]) -> list[int]:
        """The permutation that sorts interchangeable components by where they lie, at ``params``.

        Components are interchangeable if they are the same family with the same held values, and
        any held weights are equal. Vectors are compared by the first entry of their mean.
        """
        fitted = self.at(params).families
        centres = [f.mean()[..., 0] if f.multivariate else f.quantile(0.5) for f in fitted]
        means = [np.nan_to_num(np.mean(f.mean())) if f.discrete else 0.0 for f in fitted]
        weights = self._weights() if "weights" in self.held else [0.0] * len(fitted)
        kinds = list(zip(self.families, weights, strict=True))
        order = list(range(len(fitted)))
        for kind in kinds:
            places = [k for k, other in enumerate(kinds) if _same(kind, other)]
            ranked = sorted(places, key=lambda k: (np.mean(centres[k]), means[k]))
            for place, k in zip(places, ranked, strict=True):
                order[place] = k
        return order

    def parameters(self) -> Params:
        return super().parameters() | {"components": [f.parameters() for f in self.families]}

    def released(self) -> Self:
        mixture = super().released()
        mixture.families = [family.released() for family in self.families]
        return mixture

    def reordering(self, layout: Layout, params: Params) -> Indices | None:
        order = self.order(params)
        if order == sorted(order):
            return None
        moved = {
            "weights": layout["weights"][order],
            "components": [layout["components"][k] for k in order],
        }
        sources, places = (
            np.concatenate(list(map(np.ravel, jax.tree.leaves(tree)))) for tree in (moved, layout)
        )
        return np.asarray(sources[places.argsort()])

    def collapse(self, params: Params, nobs: float | None) -> str:
        counts = (nobs or np.inf) * np.asarray(self.at(params).held["weights"])
        if self.discrete or counts.ndim > 1 or counts.min() >= _FEW_ROWS:
            return ""
        fitted = self.at(params).families
        peaks = np.array(
            [np.mean(f.logpdf(f.mean() if f.multivariate else f.quantile(0.5))) for f in fitted]
        )
        spikes = (counts < _FEW_ROWS) & (peaks > peaks[counts.argmax()] + np.log(_NARROW))
        spikes &= [bool(family.free) for family in self.families]
        if not spikes.any():
            return ""
        return (
            f"There is no proper maximum: components[{spikes.argmax()}] has collapsed onto about "
            f"{counts[spikes.argmax()]:.0f} rows. Use fewer components, or hold its spread."
        )

    def _weights(self) -> list[Array]:
        return [self.held["weights"][..., k] for k in range(len(self.families))]

    def _paired(self, params: Mapping[str, Any]) -> list[tuple[Family, Any]]:
        """Each family with its entry of ``components``."""
        components: Sequence[Any] = params.get("components") or [{}] * len(self.families)
        if len(components) != len(self.families) or not all(
            isinstance(own, Mapping) for own in components
        ):
            raise InputError(f"components must be a list of {len(self.families)} dicts.")
        return list(zip(self.families, components, strict=True))

    def _arguments(self) -> list[str]:
        return [*map(repr, self.families), *super()._arguments()]


def _own_rows(family: Family, points: Floats, members: Mask) -> Mask:
    """The members that a family can produce, or if there are none, every row that it can."""
    possible: Mask = ~family.excludes(points)
    if not possible.any():
        raise InputError(f"No row of the data lies in the support of {family!r}.")
    return members & possible if (members & possible).any() else possible


def _start_on(family: Family, points: Floats, members: Mask, given: Mapping[str, Any]) -> Params:
    rows = _own_rows(family, points, members)
    # Other components may account for the extremes, so those put no bound on this one.
    return family.subset(rows).start_from(Sample(points[rows], rows, None), given)


def _same(first: Any, second: Any) -> bool:
    alike = len({jax.tree.structure(first), jax.tree.structure(second)}) == 1
    return alike and jax.tree.all(jax.tree.map(np.array_equal, first, second))
