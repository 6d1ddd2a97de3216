"""Each model once: its data, its log-likelihood as a user would write it, and a neutral start."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import mlefit as ml
from benchmarks.models.coordinates import COVARIANCE, POSITIVE, REAL, SHARE


@dataclass(frozen=True)
class Model:
    title: str
    draw: Callable  # (rng, n) to a dict of arrays; a regression's "X" starts with a constant
    loglik: Callable
    start: dict
    domains: dict = field(default_factory=dict)  # of the parameters that are not real
    family: ml.Family | None = None  # of "y", for `regress` if there is an "X"
    sizes: tuple = (200, 10_000, 1_000_000, 10_000_000)
    independent_rows: bool = True

    def data(self, n):
        return self.draw(np.random.default_rng(1), n)

    def domain(self, name):
        return self.domains.get(name, REAL)

    def params(self):
        """The start, as ``ml.fit`` takes it."""
        return {name: self.domain(name).declare(value) for name, value in self.start.items()}

    def free_start(self):
        """The start in unconstrained coordinates, where the general peers search."""
        return np.hstack([self.domain(name).free(value) for name, value in self.start.items()])

    def natural(self, z, xp=jnp):
        """The parameters at the unconstrained coordinates ``z``."""
        p, used = {}, 0
        for name, value in self.start.items():
            domain, shape = self.domain(name), np.shape(value)
            size = domain.size(shape)
            p[name] = domain.natural(z[used : used + size], shape, xp)
            used += size
        return p

    def flat(self, p, xp=np):
        """Parameters as one vector, which is how the tools' answers are compared."""
        return xp.hstack([xp.ravel(p[name]) for name in self.start])

    def estimates(self, z, xp=jnp):
        return self.flat(self.natural(z, xp), xp)

    def loss(self, z, data):
        return -self.loglik(self.natural(z), data).mean()


def draw_design(rng, n, columns):
    """A design matrix and a linear predictor, whose spread is the same at any width."""
    x = rng.standard_normal((n, columns))
    x[:, 0] = 1
    beta = rng.normal(0, 0.8 / np.sqrt(columns), columns)
    beta[0] = 0.5
    return x, x @ beta


def draw_logit(rng, n, columns):
    x, eta = draw_design(rng, n, columns)
    return {"X": x, "y": (rng.logistic(size=n) < eta).astype(float)}


def logit(p, d):
    eta = d["X"] @ p["beta"]
    return d["y"] * eta - jax.nn.softplus(eta)


def logit_model(columns, **options):
    title, start = f"Logit, {columns} coefficients", {"beta": np.zeros(columns)}
    draw = partial(draw_logit, columns=columns)
    return Model(title, draw, logit, start, family=ml.Bernoulli(), **options)


def draw_poisson(rng, n):
    x, eta = draw_design(rng, n, 10)
    return {"X": x, "y": rng.poisson(np.exp(eta)).astype(float)}


def poisson(p, d):
    return stats.poisson.logpmf(d["y"], jnp.exp(d["X"] @ p["beta"]))


def draw_negbin(rng, n):
    x, eta = draw_design(rng, n, 10)
    return {"X": x, "y": rng.negative_binomial(2, 2 / (2 + np.exp(eta))).astype(float)}


def negbin(p, d):
    mu = jnp.exp(d["X"] @ p["beta"])
    return stats.nbinom.logpmf(d["y"], p["size"], p["size"] / (p["size"] + mu))


def draw_probit(rng, n):
    x, eta = draw_design(rng, n, 10)
    return {"X": x, "y": (rng.standard_normal(n) < eta).astype(float)}


def probit(p, d):
    return stats.norm.logcdf((2 * d["y"] - 1) * (d["X"] @ p["beta"]))


def draw_weibull(rng, n):
    x, eta = draw_design(rng, n, 10)
    life, limit = np.exp(eta) * rng.weibull(1.5, n), rng.exponential(4, n)
    return {"X": x, "y": np.minimum(life, limit), "event": (life < limit).astype(float)}


