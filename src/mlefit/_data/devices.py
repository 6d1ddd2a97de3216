"""The local devices: how work is spread over them, and how they are kept busy."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mlefit._data.threads import in_parallel
from mlefit._runtime import Array

Item = TypeVar("Item")

AXIS = "devices"
SPLIT, SHARED = PartitionSpec(AXIS), PartitionSpec()

_IN_FLIGHT = 3  # launches: one runs, one is transferred and one is filled


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def count() -> int:
    return jax.local_device_count()


def uses_threads() -> bool:
    """Whether host threads do the work. Otherwise the devices run ahead of the host."""
    return on_cpu() and count() == 1


def spread(function: Callable[..., Any], inputs: Any, outputs: Any) -> Callable[..., Any]:
    """Run a function on each device's part of the inputs that are ``SPLIT``."""
    if count() == 1:
        return function
    return jax.shard_map(
        function, mesh=_mesh(), in_specs=inputs, out_specs=outputs, check_vma=False
    )


def place(arrays: list[Array]) -> list[Array]:
    """The arrays on the devices, split along their first axis."""
    return list(jax.device_put(arrays, NamedSharding(_mesh(), SPLIT) if count() > 1 else None))


def room() -> int:
    """How many bytes of data may stay on the devices. Half of what is free is left for the work."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    free: int = min(own.get("bytes_limit", 0) - own.get("bytes_in_use", 0) for own in stats)
    return count() * free // 2


def run_all(launch: Callable[[Item], Any], items: Iterable[Item]) -> Iterator[Any]:
    """The results in order, in NumPy. The next items are made while the last are computed."""
    if uses_threads():
        yield from in_parallel(lambda item: np.asarray(launch(item)), items)
        return
    pending: deque[Any] = deque()
    for item in items:
        pending.append(jax.copy_to_host_async(launch(item)))
        if len(pending) > _IN_FLIGHT:
            yield jax.device_get(pending.popleft())
    yield from jax.device_get(list(pending))


@cache
def _mesh() -> Mesh:
    return Mesh(jax.local_devices(), (AXIS,))
