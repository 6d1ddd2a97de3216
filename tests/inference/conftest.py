from collections import namedtuple

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from scipy.special import expit

import mlefit as ml


class Logit(namedtuple("Data", "X y")):
    """A logistic regression, with what NumPy can say about it."""

    @classmethod
    def draw(cls, n, seed=0):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
        return cls(X, rng.binomial(1, expit(X @ [0.3, 1, 0.1])).astype(float))

    @staticmethod
    def loglik(p, d):
        eta = d[0] @ p["b"]
        return d[1] * eta - jnp.logaddexp(0, eta)

    def fit(self, **options):
        return ml.fit(self.loglik, {"b": np.zeros(3)}, tuple(self), **options)

    def take(self, rows):
        return Logit(self.X[rows], self.y[rows])

    def height(self, b):
        return np.sum(self.y * (self.X @ b) - np.logaddexp(0, self.X @ b))

    def scores(self, b):
        return self.X * (self.y - expit(self.X @ b))[:, None]

    def information(self, b, weights=1):
        return (self.X.T * weights * expit(self.X @ b) * expit(-self.X @ b)) @ self.X

    def newton(self, held=None, weights=1):
        """The estimate, with the coefficients at some positions held."""
        b = np.array([(held or {}).get(i, 0.0) for i in range(3)])
        free = [i for i in range(3) if i not in (held or {})]
        for _ in range(12):
            information = self.information(b, weights)[np.ix_(free, free)]
            b[free] += np.linalg.solve(information, (self.scores(b).T * weights).sum(axis=1)[free])
        return b


@pytest.fixture(scope="session")
def logit():
    return Logit.draw(200)


@pytest.fixture(scope="session")
def long_logit():
    """Long enough to be worked through in several blocks."""
    return Logit.draw(150_001)


@pytest.fixture(scope="session")
def sample():
    return np.random.default_rng(1).normal(0.3, 2, 25)


@pytest.fixture(scope="session")
def fit_normal():
    def loglik(p, x):
        return stats.norm.logpdf(x, p["mu"], p["sigma"])

    def fit(x, params=None, **options):
        return ml.fit(loglik, {"mu": 0.0, "sigma": ml.positive(1.0)} | (params or {}), x, **options)

    return fit
