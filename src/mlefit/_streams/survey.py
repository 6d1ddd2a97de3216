"""The first pass over a stream, which learns all that a fit needs to know before it starts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlefit._streams.processes import Processes
from mlefit._streams.reading import Chunk, Reading
from mlefit._streams.reservoir import Reservoir

_SAMPLE_ROWS = 2**19
_SAMPLE_NUMBERS = 2**22


class Survey:
    """``rows`` and ``sample`` are this process's. The other counts are of all processes."""

    def __init__(self, reading: Reading, processes: Processes, least_sample: int) -> None:
        self.rows, reservoir = 0, Reservoir()
        self._labels: list[NDArray[Any]] = []
        self._counted = self._weighted = 0.0
        for chunk in reading.chunks():
            self._count(chunk)
            arrays = {name: array for name, array in chunk.arrays.items() if name != "cluster"}
            fitting = _SAMPLE_NUMBERS // sum(array[0].size for array in arrays.values())
            reservoir.add(arrays, max(min(_SAMPLE_ROWS, fitting), 2 * least_sample))
        self.sample: dict[str, NDArray[Any]] = reservoir.rows or {}
        """Rows drawn evenly from the whole stream, since files are often sorted."""
        own = np.array([self.rows, reading.dropped, self._counted, self._weighted])
        rows, dropped, self.counted, weighted = processes.add("counts", own).tolist()
        self.all_rows, self.dropped = int(rows), int(dropped)
        self.weight_scale: float = weighted / (self.counted or 1)
        everyone = processes.gather("labels", _distinct(self._labels))
        self.clusters = _distinct([labels for labels in everyone if labels.size])

    def _count(self, chunk: Chunk) -> None:
        length, arrays = len(chunk.positions), chunk.arrays
        counts = arrays.get("freq_weights", np.broadcast_to(1.0, length))
        counted = counts.sum(dtype=float) if "freq_weights" in arrays else length
        weights = arrays.get("sampling_weights")
        self.rows, self._counted = self.rows + length, self._counted + counted
        self._weighted += counted if weights is None else counts.astype(float) @ weights
        if "cluster" in arrays:
            self._labels.append(np.unique(arrays["cluster"]))
            if sum(map(len, self._labels)) > 2 * len(self._labels[0]):
                self._labels = [_distinct(self._labels)]


def _distinct(labels: list[NDArray[Any]]) -> NDArray[Any]:
    return np.unique(np.concatenate(labels)) if labels else np.empty(0)
