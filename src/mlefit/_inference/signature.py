"""Tell whether two fits are to the same data, although they may read different columns of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from mlefit._likelihood.likelihood import Likelihood
from mlefit._likelihood.streamed import StreamedLikelihood
from mlefit._runtime import Array, Floats

Signature: TypeAlias = dict[str, Any]
"""``facts`` that must agree where both fits know them, and the digests of ``vectors`` by name, of
other ``columns`` and of ``context``. A column has two: one ignores the order of its rows."""

_ROWS_AT_ONCE = 2**14


def signature_of(likelihood: Likelihood, nobs: float | None, has_response: bool) -> Signature:
    """With ``has_response``, the data is a dict with the response under ``"x"``."""
    if isinstance(likelihood, StreamedLikelihood):
        return _sign_stream(likelihood, nobs, has_response)
    options, arrays = likelihood.selection.options, likelihood.arrays
    weights = options.get("freq_weights")
    counts = 1 if weights is None else weights
    if likelihood.is_grouped:
        nobs = float(np.sum(np.ones(len(options["group"])) * counts))
    if not has_response:
        return _sign(arrays, weights, {"observations": nobs})
    # Where the response is known, it alone must agree, and so must its censoring.
    response = {name: arrays.pop(name) for name in list(arrays) if name.startswith("data['x']")}
    censored = float(np.sum((arrays.get("data['event']", 1) == 0) * counts))
    facts = {"observations": nobs, "rows without an event": censored}
    return _sign(response, weights, facts, [array for array in arrays.values() if array.ndim])


def _sign_stream(
    likelihood: StreamedLikelihood, nobs: float | None, has_response: bool
) -> Signature:
    """A stream's digests are its checksums, which cost no pass, and match only other streams'."""
    known = ("data['x']", "data['event']") if has_response else ""
    own = {
        name: [[x, 0.0] for x in d.tolist()]
        for name, d in likelihood.digests.items()
        if name.startswith(known)
    }
    return {
        "facts": {} if nobs is None else {"observations": nobs},
        "vectors": {name: pairs[0] for name, pairs in own.items() if len(pairs) == 1},
        "columns": [pair for pairs in own.values() for pair in pairs],
        "context": [],
        "streamed": True,
        "pairing": dict([likelihood.pairing]),
    }


def _sign(
    arrays: Mapping[str, Array], weights: Floats | None, facts: Mapping[str, Any], context: Any = ()
) -> Signature:
    """``context`` holds arrays that may differ, such as designs, but that show the row order."""
    digests = {name: _digest(np.atleast_1d(array), weights) for name, array in arrays.items()}
    return {
        "facts": {name: fact for name, fact in facts.items() if fact is not None},
        "vectors": {name: own[0] for name, own in digests.items() if np.ndim(arrays[name]) == 1},
        "columns": [pair for own in digests.values() for pair in own],
        "context": [pair for array in context for pair in _digest(array, weights)],
    }


def difference(first: Signature, second: Signature) -> str:
    """How the data differ, or nothing if they do not.

    They must share a column, and a vector that both read under one name must be the same, in the
    same order if other columns are. Matrices may differ, as the designs of two regressions do.
    """
    if first.get("streamed") != second.get("streamed"):
        return "one is in memory, and the other a stream or shards"
    if any(second["pairing"].get(k, own) != own for k, own in first.get("pairing", {}).items()):
        return "other values, or rows that pair up differently"
    for name in first["facts"].keys() & second["facts"].keys():
        if first["facts"][name] != second["facts"][name]:
            return f"{first['facts'][name]:g} and {second['facts'][name]:g} {name}"
    both = first["columns"], second["columns"]
    if any(both) and not _share(*both, ordered=False):
        return "no column in common"
    in_order = _share(both[0] + first["context"], both[1] + second["context"], ordered=True)
    for name in first["vectors"].keys() & second["vectors"].keys():
        ours, theirs = first["vectors"][name], second["vectors"][name]
        ordered = in_order and bool(ours[1])
        if not (_share([ours], both[1], ordered) or _share([theirs], both[0], ordered)):
            return f"other values in {name}"
    return ""


def _share(first: list[list[float]], second: list[list[float]], ordered: bool) -> bool:
    ours, theirs = (np.reshape(pairs, (-1, 2))[:, int(ordered)] for pairs in (first, second))
    return bool(np.isclose(ours[ours > 0, None], theirs, rtol=1e-12, atol=0).any())


def _digest(values: Array, weights: Floats | None) -> list[list[float]]:
    """Repeats and weights give the same first digest. A constant column has no order, so 0."""
    counts = weights if weights is not None and len(weights) == len(values) else None
    totals, varies = np.zeros((2, values[:1].size)), np.zeros(values[:1].size, bool)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        block = values[first : first + _ROWS_AT_ONCE]
        block, rows = block.reshape(len(block), -1), np.arange(first, first + len(block))
        own = np.ones(len(rows)) if counts is None else counts[rows]
        totals += np.array([own, _scatter(rows)]) @ _scatter(block)
        varies |= (block != values[:1].ravel()).any(axis=0)
    return [
        [float(total), float(ordered * flag)]
        for total, ordered, flag in zip(*totals, varies, strict=True)
    ]


def _scatter(numbers: Array) -> Floats:
    """A hash of each number, between 1 and 2."""
    bits = (numbers + np.float64(0)).view(np.uint64)
    for shift in (32, 29):
        bits = (bits ^ (bits >> shift)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(1 + (bits >> 11) / 2.0**53)
