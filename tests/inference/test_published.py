"""Published fits, with their robust errors, profile intervals and likelihood-ratio tests."""

import json
import re
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import special, stats
from numpy.testing import assert_allclose

import mlefit as ml

PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "data" / "published"
pytestmark = pytest.mark.skipif(not PUBLISHED.exists(), reason="../shared/data is absent")


@cache
def load(case):
    expected = json.loads((PUBLISHED / case / "expected.json").read_text())
    return pd.read_csv(PUBLISHED / case / "data.csv"), expected


def design(frame, names):
    def column(name):
        if name == "Intercept":
            return np.ones(len(frame))
        level = re.fullmatch(r"(\w+)\[T\.(\w+)\]", name)
        return frame[level[1]] == level[2] if level else frame[name]

    return np.column_stack(list(map(column, names))).astype(float)


def regression(density, response, *others, **extra):
    """A model with one linear predictor, whose coefficients come first among the names."""

    def fit(frame, names, **options):
        X = design(frame, names[: len(names) - len(extra)])
        columns = [frame[name].to_numpy() for name in (response, *others)]

        def loglik(p, d):
            return density(p, d[0] @ p["b"], *d[1:])

        return ml.fit(loglik, {"b": np.zeros(X.shape[1]), **extra}, (X, *columns), **options)

    return fit


def tobit(p, eta, y):
    rows = stats.norm.logpdf(y, eta, p["sigma"])
    return jnp.where(y == 0, stats.norm.logcdf(-eta / p["sigma"]), rows)


def weibull_aft(p, eta, time, event):
    return ml.Weibull(1 / p["sigma"], jnp.exp(eta)).loglik(time, event=event)


def garch(frame, names, **options):
    def loglik(p, returns):
        def step(h, square):
            return (p["omega"] + p["alpha"] * square + p["beta"] * h,) * 2

        squares = (returns - p["mu"]) ** 2
        _, h = jax.lax.scan(step, squares.mean(), jnp.append(squares.mean(), squares[:-1]))
        return stats.norm.logpdf(returns, p["mu"], jnp.sqrt(h))

    shares = {"alpha": ml.interval(0.1, 0, 1), "beta": ml.interval(0.8, 0, 1)}
    return ml.fit(loglik, {"mu": 0.0, "omega": ml.positive(0.1), **shares}, frame["ret"], **options)


def heckman(frame, names, **options):
    def loglik(p, d):
        X, Z, wage, works = d
        w, u, rho = Z @ p["selection"], (wage - X @ p["outcome"]) / p["sigma"], p["rho"]
        seen = stats.norm.logcdf((w + rho * u) / jnp.sqrt(1 - rho**2))
        seen += stats.norm.logpdf(u) - jnp.log(p["sigma"])
        return jnp.where(works == 1, seen, stats.norm.logcdf(-w))

    X, Z = (design(frame, [name[4:] for name in part]) for part in (names[:5], names[5:11]))
    wage, works = frame["wage"].to_numpy(), frame["inlf"].to_numpy()
    params = {
        "outcome": np.linalg.lstsq(X[works == 1], wage[works == 1])[0],
        "selection": np.zeros(6),
        "sigma": ml.positive(3.0),
        "rho": ml.interval(0.0, -1, 1),
    }
    return ml.fit(loglik, params, (X, Z, wage, works), **options)


def multinomial(frame, names, **options):
    def loglik(p, d):
        logs = jax.nn.log_softmax(jnp.pad(d[0] @ p["b"].T, ((0, 0), (1, 0))))
        return (logs * d[1]).sum(axis=1)

    data = design(frame, [name[2:] for name in names[:6]]), np.eye(7)[frame["PID"]]
    return ml.fit(loglik, {"b": np.zeros((6, 6))}, data, **options)


def ordered_logit(frame, names, **options):
    def loglik(p, d):
        below = jax.nn.sigmoid(p["cuts"] - (d[0] @ p["b"])[:, None])
        return jnp.log((jnp.diff(below, prepend=0.0, append=1.0) * d[1]).sum(axis=1))

    levels = design(frame, ["Sat[T.Low]", "Sat[T.Medium]", "Sat[T.High]"])
    params = {"b": np.zeros(6), "cuts": ml.ordered([-1.0, 1.0])}
    data = design(frame, names[:6]), levels
    return ml.fit(loglik, params, data, freq_weights=frame["Freq"], **options)


