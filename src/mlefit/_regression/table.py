"""Any frame as the pandas columns that formulas are evaluated on, and the rows that take part."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mlefit._data.columns import from_array, is_series
from mlefit._data.dataset import Dataset, as_narwhals
from mlefit._data.selection import Sampling, select_rows
from mlefit._errors import InputError, import_extra, name_rows
from mlefit._runtime import Floats, Indices, Mask

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_LARGEST_EXACT = 2**53


class Rows(NamedTuple):
    """The rows of a table that take part."""

    columns: dict[str, Any]
    kept: Indices | None
    """Where they are in the table, if any were left out."""
    total: int

    @property
    def length(self) -> int:
        return self.total if self.kept is None else len(self.kept)

    def name(self, flagged: Mask) -> str:
        return name_rows(flagged, self.kept)

    def spread(self, values: Floats, fill: float = np.nan) -> Floats:
        """One value for each row of the table, so that later messages count rows as it does."""
        if self.kept is None:
            return values
        whole = np.full((self.total, *values.shape[1:]), fill)
        whole[self.kept] = values
        return whole


class Table:
    """Named columns of equal length. Only those that are asked for are read."""

    def __init__(self, data: Any) -> None:
        frame = as_narwhals(data)
        if frame is not None and not is_series(frame):
            sources = {name: frame.get_column(name) for name in frame.columns}
        elif isinstance(data, np.ndarray) and data.dtype.names:
            sources = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, Mapping):
            sources = dict(data)
        else:
            raise InputError(
                f"A formula needs a data frame or a dict of columns, not {type(data).__name__}."
            )
        self.dataset, self.names = Dataset(sources=sources), list(sources)
        self.length = max((len(v) for v in sources.values() if not is_scalar(v)), default=1)
        if not (sources and self.length):
            raise InputError("The data is empty.")

    def __contains__(self, name: str) -> bool:
        return name in self.dataset.sources

    def select(self, names: Iterable[str], arrays: Mapping[str, Any], sampling: Sampling) -> Rows:
        """These columns and arrays, without rows of weight 0 or, if asked, with missing values.

        Rows go before a formula sees them, so that they leave no trace in levels, means or knots.
        """
        if sampling.missing == "keep":
            raise InputError("A formula cannot use missing values: pass missing='drop'.")
        if absent := [name for name in names if name not in self]:
            raise self.dataset.explain(absent[0])
        labels = {name: f"Column {name!r}" for name in names} | {role: role for role in arrays}
        read = {key: self._read(labels[key], arrays.get(key, key)) for key in labels}
        gaps = [from_array(labels[key], _nan_if_missing(read[key][0])) for key in labels]
        options = sampling.read(self.dataset)
        kept = select_rows(Dataset(), gaps, options, self.length, sampling.missing).positions
        columns = {key: _taken(values, kept, boolean) for key, (values, boolean) in read.items()}
        return Rows(columns, kept, self.length)

    def _read(self, label: str, values: Any) -> tuple[Any, bool]:
        """The values in a standard type, and whether they stand for booleans."""
        pd = import_extra("pandas", "formula")
        values = self.dataset.source(label, values)
        if is_scalar(values):
            values = [np.asarray(values).item()] * self.length
        if len(values) != self.length:
            raise InputError(f"{label} has {len(values)} rows, but the data has {self.length}.")
        if is_series(values):
            values = _from_narwhals(values)
        elif np.ndim(values) > 1:
            return from_array(label, values).as_float().widened(), False
        series = pd.Series(values, copy=False)
        series.index = pd.RangeIndex(len(series))
        kind = pd.api.types.infer_dtype(series, skipna=True)
        if kind == "categorical" or series.dtype.kind in "mM":
            return series, False
        # As floats, integers cannot overflow in a power. Huge ones are labels, and stay distinct.
        if series.dtype.kind in "iu" and series.max() > _LARGEST_EXACT:
            return series, False
        if kind in _NUMBERS or kind == "boolean":
            if series.dtype != np.float64:
                series = pd.Series(series.to_numpy(float, na_value=np.nan), copy=False)
            return series, kind == "boolean"
        codes, levels = pd.factorize(series, sort=True)
        return pd.Series(pd.Categorical.from_codes(codes, list(levels))), False


def is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _from_narwhals(series: Any) -> Any:
    """Only pandas' categoricals and enums declare an order of levels. Others are sorted."""
    import narwhals as nw

    if series.implementation.is_pandas():
        return series.to_native()
    if series.dtype == nw.Enum:
        pd = import_extra("pandas", "formula")
        return pd.Categorical(series.to_numpy(), series.dtype.categories)
    return (series.cast(nw.String) if series.dtype == nw.Categorical else series).to_numpy()


def _nan_if_missing(values: Any) -> Any:
    if values.dtype == np.float64:
        return np.asarray(values)
    return np.where(values.isna(), np.nan, 0.0) if values.hasnans else np.zeros(0)


def _taken(values: Any, kept: Indices | None, boolean: bool) -> Any:
    if kept is not None:
        is_matrix = isinstance(values, np.ndarray)
        values = values[kept] if is_matrix else values.take(kept).reset_index(drop=True)
    return values.astype(bool) if boolean else values
