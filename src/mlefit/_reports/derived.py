"""Functions of the parameters with their errors and intervals, as values and as a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mlefit._reports import export
from mlefit._reports.tables import Displayed, Table, to_precision

if TYPE_CHECKING:
    import pandas as pd

_FIELDS = ("estimate", "se", "lower", "upper")
_SHOWN = 30  # rows


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Displayed):
    """Each of the first four fields is shaped like the function's value: an array, or a dict."""

    estimate: Any
    se: Any
    lower: Any
    upper: Any
    level: float
    method: str

    @classmethod
    def by_name(cls, parts: Mapping[Any, Derived], level: float, method: str) -> Derived:
        fields = ({name: getattr(own, field) for name, own in parts.items()} for field in _FIELDS)
        estimate, se, lower, upper = fields
        return cls(estimate, se, lower, upper, level, method)

    def to_frame(self) -> pd.DataFrame:
        """A row for each value. Those of a plain vector, such as predictions, count from 0."""
        is_vector = np.ndim(self.estimate) == 1
        index = range(len(self.estimate)) if is_vector else list(self._labels())
        return export.frame([(field, self._flat(field)) for field in _FIELDS], index)

    def table(self) -> Table:
        numbers = np.column_stack([self._flat(field) for field in _FIELDS])
        shown = zip(islice(self._labels(), _SHOWN), numbers, strict=False)
        rows = [[label, *to_precision(list(own), own[1])] for label, own in shown]
        more = [f"{len(numbers) - _SHOWN:,} more are in to_frame()."] * (len(numbers) > _SHOWN)
        return Table([f"{100 * self.level:g}% {self.method} intervals"], ["", *_FIELDS], rows, more)

    def _named(self, field: str) -> Mapping[Any, Any]:
        values = getattr(self, field)
        return values if isinstance(values, Mapping) else {"": values}

    def _flat(self, field: str) -> Any:
        return np.concatenate([np.ravel(values) for values in self._named(field).values()])

    def _labels(self) -> Any:
        for name, values in self._named("estimate").items():
            for index in np.ndindex(np.shape(values)):
                yield f"{name}[{','.join(map(str, index))}]" if index else str(name)