def zero_inflated(frame, names, **options):
    def loglik(p, d):
        counts = ml.Poisson(jnp.exp(d[0] @ p["count"]))
        return ml.ZeroInflated(counts, jax.nn.sigmoid(d[0] @ p["zero"])).logpdf(d[1])

    data = design(frame, [name[6:] for name in names[:6]]), frame["art"].to_numpy()
    return ml.fit(loglik, {"count": np.zeros(6), "zero": np.zeros(6)}, data, **options)


def herds(nodes):
    def loglik(p, d):
        X, size, cases = d

        def given(u):
            return ml.Binomial(size, jax.nn.sigmoid(X @ p["b"] + p["sd"] * u)).logpdf(cases).sum()

        return ml.marginalize(given, nodes=nodes)

    def fit(frame, names):
        data = design(frame, names[:4]), frame["size"].to_numpy(), frame["incidence"].to_numpy()
        params = {"b": np.zeros(4), "sd": ml.positive(1.0)}
        return ml.fit(loglik, params, data, group=frame["herd"], nobs=len(frame))

    return fit


def family(kind, column=None):
    return lambda frame, names, **options: kind.fit(frame, column=column, **options)


MODELS = {
    "cluster_petersen": regression(
        lambda p, eta, y: stats.norm.logpdf(y, eta, p["sigma"]), "y", sigma=ml.positive(1.0)
    ),
    "logit_spector": regression(lambda p, eta, y: y * eta - jnp.logaddexp(0, eta), "GRADE"),
    "probit_spector": regression(lambda p, eta, y: stats.norm.logcdf((2 * y - 1) * eta), "GRADE"),
    "poisson_ships": regression(
        lambda p, eta, y, time: (
            y * (eta + jnp.log(time)) - time * jnp.exp(eta) - special.gammaln(y + 1)
        ),
        "incidents",
        "service",
    ),
    "negbin_quine": regression(
        lambda p, eta, y: ml.NegativeBinomial(jnp.exp(eta), p["theta"]).logpdf(y),
        "Days",
        theta=ml.positive(1.0),
    ),
    "tobit_affairs": regression(tobit, "affairs", sigma=ml.positive(1.0)),
    "weibull_aft_lung": regression(weibull_aft, "time", "event", sigma=ml.positive(1.0)),
    "garch_dem2gbp": garch,
    "heckman_mroz_twomax": heckman,
    "mnlogit_anes96": multinomial,
    "ologit_housing": ordered_logit,
    "zip_biochemists": zero_inflated,
    "glmm_cbpp_agq25": herds(nodes=25),
    "glmm_cbpp_laplace": herds(nodes=1),
    "gamma_groundbeef": family(ml.Gamma()),
    "lognormal_groundbeef": family(ml.LogNormal()),
    "interval_salinity": family(ml.LogNormal(), ("left", "right")),
    "gev_portpirie": family(ml.GEV(), "sealevel"),
    "gpd_rain": lambda frame, names, **options: ml.GeneralizedPareto().fit(frame - 30, **options),
    "student_t_sp500": family(ml.StudentT()),
    "mixture_faithful": family(ml.Mixture(ml.Normal(), ml.Normal())),
    "mvnormal_iris": family(ml.MultivariateNormal()),
}

# Where the published parameters are among the fit's entries, if not in the same order.
POSITIONS = {
    "student_t_sp500": [1, 2, 0],
    "mixture_faithful": [0, 2, 4, 3, 5],
    "mvnormal_iris": [0, 1, 2, 3, *(4 + 4 * i + j for i in range(4) for j in range(i + 1))],
}


def having(key):
    return [case for case in MODELS if not PUBLISHED.exists() or key in load(case)[1]]


def fit_case(case, **options):
    frame, expected = load(case)
    return MODELS[case](frame, list(expected["params"]), **options)


plain_fit = cache(fit_case)


def published(case, key):
    expected = load(case)[1]
    return np.array([expected[key][name] for name in expected["params"]])


