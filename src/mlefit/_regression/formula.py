"""Read formulas and expressions: which columns they use, and which of the caller's variables."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from mlefit._data.dataset import as_narwhals
from mlefit._errors import InputError, import_extra
from mlefit._families.censoring import Censored
from mlefit._regression.table import Rows, Table, is_scalar
from mlefit._runtime import Floats

_QUOTED = re.compile(r"`([^`]*)`")
_WORD = re.compile(r"([^\W\d]\w*)\s*(\(?)")


class Formula(NamedTuple):
    text: str
    response: str | None
    """The left side, as a column's name or as Python."""
    terms: Any
    columns: list[str]
    """Those that the right side reads."""


class PerRow:
    """Numbers for each row, given as a column's name, an expression, an array or one number."""

    def __init__(self, role: str, given: Any, table: Table, context: Mapping[str, Any]) -> None:
        self.role, self.given, self._context = role, given, context
        self._state: dict[str, Any] = {}  # what a transform such as center() learnt at first
        self.columns = _columns_in(given, table, context) if isinstance(given, str) else []
        self._key = f"The array given as {role}"
        self.arrays = {} if is_scalar(given) else {self._key: given}

    def on(self, rows: Rows) -> Any:
        """Floats, or a pair of them where the expression is ``censored(lower, upper)``."""
        if not isinstance(self.given, str):
            value = rows.columns[self._key] if self.arrays else self.given
        elif self.given in self.columns:
            value = rows.columns[self.given]
        else:
            context = {"censored": Censored, **self._context}
            with explained(self.given):
                value = materializer(rows, self.columns, context).evaluate(self.given, self._state)
        if isinstance(value, Censored):
            return Censored(*(self._floats(end, rows) for end in value))
        return self._floats(value, rows)

    def _floats(self, value: Any, rows: Rows) -> Floats:
        what = f"{self.role} ({self.given})" if isinstance(self.given, str) else self.role
        if np.asarray(value).dtype.kind not in "biuf":
            raise InputError(
                f"The {what} must be numbers or booleans. For text, say which level counts as 1, "
                """as in I(answer == "yes")."""
            )
        values = np.asarray(value, np.float64)
        if values.shape not in [(), (rows.length,)]:
            raise InputError(f"The {what} must be one number a row, not of shape {values.shape}.")
        values = values if values.ndim else np.full(rows.length, values)
        if np.isnan(values.min()):
            raise InputError(f"The {what} is not a number in {rows.name(np.isnan(values))}.")
        return values


def parse(text: Any, table: Table, context: Mapping[str, Any], used: Collection[str]) -> Formula:
    """A formula with one side or two. A dot in it stands for the columns that are not ``used``."""
    formulaic = import_extra("formulaic", "formula")
    if not isinstance(text, str):
        raise InputError(f"A formula is text, such as 'y ~ x + C(g)', not {text!r}.")
    others = [name for name in table.names if isinstance(name, str) and name not in used]
    with explained(text):
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": others})
    left, terms = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    if not all(isinstance(side, formulaic.SimpleFormula | None) for side in (left, terms)):
        raise InputError(
            f"{text!r} has several parts. Give each parameter its own formula, as in zero='~ x'."
        )
    responses = [factor.expr for term in left or () for factor in term.factors]
    if len(responses) > 1:
        raise InputError(
            f"{text!r} has more than one response. Write arithmetic as I(a + b), and the ends of "
            "intervals as censored(lower, upper)."
        )
    factors = [factor.expr for term in terms for factor in term.factors]
    if "offset" not in context and any(factor.startswith("offset(") for factor in factors):
        raise InputError("Give an offset beside the formula, as in offset='np.log(exposure)'.")
    columns = [name for factor in factors for name in _columns_in(factor, table, context)]
    return Formula(text, next(iter(responses), None), terms, list(dict.fromkeys(columns)))


def callers_variables(arguments: Any, table: Table) -> dict[str, Any]:
    """What the text among an entry point's arguments takes from the code that called it.

    Arrays with a value for each row join the table instead, and so lose the same rows.
    """
    caller = sys._getframe(2)
    scope, context = {**caller.f_globals, **caller.f_locals}, {}
    for name, is_called in _WORD.findall(" ".join(_texts(arguments))):
        if name not in scope or (not callable(scope[name]) if is_called else name in table):
            continue
        value = scope[name]
        is_array = isinstance(value, np.ndarray | list) or hasattr(as_narwhals(value), "dtype")
        if is_array and not is_scalar(value) and len(value) == table.length:
            table.dataset.sources[name] = value
        else:
            context[name] = value
    return context


def materializer(rows: Rows, columns: list[str], context: Mapping[str, Any]) -> Any:
    """Formulaic's evaluator for these columns. Its module needs the extra, so it loads here."""
    import_extra("formulaic", "formula")
    return import_module("mlefit._regression.materializer").Materializer(rows, columns, context)


@contextmanager
def explained(text: str) -> Iterator[None]:
    """A formula is the user's code, so whatever it raises is a fault of the input."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # formulaic colours its messages
        raise InputError(f"{text!r} cannot be evaluated: {reason}") from error


def _columns_in(code: str, table: Table, context: Mapping[str, Any]) -> list[str]:
    """The columns that a name or a Python expression reads."""
    if code in table:
        return [code]
    if code.isidentifier() and code not in context:
        raise table.dataset.explain(code)
    try:
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("_", code).strip(), mode="eval")))
    except SyntaxError:
        raise table.dataset.explain(code) from None
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = {call.func for call in calls}
    names = [n.id for n in nodes if isinstance(n, ast.Name) and n not in functions]
    quoted = [a for call in calls if getattr(call.func, "id", "") == "Q" for a in call.args]
    names += [str(a.value) for a in quoted if isinstance(a, ast.Constant)] + _QUOTED.findall(code)
    return [name for name in names if name in table]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
