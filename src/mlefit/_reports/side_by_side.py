"""Several fits in one table, as in a paper."""

from __future__ import annotations

from collections.abc import Mapping

from mlefit._inference.record import Record
from mlefit._reports.summary import marks
from mlefit._reports.tables import Table, to_precision


def side_by_side(records: Mapping[str, Record]) -> Table:
    cells = [_cells(record) for record in records.values()]
    rows = []
    for label in dict.fromkeys(label for own in cells for label in own):
        estimates, errors = zip(*(own.get(label, ("", "")) for own in cells), strict=True)
        rows += [[label, *estimates], ["", *errors]]
    footer: list[tuple[str, str, list[float | None]]] = [
        ("observations", ",.10g", [record.nobs for record in records.values()]),
        ("loglik", ".2f", [record.loglik for record in records.values()]),
        ("AIC", ".1f", [record.criteria["aic"] for record in records.values()]),
        ("BIC", ".1f", [record.criteria["bic"] for record in records.values()]),
    ]
    for title, spec, values in footer:
        rows.append([title, *("" if value is None else format(value, spec) for value in values)])
    kinds = {name: record.errors for name, record in records.items()}
    described = "; ".join(f"{kind} for {name}" for name, kind in kinds.items())
    shared = set(kinds.values())
    notes = [f"Standard errors in parentheses: {shared.pop() if len(shared) == 1 else described}."]
    notes += [f"{name} FAILED: {r.status}." for name, r in records.items() if not r.converged]
    return Table([], ["", *records], rows, notes)


def _cells(record: Record) -> dict[str, tuple[str, str]]:
    cells = {}
    for label, value, se, mark, repeat in zip(
        record.labels, record.values, record.se, marks(record), record.repeats, strict=True
    ):
        if not repeat:
            estimate, error = to_precision([value, se], se)
            cells[label] = estimate, f"({mark or error})"
    return cells
