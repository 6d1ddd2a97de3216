"""Regressions against likelihoods written with SciPy, and the inference that they inherit."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import mlefit as ml

pd = pytest.importorskip("pandas")
pytest.importorskip("formulaic")

N = 200


@pytest.fixture
def frame(rng):
    x = rng.normal(size=N)
    return pd.DataFrame(
        {
            "x": x,
            "g": rng.choice(["a", "b"], N),
            "y": 1 + x + rng.normal(size=N),
            "time": np.exp(0.5 + 0.3 * x) * rng.weibull(2, N),
            "seen": rng.random(N) < 0.7,
            "share": rng.beta(5 * special.expit(x), 5 * special.expit(-x)).clip(1e-6, 1 - 1e-6),
            "n": (n := rng.integers(1, 12, N)),
            "k": rng.binomial(n, special.expit(x)),
            "count": rng.poisson(np.exp(1 + x / 2)),
        }
    )


def assert_maximises(fit, rows):
    """``rows(values)`` has the fit's value, no slope, and the curvature of its covariance."""
    values = np.concatenate([np.ravel(value) for value in fit.params.values()])
    assert fit.status == "converged"
    assert fit.loglik == pytest.approx(rows(values).sum(), rel=1e-10)
    for step in 1e-2 * np.linalg.cholesky(fit.cov).T:
        up, down = (rows(values + side * step).sum() - fit.loglik for side in (1, -1))
        assert abs(up - down) / 2e-2 < 1e-4
        assert (up + down) / 1e-4 == pytest.approx(-1, abs=1e-3)


def test_gamma_models_the_mean(frame):
    fit = ml.regress("time ~ x", frame, ml.Gamma(), shape="~ 0 + g")
    assert fit.names == ["beta[Intercept]", "beta[x]", "shape[g[a]]", "shape[g[b]]"]

    def rows(v):
        shape = np.exp(np.where(frame.g == "a", v[2], v[3]))
        return stats.gamma.logpdf(frame.time, shape, scale=np.exp(v[0] + v[1] * frame.x) / shape)

    assert_maximises(fit, rows)


def test_beta_models_the_mean(frame):
    fit = ml.regress("share ~ x", frame, ml.Beta(), link="probit")
    assert list(fit.params) == ["beta", "precision"]

    def rows(v):
        mean = special.ndtr(v[0] + v[1] * frame.x)
        return stats.beta.logpdf(frame.share, mean * v[2], (1 - mean) * v[2])

    assert_maximises(fit, rows)


def test_binomial_takes_trials_by_name_or_in_the_family(frame):
    fit = ml.regress("k ~ x", frame, ml.Binomial, trials="n", link="cloglog")
    assert_maximises(
        fit,
        lambda v: stats.binom.logpmf(frame.k, frame.n, -np.expm1(-np.exp(v[0] + v[1] * frame.x))),
    )
    same = ml.regress("k ~ x", frame, ml.Binomial(frame.n), link="cloglog")
    assert same.loglik == fit.loglik
    with pytest.raises(ml.InputError, match="trials belongs to the first data"):
        same.refit(data=frame[:50])


def test_intervals_and_truncation(frame):
    frame = frame[frame.y > -1].assign(low=lambda d: np.floor(d.y))
    fit = ml.regress("censored(low, low + 1) ~ x", frame, ml.Logistic(), truncated=(-1, np.inf))

    def rows(v):
        law = stats.logistic(v[0] + v[1] * frame.x, v[2])
        return np.log(law.cdf(frame.low + 1) - law.cdf(frame.low)) - law.logsf(-1)

    assert_maximises(fit, rows)


def test_a_family_of_ones_own(frame):
    class Rayleigh(ml.Family):
        domains = {"width": ml.positive}
        support = (0, np.inf)

        @staticmethod
        def log_density(x, width):
            return jnp.log(x / width**2) - (x / width) ** 2 / 2

    fit = ml.regress("time ~ x", frame, Rayleigh(), offset="x / 4")
    assert_maximises(
        fit, lambda v: stats.rayleigh.logpdf(frame.time, 0, np.exp(v[0] + (v[1] + 0.25) * frame.x))
    )


