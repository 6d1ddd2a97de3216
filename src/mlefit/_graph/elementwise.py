"""Which operations treat each entry of their operands on its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jax

_KNOWN = frozenset(
    """abs add add_any and clamp convert_element_type copy digamma div eq erf erfc exp expm1 ge gt
    integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg not or pow round rsqrt
    select_n sign sqrt square stop_gradient sub tanh""".split()  # noqa: SIM905
)


def is_elementwise(primitive: Any, params: Mapping[str, Any], inputs: Sequence[Any]) -> bool:
    """Every release of JAX adds primitives, so those that are not common are put to a test."""
    if primitive.name in _KNOWN:
        return True
    try:
        operands = tuple((aval.dtype, aval.ndim > 0) for aval in inputs)
        return _maps_itself(primitive, tuple(params.items()), operands)
    except (AttributeError, TypeError):  # it takes a token, or holds a function
        return False


@cache
def _maps_itself(primitive: Any, params: Any, operands: Any) -> bool:
    """Whether mapping the operation on single numbers over a vector gives that same operation."""
    axes = [
        0 if is_array or not any(has for _, has in operands) else None for _, is_array in operands
    ]
    vectors = [
        jax.ShapeDtypeStruct(() if axis is None else (3,), dtype)
        for (dtype, _), axis in zip(operands, axes, strict=True)
    ]
    try:
        mapped: Any = jax.vmap(lambda *args: primitive.bind(*args, **dict(params)), axes)
        (equation,) = jax.make_jaxpr(lambda *args: mapped(*args))(*vectors).eqns
    except Exception:  # most operations refuse single numbers, each in its own way
        return False
    same = equation.primitive is primitive and equation.params == dict(params)
    return bool(same and [var.aval.shape for var in equation.outvars] == [(3,)])
