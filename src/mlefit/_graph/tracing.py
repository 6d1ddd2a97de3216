"""Trace the user's function on the whole data, and explain what stops it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data.columns import Column
from mlefit._data.dataset import Dataset
from mlefit._errors import InputError
from mlefit._graph.graph import Graph, Values
from mlefit._graph.positions import without_positions
from mlefit._graph.rows import sums_rows
from mlefit._parameters.space import Leaf, Space
from mlefit._runtime import Array

LogLikelihood: TypeAlias = Callable[..., Any]

_ADVICE: dict[type[Exception], str] = {
    jax.errors.TracerArrayConversionError: (
        "passes a parameter or the data to NumPy or SciPy. Use jax.numpy and jax.scipy: "
        "jnp.log for np.log. Wrap a pandas object, or a NumPy array that the data index, in "
        "jnp.asarray(np.asarray(...))."
    ),
    jax.errors.TracerBoolConversionError: (
        "has a Python `if`, `and`, `or`, `min` or `max` on a parameter or the data. "
        "Use jnp.where(condition, a, b), `&`, `|`, jnp.minimum or jnp.maximum."
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects rows with a boolean mask. Use jnp.where(mask, values, 0.0), "
        "or select the rows before fitting."
    ),
    jax.errors.TracerIntegerConversionError: (
        "uses a parameter or the data as a Python integer, as range() and list indices do. "
        "Use jnp.arange with a fixed length, or index a jnp array."
    ),
    jax.errors.ConcretizationTypeError: (
        "needs a parameter or the data as a plain number, as the math module, float() and "
        "array shapes do. Use jax.numpy: jnp.log for math.log. Compute shapes before fitting."
    ),
}
_REMEDIES = {
    "Indexer must have integer": ". Give a column that is an index an integer type: .astype(int).",
    "'Frame' object has no attribute": ". A frame arrives as a dict: write data['name'].",
}


@dataclass(frozen=True)
class Trace:
    """A graph, and what each of its inputs stands for."""

    graph: Graph
    parameters: dict[int, Leaf]
    columns: dict[int, Column]
    """The columns that the function reads."""
    captured: Values
    """Held parameters, and what the function took from closures and globals."""
    is_tuple: bool

    @property
    def length(self) -> int | None:
        """The number of rows: the longest that is returned or, failing that, summed over."""
        graph = self.graph
        returned = [graph.shape(value)[0] for value in graph.outputs if graph.shape(value)]
        given = {c.shape[0] for c in self.columns.values() if c.shape}
        summed = [n for n in given if any(sums_rows(graph, node, n) for node in graph.nodes)]
        return max(returned + summed, default=None)

    @property
    def is_per_row(self) -> bool:
        return not self.is_tuple and bool(self.graph.shape(self.graph.outputs[0]))

    @property
    def has_separate_samples(self) -> bool:
        """Whether two of the terms read data, and no column is read by all that do."""
        reached = [
            self.graph.downstream([value]) & set(self.graph.outputs) for value in self.columns
        ]
        return bool(reached) and set.union(*reached) not in reached

    @property
    def values_returned(self) -> int:
        return sum(shape[0] for shape in map(self.graph.shape, self.graph.outputs) if shape)

    def at(self, u: Array) -> Values:
        """Every input, whole."""
        columns = {value: column.widened() for value, column in self.columns.items()}
        return {v: leaf.value(u) for v, leaf in self.parameters.items()} | columns | self.captured


def trace(loglik: LogLikelihood, space: Space, dataset: Dataset) -> Trace:
    """Trace afresh, so that a changed global or closure is always seen."""
    if not callable(loglik):
        raise InputError("loglik must be a function loglik(p, data).")
    booleans = [column.dtype == bool for column in dataset.columns]
    if not any(booleans):
        return _trace(loglik, space, dataset)
    # JAX refuses some arithmetic on booleans, does some in float32, and takes + for `or`. There,
    # use 0.0 and 1.0, unless the function needs booleans elsewhere.
    floats = [
        c.as_float() if flag else c for c, flag in zip(dataset.columns, booleans, strict=True)
    ]
    try:
        traced = _trace(loglik, space, dataset)
    except InputError:
        return _trace(loglik, space, replace(dataset, columns=floats))
    with suppress(InputError):
        if _oddities(traced.graph):
            other = _trace(loglik, space, replace(dataset, columns=floats))
            return other if _oddities(other.graph) < _oddities(traced.graph) else traced
    return traced


def _oddities(graph: Graph) -> int:
    narrow = sum(getattr(aval, "dtype", None) == np.float32 for aval in graph.avals)
    return narrow + sum(node.name == "or" for node in graph.nodes)


def trace_total(function: Callable[[Any], Any], space: Space, role: str) -> Trace:
    """Trace the sum of a function of the parameters alone, such as a prior."""
    if not callable(function):
        raise InputError(f"The {role} must be a function of the parameters.")
    try:
        return trace(
            lambda p: sum(map(jnp.sum, jax.tree.leaves(call(function, p)))), space, Dataset()
        )
    except InputError as error:
        raise InputError(str(error).replace("log-likelihood", role)) from error.__cause__


def call(loglik: LogLikelihood, p: Any, data: Any = None, mask: Array = None) -> Any:
    """The function's result as float64 arrays."""
    if takes_mask(loglik):
        result = loglik(p, data, mask)
    else:
        result = loglik(p) if data is None and _arguments(loglik) <= 1 else loglik(p, data)

    if isinstance(result, tuple) or (isinstance(result, list) and any(map(np.ndim, result))):
        return tuple(map(_as_term, result))
    return _as_term(result)


