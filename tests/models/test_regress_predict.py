"""Predictions against the delta method written out in NumPy."""

import numpy as np
import pytest
from scipy import special, stats

import mlefit as ml

pd = pytest.importorskip("pandas")
pytest.importorskip("formulaic")

N, Z = 200, stats.norm.ppf(0.975)
NEW = pd.DataFrame({"g": ["b", "b", "b"], "x": [-1.0, 0.5, 6.0], "n": [1, 5, 10]}, index=[7, 7, 2])
DESIGN = np.column_stack([np.ones(3), NEW.x, np.ones(3)])


@pytest.fixture
def frame(rng):
    x, n = rng.normal(size=N), rng.integers(1, 9, N)
    columns = {"x": x, "g": rng.choice(["a", "b"], N), "n": n}
    columns["k"], columns["count"] = rng.binomial(n, special.ndtr(x)), rng.poisson(n * np.exp(x))
    return pd.DataFrame(columns | {"time": np.exp(x / 2) * rng.weibull(2, N)})


def errors(slopes, cov):
    return np.sqrt(np.einsum("ij,jk,ik->i", slopes, cov, slopes))


def assert_fields(prediction, estimate, se, lower, upper):
    found = [prediction.estimate, prediction.se, prediction.lower, prediction.upper]
    np.testing.assert_allclose(found, [estimate, se, lower, upper], rtol=1e-8)


def test_probabilities_and_means_use_the_link(frame):
    fit = ml.regress("k ~ x + g", frame, ml.Binomial, trials="n", link="probit")
    eta, se = DESIGN @ fit.params["beta"], errors(DESIGN, fit.cov)
    assert_fields(fit.predict(NEW, "link"), eta, se, eta - Z * se, eta + Z * se)
    p = np.array([special.ndtr(eta + k * Z * se) for k in (0, 0, -1, 1)])
    p[1] = stats.norm.pdf(eta) * se
    assert_fields(fit.predict(NEW.drop(columns="n"), "p"), *p)
    assert_fields(fit.predict(NEW), *(p * NEW.n.to_numpy()))
    assert_fields(fit.predict(NEW.drop(columns="n"), trials=2), *(2 * p))


def test_quantiles_carry_every_parameters_error(frame):
    fit = ml.regress("time ~ x + g", frame, ml.Weibull())
    shape, both = fit.params["shape"], fit.predict(NEW, "quantile", q=[0.1, 0.9])
    for column, q in enumerate([0.1, 0.9]):
        bend = np.log(-np.log1p(-q))
        value = np.exp(DESIGN @ fit.params["beta"] + bend / shape)
        se = errors(np.column_stack([DESIGN, np.full(3, -bend / shape**2)]), fit.cov)
        np.testing.assert_allclose(both.estimate[:, column], value)
        np.testing.assert_allclose(both.se[:, column], value * se)
        np.testing.assert_allclose(both.lower[:, column], value * np.exp(-Z * se))
    constant, se = fit.predict(NEW, "shape"), fit.se["shape"]
    np.testing.assert_allclose(constant.upper, shape * np.exp(Z * se / shape))


def test_a_mean_of_two_formulas(frame, rng):
    frame["count"] *= rng.random(N) < 0.6
    fit = ml.regress("count ~ x + g", frame, ml.ZeroInflated(ml.Poisson()), zero="~ x")
    mean = fit.predict(NEW)
    expected = fit.derive(
        lambda p: np.exp(DESIGN @ p["beta"]) * special.expit(-DESIGN[:, :2] @ p["zero"])
    )
    np.testing.assert_allclose([mean.estimate, mean.se], [expected.estimate, expected.se], 1e-6)
    assert (mean.lower > 0).all()


def test_offsets_follow_the_new_rows(frame):
    named = ml.regress("count ~ x + g", frame, ml.Poisson(), offset="np.log(n)")
    rates = np.exp(DESIGN @ named.params["beta"])
    np.testing.assert_allclose(named.predict(NEW).estimate, rates * NEW.n)
    np.testing.assert_allclose(named.predict(NEW, offset=0).estimate, rates)
    median = named.predict(NEW, "quantile", q=0.5)
    np.testing.assert_array_equal(median.estimate, stats.poisson.median(rates * NEW.n))
    assert np.isnan(median.se).all()

    array = ml.regress("count ~ x + g", frame, ml.Poisson(), offset=np.log(frame.n))
    np.testing.assert_allclose(array.predict().estimate, named.predict(frame).estimate)
    with pytest.raises(ml.InputError, match="Give offset="):
        array.predict(NEW)


def test_an_interval_stays_in_range_where_the_link_does_not(frame):
    fit = ml.regress("time ~ x", frame, ml.Gamma(), link="inverse")
    (intercept, slope), se = fit.params["beta"], fit.se["beta"][0]
    near_the_pole = fit.predict({"x": [(se / 100 - intercept) / slope]})
    assert 0 < near_the_pole.lower[0] < near_the_pole.estimate[0] < 1e100 < near_the_pole.upper[0]


def test_a_parameter_on_its_bound_counts_as_held(frame):
    fit = ml.regress("n ~ x + g", frame.assign(n=frame.n % 2 + 3), ml.NegativeBinomial())
    assert fit.status == "boundary"
    assert np.isfinite(fit.predict(NEW).upper).all()
    assert np.isnan(fit.predict(NEW, "size").se).all()


def test_many_rows_keep_the_training_coding(frame):
    fit = ml.regress("count ~ center(x) + g", frame, ml.Poisson())
    few, rows = fit.predict(), np.tile(np.flatnonzero(frame.x > 0), 300)
    many = fit.predict(frame.iloc[rows])
    np.testing.assert_allclose([many.estimate, many.se], [few.estimate[rows], few.se[rows]])


def test_bad_rows(frame):
    fit = ml.regress("count ~ x + C(g)", frame, ml.Poisson())
    with pytest.raises(ml.InputError, match=r"C\(g\) has the unseen level 'z' in row 1"):
        fit.predict(NEW.assign(g=["a", "z", "b"]))
    with pytest.raises(ml.InputError, match="no column 'x'"):
        fit.predict(NEW.drop(columns="x"))
    gapped = NEW.assign(x=[0, np.nan, 1])
    with pytest.raises(ml.InputError, match="Column 'x' is missing in row 1"):
        fit.predict(gapped)
    lenient = fit.refit(missing="drop").predict(gapped)
    assert np.isnan(lenient.estimate).tolist() == [False, True, False]