@pytest.mark.parametrize(("link", "law"), [("logit", stats.logistic), ("probit", stats.norm)])
def test_a_probability_never_rounds_to_one(frame, link, law):
    frame = frame.assign(shift=np.where(np.arange(N) == 0, 60.0, 0.0), hit=frame.y > 1)
    frame.loc[0, "hit"] = False
    fit = ml.regress("hit ~ x", frame, ml.Bernoulli(), link=link, offset="shift")
    sign = 2 * frame.hit - 1
    assert_maximises(fit, lambda v: law.logcdf(sign * (v[0] + v[1] * frame.x + frame["shift"])))


@pytest.mark.parametrize(("of_y", "of_x"), [(1e9, 1e-6), (1e-9, 1e6)])
def test_any_scale(frame, of_y, of_x):
    scaled = frame.assign(y=frame.y * of_y, time=frame.time * of_y, x=frame.x * of_x)
    design = np.column_stack([frame.g == "a", frame.g == "b", frame.x])
    normal = ml.regress("y ~ 0 + g + x", scaled, ml.Normal())
    expected = np.linalg.lstsq(design, frame.y)[0] * of_y / [1, 1, of_x]
    np.testing.assert_allclose(normal.params["beta"], expected, rtol=1e-6)
    lognormal = ml.regress("time ~ 0 + g + x", scaled, ml.LogNormal())
    expected = np.linalg.lstsq(design, np.log(scaled.time))[0] / [1, 1, of_x]
    np.testing.assert_allclose(lognormal.params["beta"], expected, rtol=1e-6)


def test_huge_counts(frame, rng):
    frame["count"] = rng.poisson(1e11 * np.exp(frame.x))
    fit = ml.regress("count ~ x", frame, ml.Poisson())
    assert (abs(fit.params["beta"] - [np.log(1e11), 1]) < 4 * fit.se["beta"]).all()


def test_failures_name_the_terms(frame):
    with pytest.raises(ml.FitError, match=r"beta\[g\[T\.b\]\]") as separated:
        ml.regress("I(seen | (g == 'b')) ~ g", frame, ml.Bernoulli())
    assert separated.value.fit.status == "unbounded"
    with pytest.raises(ml.FitError, match=r"beta\[I\(2 \* x\)\]") as collinear:
        ml.regress("y ~ x + I(2 * x)", frame, ml.Normal())
    assert collinear.value.fit.status == "unidentified"


def test_held_values_and_starts(frame):
    fit = ml.regress("y ~ x", frame, ml.Normal(sigma=2), start={"beta[x]": 7})
    assert (fit.params["sigma"], fit.nparams) == (2, 2)
    assert fit.history.params["beta"][0, 1] == 7


def test_comparisons_need_the_same_response(frame):
    null, full = (ml.regress(f, frame, ml.Poisson()) for f in ("count ~ 1", "count ~ x"))
    assert ml.lr_test(null, full).statistic == pytest.approx(2 * (full.loglik - null.loglik))
    assert full.refit(fixed={"beta[x]": 0}).loglik == pytest.approx(null.loglik)
    ml.compare({"family": ml.Poisson().fit(frame["count"]), "regression": full})
    with pytest.raises(ml.InputError, match="same data"):
        ml.compare({"count": full, "k": ml.regress("k ~ x", frame, ml.Poisson())})


def test_inference_is_inherited(frame):
    fit = ml.regress("count ~ x", frame, ml.Poisson())
    lower = fit.confint(method="profile")["beta"][1, 0]
    drop = fit.loglik - fit.refit(fixed={"beta[x]": lower}).loglik
    assert 2 * drop == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
    spread = fit.bootstrap(200).params["beta"].std(axis=0)
    np.testing.assert_allclose(spread, fit.refit(cov="sandwich").se["beta"], rtol=0.25)
    half = fit.refit(data=frame[:100])
    assert half.loglik == ml.regress("count ~ x", frame[:100], ml.Poisson()).loglik
    assert half.predict().estimate.shape == (100,)


