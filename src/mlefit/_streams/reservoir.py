"""An even sample of rows that arrive in pieces, without knowing how many will come."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np


class Reservoir:
    """Keeps each row by chance, and halves that chance whenever it holds more than ``most``.

    A piece is any tree of arrays with one line for each row.
    """

    def __init__(self) -> None:
        self._rng, self._rate, self._seen = np.random.default_rng(0), 1.0, 0
        self._pieces: list[Any] = []

    @property
    def rows(self) -> Any:
        """The sample, in the order of the stream. It is None if no piece has come."""
        return joined(self._pieces) if self._pieces else None

    def add(self, piece: Any, most: int) -> None:
        self._seen += _length(piece)
        share = 1.0
        while self._rate * share * self._seen > most:
            share /= 2
        if share < 1 and self._pieces:
            self._pieces = [self._thinned(self.rows, share)]
        self._rate *= share
        self._pieces.append(self._thinned(piece, self._rate))

    def _thinned(self, piece: Any, rate: float) -> Any:
        length = _length(piece)
        rows = self._rng.choice(length, self._rng.binomial(length, rate), replace=False)
        return taken(piece, np.sort(rows))


def joined(pieces: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)


def taken(piece: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], piece)


def _length(piece: Any) -> int:
    return len(jax.tree.leaves(piece)[0])