def weibull(p, d):
    z = p["shape"] * (jnp.log(d["y"]) - d["X"] @ p["beta"])
    return d["event"] * (z + jnp.log(p["shape"] / d["y"])) - jnp.exp(z)


def draw_student(rng, n):
    return {"y": 1 + 2 * rng.standard_t(4, n)}


def student(p, d):
    return stats.t.logpdf(d["y"], p["df"], p["loc"], p["scale"])


def draw_mixture(rng, n):
    return {"y": np.where(rng.random(n) < 0.3, rng.normal(-2, 0.8, n), rng.normal(1.5, 1.2, n))}


def mixture(p, d):
    first = jnp.log(p["weight"]) + stats.norm.logpdf(d["y"], p["mu1"], p["sigma1"])
    second = jnp.log1p(-p["weight"]) + stats.norm.logpdf(d["y"], p["mu2"], p["sigma2"])
    return jnp.logaddexp(first, second)


def draw_mvnormal(rng, n):
    factor = np.linalg.cholesky(1 + np.diag([0.5, 1, 1.5, 2]))
    return {"y": np.array([1, -0.5, 0.5, 2]) + rng.standard_normal((n, 4)) @ factor.T}


def mvnormal(p, d):
    return stats.multivariate_normal.logpdf(d["y"], p["mu"], p["cov"])


def draw_garch(rng, n):
    shocks, variance = rng.standard_normal(n), 1.0
    for t in range(n):
        shocks[t] *= variance**0.5
        variance = 0.2 + 0.25 * shocks[t] ** 2 + 0.6 * variance
    return {"y": 0.05 + shocks}


def garch(p, d):
    def step(variance, shock):
        return p["omega"] + p["alpha"] * shock**2 + p["beta"] * variance, variance

    first = p["omega"] + (p["alpha"] + p["beta"]) * d["y"].var()
    variances = jax.lax.scan(step, first, d["y"] - p["mu"])[1]
    return stats.norm.logpdf(d["y"], p["mu"], jnp.sqrt(variances))


_BETA = {"beta": np.zeros(10)}
MODELS = {
    "logit": logit_model(20),
    "poisson": Model("Poisson, 10 coefficients", draw_poisson, poisson, _BETA, {}, ml.Poisson()),
    "negbin": Model(
        "Negative binomial, 10 coefficients",
        draw_negbin,
        negbin,
        _BETA | {"size": 1.0},
        {"size": POSITIVE},
        ml.NegativeBinomial(),
    ),
    "probit": Model("Probit, 10 coefficients", draw_probit, probit, _BETA, {}, ml.Bernoulli()),
    "weibull": Model(
        "Censored Weibull, 10 coefficients",
        draw_weibull,
        weibull,
        _BETA | {"shape": 1.0},
        {"shape": POSITIVE},
        ml.Weibull(),
    ),
    "student": Model(
        "Student t",
        draw_student,
        student,
        {"df": 10.0, "loc": 0.0, "scale": 1.0},
        {"df": POSITIVE, "scale": POSITIVE},
        ml.StudentT(),
    ),
    "mixture": Model(
        "Two-normal mixture",
        draw_mixture,
        mixture,
        {"weight": 0.5, "mu1": -1.0, "sigma1": 1.0, "mu2": 1.0, "sigma2": 1.0},
        {"weight": SHARE, "sigma1": POSITIVE, "sigma2": POSITIVE},
        ml.Mixture(ml.Normal(), ml.Normal()),
    ),
    "mvnormal": Model(
        "Multivariate normal, 4 dimensions",
        draw_mvnormal,
        mvnormal,
        {"mu": np.zeros(4), "cov": np.eye(4)},
        {"cov": COVARIANCE},
        ml.MultivariateNormal(),
    ),
    "garch": Model(
        "GARCH(1, 1)",
        draw_garch,
        garch,
        {"mu": 0.0, "omega": 0.5, "alpha": 0.1, "beta": 0.5},
        {"omega": POSITIVE, "alpha": SHARE, "beta": SHARE},
        sizes=(200, 10_000, 100_000),
        independent_rows=False,
    ),
    "wide": logit_model(500, sizes=(10_000, 100_000, 1_000_000)),
}
