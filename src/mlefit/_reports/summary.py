"""The summary of a fit."""

from __future__ import annotations

import numpy as np

from mlefit._estimation.estimate import ORDINARY
from mlefit._inference.record import Record
from mlefit._reports.export import columns
from mlefit._reports.tables import Table, to_precision

_OUTCOMES = {"converged": "converged in", "boundary": "converged on a boundary in"}


def summarise(record: Record, level: float, pvalues: bool) -> Table:
    titles, numbers = zip(*columns(record, level, pvalues), strict=True)
    flags, rows = marks(record), []
    for i in np.flatnonzero(~record.repeats):
        value, se, lower, upper, *test = (column[i] for column in numbers)
        cells = to_precision([value, se, lower, upper], se) + list(
            map(format, test, [".2f", ".3g"])
        )
        cells = cells if se > 0 else [cells[0]] + [""] * (len(cells) - 1)
        rows.append([record.labels[i], *cells] + [flags[i]] * any(flags))
    notes = [] if record.message == ORDINARY else [record.message]
    return Table(_heading(record, level), ["", *titles] + [""] * any(flags), rows, notes)


def marks(record: Record) -> list[str]:
    """Why each entry has no standard error, or nothing if it has one."""
    reasons = [record.held, record.on_bound, record.kinked]
    return list(map(str, np.select(reasons, ["held", "on a bound", "at a kink"], "")))


def _heading(record: Record, level: float) -> list[str]:
    estimator = "MAP (maximum a posteriori)" if record.has_prior else "Maximum likelihood"
    outcome = _OUTCOMES.get(record.status, f"FAILED ({record.status}) after")
    sizes = [] if record.nobs is None else [_count(record.nobs, "observation")]
    if record.dropped:
        sizes.append(f"{_count(record.dropped, 'row')} dropped as missing")
    criteria = {name.upper(): record.criteria[name] for name in ("aic", "bic")}
    lines = [
        f"{estimator}: {outcome} {_count(record.steps, 'step')}",
        ", ".join([*sizes, _count(record.nparams, "free parameter")]),
        f"loglik {record.loglik:.2f}"
        + "".join(f"   {k} {v:.1f}" for k, v in criteria.items() if v is not None),
        f"Standard errors: {record.errors}; {100 * level:g}% Wald intervals",
    ]
    if record.starts > 1 and record.converged:
        others = len(record.maxima) - 1
        lower = f"; {others} lower maxim{'um' if others == 1 else 'a'} found" if others else ""
        lines.insert(1, f"{record.maxima[0][1]} of {record.starts} starts agreed{lower}")
    return lines


def _count(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'s' * (number != 1)}"
