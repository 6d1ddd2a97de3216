import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import multivariate_normal, norm
from scipy import integrate, special

import mlefit as ml

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "published"


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the public data in ../shared are absent")
@pytest.mark.parametrize(("case", "nodes"), [("glmm_cbpp_laplace", 1), ("glmm_cbpp_agq25", 25)])
def test_cbpp(case, nodes):
    def herd(p, d):
        eta = p["a"] + jnp.column_stack([d[f"period{k}"] for k in (2, 3, 4)]) @ p["b"]

        def given(u):
            return ml.Binomial(d["size"], jax.nn.sigmoid(eta + p["sd"] * u)).logpdf(d["incidence"])

        return ml.marginalize(given, nodes=nodes)

    expected = json.loads((PUBLISHED / case / "expected.json").read_text())
    start = {"a": 0.0, "b": np.zeros(3), "sd": ml.positive(1.0)}
    fit = ml.fit(herd, start, pd.read_csv(PUBLISHED / case / "data.csv"), group="herd")
    found, se = fit.to_frame(), np.array(list(expected["se"].values()))

    assert fit.derivatives == "autodiff"
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-7)
    assert max(abs(found["estimate"] - list(expected["params"].values())) / se) < 1e-5
    np.testing.assert_allclose(found["se"], se, rtol=1e-6)


def test_a_random_slope_equals_its_exact_normal_likelihood(rng):
    def integrated(p, d):
        def given(u):
            intercept, slope = p["beta"] + jnp.linalg.cholesky(p["cov"]) @ u
            return norm.logpdf(d["y"], intercept + slope * d["t"], p["sigma"])

        return ml.marginalize(given, shape=2, nodes=1)

    def exact(p, y):
        z = np.column_stack([np.ones(5), np.arange(5)])
        cov = z @ p["cov"] @ z.T + p["sigma"] ** 2 * np.eye(5)
        return multivariate_normal.logpdf(y, z @ p["beta"], cov)

    effects = rng.multivariate_normal([2, 1], [[1, 0.3], [0.3, 0.5]], 40)
    y = effects[:, :1] + effects[:, 1:] * np.arange(5) + rng.normal(size=(40, 5))
    start = {"beta": np.zeros(2), "cov": ml.covariance(np.eye(2)), "sigma": ml.positive(1.0)}
    long = {"y": y.ravel(), "t": np.tile(np.arange(5.0), 40)}
    fit, reference = (
        ml.fit(integrated, start, long, group=np.arange(200) // 5),
        ml.fit(exact, start, y),
    )

    assert fit.loglik == pytest.approx(reference.loglik, rel=1e-11)
    np.testing.assert_allclose(fit.to_frame(), reference.to_frame(), rtol=1e-5)


def test_a_variance_at_zero_is_a_boundary(rng):
    def loglik(p, y):
        return ml.marginalize(lambda u: norm.logpdf(y, p["mu"] + p["sd"] * u), nodes=3)

    y = rng.normal(size=(30, 4))
    y -= 0.5 * y.mean(axis=1, keepdims=True)
    fit = ml.fit(loglik, {"mu": 1.0, "sd": ml.positive(1.0)}, y.ravel(), group=np.arange(120) // 4)
    assert (fit.status, fit.params["sd"]) == ("boundary", 0)
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((y.mean(), 120**-0.5))


@pytest.mark.parametrize(
    ("sd", "hits", "error"), [(2, 0, 1e-10), (5, 0, 1e-5), (10, 0, 1e-3), (10, 3, 1e-10)]
)
def test_the_default_nodes_serve_binary_panels_with_a_large_variance(sd, hits, error):
    def given(u, log_sigmoid):
        return hits * log_sigmoid(sd * u) + (10 - hits) * log_sigmoid(-sd * u)

    def integrand(u):
        return np.exp(given(u, special.log_expit) - u**2 / 2) / np.sqrt(2 * np.pi)

    exact = np.log(integrate.quad(integrand, -12, 12, points=[0], epsabs=1e-15, limit=500)[0])
    assert ml.marginalize(lambda u: given(u, jax.nn.log_sigmoid)) == pytest.approx(exact, abs=error)


def test_an_integrand_that_is_not_concave_at_zero():
    def given(u):
        return -3 * jnp.log1p((u - 1.5) ** 2)

    exact = integrate.quad(lambda u: np.exp(-(u**2) / 2) / (1 + (u - 1.5) ** 2) ** 3, -12, 12)[0]
    assert ml.marginalize(given) == pytest.approx(np.log(exact / np.sqrt(2 * np.pi)), abs=1e-4)


@pytest.mark.parametrize("options", [{"nodes": 0}, {"nodes": 500}, {"shape": 8}, {"shape": 40}])
def test_a_grid_out_of_reach_is_refused(options):
    with pytest.raises(ml.InputError):
        ml.marginalize(jnp.sum, **options)


def test_a_factor_by_index_in_uneven_groups(rng, compilations):
    def loglik(p, d):
        return ml.marginalize(lambda u: norm.logpdf(d["y"], p["mu"][d["level"]] + u), nodes=2)

    group = np.repeat(np.arange(24), np.tile(np.arange(1, 7), 4))
    data = {"y": rng.normal(size=len(group)), "level": rng.integers(2, size=len(group))}
    fit = ml.fit(loglik, {"mu": np.zeros(2)}, data, group=group)

    x, cov = np.eye(2)[data["level"]], np.eye(len(group)) + (group[:, None] == group)
    weighted = np.linalg.solve(cov, x).T
    np.testing.assert_allclose(
        fit.params["mu"], np.linalg.solve(weighted @ x, weighted @ data["y"])
    )
    assert len(compilations) <= 3
    with pytest.raises(ml.InputError, match="out of range"):
        ml.fit(loglik, {"mu": np.zeros(2)}, data | {"level": data["level"] + 1}, group=group)
