"""The summary of a fit."""

from __future__ import annotations

import numpy as np

from mlefit._estimation.record import Record
from mlefit._reports.tables import Table, to_precision


def summarise(record: Record, level: float) -> Table:
    estimate, (on_bound, kinked) = record.estimate, record.irregular
    marks = np.select(
        [record.space.held, on_bound, kinked], ["held", "on a bound", "at a kink"], ""
    )
    rows = []
    for i, ends in enumerate(record.wald(level)):
        if not record.space.repeats[i]:
            value, se, lower, upper = to_precision(
                [record.values[i], record.se[i], *ends], record.se[i]
            )
            errors = [se, lower, upper] if record.se[i] > 0 else [""] * 3
            rows.append([record.space.labels[i], value, *errors, str(marks[i])])
    width = 6 if any(marks) else 5
    ordinary = estimate.status == "converged" and not (kinked.any() or record.by_differences)
    notes = [] if ordinary else [record.message]
    columns = ["", "estimate", "se", "lower", "upper", ""]
    return Table(_heading(record, level), columns[:width], [row[:width] for row in rows], notes)


def _heading(record: Record, level: float) -> list[str]:
    estimate, steps = record.estimate, _count(len(record.history) - 1, "step")
    outcome = {"converged": "converged in", "boundary": "converged on a boundary in"}
    sizes = [] if record.nobs is None else [_count(record.nobs, "observation")]
    if record.dropped:
        sizes.append(f"{_count(record.dropped, 'row')} dropped as missing")
    criteria = [
        f"{name} {value:.1f}" for name, value in record.criteria.items() if value is not None
    ]
    return [
        f"Maximum likelihood: {outcome.get(estimate.status, f'FAILED ({estimate.status}) after')} {steps}",
        ", ".join([*sizes, _count(record.nparams, "free parameter")]),
        "   ".join([f"loglik {estimate.loglik:.2f}", *criteria]),
        f"Standard errors: observed information; {100 * level:g}% Wald intervals",
    ]


def _count(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'s' * (number != 1)}"
