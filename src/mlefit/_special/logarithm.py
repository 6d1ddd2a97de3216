"""Logarithms in plain arithmetic, right to 4 units of rounding. XLA's take one number at a time.

Each splits off a power of two, and takes a Padé approximant of the rest. The quotient comes last,
because XLA stores a quotient but repeats cheaper work for each use.
"""

from __future__ import annotations

from fractions import Fraction
from math import comb

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mlefit._runtime import Array
from mlefit._special.elementary import LOG_TWO, polynomial

_DEGREE = 8  # which leaves a relative error of 1e-17
_BELOW = [comb(_DEGREE, k) * comb(2 * _DEGREE - k, _DEGREE) for k in range(_DEGREE + 1)]
_ABOVE = [
    float(sum(Fraction((-1) ** j, j + 1) * _BELOW[k - j] for j in range(k + 1)))
    for k in range(_DEGREE)
]
_FRACTION_BITS = 52
_ONE, _ROOT_OF_A_HALF, _WHOLE = np.array([1, 0.5**0.5, 1.5 * 2**52]).view(np.int64).tolist()


@jax.jit
def log(x: Array) -> Array:
    exponent, shift = _split(x)
    return _joined(x, exponent, _from_bits(_bits(x) - shift) - 1)


@jax.jit
def log1p(x: Array) -> Array:
    exponent, shift = _split(1 + x)
    # Where the exponent is 0, the sum has lost digits of x. Elsewhere they no longer count.
    fraction = jnp.where(exponent == 0, x, _from_bits(_bits(1 + x) - shift) - 1)
    return _joined(1 + x, exponent, fraction)


def _split(x: Array) -> tuple[Array, Array]:
    """The exponent as a float, and as the bits that it adds."""
    moved = _bits(x) + (_ONE - _ROOT_OF_A_HALF)
    biased = lax.shift_right_logical(moved, np.int64(_FRACTION_BITS))
    # CPUs without AVX-512 convert integers one at a time, so they are read as a float's last bits.
    exponent = _from_bits(biased | _WHOLE) - (1.5 * 2**52 + 1023)
    return exponent, (moved & -(1 << _FRACTION_BITS)) - _ONE


def _joined(x: Array, exponent: Array, fraction: Array) -> Array:
    below = polynomial(fraction, _BELOW)
    above = LOG_TWO * exponent * below + fraction * polynomial(fraction, _ABOVE)
    outside = jnp.where(x == 0, -np.inf, jnp.where(x > 0, np.inf, np.nan))
    return jnp.where((x > 0) & (x < np.inf), above, outside) / below


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.int64)


def _from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, np.float64)
