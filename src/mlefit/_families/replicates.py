"""Draw many data sets and fit them, a bounded number at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlefit._api.fits import Fits
from mlefit._api.result import Fit
from mlefit._data.collection import Collection
from mlefit._errors import require_count
from mlefit._inference.estimates import Estimates
from mlefit._inference.many import Model, fit_all

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Replicates:
    """``draw(count, rng)`` gives data sets of ``size`` numbers; ``model`` sets up their fits."""

    draw: Callable[[int, np.random.Generator], Any]
    model: Callable[[Any], tuple[Model, Collection]]
    count: int
    size: int
    seed: int

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)

    def chunks(self, with_factors: bool = False) -> Iterator[tuple[Any, Estimates]]:
        for first in range(0, self.count, self._at_once):
            samples = self._samples(first)
            yield samples, fit_all(*self.model(samples), with_factors)

    def fits(self) -> Fits:
        def single(member: int) -> Fit:
            model, collection = self.model(self._samples(member - member % self._at_once))
            solution = model.single(collection.dataset(member % self._at_once))
            return Fit(solution.record, solution)

        return Fits(
            Estimates.joined([part for _, part in self.chunks()]), range(self.count), single
        )

    @property
    def _at_once(self) -> int:
        return max(_NUMBERS_AT_ONCE // self.size, 1)

    def _samples(self, first: int) -> Any:
        rng = np.random.default_rng([self.seed, self.size, first])
        return self.draw(min(self._at_once, self.count - first), rng)
