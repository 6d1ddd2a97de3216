"""One way in and out for methods that serve both plain numbers and a user's traced likelihood."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._errors import InputError
from mlefit._runtime import Array, float64


def is_traced(tree: Any) -> bool:
    """Whether any array in a nest of them is being traced by JAX."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def numpy_for(tree: Any) -> Any:
    """JAX's NumPy in a trace, and otherwise NumPy itself, which compiles nothing."""
    return jnp if is_traced(tree) else np


def as_floats(value: Any, name: str) -> Array:
    """A traced array of floats if the value is traced, and NumPy float64 otherwise."""
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers.") from None


def compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile a function so that concrete arguments give NumPy float64, and traced ones a trace."""
    jitted = jax.jit(function)

    @wraps(function)
    def call(*args: Any) -> Array:
        if is_traced(args):
            return jitted(*args)
        with float64():
            result = jitted(*args)
        # Inside another trace, even constants give a traced result.
        return result if is_traced(result) else np.array(result)[()]

    return call
