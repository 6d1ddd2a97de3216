"""Apply a function to each group of rows. The groups then are the rows of an ordinary term."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import numpy as np

from mlefit._data.buckets import bucket_lengths, padded_rows
from mlefit._data.columns import from_array
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._likelihood.mixing import UNUSUAL_LENGTH, same_function
from mlefit._likelihood.rows import ignores_padding, row_axis
from mlefit._likelihood.tiles import Tile, weigh
from mlefit._likelihood.tracing import LogLikelihood, Trace, call, takes_mask, trace
from mlefit._parameters.layout import by_name
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Indices

Total: TypeAlias = Callable[[Any, Sequence[Array], Array], Array]
"""``total(p, arrays, mask)``: the log-likelihood of one padded group."""


def group_traces(
    loglik: LogLikelihood, space: Space, dataset: Dataset, groups: Indices
) -> Iterator[tuple[Trace, Indices]]:
    """One trace for each length that groups are padded to, and the groups that it covers."""
    n, order, sizes = len(groups), np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes
    padded = total_with_mask(loglik, space, dataset, n) if sizes.min() < sizes.max() else None
    total, lengths = padded or _called(loglik, dataset), bucket_lengths(sizes) if padded else sizes
    axes = [0 if column.shape[:1] == (n,) else None for column in dataset.columns]

    def each_group(p: Any, arrays: Sequence[Array]) -> Array:
        return jax.vmap(total, (None, axes, 0))(p, arrays[:-1], arrays[-1])

    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        rows, mask = padded_rows(starts[members], sizes[members], length)
        columns = [*dataset.take(order[rows], n).columns, from_array("mask", mask)]
        yield trace(each_group, space, replace(dataset, columns=columns, build=list)), members


def total_with_mask(loglik: LogLikelihood, space: Space, dataset: Dataset, n: int) -> Total | None:
    """The function on padded rows, if it takes a mask itself or provably can be given one."""
    if takes_mask(loglik):
        return _called(loglik, dataset)
    return padded_total(loglik, space, dataset, n)


def padded_total(loglik: LogLikelihood, space: Space, dataset: Dataset, n: int) -> Total | None:
    """The function with its sums over rows masked, if that provably makes padding harmless."""
    try:
        short, long = (
            trace(loglik, space, dataset.take(np.zeros(k * UNUSUAL_LENGTH, int), n)) for k in (1, 2)
        )
    except InputError:  # it needs groups of its own sizes
        return None
    graph, length = short.graph, UNUSUAL_LENGTH
    if not (ignores_padding(graph, length) and same_function(short, length, long, 2 * length)):
        return None

    def total(p: Any, arrays: Sequence[Array], mask: Array) -> Array:
        inputs = zip(graph.inputs, [*by_name(space.layout, p).values(), *arrays], strict=True)
        given = short.captured | {v: array.astype(graph.avals[v].dtype) for v, array in inputs}
        values = graph.run(given, graph.nodes, Tile(graph, length, len(mask), mask))
        axes = {output: row_axis(graph, output, length) for output in graph.outputs}
        return sum(
            (values[v] if axes[v] is None else weigh(values[v], mask, axes[v])).sum()
            for v in graph.outputs
        )

    return total


def _called(loglik: LogLikelihood, dataset: Dataset) -> Total:
    def total(p: Any, arrays: Sequence[Array], mask: Array) -> Array:
        return sum(
            term.sum() for term in jax.tree.leaves(call(loglik, p, dataset.build(arrays), mask))
        )

    return total
