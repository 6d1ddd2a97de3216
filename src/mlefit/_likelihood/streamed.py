"""The likelihood of a stream or of shards, where only the source of the rows is unusual."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlefit._data.blocks import Block, Blocks, Streamed
from mlefit._data.columns import Column, from_array
from mlefit._data.dataset import Dataset
from mlefit._data.selection import Sampling, Units
from mlefit._errors import InputError, name_rows, within
from mlefit._graph.rows import independent_rows, row_axis
from mlefit._graph.tracing import LogLikelihood, Trace
from mlefit._kernels import slips
from mlefit._kernels.scores import scores
from mlefit._likelihood.likelihood import SAMPLE_PER_COORDINATE, Likelihood, require_rows
from mlefit._likelihood.mixing import UNUSUAL_LENGTH, changes_the_model, same_function
from mlefit._likelihood.term import Term, spread_over
from mlefit._runtime import Array, Floats
from mlefit._streams.processes import Processes, out_of_step
from mlefit._streams.reading import Chunk, Reading, reblocked
from mlefit._streams.stream import Stream
from mlefit._streams.survey import Survey

_WEIGHTS = Column("weights", (0,), np.dtype(float), lambda: np.empty(0))


class SharedTerm(Term):
    """A term whose sums are added over the processes, and which cannot fall back on whole data."""

    processes: Processes

    def sum(self, kernel: Callable[..., Array], u: Floats, *options: Any) -> Floats:
        own = super().sum(kernel, u, *options)
        parts = self.processes.gather(f"{kernel.__name__} {options}", np.append(u, own))
        if not all(
            np.allclose(part[: len(u)], parts[0][: len(u)], 1e-6, 1e-12, True) for part in parts
        ):
            raise out_of_step()
        return np.reshape(np.sum(parts, axis=0)[len(u) :], own.shape)

    def _plan(self, n: int | None) -> None:
        if n is None:
            raise _rows_depend()
        super()._plan(n)


class StreamedLikelihood(Likelihood):
    in_memory = False
    digests: dict[str, Floats]
    """A number between 1 and 2 for each column that is read, whatever the order of its rows."""
    pairing: tuple[str, int]
    """The columns that are read, and a checksum of how their rows pair up."""

    @property
    def rows(self) -> int:
        return self._survey.all_rows

    def scores(self, u: Floats, directions: Floats, how: str) -> Iterator[tuple[Units, Floats]]:
        term, clusters = self.terms[0], self._survey.clusters

        def with_codes(chunk: Chunk) -> dict[str, Array]:
            arrays = self._weighed(chunk.arrays)
            if "cluster" in arrays:
                labels = arrays["cluster"].astype(clusters.dtype)
                arrays["cluster"] = np.searchsorted(clusters, labels).clip(max=len(clusters) - 1)
            return arrays

        sides = [replace(_WEIGHTS, name=name) for name in self.given if name.endswith("weights")]
        sides += [replace(_WEIGHTS, name="cluster", dtype=np.dtype(np.intp))] * bool(self.clusters)
        columns, chunks = self._columns_read + sides, map(with_codes, self._reading.chunks())
        for arrays, count in reblocked(chunks, columns, self._blocking.block):
            held = {c.name: array[:count] for c, array in zip(columns, arrays, strict=True)}
            units = Units(**{side.name: held[side.name] for side in sides})
            for rows, block in term.over(self._blocks(held)).each(scores, (u, directions), how):
                yield units.take(rows), block

    def require_fixed_order(self, purpose: str) -> None:
        if self._reading.is_reordered:
            raise InputError(f"{purpose} needs rows in time order, and the stream's order changes.")

    def shuffled(self, rng: np.random.Generator, rows: int) -> Iterator[Block]:
        """Rows are shuffled within each window, since a stream can be read only in order."""
        for arrays, count in self._pass(rows):
            order = rng.permutation(count)
            for array in arrays:
                array[:count] = array[order]
            yield arrays, count

    def sample(self, size: int, rng: np.random.Generator) -> Likelihood:
        survey, source = self._survey, self.terms[0].source
        pool = source if isinstance(source, Blocks) else self._blocks(survey.sample)
        wanted = -(-size * survey.rows // survey.all_rows)
        rows = spread_over(pool.length, min(wanted, pool.length), rng)
        return self._with([self.terms[0].over(pool.take(rows), survey.rows / max(len(rows), 1))])

    def offenders(self, u: Floats, most: int) -> tuple[Likelihood | None, str]:
        term, source, where = self.terms[0], self._blocks({}), ""
        for chunk in self._reading.chunks():
            blocks = self._blocks(chunk.arrays)
            if (flags := term.over(blocks).not_finite(u)).any():
                source = blocks.take(np.flatnonzero(flags)[:most])
                where = f" in {name_rows(flags, chunk.positions)}"
                where += f" of {chunk.origin}" * bool(chunk.origin)
                where += f" on process {self.processes.index}" * (self.processes.count > 1)
                break
        where = next(filter(None, map(str, self.processes.gather("offenders", where))), "")
        return self._with([term.over(source)]) if where else None, where

    def reread(self) -> Likelihood | None:
        """A stream notices for itself that it has changed."""
        if not isinstance(source := self.terms[0].source, Blocks):
            return None
        return self._with(
            [self.terms[0].over(Blocks(source.columns, source.length, self._blocking))]
        )

    def _take_in(self, loglik: LogLikelihood, stream: Stream, sampling: Sampling) -> None:
        if sampling.group is not None:
            raise InputError("group= needs data in memory, where a group's rows can be gathered.")
        self.processes, self._reading = stream.processes, Reading(stream, sampling)
        self._survey = survey = self._surveyed()
        traced = self._traced_in_full(sampling)
        self.processes.agree("the log-likelihood, or the values that it holds", _outline(traced))
        self.dropped, self.weight_scale = survey.dropped, survey.weight_scale
        self.clusters = len(survey.clusters)
        per_row = traced.values_returned // (traced.length or 1)
        self._count = survey.counted if "freq_weights" in self.given else per_row * survey.all_rows

        weights = [_WEIGHTS] if any(name.endswith("weights") for name in self.given) else []
        term = SharedTerm(traced, self.space.size, _WEIGHTS.values if weights else None)
        term.processes, self._blocking = self.processes, term.program.blocking
        self._columns_read = [traced.columns[value] for value in term.program.columns] + weights
        source: Blocks | Streamed = Streamed(self._pass, survey.rows, self._blocking)
        self.terms = [
            term.over(self._blocks(self._reading.whole()) if stream.in_memory else source)
        ]

    def _surveyed(self) -> Survey:
        """Find the columns that the function reads, and make the first pass over them."""
        traced, reading = self._trace(UNUSUAL_LENGTH), self._reading
        slips.refuse_square_result(traced)
        by_row = sorted(column.name for column in traced.columns.values() if column.shape)
        if not by_row:
            raise InputError("Each block must hold rows, in arrays that the log-likelihood reads.")
        if not _is_independent(traced, UNUSUAL_LENGTH):
            raise _rows_depend()
        reading.names = sorted(column.name for column in traced.columns.values())
        self.processes.agree("the columns that are read", (reading.names, sorted(self.given)))
        self.processes.agree("the parameters", (self.space.labels, self.space.start.tolist()))
        survey = Survey(reading, self.processes, SAMPLE_PER_COORDINATE * self.space.size)
        if not survey.all_rows:
            raise InputError("The data is empty: there is nothing to fit.")
        self._agree_on_columns(by_row)
        return survey

    def _explain_bad_index(self, term: Term) -> InputError:
        if term is self.prior:
            return super()._explain_bad_index(term)
        start = self.space.start
        for chunk in self._reading.chunks():
            if Term.sum(term.over(self._blocks(chunk.arrays)), slips.count_bad_indices, start):
                columns = [
                    replace(from_array(c.name, chunk.arrays[c.name]), dtype=c.dtype)
                    if c.name in chunk.arrays
                    else c
                    for c in self._dataset(len(chunk.positions)).columns
                ]
                traced = self._tracer(replace(self._reading.example, columns=columns))
                with within(chunk.origin, 0):
                    raise slips.explain_bad_index(traced, start, chunk.positions)
        self.processes.gather("waiting for the process that has the index", 0)
        return InputError("An index is out of range.")

    def _agree_on_columns(self, names: list[str]) -> None:
        """Every process widens a column to the widest type that any has seen."""
        reading, self.digests = self._reading, {}
        totals = [
            np.sum(own, axis=0) for own in zip(*(reading.checksums or {}).values(), strict=True)
        ]
        shapes = {column.name: column.shape[1:] for column in reading.example.columns}
        self.processes.agree("the shapes of their rows", [shapes[name] for name in names])
        pairing = self.processes.add(
            "pairing", totals[-2][:1] if totals else np.zeros(1, np.uint64)
        )
        self.pairing = repr(names), int(pairing[0])
        for i, name in enumerate(names):
            kinds = self.processes.gather("type", reading.dtypes.get(name, np.dtype(bool)).name)
            reading.dtypes[name] = np.result_type(*map(str, kinds))
            own = totals[i] if totals else np.zeros(int(np.prod(shapes[name])), np.uint64)
            self.digests[name] = (
                1 + self.processes.add("digest", own) % np.uint64(2**31 - 1) / 2**31
            )

    def _traced_in_full(self, sampling: Sampling) -> Trace:
        """The function on the shapes of the whole data, so that ``len(x)`` keeps its meaning."""
        n, short = self._survey.all_rows, self._trace(UNUSUAL_LENGTH)
        counts_rows = not same_function(
            short, UNUSUAL_LENGTH, self._trace(2 * UNUSUAL_LENGTH), 2 * UNUSUAL_LENGTH
        )
        for name in self.given:
            require_rows(short, name)
            if name != "cluster" and counts_rows:
                raise changes_the_model(name)
        if sampling.missing == "drop" and short.has_separate_samples:
            raise InputError("missing='drop' cannot tell whether these terms share their rows.")
        traced = self._trace(n)
        # Another axis may be as long as the data by coincidence, which fails the proof.
        return traced if counts_rows or _is_independent(traced, n) else short

    def _dataset(self, length: int) -> Dataset:
        example, dtypes = self._reading.example, self._reading.dtypes
        columns = [
            replace(
                c, shape=(length, *c.shape[1:]), dtype=dtypes.get(c.name, c.dtype), on_device=None
            )
            if c.shape
            else c
            for c in example.columns
        ]
        return replace(example, columns=columns)

    def _trace(self, length: int) -> Trace:
        return self._tracer(self._dataset(length))

    def _weighed(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        units = Units(arrays.get("freq_weights"), arrays.get("sampling_weights"))
        weights = units.weights(self.weight_scale)
        return dict(arrays) if weights is None else {**arrays, _WEIGHTS.name: weights}

    def _pass(self, rows: int) -> Iterable[Block]:
        chunks = (self._weighed(chunk.arrays) for chunk in self._reading.chunks())
        return reblocked(chunks, self._columns_read, rows)

    def _blocks(self, arrays: Mapping[str, Array]) -> Blocks:
        """Some rows that are at hand, or none."""
        arrays = self._weighed(arrays)
        columns = [
            replace(
                from_array(c.name, arrays.get(c.name, np.empty((0, *c.shape[1:])))), dtype=c.dtype
            )
            for c in self._columns_read
        ]
        return Blocks(columns, columns[0].shape[0], self._blocking)


def _is_independent(traced: Trace, n: int) -> bool:
    graph = traced.graph
    first = all(row_axis(graph, value, n) == 0 for value in traced.columns if graph.shape(value))
    held = any(n in np.shape(array) for array in traced.captured.values())
    proven = traced.length == n and independent_rows(graph, n, traced.parameters)
    return proven and first and not held


def _outline(traced: Trace) -> str:
    """What a function computes, with every number that it holds."""
    digest, graph = hashlib.sha256(), traced.graph
    numbers = [*traced.captured.values(), *graph.constants.values()]
    numbers += [column.values for column in traced.columns.values() if not column.shape]
    for node in graph.walk():
        digest.update(node.name.encode())
        numbers += [
            x for own in node.inner.values() for body in own for x in body.constants.values()
        ]
    for array in numbers:
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def _rows_depend() -> InputError:
    return InputError(
        "A stream or shards need a log-likelihood whose rows are independent, and this one's "
        "depend on each other or could not be shown not to. A lag, x.mean(), cumsum, lax.scan "
        "over the rows and a callback all need the whole data. Compute such terms first, as "
        "columns or constants, or fit the data in memory."
    )
