"""The vectorised logarithms against NumPy's."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlefit._runtime import EPSILON, float64
from mlefit._special import logarithm


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_every_magnitude_and_every_special_value(rng, name):
    magnitudes = np.exp(rng.uniform(-708, 709, 20_000))
    special = [0.0, -0.0, 1, -1, 0.5**0.5, 2**0.5, np.inf, -np.inf, np.nan, np.finfo(float).max]
    near_one = 1 + rng.normal(size=20_000) * 10 ** rng.uniform(-16, 0, 20_000)
    x = np.concatenate([magnitudes, -magnitudes, near_one, near_one - 1, -near_one, special])
    with float64():
        found, expected = jax.jit(getattr(logarithm, name))(x), getattr(np, name)(x)
    assert_allclose(found, expected, rtol=5 * EPSILON)
