"""One description of a report, rendered as text or HTML."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill

import numpy as np


class Report(str):
    """Text that shows as a table in a notebook."""

    table: Table

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.table.html()


@dataclass(frozen=True)
class Table:
    """Lines above, a table of text cells, and notes below."""

    heading: Sequence[str]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> Report:
        parts = [
            "\n".join(self.heading),
            self._body("plain"),
            "\n".join(fill(note, 80) for note in self.notes),
        ]
        report = Report("\n\n".join(filter(None, parts)))
        report.table = self
        return report

    def html(self) -> str:
        def paragraph(lines: Sequence[str]) -> str:
            return f"<p>{'<br>'.join(map(html.escape, lines))}</p>" if lines else ""

        # The class stops Jupyter's MathJax from reading dollar signs in names.
        content = paragraph(self.heading) + self._body("html") + paragraph(self.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def _body(self, style: str) -> str:
        from tabulate import tabulate

        align = ["right" if title else "left" for title in self.columns] if self.rows else None
        return str(tabulate(self.rows, self.columns, style, colalign=align, disable_numparse=True))


def to_precision(values: Sequence[float], error: float) -> list[str]:
    """Numbers with as many decimals as show two or three digits of their standard error."""
    largest = max((abs(value) for value in values if np.isfinite(value)), default=0.0)
    if not (np.isfinite(error) and error > 0):
        return [f"{value:.6g}" for value in values]
    last = int(np.floor(np.log10(error / 2))) - 1
    if -7 <= last <= 5:
        return [f"{value:.{max(-last, 3 * (last < 0), 0)}f}" for value in values]
    digits = int(np.floor(np.log10(largest))) - last
    return [f"{value:.{2 if value == error else max(digits, 2)}e}" for value in values]
