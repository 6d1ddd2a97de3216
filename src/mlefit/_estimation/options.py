"""How to search."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mlefit._errors import InputError, require_count
from mlefit._solver.trust_region import COLD


@dataclass(frozen=True)
class Options:
    """The last two are internal. For the others, see ``ml.fit``."""

    optimizer: Any = None
    batch_size: int | None = None
    tol: float | None = None
    max_steps: int | None = None
    seed: int = 0
    starts: int = 1
    progress: bool | None = None
    boldness: float = COLD
    """That of the first step, which may be high for a start that comes from the data."""
    persevere: bool = True
    """Whether a failure deserves a second search and a closer look, which extra starts do not."""

    def __post_init__(self) -> None:
        if not (self.tol is None or (isinstance(self.tol, Real) and 0 < self.tol < np.inf)):
            raise InputError(f"tol must be a positive number of standard errors, not {self.tol!r}.")
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size)
        require_count("max_steps", self.max_steps or 0, least=0)
        require_count("seed", self.seed, least=0)
        require_count("starts", self.starts)
        if self.progress not in (None, True, False):
            raise InputError(f"progress must be True, False or None, not {self.progress!r}.")
