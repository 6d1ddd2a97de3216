"""Run compiled work on every core. XLA hardly threads small kernels by itself."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from mlefit._runtime import float64

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order. Only a few run ahead, so memory is bounded and Ctrl-C is prompt."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(_pool().submit(float64()(work), item))
        if len(pending) > 2 * cores():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_background(work: Callable[[], object]) -> None:
    """For work that only saves time later, so that neither its result nor its failure matters."""
    _pool().submit(float64()(work))


@cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="mlefit")
