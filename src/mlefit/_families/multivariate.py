"""Families whose observations are vectors, along the last axis."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from mlefit._errors import InputError
from mlefit._families.declaration import Params
from mlefit._families.domains import SUM_TOLERANCE
from mlefit._families.family import Family
from mlefit._families.moments import given, mean
from mlefit._parameters.constraints import covariance, positive, real
from mlefit._runtime import Array, Floats
from mlefit._special.gamma import log_gamma_kernel
from mlefit._special.tails import log_normal_density


class _Multivariate(Family):
    multivariate = True

    def excludes(self, x: Array) -> Array:
        for name, value in self.held.items():
            if x.shape[-1:] != value.shape[-1:]:
                raise InputError(
                    f"{self.name}'s {name} is for vectors of {value.shape[-1]} entries, "
                    f"but the data have shape {x.shape}."
                )
        return super().excludes(x).any(axis=-1)


class MultivariateNormal(_Multivariate):
    """``MultivariateNormal(mu, cov)``, with mean vector ``mu`` and covariance matrix ``cov``."""

    domains = {"mu": real, "cov": covariance}
    ranks = {"mu": 1, "cov": 2}

    @staticmethod
    def conditions(mu: Array, cov: Array) -> dict[str, Array]:
        return {"mu and cov of the same size": mu.shape[-1] == cov.shape[-1]}

    @staticmethod
    def log_density(x: Array, mu: Array, cov: Array) -> Array:
        factor = jnp.linalg.cholesky(cov)
        # Inverting the factor once leaves each row a plain product instead of a solve.
        identity = jnp.broadcast_to(jnp.eye(cov.shape[-1]), cov.shape)
        z = jnp.einsum("...j,...ij->...i", x - mu, solve_triangular(factor, identity, lower=True))
        log_volume = jnp.log(jnp.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
        return log_normal_density(z).sum(axis=-1) - log_volume

    @staticmethod
    def expectation(mu: Array, cov: Array) -> Array:
        return mu

    typical = expectation

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, mu: Array, cov: Array) -> Array:
        z = rng.standard_normal((*size, mu.shape[-1]))
        return mu + np.einsum("...ij,...j->...i", np.linalg.cholesky(cov), z)

    @staticmethod
    def solve(x: Floats, mu: Array = None, cov: Array = None) -> Params:
        mu = given(mu, mean(x))
        deviations = x - mu
        return {"mu": mu, "cov": given(cov, deviations.T @ deviations / len(x))}

    @staticmethod
    def standard_errors(x: Floats, **held: Array) -> Params:
        cov = MultivariateNormal.solve(x, **held)["cov"]
        variances = np.diagonal(cov)
        return {
            "mu": np.sqrt(variances / len(x)),
            "cov": np.sqrt((cov**2 + np.outer(variances, variances)) / len(x)),
        }


class Dirichlet(_Multivariate):
    """``Dirichlet(alpha)``, for positive shares that sum to 1."""

    domains = {"alpha": positive}
    has_one_maximum = True
    ranks = {"alpha": 1}
    support = (0.0, np.inf)

    def excludes(self, x: Array) -> Array:
        return super().excludes(x) | (abs(x.sum(axis=-1) - 1) > SUM_TOLERANCE)

    @staticmethod
    def log_density(x: Array, alpha: Array) -> Array:
        total = alpha.sum(axis=-1)
        kernels = log_gamma_kernel(alpha, total[..., None] * x) - jnp.log(x)
        return kernels.sum(axis=-1) - log_gamma_kernel(total, total)

    @staticmethod
    def expectation(alpha: Array) -> Array:
        return alpha / alpha.sum(axis=-1, keepdims=True)

    typical = expectation

    @staticmethod
    def draw(rng: np.random.Generator, size: Any, alpha: Array) -> Array:
        gammas = rng.standard_gamma(alpha, (*size, alpha.shape[-1]))
        return gammas / gammas.sum(axis=-1, keepdims=True)

    @staticmethod
    def guess(x: Floats) -> Params:
        shares = x.mean(axis=0)
        return {"alpha": shares * ((shares * (1 - shares)).sum() / x.var(axis=0).sum() - 1)}
