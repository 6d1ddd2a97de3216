"""The numerical setting that every entry point and worker thread runs in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import jax
import jaxlib.version
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Array: TypeAlias = Any
"""A NumPy array on the host or a JAX array in a trace, for code that serves both."""

EPSILON = float(np.finfo(np.float64).eps)
LEGACY_EMITTER = jaxlib.version.__version_info__ < (0, 12)
"""Whether XLA has its older generator of CPU code, which is quick at other things than the new."""
VECTOR = 8
"""The most numbers that a CPU takes in one instruction. Any left over go one at a time."""
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 64 * VECTOR}
"""A compiler option. XLA's default leaves half of AVX-512 idle, and other CPUs ignore it."""


@contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 on this thread only, so that no global JAX setting changes.

    Overflow and NaN are how a search meets a wall, so NumPy does not warn of them here.
    """
    if jaxlib.version.__version__ == "0.10.2":
        raise RuntimeError(
            "jaxlib 0.10.2 computes wrong results on large arrays (jax#39103). "
            "Install another version: pip install 'jax!=0.10.2' 'jaxlib!=0.10.2'"
        )
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view
