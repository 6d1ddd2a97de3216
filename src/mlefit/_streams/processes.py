"""Exchange sums between the processes of ``jax.distributed``, so that they all fail or none does.

In every exchange, each process sends one message and reads all the others. A process that fails
sends its error as its next message, so that none is left waiting for it.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mlefit._errors import InputError
from mlefit._runtime import Array

_FRAME = 2**12  # bytes; a longer message takes a second round


class Processes:
    """A process on its own, which is the ordinary case."""

    count, index = 1, 0

    def gather(self, topic: str, own: Array) -> list[NDArray[Any]]:
        """Every process's array, in their order."""
        return [np.asarray(own)]

    def add(self, topic: str, own: Array) -> Array:
        first, *others = self.gather(topic, own)
        return sum(others, first)

    def agree(self, what: str, own: object) -> None:
        texts = self.gather(what, repr(own))
        if differing := [i for i, text in enumerate(texts) if text != texts[0]]:
            raise InputError(
                f"Processes 0 and {differing[0]} differ in {what}. Every process must make the "
                "same call, and only its rows may differ."
            )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work in which an error on one process is raised on all."""
        yield


class Distributed(Processes):
    """All the processes that ``jax.distributed.initialize`` has joined."""

    def __init__(self) -> None:
        self.count, self.index = jax.process_count(), jax.process_index()
        self._working = False
        self._failure: Exception | None = None

    def gather(self, topic: str, own: Array) -> list[NDArray[Any]]:
        if self._failure:  # a handler has swallowed it, but the others have stopped
            raise self._failure
        topics, arrays = self._exchange(topic, own)
        for process, (kind, array) in enumerate(zip(topics, arrays, strict=True)):
            if kind in ("InputError", "error"):
                error = InputError if kind == "InputError" else RuntimeError
                raise self._fail(error(f"Process {process} stopped the fit. {array}"))
        if len(set(topics)) > 1:
            raise self._fail(out_of_step())
        return arrays

    @contextmanager
    def together(self) -> Iterator[None]:
        if self._working:
            yield
            return
        self._working = True
        try:
            self.gather("start", 0)
            yield
            self.gather("finish", 0)
        except Exception as error:
            if not self._failure:
                known = isinstance(error, InputError)
                self._exchange(*(("InputError", str(error)) if known else ("error", repr(error))))
            raise
        finally:
            self._working, self._failure = False, None

    def _exchange(self, topic: str, own: Array) -> tuple[list[str], list[NDArray[Any]]]:
        message = io.BytesIO()
        for part in (topic, own):
            np.save(message, part, allow_pickle=False)
        sent = message.tell().to_bytes(8) + message.getvalue()
        frames = self._round(sent[:_FRAME], _FRAME)
        longest = 8 + max(int.from_bytes(frame[:8]) for frame in frames)
        if longest > _FRAME:
            frames = self._round(sent, 1 << longest.bit_length())
        received = [io.BytesIO(frame[8:]) for frame in frames]
        return [str(np.load(each)) for each in received], [np.load(each) for each in received]

    def _round(self, sent: bytes, size: int) -> list[bytes]:
        from jax.experimental.multihost_utils import process_allgather

        frame = np.frombuffer(sent.ljust(size, b"\0"), np.uint8)
        try:
            _wait_for_all()
            return [line.tobytes() for line in process_allgather(frame)]
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            lost = RuntimeError(f"The fit has lost contact with another process: {error}")
            raise self._fail(lost) from error

    def _fail(self, error: Exception) -> Exception:
        self._failure = error if self._working else None
        return error


@cache
def _wait_for_all() -> None:
    """JAX's first exchange gives up after 30 s, and a process may take longer to load its rows."""
    from jax.experimental.multihost_utils import live_devices

    with live_devices(jax.devices()):
        pass


def out_of_step() -> InputError:
    return InputError(
        "The processes are out of step. Every one must make the same calls in the same order, "
        "with the same options; that includes profiles, tests and refits."
    )
