"""Many data sets in one call, each with the result of its single fit."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import mlefit as ml

NORMAL = {"mu": 0.0, "sigma": ml.positive(1.0)}


def normal(p, x):
    return ml.Normal(**p).logpdf(x)


def normal_column(p, d):
    return normal(p, d["x"])


def assert_normal_fits(fits, samples):
    n, mu, sigma = (np.array(list(map(f, samples))) for f in (len, np.mean, np.std))
    se = sigma / np.sqrt(n)
    assert (fits.status == "converged").all()
    assert_allclose(
        ([fits.params["mu"], fits.params["sigma"]] - np.array([mu, sigma])) / se, 0, atol=1e-4
    )
    assert_allclose([fits.se["mu"], fits.se["sigma"]], [se, se / np.sqrt(2)], rtol=1e-5)
    assert_allclose(fits.loglik, -n * np.log(2 * np.pi * np.e * sigma**2) / 2, atol=1e-7)


def assert_same_fit(fits, i, single):
    assert fits.status[i] == single.status
    row = fits.to_frame().iloc[i]
    table = single.to_frame()
    gaps = (row[single.names] - table["estimate"]).astype(float)
    assert_allclose(gaps / table["se"].fillna(1), 0, atol=1e-4)
    errors = row[[f"se({name})" for name in single.names]].astype(float)
    assert_allclose(errors, table["se"], rtol=1e-4)
    assert_allclose(row["loglik"], single.loglik, atol=1e-7)


@pytest.fixture
def stacked(rng):
    return rng.normal(3, 2, (40, 20))


@pytest.fixture
def frame(rng):
    labels = rng.permutation(np.arange(100).repeat(np.arange(29, 129)))
    columns = {"unit": [f"u{i:02}" for i in labels], "a": labels // 4, "b": labels % 4}
    return pd.DataFrame({"x": rng.normal(labels, 2), **columns})


def test_stacked_arrays_lists_and_dicts(stacked):
    for loglik, datasets in [
        (normal, stacked),
        (normal, list(stacked)),
        (normal, stacked.tolist()),
        (normal_column, {"x": stacked}),
        (normal_column, [pd.DataFrame({"x": x, "note": "unread"}) for x in stacked]),
    ]:
        fits = ml.fit_many(loglik, NORMAL, datasets)
        assert fits.keys == list(range(40))
        assert_normal_fits(fits, stacked)


def test_data_sets_of_very_different_scales(stacked):
    samples = stacked * np.logspace(-6, 6, 40)[:, None]
    assert_normal_fits(ml.fit_many(normal, NORMAL, samples), samples)
    assert_normal_fits(ml.Normal().fit_many(samples), samples)


def test_a_hundred_lengths_compile_a_few_times(frame, compilations):
    samples = [x.to_numpy() for _, x in frame.groupby("unit")["x"]]
    assert_normal_fits(ml.fit_many(normal, NORMAL, samples), samples)
    assert len(compilations) < 10


@pytest.mark.parametrize("by", ["unit", ["a", "b"]], ids=str)
def test_a_frame_by_its_labels(frame, by):
    keys, samples = zip(*frame.groupby(by)["x"], strict=True)
    for fits in [
        ml.fit_many(normal_column, NORMAL, frame, by=by),
        ml.fit_many(normal_column, NORMAL, pl.DataFrame(frame.to_dict("list")), by=by),
        ml.Normal().fit_many(frame, by=by, column="x"),
    ]:
        assert fits.keys == list(fits.to_frame().index) == list(keys)
        assert_normal_fits(fits, [x.to_numpy() for x in samples])
        assert_same_fit(fits, 3, fits[keys[3]])


def test_functions_of_all_the_rows_keep_their_meaning(rng):
    def loglik(p, x):
        return jax.nn.log_softmax(p["b"] * x)[0] - len(x) * (p["b"] - x.mean()) ** 2

    samples = [rng.normal(size=n) for n in (5, 7, 5)]
    fits = ml.fit_many(loglik, {"b": 0.0}, samples)
    for i, x in enumerate(samples):
        assert_same_fit(fits, i, ml.fit(loglik, {"b": 0.0}, x))


def test_failures_keep_their_rows(stacked):
    samples = list(stacked)
    samples[1], samples[2], samples[3] = np.ones(20), np.full(20, np.nan), np.array([])
    fits = ml.fit_many(normal, NORMAL, samples)
    assert list(fits.status[:5]) == ["converged", "unbounded", "invalid", "invalid", "converged"]
    assert list(fits.failures) == [1, 2, 3]
    assert np.isnan([fits.params["mu"][1:4], fits.se["mu"][1:4], fits.loglik[1:4]]).all()
    assert_allclose(fits.params["mu"][4:], stacked[4:].mean(axis=1), rtol=1e-6)
    assert fits[1].status == "unbounded"
    assert "37 converged" in repr(fits)


def test_bounds_are_reached_as_in_single_fits(stacked):
    params, samples = NORMAL | {"mu": ml.interval(1.0, 0, np.inf)}, stacked - 2.5
    fits = ml.fit_many(normal, params, samples)
    assert_array_equal(fits.status, np.where(samples.mean(axis=1) < 0, "boundary", "converged"))
    for i in range(12):
        assert_same_fit(fits, i, ml.fit(normal, params, samples[i]))


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "sandwich"},
        {"freq_weights": "w"},
        {"cluster": "w"},
        {"missing": "drop"},
        {"prior": lambda p: -(p["mu"] ** 2)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_options_of_a_single_fit(stacked, options):
    datasets = [{"x": x, "w": np.arange(20) % 4} for x in stacked[:4]]
    if "missing" in options:
        datasets[1]["x"][0] = np.nan
    fits = ml.fit_many(normal_column, NORMAL, datasets, **options)
    for i, data in enumerate(datasets):
        assert_same_fit(fits, i, ml.fit(normal_column, NORMAL, data, **options))


def test_censored_samples_of_a_family(rng):
    times, failed = rng.exponential(size=(40, 20)), rng.random((40, 20)) < 0.7
    times[5, 0] = -1
    fits = ml.Exponential().fit_many(times, event=failed)
    exact = np.where(np.arange(40) == 5, np.nan, failed.sum(axis=1) / times.sum(axis=1))
    assert_allclose(fits.params["rate"], exact, rtol=1e-6)
    assert list(fits.failures) == [5]


def test_families_that_end_on_their_data(stacked):
    fits = ml.Uniform().fit_many(stacked[:4])
    assert_array_equal(fits.params["low"], stacked[:4].min(axis=1))
    assert (fits.status == "boundary").all()


def test_a_category_that_only_one_of_many_data_sets_has():
    fits = ml.Categorical().fit_many([[0, 1, 1, 0]] * 63 + [[0, 1, 2, 2]] + [[0, 1, 1, 0]])
    assert_allclose(fits.params["p"][62:64], [[0.5, 0.5, 0], [0.25, 0.25, 0.5]], atol=1e-6)
    assert_allclose(fits[0].params["p"], [0.5, 0.5, 0], atol=1e-6)


def test_keys_are_looked_up_and_slices_are_not_fits(frame, stacked):
    with pytest.raises((TypeError, KeyError, ml.InputError)):
        ml.fit_many(normal, NORMAL, stacked)[0:1]
    fits = ml.fit_many(normal_column, NORMAL, frame, by="unit")
    assert "u00" in fits
    assert "v00" not in fits


def test_mistakes_in_the_call_raise(frame, stacked):
    for call, words in [
        (lambda: ml.fit_many(normal, NORMAL, []), "empty"),
        (lambda: ml.fit_many(normal, NORMAL, stacked[0]), "list of data sets"),
        (lambda: ml.fit_many(normal_column, NORMAL, frame), "by="),
        (lambda: ml.fit_many(normal_column, NORMAL, frame, by="units"), "units"),
        (lambda: ml.fit_many(normal, {"mu": 0.0}, stacked), "sigma"),
    ]:
        with pytest.raises(ml.InputError, match=words):
            call()


def test_progress_is_shown_on_request(stacked, capsys):
    ml.fit_many(normal, NORMAL, stacked, progress=False)
    assert not capsys.readouterr().err
    ml.fit_many(normal, NORMAL, stacked, progress=True)
    assert "/40" in capsys.readouterr().err


def learning(p, d, mask):
    def trial(values, row):
        choice, reward = row
        chance = jax.nn.log_softmax(p["beta"] * values)[choice]
        return values.at[choice].add(p["alpha"] * (reward - values[choice])), chance

    return jnp.where(mask, jax.lax.scan(trial, jnp.zeros(2), (d["choice"], d["reward"]))[1], 0)


def subject(rng, trials):
    alpha, beta, values, rows = rng.uniform(0.2, 0.6), rng.uniform(2, 5), np.zeros(2), []
    for t in range(trials):
        choice = int(rng.random() < expit(beta * (values[1] - values[0])))
        reward = float(rng.random() < (0.8 if choice == t // 25 % 2 else 0.2))
        values[choice] += alpha * (reward - values[choice])
        rows.append((choice, reward))
    return pd.DataFrame(rows, columns=["choice", "reward"])


def test_two_hundred_subjects_of_a_learning_model(rng, compilations):
    subjects = [subject(rng, trials) for trials in rng.integers(80, 200, 200)]
    params = {"alpha": ml.interval(0.5, 0, 1), "beta": ml.positive(1.0)}
    fits = ml.fit_many(learning, params, subjects, starts=5)
    assert len(compilations) < 15
    assert fits.converged.sum() >= 195
    for i in [0, np.nanargmax(fits.se["beta"]), *np.flatnonzero(np.isnan(fits.se["beta"]))]:
        single = ml.fit(learning, params, subjects[i], starts=5, on_failure="return")
        assert fits.status[i] == single.status
        if single.converged:
            assert_same_fit(fits, i, single)
