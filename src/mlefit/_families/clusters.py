"""A quick, deterministic split of the data, from which a mixture's components start."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mlefit._families.moments import thinned
from mlefit._runtime import Floats

_MOST_ROUNDS = 25
_LEAST_SHARE = 0.02  # a smaller cluster is taken for outliers, on which a component would collapse


def cluster(points: Floats, count: int) -> NDArray[np.intp]:
    """A label for each row, rising along the main axis of the data.

    The rows are cut into equal slices along that axis, and k-means improves on those for as
    long as every cluster keeps enough rows to estimate a spread.
    """
    points = points.reshape(len(points), -1)
    points = points - thinned(points).mean(axis=0)
    few = thinned(points)
    if len(few) < count:
        return np.arange(len(points))
    axis = np.linalg.eigh(few.T @ few)[1][:, -1]
    axis = -axis if axis[0] < 0 else axis
    least = max(points.shape[1] + 2, _LEAST_SHARE * len(few))
    labels = _slices(few @ axis, count)
    centres = None
    for _ in range(_MOST_ROUNDS):
        proposed = np.array([few[labels == k].mean(axis=0) for k in range(count)])
        nearest = _nearest(few, proposed)
        if np.bincount(nearest, minlength=count).min() < least:
            break
        centres, settled, labels = proposed, (nearest == labels).all(), nearest
        if settled:
            break
    return _slices(points @ axis, count) if centres is None else _nearest(points, centres)


def _slices(positions: Floats, count: int) -> NDArray[np.intp]:
    return positions.argsort().argsort() * count // len(positions)


def _nearest(points: Floats, centres: Floats) -> NDArray[np.intp]:
    labels: NDArray[np.intp] = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    return labels
