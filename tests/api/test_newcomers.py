"""What a first-time user writes either works, or gets a message that names the remedy."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm

import mlefit as ml

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "b", "y"])
FRAME["region"] = ["north", "south"] * 25


def line(p, d):
    return norm.logpdf(d["y"], d[["b", "a"]] @ p["beta"])


@pytest.fixture(scope="module")
def fit():
    return ml.fit(line, {"beta": pd.Series(0.0, ["b", "a"])}, FRAME)


def test_a_list_of_columns_is_a_matrix_and_a_series_names_its_entries(fit):
    assert fit.names == ["beta[b]", "beta[a]"]
    exact = np.linalg.lstsq(FRAME[["b", "a"]], FRAME.y)[0]
    np.testing.assert_allclose(fit.params["beta"], exact)
    data = {"X": ml.design("~ 0 + b + a", FRAME), "y": FRAME.y}
    other = ml.fit(lambda p, d: norm.logpdf(d["y"], d["X"] @ p["beta"]), {"beta": [0, 0]}, data)
    np.testing.assert_allclose(other.params["beta"], exact)


@pytest.mark.parametrize("method", ["delta", "profile"])
def test_named_quantities_make_a_table(fit, method):
    found = fit.derive(lambda p: {"sum": p["beta"].sum(), "twice": 2 * p["beta"]}, 0.9, method)
    assert found.se["sum"] == pytest.approx(np.sqrt(fit.cov.sum()))
    frame = found.to_frame()
    assert list(frame.index) == ["sum", "twice[0]", "twice[1]"]
    np.testing.assert_allclose(frame[["lower", "upper"]][1:], 2 * fit.confint(0.9)["beta"], 1e-5)
    assert str(found).startswith(f"90% {method} intervals")
    assert "twice[1]" in str(found)


def test_a_mean_is_pointed_out(fit):
    averaged = ml.fit(lambda p, d: line(p, d).mean(), {"beta": [0, 0]}, FRAME)
    np.testing.assert_allclose(averaged.se["beta"], np.sqrt(50) * fit.se["beta"])
    assert "returns a mean" in str(averaged).replace("\n", " ")
    assert "mean" not in str(fit)


def test_a_missing_log_is_suspected():
    with pytest.raises(ml.FitError, match="is it a log"):
        ml.fit(lambda p, y: 1 + y * p["a"], {"a": 0.0}, [1.0, 2.0, 3.0])
    with pytest.raises(ml.FitError, match="add the log"):
        ml.fit(lambda p, y: norm.pdf(y, 0, p["s"]), {"s": ml.positive(1.0)}, [0.0, 1.0, 2.0])


def test_a_window_that_truncates_no_count_is_refused():
    with pytest.raises(ml.InputError, match=r"truncated=\(1, np.inf\)"):
        ml.Poisson().fit([1, 2, 1, 3], truncated=(0, np.inf))


def test_an_idle_window_is_judged_on_all_the_rows():
    counts = np.r_[np.ones(300_000), 0]
    fit = ml.Poisson().fit(counts, truncated=(0, np.inf))
    assert fit.params["rate"] == pytest.approx(counts.mean())
    with pytest.raises(ml.InputError, match="leaves nothing out"):
        ml.Poisson().fit(counts[:-1], truncated=(0, np.inf))


@pytest.mark.parametrize(
    ("loglik", "remedy"),
    [
        (lambda p, d: d @ p["beta"], r"data\[\['a', 'b'\]\]"),
        (lambda p, d: d.a * p["beta"][0], r"data\['name'\]"),
        (lambda p, d: p["beta"][d["a"]], r"astype\(int\)"),
        (lambda p, d: p["beta"][d["region"]], "ml.design"),
        (lambda p, d: jnp.sum(p["beta"]) if d["y"] == 0 else 0.0, "jnp.where"),
    ],
)
def test_slips_with_a_frame(loglik, remedy):
    with pytest.raises(ml.InputError, match=remedy):
        ml.fit(loglik, {"beta": [0, 0]}, FRAME)
