"""Maxima on the faces of a simplex and of the covariance matrices, against exact answers."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import mlefit as ml


@pytest.mark.parametrize("seed", [3, 30, 48, 49, 50])
def test_mixing_weights_on_a_grid_meet_the_conditions_for_a_maximum(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300) + rng.choice([-2, 1], 300)
    kernel = np.exp(-((x[:, None] - np.linspace(-3, 3, 15)) ** 2) / 2)
    fit = ml.fit(lambda p, k: jnp.log(k @ p["w"]), {"w": ml.simplex(np.ones(15) / 15)}, kernel)

    towards_corners = (kernel / (kernel @ fit.params["w"])[:, None]).sum(axis=0) - 300
    assert fit.status == "boundary"
    assert towards_corners.max() < 1e-4
    assert np.isnan(fit.se["w"][fit.params["w"] == 0]).all()


@pytest.mark.parametrize("seed", [12, 24, 33, 47, 51])
def test_a_singular_covariance_clips_the_eigenvalues(seed):
    def loglik(p, x):
        return stats.multivariate_normal.logpdf(x, jnp.zeros(5), p["cov"] + jnp.eye(5))

    spreads = np.random.default_rng(seed + 99).choice([0.5, 1, 1.5], 5)
    x = np.random.default_rng(seed).normal(size=(30, 5)) * spreads
    fit = ml.fit(loglik, {"cov": ml.covariance(np.eye(5))}, x)

    variances, axes = np.linalg.eigh(x.T @ x / 30)
    assert fit.status == "boundary"
    np.testing.assert_allclose(
        fit.params["cov"], axes * (variances - 1).clip(0) @ axes.T, atol=1e-5
    )
