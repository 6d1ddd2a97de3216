"""The results of many fits, gathered from the batch or, where that is not enough, one by one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlefit._errors import InputError
from mlefit._estimation.findings import SUCCESSES
from mlefit._inference.record import Record
from mlefit._parameters.layout import Layout
from mlefit._parameters.space import Space
from mlefit._runtime import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays with one line a fit. A fit that failed keeps its line, with NaN and its status.

    Pickled fits are a dict of these fields, so a field that is added needs a default.
    """

    layout: Layout
    labels: tuple[str, ...]
    limits: Floats
    values: Floats
    se: Floats
    loglik: Floats
    status: NDArray[np.str_]
    messages: dict[int, str]
    factors: Floats | None
    """Factors of the covariances, if they were asked for."""

    @classmethod
    def blank(cls, space: Space, count: int, with_factors: bool = False) -> Estimates:
        values, se = np.full((2, count, len(space.labels)), np.nan)
        factors = np.full((*values.shape, space.size), np.nan) if with_factors else None
        unfitted = np.full(count, np.nan), np.full(count, "invalid", "U12")
        return cls(space.layout, space.labels, space.limits, values, se, *unfitted, {}, factors)

    @classmethod
    def joined(cls, parts: Sequence[Estimates]) -> Estimates:
        arrays = ["values", "se", "loglik", "status"] + ["factors"] * (parts[0].factors is not None)
        fields: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays
        }
        firsts = accumulate((len(part.status) for part in parts), initial=0)
        messages = {
            first + i: text
            for part, first in zip(parts, firsts, strict=False)
            for i, text in part.messages.items()
        }
        return replace(parts[0], messages=messages, **fields)

    @property
    def converged(self) -> Mask:
        return np.isin(self.status, SUCCESSES)

    def add_regular(
        self, space: Space, members: Indices, u: Floats, factor: Floats, free: Mask, loglik: Floats
    ) -> None:
        moves = np.zeros((len(u), space.size, space.size))
        moves[:, : factor.shape[2], free] = factor.swapaxes(1, 2)
        natural = space.slopes(u[:, None], moves).swapaxes(1, 2)
        self.values[members] = space.entries(u)
        self.se[members] = np.sqrt(np.einsum("ijk,ijk->ij", natural, natural))
        self.loglik[members], self.status[members] = loglik, "converged"
        if self.factors is not None:
            self.factors[members] = natural

    def fail(self, member: int, status: str, message: str) -> None:
        self.values[member] = self.se[member] = self.loglik[member] = np.nan
        self.status[member], self.messages[member] = status, message

    def add(self, member: int, result: Record | InputError) -> None:
        if isinstance(result, InputError):
            self.fail(member, "invalid", str(result))
            return
        if result.labels != self.labels:
            self.fail(member, "invalid", "This data set gives other parameters than the rest do.")
            return
        if not result.converged:
            self.fail(member, result.status, result.message)
            return
        self.status[member] = result.status
        self.values[member], self.se[member] = result.values, result.se
        self.loglik[member] = result.loglik
        if self.factors is not None:
            factor = result.factor[:, : self.factors.shape[2]]
            self.factors[member] = np.pad(
                factor, ((0, 0), (0, self.factors.shape[2] - factor.shape[1]))
            )