def takes_mask(loglik: LogLikelihood) -> bool:
    """Whether there is a third argument that is called ``mask`` or has no default."""
    third = list(inspect.signature(loglik).parameters.values())[2:3]
    return _arguments(loglik) == 3 or any(argument.name == "mask" for argument in third)


def _arguments(function: Callable[..., Any]) -> int:
    arguments = inspect.signature(function).parameters.values()
    return sum(a.default is a.empty and a.kind <= a.POSITIONAL_OR_KEYWORD for a in arguments)


def _trace(loglik: LogLikelihood, space: Space, dataset: Dataset) -> Trace:
    def function(leaves: Sequence[Array], arrays: Sequence[Array]) -> Any:
        mask = None
        if takes_mask(loglik):
            mask = jnp.ones(max((len(array) for array in arrays if array.ndim), default=0), bool)
        return call(loglik, space.nest(leaves), dataset.build(arrays), mask)

    leaves = [jax.ShapeDtypeStruct(leaf.start.shape, np.float64) for leaf in space.leaves]
    arrays = [jax.ShapeDtypeStruct(column.shape, column.dtype) for column in dataset.columns]
    try:
        jaxpr, result = jax.make_jaxpr(function, return_shape=True)(leaves, arrays)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _explain(error, space, dataset) from error

    captured: Values = {}
    graph = Graph.of(jaxpr, captured)
    without_positions(graph, captured)
    used = graph.used()
    sources = dict(zip(graph.inputs, [*space.leaves, *dataset.columns], strict=True))
    captured |= {v: x.start for v, x in sources.items() if isinstance(x, Leaf) and x.held}
    return Trace(
        graph,
        parameters={v: x for v, x in sources.items() if isinstance(x, Leaf) and not x.held},
        columns={v: x for v, x in sources.items() if isinstance(x, Column) and v in used},
        captured={value: array for value, array in captured.items() if value in used},
        is_tuple=isinstance(result, tuple),
    )


def _as_term(term: Any) -> Array:
    if term is None or isinstance(term, Mapping | str) or jnp.iscomplexobj(jnp.asarray(term)):
        raise InputError(
            "The log-likelihood must return real numbers: one per observation, a total, or a "
            f"tuple of those. It returned {type(term).__name__}."
        )
    return jnp.asarray(term, np.float64)


def _explain(error: Exception, space: Space, dataset: Dataset) -> InputError:
    for kind, advice in _ADVICE.items():
        if isinstance(error, kind):
            return InputError(f"The log-likelihood {advice}")
    if "truth value of an array" in str(error):
        return InputError(f"The log-likelihood {_ADVICE[jax.errors.TracerBoolConversionError]}")
    if isinstance(error, KeyError) and error.args:
        key, names = error.args[0], [leaf.name for leaf in space.leaves]
        if key in dataset.unreadable:
            return dataset.explain(key)
        columns = f" {dataset.explain(key)}" if dataset.sources else ""
        return InputError(
            f"The log-likelihood looks up {key!r}. The parameters are {names}.{columns}"
        )
    remedy = next((advice for words, advice in _REMEDIES.items() if words in str(error)), "")
    return InputError(f"The log-likelihood raised {type(error).__name__}: {error}{remedy}")
