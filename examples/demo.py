"""The main job: fit your own likelihood, on three rows or a million, and check it."""

import time

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import mlefit as ml


def normal(p, x):
    return norm.logpdf(x, p["mu"], p["sigma"])


print(ml.fit(normal, {"mu": 0.0, "sigma": ml.positive(1.0)}, [9, 9.5, 11]), end="\n\n")


def censored_weibull(p, data):
    """Lifetimes whose scale depends on covariates. Units that are still running are censored."""
    z = p["shape"] * (jnp.log(data["hours"]) - data["x"] @ p["beta"])
    return data["failed"] * (z + jnp.log(p["shape"] / data["hours"])) - jnp.exp(z)


rng, n = np.random.default_rng(0), 1_000_000
x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
life = np.exp(x @ [7.0, -0.4, 0.1]) * rng.weibull(1.5, n)
data = {"x": x, "hours": np.minimum(life, 2000), "failed": life < 2000}
start = {"beta": ml.real([0, 0, 0], names=["base", "load", "oil"]), "shape": ml.positive(1.0)}
for call in ("First call, with compilation", "Second call"):
    began = time.perf_counter()
    fit = ml.fit(censored_weibull, start, data)
    print(f"{call}: {time.perf_counter() - began:.2f} s")
print(fit)

for family, truth in [
    (ml.Normal(), ml.Normal(mu=80, sigma=10)),
    (ml.Bernoulli(), ml.Bernoulli(p=0.2)),
    (ml.MultivariateNormal(), ml.MultivariateNormal(mu=[0, 1], cov=[[1, 0.5], [0.5, 2]])),
]:
    print(f"\n1,000 draws from {truth}")
    print(family.verify(truth.sample(1000, seed=1)))
