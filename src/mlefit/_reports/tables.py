"""One description of a report, rendered as text, HTML, Markdown or LaTeX."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill

import numpy as np

LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, LaTeX would read these two as its options
    "*": "{*}",
    "\n": " ",
}
_MARKDOWN = {char: f"\\{char}" for char in "\\`*_[]|$~#"} | {"<": "&lt;", "&": "&amp;", "\n": " "}


class Displayed:
    """Something that prints as its table, and shows as HTML in a notebook."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table().text())

    def _repr_html_(self) -> str:
        return self.table().html()


class Report(str):
    """Text that shows as a table in a notebook."""

    table: Table

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.table.html()


@dataclass(frozen=True, repr=False)
class Table(Displayed):
    """Lines above, a table of cells, and notes below. In every form, they all stay plain text."""

    heading: Sequence[str]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def table(self) -> Table:
        return self

    def text(self) -> Report:
        notes = (fill(note, 80) for note in self.notes)
        report = Report(_paragraphs("\n".join(self.heading), self._body("plain"), *notes))
        report.table = self
        return report

    def html(self) -> str:
        def paragraph(lines: Sequence[str]) -> str:
            return f"<p>{'<br>'.join(map(html.escape, lines))}</p>" if lines else ""

        # The classes stop Jupyter's MathJax from reading dollar signs in names.
        content = paragraph(self.heading) + self._body("html") + paragraph(self.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def markdown(self) -> str:
        safe = self._escaped(_MARKDOWN)
        return _paragraphs(*safe.heading, safe._body("pipe"), *safe.notes)

    def latex(self) -> str:
        """A ``tabular`` that needs no package."""
        safe = self._escaped(LATEX_ESCAPES)
        return _paragraphs(*safe.heading, safe._body("latex_raw"), *safe.notes)

    def _escaped(self, replacements: dict[str, str]) -> Table:
        def escape(texts: Sequence[str]) -> list[str]:
            return [text.translate(str.maketrans(replacements)) for text in texts]

        return Table(
            escape(self.heading),
            escape(self.columns),
            list(map(escape, self.rows)),
            escape(self.notes),
        )

    def _body(self, style: str) -> str:
        from tabulate import tabulate

        align = ["right" if title else "left" for title in self.columns] if self.rows else None
        return str(tabulate(self.rows, self.columns, style, colalign=align, disable_numparse=True))


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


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
