"""A family as a regression sees it: its parameters, and the one that the main formula drives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mlefit._errors import InputError
from mlefit._families.bounded import Beta
from mlefit._families.declaration import Params
from mlefit._families.domains import Domain, probability
from mlefit._families.family import Family
from mlefit._families.lifetimes import Gamma
from mlefit._families.trials import BetaBinomial
from mlefit._families.zero_inflated import ZeroInflated
from mlefit._parameters.constraints import Constraint, positive

_MAIN = ("mu", "loc", "mean", "location", "rate", "p", "scale")


class ByMean(NamedTuple):
    """Parameters, the mean among them, that stand in for some of a family's own."""

    replaced: tuple[str, ...] = ()
    domains: Mapping[str, Domain] = {}
    to_family: Callable[[Params], Params] = lambda values: {}
    from_family: Callable[[Params], Params] = lambda values: {}


def _by_share(mean: str) -> ByMean:
    return ByMean(
        ("a", "b"),
        {mean: probability, "precision": positive},
        lambda v: {"a": v[mean] * v["precision"], "b": (1 - v[mean]) * v["precision"]},
        lambda v: {mean: v["a"] / (v["a"] + v["b"]), "precision": v["a"] + v["b"]},
    )


_BY_MEAN: dict[type, ByMean] = {
    Gamma: ByMean(
        ("scale",),
        {"mu": positive},
        lambda v: {"scale": v["mu"] / v["shape"]},
        lambda v: {"mu": v["shape"] * v["scale"]},
    ),
    Beta: _by_share("mu"),
    BetaBinomial: _by_share("p"),
}


class Form:
    """``domains`` has every parameter of the regression, and ``free`` those to be estimated."""

    def __init__(self, family: Family) -> None:
        core = family.family if isinstance(family, ZeroInflated) else family
        if core.multivariate or core.ranks:
            raise InputError(
                f"regress needs a univariate family whose parameters are numbers, not {core.name}. "
                "Write the likelihood with ml.design and ml.fit."
            )
        # Values that vary by row travel with the data. One of them holds their place.
        self.family = family.at({name: v.flat[0] for name, v in family.per_row().items()})
        by_mean = _BY_MEAN.get(type(core), ByMean())
        self._by_mean = by_mean if set(by_mean.replaced) <= set(core.free) else ByMean()
        domains = {**self._by_mean.domains, **core.domains, **family.domains}
        self.domains = {k: v for k, v in domains.items() if k not in self._by_mean.replaced}
        self.free = [name for name in self.domains if name not in family.parameters()]
        # A maximum on the edge of the support is not one that a linear predictor can follow.
        self.drivable = [name for name in self.free if name not in core.data_bounds(0.0, 1.0)]
        if not self.drivable:
            raise InputError(f"{family!r} has no parameter that a formula can drive.")
        self.main = next((name for name in _MAIN if name in self.drivable), self.drivable[0])

    def range(self, name: str) -> tuple[Any, Any]:
        domain = self.domains[name](np.nan)
        return domain.low, domain.high

    def distribution(self, values: Params) -> Family:
        """The family at values of the regression's parameters."""
        own = {name: v for name, v in values.items() if name not in self._by_mean.domains}
        return self.family.at(own | self._by_mean.to_family(values))

    def start(self, family_start: Mapping[str, Constraint], held: Params) -> dict[str, Constraint]:
        """The family's start, in the regression's parameters."""
        values = held | {name: start.value for name, start in family_start.items()}
        means = self._by_mean.from_family(values)
        starts = {**family_start, **{k: self.domains[k](np.mean(v)) for k, v in means.items()}}
        return {name: starts[name] for name in self.domains if name in starts}