def test_missing_values_are_named_or_dropped_everywhere(frame):
    frame = frame.assign(w=1.0, firm=[f"f{i % 20}" for i in range(N)], z=frame.time)
    frame.loc[1, "g"] = "only in a dropped row"
    for row, column in enumerate(["y", "x", "g", "w", "firm", "z"]):
        frame.loc[row, column] = None
    frame.loc[9, "share"] = None  # not used
    frame.loc[7, ["w", "x"]] = 0, np.inf  # absent, and so not counted

    def run(data, **options):
        options |= {"sigma": "~ g", "offset": "z", "freq_weights": "w", "cluster": "firm"}
        return ml.regress("y ~ x", data, ml.Normal(), **options)

    with pytest.raises(ml.InputError, match="Column 'g' is missing in row 2"):
        run(frame.assign(x=1.0, y=1.0))
    fit, clean = run(frame, missing="drop"), run(frame.drop(index=[*range(6), 7]))
    assert (fit.dropped, fit.nobs, fit.names) == (6, N - 7, clean.names)
    np.testing.assert_allclose(fit.cov, clean.cov, rtol=1e-6)
    assert "clustered by firm" in fit.summary()


def test_messages_count_rows_as_the_user_does(frame):
    frame.loc[0, "x"], frame.loc[5, "time"] = np.nan, -1.0
    with pytest.raises(ml.InputError, match=r"outside the support.* row 5"):
        ml.regress("time ~ x", frame, ml.Weibull(), missing="drop")
    with pytest.raises(ml.InputError, match=r"log\(time\) is not finite in row 5"):
        ml.regress("y ~ x + log(time)", frame, ml.Normal(), missing="drop")


def test_the_callers_arrays_lose_the_same_rows(frame):
    outside, frame.loc[0, "y"] = frame.x.to_numpy(), np.nan  # noqa: F841
    fit = ml.regress("y ~ outside", frame, ml.Normal(), missing="drop")
    assert fit.loglik == pytest.approx(ml.regress("y ~ x", frame[1:], ml.Normal()).loglik)


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ nothing", ml.Normal(), {}, "no column 'nothing'"),
        ("y ~ (x", ml.Normal(), {}, "cannot be evaluated"),
        ("y ~ f(x)", ml.Normal(), {}, "'f' is not defined"),
        ("~ x", ml.Normal(), {}, "no response"),
        ("y + x ~ g", ml.Normal(), {}, "more than one response"),
        ("count ~ x | g", ml.Poisson(), {}, "own formula"),
        ("g ~ x", ml.Bernoulli(), {}, "which level counts as 1"),
        ("k ~ x", ml.Bernoulli(), {}, "outside the support"),
        ("y ~ x", ml.Normal(), {"link": "lgo"}, "no link 'lgo'"),
        ("y ~ x", ml.Normal(), {"link": {"sigma": "log"}}, "link names sigma"),
        ("y ~ x", ml.Normal(), {"shape": "~ x"}, "shape cannot have a formula"),
        ("y ~ x", ml.Normal(sigma=1), {"sigma": "~ x"}, "sigma cannot have a formula"),
        ("y ~ x", ml.Normal(), {"sigma": "y ~ x"}, "no left side"),
        ("y ~ x", ml.Normal(), {"offset": np.zeros(3)}, "has 3 rows"),
        ("y ~ x", ml.Normal(), {"offset": "log(k)"}, "is infinite in rows"),
        ("y ~ x", ml.Normal(), {"trials": "n"}, "binomial"),
        ("y ~ x", ml.Normal(), {"missing": "keep"}, "missing='drop'"),
        ("y ~ x", ml.Normal(), {"event": "seen", "censored_at": (0, 9)}, "only one of"),
        ("y ~ x", ml.MultivariateNormal(), {}, "univariate"),
        ("y ~ offset(x)", ml.Normal(), {}, "beside the formula"),
        ("k ~ x", ml.Binomial, {}, "needs trials="),
        ("y ~ x", ml.Normal(), {"start": [0, 1]}, "start must be a dict"),
        ("y ~ x", "normal", {}, "ml.Normal"),
    ],
)
def test_refusals(frame, formula, family, options, message):
    with pytest.raises(ml.InputError, match=message):
        ml.regress(formula, frame, family, **options)
