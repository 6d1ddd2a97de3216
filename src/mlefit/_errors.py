"""The two errors that mlefit raises, and the wording that their messages share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FIRST_ROW = ContextVar("first_row", default=0)


class InputError(ValueError):
    """The parameters, data or log-likelihood cannot be fitted as they were given."""


class FitError(RuntimeError):
    """No checked maximum was found. ``fit`` holds the last state, with its status and history."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def listing(items: Sequence[object] | NDArray[Any], most: int = 6) -> str:
    """``a, b and c``, cut short so that a message stays readable."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def name_rows(flagged: NDArray[np.bool_], positions: NDArray[np.intp] | None = None) -> str:
    """``rows 3 and 7``, counted from 0. ``positions`` locates rows of a subset in the whole."""
    flagged = np.atleast_1d(flagged)
    rows = np.flatnonzero(flagged.reshape(len(flagged), -1).any(axis=1))
    rows = _FIRST_ROW.get() + (rows if positions is None else positions[rows])
    return f"row{'s' * (len(rows) > 1)} {listing(rows)}"


@contextmanager
def within(file: str, first_row: int) -> Iterator[None]:
    """Errors about one piece of a stream name its file, and count rows from the file's start."""
    token = _FIRST_ROW.set(first_row)
    try:
        yield
    except InputError as error:
        raise (InputError(f"{file}: {error}") if file else error) from error.__cause__
    finally:
        _FIRST_ROW.reset(token)


def import_extra(module: str, extra: str) -> Any:
    """An optional dependency, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}. Run `pip install {package}`, or install mlefit with its extra: "
            f'`pip install ".[{extra}]"` in a clone.'
        ) from error
