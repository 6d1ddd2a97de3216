"""Apply a function to each group of rows. The groups then are the rows of an ordinary term."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mlefit._data.buckets import bucket_lengths, padded_rows
from mlefit._data.columns import from_array
from mlefit._data.dataset import Dataset
from mlefit._graph.tracing import LogLikelihood, Trace, trace
from mlefit._likelihood.padding import Padding
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Indices


def group_traces(
    loglik: LogLikelihood, space: Space, dataset: Dataset, groups: Indices
) -> Iterator[tuple[Trace, Indices]]:
    """One trace for each length that groups are padded to, and the groups that it covers."""
    n, order, sizes = len(groups), np.argsort(groups, kind="stable"), np.bincount(groups)
    starts, padding = sizes.cumsum() - sizes, Padding(loglik, space, dataset, n, sizes)
    padded = padding.total() if sizes.min() < sizes.max() else None
    total, lengths = padded or padding.unpadded, bucket_lengths(sizes) if padded else sizes
    axes = [0 if column.shape[:1] == (n,) else None for column in dataset.columns]

    def each_group(p: Any, arrays: Sequence[Array]) -> Array:
        # p stays out of vmap's arguments, which would sort its keys.
        return jax.vmap(partial(total, p), (axes, 0))(arrays[:-1], arrays[-1])

    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        rows, mask = padded_rows(starts[members], sizes[members], length)
        columns = [*dataset.take(order[rows], n).columns, from_array("mask", mask)]
        yield trace(each_group, space, replace(dataset, columns=columns, build=list)), members
