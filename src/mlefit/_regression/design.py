"""The design matrix of a formula, and the same coding for new rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from mlefit._data.selection import Sampling
from mlefit._data.threads import in_parallel
from mlefit._errors import InputError
from mlefit._parameters.constraints import Constraint, real
from mlefit._regression.formula import (
    Formula,
    PerRow,
    callers_variables,
    explained,
    materializer,
    parse,
)
from mlefit._regression.table import Rows, Table
from mlefit._runtime import Floats, float64

_APART = 32  # columns
_BLOCK = 2**13  # rows; a block is turned from columns to rows while it is in the cache


@dataclass(frozen=True, eq=False)
class Encoded:
    """A design whose columns are still products of factors, so that any block can be made alone."""

    factors: dict[str, list[Any]]
    rows: Rows

    def spans(self) -> Iterator[slice]:
        return (slice(first, first + _BLOCK) for first in range(0, self.rows.length, _BLOCK))

    def block(self, span: slice) -> Floats:
        columns = np.empty((len(self.factors), len(range(self.rows.length)[span])))
        for column, (first, *others) in zip(columns, self.factors.values(), strict=True):
            column[:] = first[span]
            for factor in others:
                column *= factor[span]
        if not np.isfinite(columns).all():
            name = list(self.factors)[np.isfinite(columns).all(axis=1).argmin()]
            self._require_finite(name, np.prod(self.factors[name], axis=0))
        return columns.T

    def for_kernels(self) -> Floats | tuple[Floats, ...]:
        """A few columns stay apart, so that those of the user's frame need no copy."""
        if not 0 < len(self.factors) <= _APART:
            return self.matrix()
        columns = tuple(
            reduce(partial(np.multiply, dtype=float), own) for own in self.factors.values()
        )
        for name, column in zip(self.factors, columns, strict=True):
            self._require_finite(name, column)
        return tuple(self.rows.spread(column, 0.0) for column in columns)

    def _require_finite(self, name: str, column: Floats) -> None:
        if not np.isfinite(column.sum()) and (flagged := ~np.isfinite(column)).any():
            raise InputError(f"The term {name} is not finite in {self.rows.name(flagged)}.")

    def matrix(self) -> Floats:
        """All rows of the table, in C order. Those that were left out are zero."""
        matrix, kept = np.zeros((self.rows.total, len(self.factors))), self.rows.kept

        def fill(span: slice) -> None:
            matrix[span if kept is None else kept[span]] = self.block(span)

        list(in_parallel(fill, list(self.spans())))
        return matrix


class Coding:
    """A formula's right side. The first rows that it encodes fix its levels, centres and knots."""

    def __init__(self, formula: Formula, context: Mapping[str, Any]) -> None:
        self.columns, self._text, self._context = formula.columns, formula.text, context
        self._terms, self._learnt = formula.terms, None

    def encode(self, rows: Rows) -> Encoded:
        evaluator = materializer(rows, self.columns, self._context)
        with explained(self._text):
            coding, factors = evaluator.encode(self._learnt or self._terms)
        self._learnt = self._learnt or coding
        return Encoded(factors, rows)


@dataclass(frozen=True, eq=False)
class Design:
    """A formula's columns on a frame, for a likelihood of your own."""

    matrix: Floats
    names: list[str]
    response: Any
    """The left side of the formula, or None if it has none."""
    _coding: Coding = field(repr=False)

    @property
    def start(self) -> Constraint:
        """Coefficients of zero, which carry the columns' names into the fit."""
        return real(np.zeros(len(self.names)), names=self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.matrix, dtype, copy=copy)

    def encode(self, data: Any) -> Floats:
        """The matrix for other rows, with the levels, centres and knots of the first."""
        with float64():
            rows = Table(data).select(self._coding.columns, {}, Sampling())
            return self._coding.encode(rows).matrix()


def design(formula: str, data: Any) -> Design:
    """The design matrix of a formula, with its names. A formula is code: never run a stranger's.

    >>> import mlefit as ml
    >>> ml.design("~ x + g", {"x": [1.0, 2.0, 4.0], "g": ["a", "b", "a"]}).names
    ['Intercept', 'x', 'g[T.b]']

    Raises:
        InputError: The formula cannot be evaluated, or a column that it reads has missing values.
    """
    table = Table(data)
    context = callers_variables(formula, table)
    with float64():
        parsed = parse(formula, table, context, ())
        left = parsed.response and PerRow("response", parsed.response, table, context)
        try:
            rows = table.select(parsed.columns + (left.columns if left else []), {}, Sampling())
        except InputError as error:  # dropping rows here would part them from the user's others
            raise InputError(str(error).replace(", or pass missing='drop'", "")) from None
        coding = Coding(parsed, context)
        encoded = coding.encode(rows)
        return Design(encoded.matrix(), list(encoded.factors), left and left.on(rows), coding)
