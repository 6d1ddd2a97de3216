"""Data that no one array holds: read a piece at a time, or spread over processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import jax

from mlefit._errors import InputError
from mlefit._streams import parquet
from mlefit._streams.processes import Distributed, Processes

Keys: TypeAlias = Collection[Any] | None
Read: TypeAlias = Callable[[Keys], Iterable[tuple[str, Any]]]
"""One pass for these columns, or all: each piece of data, after the name of its file, if any."""
Path: TypeAlias = str | os.PathLike[str]


class Opened(NamedTuple):
    example: Any
    """Data with the form of every piece."""
    read: Read


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in pieces. Nothing is read, and so nothing can fail, before a fit opens it."""

    open: Callable[[], Opened] = field(repr=False)
    in_memory: bool = False
    """Whether this is a process's own data, as one piece."""
    processes: Processes = field(default_factory=Processes, repr=False)

    def map(self, change: Callable[[Any], Any], keys: Keys) -> Stream:
        """This stream with each piece changed by a function that reads only ``keys``."""

        def open_changed() -> Opened:
            example, read = self.open()
            return Opened(change(example), lambda _: ((at, change(x)) for at, x in read(keys)))

        return replace(self, open=open_changed)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise InputError(
            "This needs data in memory. Only ml.fit and a family's fit take a stream or shards, "
            "and only as the whole of their data."
        )


def stream(source: Path | Sequence[Path] | Callable[[], Iterable[Any]]) -> Stream:
    """Data that is read a block at a time, a few times over, and so may be larger than memory.

    Args:
        source: A Parquet file, a folder or a list of them. Or a function that, each time it is
            called, yields the same rows in blocks, each in any form that ``ml.fit`` takes.
    """
    if callable(source):
        return Stream(partial(_open_function, source))
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return Stream(lambda: Opened(parquet.example(paths), partial(parquet.read, paths)))
    once = "An iterator can be read only once, and a fit takes several passes. "
    raise InputError(
        f"{once * isinstance(source, Iterator)}ml.stream takes a Parquet file or folder, or a "
        "function that yields the blocks afresh: ml.stream(blocks), not ml.stream(blocks())."
    )


def sharded(rows: Any) -> Stream:
    """This process's share of the data, in memory or as a stream.

    After ``jax.distributed.initialize``, every process makes the same call with its own rows, and
    gets the same fit: the one to all the rows.
    """
    held = Stream(partial(Opened, rows, lambda _: [("", rows)]), in_memory=True)
    own = rows if isinstance(rows, Stream) else held
    return replace(own, processes=Distributed() if jax.process_count() > 1 else Processes())


def together(data: Any) -> AbstractContextManager[None]:
    """Work on this data in which an error on one process is raised on all."""
    return data.processes.together() if isinstance(data, Stream) else nullcontext()


def _open_function(blocks: Callable[[], Iterable[Any]]) -> Opened:
    def start() -> Iterator[tuple[str, Any]]:
        try:
            given = blocks()
            if hasattr(given, "shape") or hasattr(given, "keys"):
                raise InputError("The stream's function must yield its blocks, not return one.")
            yield from (("", block) for block in given)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"The stream's function raised {error!r}.") from error

    rest = start()
    first = list(islice(rest, 1))
    if not first:
        raise InputError(
            "The stream is empty. Its function must yield the blocks afresh each time it is called."
        )
    begun = [chain(first, rest)]  # the look at the first block is part of the first pass
    return Opened(first[0][1], lambda _: begun.pop() if begun else start())
