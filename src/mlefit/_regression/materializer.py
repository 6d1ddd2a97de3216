"""Formulaic's evaluation of terms, with checks on levels and without its copies of each column.

This module imports the optional dependencies, so it is itself imported only on use.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import PandasMaterializer
from formulaic.materializers.types import FactorValues
from formulaic.parser.types import Factor
from formulaic.utils.stateful_transforms import stateful_eval

from mlefit._errors import InputError, listing
from mlefit._regression.table import Rows


class Materializer(PandasMaterializer):  # type: ignore[misc]
    """Gives each column of a design as the factors whose product it is."""

    INTERFACE_EXPLICIT_OVERRIDES = False

    def __init__(self, rows: Rows, columns: list[str], context: Mapping[str, Any]) -> None:
        self._rows = rows
        self._levels: dict[str, list[Any]] = {}
        super().__init__({name: rows.columns[name] for name in columns}, context)

    @property
    def nrows(self) -> int:
        return self._rows.length

    def evaluate(self, code: str, state: dict[str, Any]) -> Any:
        return stateful_eval(code, self.layered_context, None, state, None)

    def encode(self, terms: Any) -> tuple[Any, dict[str, list[Any]]]:
        """The coding and the columns' factors, from a formula's terms or from an earlier coding."""
        self._levels = _levels_of(terms)
        for name in self._levels.keys() & self.data.keys():
            self.data[name] = self.data[name].astype("category")  # as it was at first
        encoded: Any = self.get_model_matrix(terms, na_action="ignore", output="pandas")
        if not self._levels:  # C(x, levels=...) may have left some out
            for name, levels in _levels_of(encoded.model_spec).items():
                self._require_known(name, self.factor_cache[name].values.__wrapped__, levels)
        return encoded.model_spec, encoded.__wrapped__

    def _init(self) -> None:
        """The columns stay a dict, since a frame would copy them."""

    def _is_categorical(self, values: Any) -> bool:
        is_text = np.ndim(values) == 1 and getattr(values, "dtype", np.dtype(float)).kind in "OUT"
        return is_text or super()._is_categorical(values)

    def _evaluate_factor(self, factor: Any, spec: Any, drop_rows: set[int]) -> Any:
        evaluated = super()._evaluate_factor(factor, spec, drop_rows)
        if evaluated.metadata.kind is Factor.Kind.CATEGORICAL:
            values = _as_levels(evaluated.values.__wrapped__)
            if values.hasnans:
                rows = self._rows.name(values.isna().to_numpy())
                raise InputError(f"The term {factor.expr} has no level in {rows}.")
            if factor.expr in self._levels:
                self._require_known(factor.expr, values, self._levels[factor.expr])
            evaluated.values = FactorValues(values, metadata=evaluated.metadata)
        return evaluated

    def _get_columns_for_term(
        self, factors: list[dict[str, Any]], spec: Any, scale: float = 1
    ) -> dict[str, Any]:
        # The first factor's levels change fastest, as in R.
        combinations = (reverse[::-1] for reverse in product(*(f.items() for f in factors[::-1])))
        scaling = [] if scale == 1 else [np.full(self.nrows, float(scale))]
        return {
            ":".join(name for name, _ in parts): [self._numbers(*part) for part in parts] + scaling
            for parts in combinations
        }

    def _combine_columns(self, cols: Sequence[tuple[str, Any]], spec: Any, drop_rows: Any) -> Any:
        return {name: parts if isinstance(parts, list) else [parts] for name, parts in cols}

    def _numbers(self, name: str, values: Any) -> Any:
        array = np.asarray(getattr(values, "__wrapped__", values))
        if array.dtype.kind not in "biuf" or array.shape != (self.nrows,):
            raise InputError(
                f"The term {name} must give a number or a level for each of {self.nrows:,} rows, "
                f"not {array.dtype} values of shape {array.shape}."
            )
        return array

    def _require_known(self, name: str, values: Any, levels: list[Any]) -> None:
        if unseen := [level for level in values.cat.categories if level not in set(levels)]:
            raise InputError(
                f"{name} has the unseen level{'s' * (len(unseen) > 1)} "
                f"{listing([repr(level) for level in unseen])} in "
                f"{self._rows.name(values.isin(unseen).to_numpy())}. "
                f"Its levels are {listing([repr(level) for level in levels], most=20)}."
            )


def _levels_of(coding: Any) -> dict[str, list[Any]]:
    states = getattr(coding, "encoder_state", {}).items()
    return {name: state["categories"] for name, (_, state) in states if "categories" in state}


def _as_levels(values: Any) -> Any:
    """A categorical of the levels that occur. 2.0 is the level 2, whatever the column's type."""
    series = pd.Series(values).astype("category")
    codes, levels = series.cat.codes.to_numpy(), series.cat.categories
    if not np.bincount(codes.astype(np.intp) + 1, minlength=len(levels) + 1)[1:].all():
        series = series.cat.remove_unused_categories()
        levels = series.cat.categories
    if levels.dtype.kind == "f" and ((levels == np.round(levels)) & (abs(levels) < 2**53)).all():
        return series.cat.rename_categories(levels.astype(np.int64))
    return series