def estimates_and_errors(case, fit):
    table = fit.to_frame()[["estimate", "se"]].to_numpy(copy=True)
    if case == "gamma_groundbeef":  # published with a rate
        rate = fit.derive(lambda p: 1 / p["scale"])
        table[1] = rate.estimate, rate.se
    return table[POSITIONS.get(case, slice(None))].T


def intervals(tree):
    if isinstance(tree, np.ndarray):
        return tree.reshape(-1, 2)
    return np.vstack(list(map(intervals, tree.values() if isinstance(tree, dict) else tree)))


@pytest.mark.parametrize("case", MODELS)
def test_estimates_errors_and_likelihoods(case):
    fit, expected = plain_fit(case), load(case)[1]
    estimates, errors = estimates_and_errors(case, fit)
    assert (fit.status, fit.nobs, fit.nparams) == ("converged", expected["nobs"], len(errors))
    assert_allclose((estimates - published(case, "params")) / errors, 0, atol=1e-4)
    assert_allclose(errors, published(case, "se"), rtol=1e-5)
    assert_allclose(fit.loglik, expected["loglik"], rtol=0, atol=1e-7)


@pytest.mark.parametrize("case", having("se_sandwich"))
def test_sandwich_errors(case):
    _, errors = estimates_and_errors(case, fit_case(case, cov="sandwich"))
    assert_allclose(errors, published(case, "se_sandwich"), rtol=1e-4)


@pytest.mark.parametrize(("by", "key"), [("firm", "se_cluster"), ("year", "se_cluster_year")])
def test_clustered_errors(by, key):
    case = "cluster_petersen"
    _, errors = estimates_and_errors(case, fit_case(case, cluster=load(case)[0][by]))
    assert_allclose(errors, published(case, key), rtol=1e-4)


@pytest.mark.parametrize("case", having("profile_ci95"))
def test_profile_intervals(case):
    expected = load(case)[1]
    ends = intervals(plain_fit(case).confint(method="profile"))[POSITIONS.get(case, slice(None))]
    if case == "gamma_groundbeef":
        ends[1] = 1 / ends[1, ::-1]
    ours = dict(zip(expected["params"], ends, strict=True))
    for name, theirs in expected["profile_ci95"].items():
        assert_allclose((ours[name] - theirs) / expected["se"][name], 0, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("case", having("lr_test"))
def test_likelihood_ratio_tests(case):
    fit, expected = plain_fit(case), load(case)[1]
    labels, theirs = dict(zip(expected["params"], fit.names, strict=True)), expected["lr_test"]
    null = fit.refit(fixed={labels[name]: value for name, value in theirs["fixed"].items()})
    test = ml.lr_test(null, fit)
    assert test.df == theirs["df"]
    assert_allclose(
        [null.loglik, test.statistic, test.pvalue],
        [theirs["loglik_null"], theirs["statistic"], theirs["pvalue"]],
        rtol=1e-4,
    )


def test_the_profile_of_a_return_level_is_that_of_the_model_written_in_it():
    def height(p):
        return p["scale"] / p["shape"] * jnp.expm1(-p["shape"] * np.log(-np.log(0.99)))

    def by_hand(p, x):
        t = 1 + p["shape"] * (x - p["level"] + height(p)) / p["scale"]
        return -jnp.log(p["scale"]) - (1 + 1 / p["shape"]) * jnp.log(t) - t ** (-1 / p["shape"])

    start = {"level": 4.7, "scale": ml.positive(0.2), "shape": -0.04}
    direct = ml.fit(by_hand, start, load("gev_portpirie")[0]["sealevel"])
    level = plain_fit("gev_portpirie").derive(
        lambda p: ml.GEV(**p).quantile(0.99), method="profile"
    )
    ends = direct.confint(method="profile")["level"]
    assert_allclose([level.estimate, level.se], [direct.params["level"], direct.se["level"]], 1e-5)
    assert_allclose(([level.lower, level.upper] - ends) / level.se, 0, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_several_starts_find_the_higher_heckman_maximum(seed):
    fit = fit_case("heckman_mroz_twomax", starts=10, seed=seed)
    heights = [maximum["loglik"] for maximum in fit.maxima]
    assert fit.loglik == heights[0] == pytest.approx(-1479.654, abs=1e-3)
    assert pytest.approx(load("heckman_mroz_twomax")[1]["loglik"]) in heights
    assert "of 10 starts agreed" in fit.summary()
