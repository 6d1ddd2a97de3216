"""Fits ranked by an information criterion."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlefit._reports import export
from mlefit._reports.tables import Displayed, Table
from mlefit._runtime import Floats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Displayed):
    """The arrays follow ``names``, best first. ``values`` holds the ``criterion``."""

    criterion: str
    names: list[str]
    loglik: Floats
    nparams: Floats
    values: Floats

    @property
    def best(self) -> str:
        return self.names[0]

    @property
    def delta(self) -> Floats:
        """How far each is behind the best."""
        return np.asarray(self.values - self.values[0])

    @property
    def weights(self) -> Floats:
        """Akaike weights: ``exp(-delta / 2)``, scaled to sum to 1."""
        relative = np.exp(-self.delta / 2)
        return np.asarray(relative / relative.sum())

    def to_frame(self) -> pd.DataFrame:
        return export.frame(self._columns(), self.names)

    def table(self) -> Table:
        titles, columns = zip(*self._columns(), strict=True)
        cells = [
            map(format, c, [f] * len(c))
            for c, f in zip(columns, [".2f", ".0f", ".2f", ".2f", ".3f"], strict=True)
        ]
        return Table([], ["", *titles], list(zip(map(str, self.names), *cells, strict=True)))

    def _columns(self) -> list[tuple[str, Floats]]:
        titles = ["loglik", "nparams", self.criterion, "delta", "weight"]
        return list(
            zip(
                titles,
                [self.loglik, self.nparams, self.values, self.delta, self.weights],
                strict=True,
            )
        )
