"""A function of padded rows and their mask, from one that takes a mask or provably needs none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._graph.rows import ignores_padding, row_axis
from mlefit._graph.tiles import Tile, weigh
from mlefit._graph.tracing import LogLikelihood, Trace, call, takes_mask, trace
from mlefit._likelihood.mixing import UNUSUAL_LENGTH, same_function
from mlefit._parameters.layout import by_name
from mlefit._parameters.space import Space
from mlefit._runtime import Array, Indices

Total: TypeAlias = Callable[[Any, Sequence[Array], Array], Array]
"""``total(p, arrays, mask)``: the log-likelihood of one padded run of rows."""


class Padding:
    """For runs of the given ``sizes``, out of data whose columns with ``n`` rows are cut up."""

    def __init__(
        self, loglik: LogLikelihood, space: Space, dataset: Dataset, n: int, sizes: Indices
    ) -> None:
        self._loglik, self._space, self._dataset = loglik, space, dataset
        self._n, self._sizes = n, sizes

    def total(self) -> Total | None:
        """None if padding might change the function."""
        return self._with_own_mask() if takes_mask(self._loglik) else self.with_masked_sums()

    def unpadded(self, p: Any, arrays: Sequence[Array], mask: Array) -> Array:
        return sum(term.sum() for term in self._terms(p, arrays, mask))

    def with_masked_sums(self) -> Total | None:
        """The function's graph with its sums over rows masked, if nothing else can see padding."""
        if not self._ignores_length():
            return None
        traced, length = self._trace(UNUSUAL_LENGTH), UNUSUAL_LENGTH
        graph = traced.graph
        # A symbolic length never equals 1, so a special case for single rows is looked for apart.
        special = self._sizes.min() == 1 and _arithmetic(self._trace(1)) != _arithmetic(traced)
        if special or not ignores_padding(graph, length):
            return None

        def total(p: Any, arrays: Sequence[Array], mask: Array) -> Array:
            named = by_name(self._space.layout, p)
            inputs = [*(named[leaf.name] for leaf in self._space.leaves), *arrays]
            given = {
                v: x.astype(graph.avals[v].dtype) for v, x in zip(graph.inputs, inputs, strict=True)
            }
            apply = Tile(graph, length, len(mask), mask)
            values = graph.run(traced.captured | given, graph.nodes, apply)
            terms = ((values[output], row_axis(graph, output, length)) for output in graph.outputs)
            return sum((x if axis is None else weigh(x, mask, axis)).sum() for x, axis in terms)

        return total

    def _with_own_mask(self) -> Total:
        """Terms with one value a row are masked too. Another length shows which those are."""
        other = 2 * int(self._sizes.max()) + 1
        graph = self._trace(other).graph
        per_row = [graph.shape(output)[:1] == (other,) for output in graph.outputs]

        def total(p: Any, arrays: Sequence[Array], mask: Array) -> Array:
            terms = zip(self._terms(p, arrays, mask), per_row, strict=True)
            return sum(
                (jnp.where(mask, term.T, 0.0) if rows and len(term) == len(mask) else term).sum()
                for term, rows in terms
            )

        return total

    def _terms(self, p: Any, arrays: Sequence[Array], mask: Array) -> list[Array]:
        return jax.tree.leaves(call(self._loglik, p, self._dataset.build(arrays), mask))

    def _ignores_length(self) -> bool:
        """Whether it can be traced for a symbolic length, without taking that for a number."""
        (length,) = jax.export.symbolic_shape("rows")
        try:
            graph = self._trace(length).graph
        except Exception:  # the user's code may do anything with a length that is no integer
            return False
        lengths = {size for value in graph.used() for size in graph.shape(value)}
        if not all(isinstance(size, int) or size == length for size in lengths):
            return False
        if all(node.name != "dim_as_value" for node in graph.walk()):
            return True
        # An index such as x[0] uses the length too, but leaves no trace of it once it is known.
        short, long = UNUSUAL_LENGTH, 2 * UNUSUAL_LENGTH
        return same_function(self._trace(short), short, self._trace(long), long)

    def _trace(self, length: Any) -> Trace:
        columns = [
            replace(c, shape=(length, *c.shape[1:])) if c.shape[:1] == (self._n,) else c
            for c in self._dataset.columns
        ]
        return trace(self._loglik, self._space, replace(self._dataset, columns=columns))


def _arithmetic(traced: Trace) -> Any:
    """What a function computes, whatever its shapes."""
    names = Counter(
        x.name for x in traced.graph.walk() if x.is_elementwise and x.name != "convert_element_type"
    )
    used, constants = traced.graph.used(), traced.graph.constants | traced.captured
    return names, {
        np.asarray(c).tobytes() for v, c in constants.items() if v in used and not np.ndim(c)
    }
