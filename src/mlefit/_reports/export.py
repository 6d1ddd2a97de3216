"""Results as frames and as plain Python values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlefit._errors import import_extra
from mlefit._inference.record import Record
from mlefit._runtime import Floats

if TYPE_CHECKING:
    import pandas as pd


def columns(record: Record, level: float, pvalues: bool) -> list[tuple[str, Floats]]:
    se = record.se
    found = [
        ("estimate", record.values),
        ("se", se),
        *zip(["lower", "upper"], record.wald(level).T, strict=True),
    ]
    if pvalues:
        z = record.values / np.where(se > 0, se, np.nan)
        found += [("z", z), ("pvalue", np.array([math.erfc(abs(one) / math.sqrt(2)) for one in z]))]
    return found


def frame(columns: Sequence[tuple[str, Any]], index: Sequence[Any]) -> pd.DataFrame:
    pandas = import_extra("pandas", "pandas")
    # Built by position, since a parameter may be called "loglik" too.
    table = pandas.DataFrame(
        {i: values for i, (_, values) in enumerate(columns)}, pandas.Index(index)
    )
    return table.set_axis([title for title, _ in columns], axis="columns")


def plain(record: Record) -> dict[str, Any]:
    described = {
        "params": record.nested(record.values),
        "se": record.nested(record.se),
        "names": record.labels,
        "cov": record.factor @ record.factor.T,
        "errors": record.errors,
        "estimator": "MAP" if record.has_prior else "maximum likelihood",
        **{name: getattr(record, name) for name in ("loglik", "nobs", "nparams", "dropped")},
        **record.criteria,
        **{name: getattr(record, name) for name in ("status", "converged", "message")},
        "steps": record.steps,
    }
    return {name: _plain(value) for name, value in described.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
