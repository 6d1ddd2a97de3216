"""Several starts."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlefit as ml

CLUMPS = np.array([-0.1, 0.0, 0.1, 5.9, 6.0, 6.05, 6.1, 6.2])


def cauchy(p, x):
    return -jnp.log1p((x - p["loc"]) ** 2)


def peaks(x):
    grid = np.linspace(-2, 8, 100_001)
    heights = -np.log1p((x - grid[:, None]) ** 2).sum(axis=1)
    tops = np.flatnonzero(np.diff(np.sign(np.diff(heights))) < 0) + 1
    return grid[tops[np.argsort(-heights[tops])]]


@pytest.mark.parametrize("seed", range(3))
def test_the_distinct_maxima_are_listed_best_first(seed):
    assert_allclose(ml.fit(cauchy, {"loc": 0.0}, CLUMPS).params["loc"], peaks(CLUMPS)[1], atol=1e-4)
    fit = ml.fit(cauchy, {"loc": 0.0}, CLUMPS, starts=30, seed=seed)
    assert_allclose([top["params"]["loc"] for top in fit.maxima], peaks(CLUMPS), atol=1e-4)
    assert fit.params == fit.maxima[0]["params"]
    assert sum(top["starts"] for top in fit.maxima) == 30
    assert f"{fit.maxima[0]['starts']} of 30 starts agreed" in fit.summary()


def test_a_seed_fixes_the_starts():
    first, second = (ml.fit(cauchy, {"loc": 0.0}, CLUMPS, starts=9, seed=4) for _ in range(2))
    assert first.maxima == second.maxima


def test_many_fits_get_the_starts_of_single_ones():
    samples = CLUMPS * np.linspace(0.7, 1.2, 6)[:, None]
    singles = [ml.fit(cauchy, {"loc": 0.0}, x, starts=30).params["loc"] for x in samples]
    fits = ml.fit_many(cauchy, {"loc": 0.0}, samples, starts=30)
    assert_allclose(fits.params["loc"], singles, atol=1e-5)


@pytest.mark.parametrize("starts", [0, 1.5, "many"])
def test_a_mistaken_number_of_starts(starts):
    with pytest.raises(ml.InputError, match="starts"):
        ml.fit(cauchy, {"loc": 0.0}, CLUMPS, starts=starts)
