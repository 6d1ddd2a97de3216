"""A user's own likelihood on a million rows, standard errors and verdict included."""

import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from jax import nn
from jax.scipy import stats
from sklearn.linear_model import LogisticRegression

import mlefit as ml
from benchmarks.contest import contest, flat, show
from benchmarks.peers import optimistix_bfgs


def logit_rows(p, data):
    eta = data[0] @ p[0]
    return data[1] * eta - jnp.logaddexp(0.0, eta)


def weibull_rows(p, data):
    (beta, sigma), (x, time, event) = p, data
    z = (jnp.log(time) - x @ beta) / sigma
    return event * (z - jnp.log(sigma * time)) - jnp.exp(z)


def student_rows(p, x):
    return stats.t.logpdf(x, *p)


def mixture_rows(p, x):
    first = jnp.log(p[0]) + stats.norm.logpdf(x, p[1], p[2])
    return jnp.logaddexp(first, jnp.log1p(-p[0]) + stats.norm.logpdf(x, p[3], p[4]))


def ours(rows, params, data, **options):
    return ml.fit(
        lambda p, data: rows(list(p.values()), data), params, data, progress=False, **options
    )


def draw_logit(rng, n, columns):
    x = np.column_stack([np.ones(n), rng.normal(size=(n, columns - 1))])
    return x, (rng.logistic(size=n) < x @ rng.normal(0, 0.3, columns)).astype(float)


def logit(rng, n):
    x, y = data = draw_logit(rng, n, 20)

    def scikit_learn(tolerance):
        model = LogisticRegression(
            C=np.inf, solver="newton-cholesky", fit_intercept=False, tol=tolerance
        )
        return lambda: model.fit(x, y).coef_

    def statsmodels():
        result = sm.Logit(y, x, check_rank=False).fit(disp=False, tol=1e-3)
        return result.params + 0 * result.bse

    peers = {
        "scikit-learn newton-cholesky, no errors": list(map(scikit_learn, [1e-4, 1e-6, 1e-8])),
        "statsmodels Logit": statsmodels,
        "optimistix": optimistix_bfgs(logit_rows, lambda z: [z], np.zeros(20), data),
    }
    return "logit, 20 coefficients", logit_rows, {"beta": np.zeros(20)}, data, peers


def weibull(rng, n):
    x = draw_logit(rng, n, 10)[0]
    life, limit = np.exp(x @ rng.normal(0, 0.3, 10)) * rng.weibull(1.5, n), rng.exponential(3, n)
    data = x, np.minimum(life, limit), (life < limit).astype(float)
    peer = optimistix_bfgs(weibull_rows, lambda z: [z[:10], jnp.exp(z[10])], np.zeros(11), data)
    params = {"beta": np.zeros(10), "sigma": ml.positive(1.0)}
    return "censored Weibull regression, 11", weibull_rows, params, data, {"optimistix": peer}


def student(rng, n):
    x = 1 + 2 * rng.standard_t(4, n)
    peer = optimistix_bfgs(
        student_rows, lambda z: [jnp.exp(z[0]), z[1], jnp.exp(z[2])], [np.log(10), 0, 0], x
    )
    params = {"df": ml.positive(10.0), "loc": 0.0, "scale": ml.positive(1.0)}
    return "Student t", student_rows, params, x, {"optimistix": peer}


def mixture(rng, n):
    def natural(z):
        return [nn.sigmoid(z[0]), z[1], jnp.exp(z[2]), z[3], jnp.exp(z[4])]

    x = np.where(rng.random(n) < 0.3, rng.normal(-2, 0.8, n), rng.normal(1.5, 1.2, n))
    peer, spread = optimistix_bfgs(mixture_rows, natural, [0, -1, 0, 1, 0], x), ml.positive(1.0)
    params = {"w": ml.interval(0.5, 0, 1), "m1": -1.0, "s1": spread, "m2": 1.0, "s2": spread}
    return "two-normal mixture", mixture_rows, params, x, {"optimistix": peer}


def run(quick):
    rng, n, table = np.random.default_rng(1), 60_000 if quick else 1_000_000, []
    for model in (logit, weibull, student, mixture):
        title, *problem, peers = model(rng, n)
        table += contest(title, lambda problem=problem: flat(ours(*problem)), peers)
    show(table)
