"""Sort data sets onto shelves that one compiled loop can serve, and stack their columns for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlefit._data.buckets import bucket_lengths, padded_rows
from mlefit._data.collection import Collection
from mlefit._data.columns import from_array
from mlefit._data.dataset import Dataset
from mlefit._graph.tracing import LogLikelihood
from mlefit._likelihood.padding import Padding
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Indices


class Shelf(NamedTuple):
    """Some members of a collection. For the function ``masked``, they are padded to ``length``."""

    collection: Collection
    members: Indices
    length: int
    masked: LogLikelihood | None

    def dataset(self, member: int) -> Dataset:
        """One data set as the shelf's function takes it. Any mask is its last column."""
        dataset, lengths = self.collection.dataset(member), self.collection.lengths[[member]]
        if not self.masked:
            return dataset
        (rows,), (mask,) = padded_rows(0 * lengths, lengths, self.length)
        columns = [*dataset.take(rows, lengths[0]).columns, from_array("mask", mask)]
        return replace(dataset, columns=columns, build=list)

    def stack(self, column: int | None, members: Indices) -> Array:
        """One column of several members along a first axis. None stands for the mask."""
        lengths = self.collection.lengths[members]
        if column is None:
            return padded_rows(0 * lengths, lengths, self.length)[1]
        return self.collection.stack(column, members, self.length if self.masked else lengths[0])


def shelves(loglik: LogLikelihood, space: Space, collection: Collection) -> Iterator[Shelf]:
    for members in collection.kinds():
        members = members[collection.lengths[members] > 0]
        lengths = collection.lengths[members]
        if members.size and lengths.min() == lengths.max():
            yield Shelf(collection, members, int(lengths[0]), None)
        elif members.size:
            example = collection.dataset(members[lengths.argmax()])
            masked, padded = _masked(loglik, space, example, lengths), bucket_lengths(lengths)
            # Without a mask each length is traced, and padded only if its rows prove independent.
            kinds = padded if masked else lengths
            for own in (kinds == kind for kind in np.unique(kinds)):
                yield Shelf(collection, members[own], int(padded[own][0]), masked)


def _masked(
    loglik: LogLikelihood, space: Space, example: Dataset, sizes: Indices
) -> LogLikelihood | None:
    """The function of padded columns followed by their mask, if padding leaves it the same."""
    total = Padding(loglik, space, example, sizes.max(), sizes).total()
    return total and (lambda p, arrays: total(p, arrays[:-1], arrays[-1]))
