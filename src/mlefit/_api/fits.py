"""The results of many fits."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mlefit._errors import FitError, InputError
from mlefit._inference.estimates import Estimates
from mlefit._parameters.layout import unflatten
from mlefit._reports import export
from mlefit._runtime import Floats, Mask, float64, frozen

if TYPE_CHECKING:
    import pandas as pd

    from mlefit._api.result import Fit

_MOST_FAILED = 0.05


class Fits:
    """Results with a leading axis. A fit that failed keeps its place, with NaN and its status.

    Beside the statuses of a single fit there is ``"invalid"``, where that would raise InputError.
    ``fits[key]`` runs that one fit in full, and gives its ``Fit``.
    """

    def __init__(
        self, estimates: Estimates, keys: Sequence[Any], single: Callable[[int], Fit] | None
    ) -> None:
        self._estimates, self._keys, self._single = estimates, keys, single

    @property
    def keys(self) -> list[Any]:
        """The labels of ``by=``, sorted, or else the positions."""
        return list(self._keys)

    @property
    def names(self) -> list[str]:
        return list(self._estimates.labels)

    @property
    def params(self) -> dict[str, Any]:
        return unflatten(self._estimates.layout, self._estimates.values, axis=1)

    @property
    def se(self) -> dict[str, Any]:
        return unflatten(self._estimates.layout, self._estimates.se, axis=1)

    @property
    def loglik(self) -> Floats:
        return frozen(self._estimates.loglik)

    @property
    def status(self) -> NDArray[np.str_]:
        return frozen(self._estimates.status)

    @property
    def converged(self) -> Mask:
        return self._estimates.converged

    @property
    def failures(self) -> dict[Any, str]:
        """The message of each fit that has no estimate, by key."""
        return {self._keys[i]: text for i, text in sorted(self._estimates.messages.items())}

    def to_frame(self) -> pd.DataFrame:
        """One row a fit: the estimates, their errors as ``se(name)``, ``loglik`` and ``status``."""
        own = self._estimates
        names = [*own.labels, *(f"se({label})" for label in own.labels), "loglik", "status"]
        columns = zip(names, [*own.values.T, *own.se.T, own.loglik, own.status], strict=True)
        return export.frame(list(columns), self.keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: Any) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Fit]:
        return (self[key] for key in self._keys)

    def __getitem__(self, key: Any) -> Fit:
        position = self._keys[index(key)] if isinstance(self._keys, range) else self._positions[key]
        if self._single is None:
            raise InputError("A single fit needs the function and data, which pickling leaves out.")
        with float64():
            return self._single(position)

    def __repr__(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return f"{len(self):,} fits: " + ", ".join(
            f"{count:,} {status}" for status, count in counts
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (vars(self._estimates), self._keys)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: i for i, key in enumerate(self._keys)}

    def _usable(self, labels: tuple[str, ...]) -> Floats:
        """The bootstrap replicates that converged, unless leaving out the rest would mislead."""
        if labels != self._estimates.labels:
            raise InputError("These replicates are of another model.")
        if failures := self.failures:
            report = f"{len(failures):,} of {len(self):,} bootstrap replicates have no estimate"
            if len(failures) > _MOST_FAILED * len(self):
                raise FitError(
                    f"{report}, and a result from the rest would mislead. "
                    f"The first says: {next(iter(failures.values()))}"
                )
            warnings.warn(f"{report}, and are left out.", stacklevel=4)
        return self._estimates.values[self.converged]


def restore(fields: dict[str, Any], keys: Sequence[Any]) -> Fits:
    """Open pickled fits. Stored fits name this function, so it must stay where it is."""
    return Fits(Estimates(**fields), keys, None)
