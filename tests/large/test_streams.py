"""A stream gives the fit of the same rows in memory, or an error that says why it cannot."""

from itertools import pairwise

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.stats import norm

import mlefit as ml

LINE = {"a": 0.0, "b": 0.0, "sigma": ml.positive(1.0)}


def line(p, d):
    return norm.logpdf(d["y"], p["a"] + p["b"] * d["x"], p["sigma"])


def draw(n, seed=0):
    """Sorted by the response, so that no block is a random sample."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    frame = pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=n) * (1 + abs(x))})
    frame = frame.assign(count=rng.integers(0, 4, n), firm=rng.integers(40, size=n).astype(str))
    return frame.sort_values("y", ignore_index=True)


def blocks_of(frame, cuts):
    edges = [0, *cuts, len(frame)]
    return ml.stream(lambda: (frame[a:b] for a, b in pairwise(edges)))


def write(frame, folder, parts=3):
    for i, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
        frame.iloc[rows].to_parquet(folder / f"{i}.parquet", row_group_size=700)
    return ml.stream(folder)


def assert_same(fit, expected):
    ours, theirs = fit.to_frame(), expected.to_frame()
    assert (fit.status, fit.nobs, fit.dropped) == (expected.status, expected.nobs, expected.dropped)
    assert np.nanmax(abs(ours.estimate - theirs.estimate) / theirs.se) < 1e-6
    np.testing.assert_allclose(ours.se, theirs.se, rtol=1e-6)
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-10)


@pytest.fixture(scope="module")
def frame():
    return draw(3000)


def test_a_large_sorted_stream_gives_least_squares_in_four_passes():
    data, passes = draw(700_000)[["x", "y"]], []

    def blocks():
        passes.append(1)
        yield from (data[first : first + 90_001] for first in range(0, len(data), 90_001))

    fit = ml.fit(line, LINE, ml.stream(blocks))
    (b, a), (squares,), *_ = np.polyfit(data.x, data.y, 1, full=True)
    assert (
        fit.verify({"a": a, "b": b, "sigma": np.sqrt(squares / len(data))}).max_error_in_se < 1e-6
    )
    assert fit.nobs == len(data)
    assert len(passes) == 4


@settings(max_examples=8, derandomize=True, deadline=None)
@given(cuts=st.lists(st.integers(0, 3000), max_size=6).map(sorted))
def test_the_cuts_between_blocks_do_not_matter(frame, cuts):
    assert_same(ml.fit(line, LINE, blocks_of(frame, cuts)), ml.fit(line, LINE, frame))


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "sandwich"},
        {"cov": "opg", "freq_weights": "count"},
        {"cov": ml.newey_west(5)},
        {"cluster": "firm", "sampling_weights": "count"},
        {"cluster": "count"},
        {"prior": lambda p: norm.logpdf(p["b"], 0, 0.1)},
    ],
    ids=lambda options: " ".join(options),
)
def test_options_mean_the_same_on_parquet(frame, tmp_path, options):
    streamed = ml.fit(line, LINE, write(frame, tmp_path), **options)
    assert_same(streamed, ml.fit(line, LINE, frame, **options))


def test_profiles_and_tests(frame, tmp_path):
    fits = [ml.fit(line, LINE, data) for data in (write(frame, tmp_path), frame)]
    found, expected = (
        [
            *fit.confint(method="profile")["sigma"],
            ml.lr_test(fit.refit({"a": 1.0}), fit).statistic,
            fit.score_test({"a": 1.0}).statistic,
        ]
        for fit in fits
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    other = ml.fit(line, LINE, blocks_of(draw(3000, seed=1), [])).refit({"a": 1.0})
    with pytest.raises(ml.InputError, match="same data"):
        ml.lr_test(other, fits[0])
    with pytest.raises(ml.InputError, match="bootstrap: this needs data in memory"):
        fits[0].bootstrap(10)


def test_a_total_a_constraint_term_and_the_length_keep_their_meaning(frame):
    def loglik(p, d):
        squares = jnp.sum((d["y"] - p["a"] - p["b"] * d["x"]) ** 2) / p["sigma"] ** 2
        return -len(d["y"]) * jnp.log(p["sigma"]) - squares / 2, norm.logpdf(p["a"], 0, 0.05)

    assert_same(ml.fit(loglik, LINE, blocks_of(frame, [7, 1900])), ml.fit(loglik, LINE, frame))


def test_missing_values_and_types_that_differ_by_file(frame, tmp_path):
    whole = frame.assign(x=np.where(frame.index < 1000, frame.x.round(), frame.x))
    whole.loc[2500, "y"] = np.nan
    whole[:1000].astype({"x": "int8"}).to_parquet(tmp_path / "a.parquet")
    whole[1000:][["y", "x"]].to_parquet(tmp_path / "b.parquet")
    fit = ml.fit(line, LINE, ml.stream(tmp_path), missing="drop")
    assert_same(fit, ml.fit(line, LINE, whole, missing="drop"))
    with pytest.raises(ml.InputError, match=r"b\.parquet: Column 'y' is missing in row 1500\b"):
        ml.fit(line, LINE, ml.stream(tmp_path))
    with pytest.raises(ml.InputError, match="Column 'y' is missing in row 2500"):
        ml.fit(line, LINE, blocks_of(whole, [100, 2000]))


def test_folders_give_their_column(frame, tmp_path):
    whole = frame.assign(x=frame["count"] / 2)
    pq.write_to_dataset(pa.table(whole), tmp_path / "arrow", partition_cols=["x"])
    pl.from_pandas(whole).write_parquet(tmp_path / "polars", partition_by="x")
    for folder in tmp_path.iterdir():
        assert_same(ml.fit(line, LINE, ml.stream(str(folder))), ml.fit(line, LINE, whole))


def test_a_column_of_arrays_is_a_matrix(frame, tmp_path):
    both = frame[["x", "y"]].to_numpy()
    pl.DataFrame({"both": both}).write_parquet(tmp_path / "a.parquet", row_group_size=700)
    fit = ml.fit(
        lambda p, d: line(p, dict(zip("xy", d["both"].T, strict=True))), LINE, ml.stream(tmp_path)
    )
    assert_same(fit, ml.fit(line, LINE, frame))


def test_comparisons_notice_other_data(frame):
    counts = [
        ml.Poisson().fit(ml.stream(lambda x=x: [x])) for x in ([2, 4, 2, 4, 0], [3, 3, 3, 3, 0])
    ]
    pairs = [frame, frame.assign(y=frame.y.to_numpy()[::-1])]
    for first, second in (counts, [ml.fit(line, LINE, blocks_of(own, [5])) for own in pairs]):
        with pytest.raises(ml.InputError, match="same data"):
            ml.compare({"first": first, "second": second})


def test_order_and_labels_must_hold_where_they_matter(frame):
    rng = np.random.default_rng(0)
    with pytest.raises(ml.InputError, match="order changes"):
        ml.fit(line, LINE, ml.stream(lambda: [frame.sample(frac=1)]), cov=ml.newey_west(3))
    relabelled = ml.stream(lambda: [frame.assign(firm=rng.permutation(frame.firm.to_numpy()))])
    with pytest.raises(ml.InputError, match="has changed"):
        ml.fit(line, LINE, relabelled, cluster="firm")


def test_a_function_may_reuse_its_buffer_and_change_its_order(frame):
    rng, buffer = np.random.default_rng(), np.empty((2, 100))

    def blocks():
        for rows in rng.permutation(len(frame)).reshape(-1, 100):
            buffer[:] = frame.x[rows], frame.y[rows]
            yield {"x": buffer[0], "y": buffer[1]}

    assert_same(ml.fit(line, LINE, ml.stream(blocks)), ml.fit(line, LINE, frame))


def test_a_memmap_is_plain_data(frame, tmp_path):
    for name in "xy":
        np.save(tmp_path / name, np.tile(frame[name], 50).astype(np.float32))
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "xy"}
    loaded = {name: np.array(column, float) for name, column in mapped.items()}
    assert_same(ml.fit(line, LINE, mapped), ml.fit(line, LINE, loaded))


def test_families(frame, tmp_path):
    data = frame.assign(time=np.exp(frame.y / 3), failed=frame["count"] > 0)
    stream, columns = write(data, tmp_path), {"column": "time", "event": "failed"}
    assert_same(ml.Weibull().fit(stream, **columns), ml.Weibull().fit(data, **columns))
    assert ml.Uniform().fit(stream, column="x").params == {
        "low": data.x.min(),
        "high": data.x.max(),
    }
    first = np.flatnonzero(data.y[:1000] <= 0)[0]
    with pytest.raises(
        ml.InputError, match=rf"0\.parquet: .* outside the support .* rows {first},"
    ):
        ml.Weibull().fit(stream, column="y")


def test_an_infeasible_start_is_mended_or_its_rows_are_named(frame, tmp_path):
    def shifted(p, d):
        return norm.logpdf(jnp.log(d["x"] - p["c"]), 2.0, 0.15) - jnp.log(d["x"] - p["c"])

    assert_same(*(ml.fit(shifted, {"c": 0.0}, d) for d in (write(frame, tmp_path), frame)))
    spoiled = frame.assign(x=np.where(frame.index == 2003, np.inf, frame.x))
    with pytest.raises(ml.InputError, match=r"in row 3 of .*2\.parquet"):
        ml.fit(shifted, {"c": -8.0}, write(spoiled, tmp_path))


def test_an_index_out_of_range_names_its_file(frame, tmp_path):
    def by_level(p, d):
        return norm.logpdf(d["y"], p["mu"][d["count"]])

    spoiled = frame.assign(count=np.where(frame.index == 1005, 9, frame["count"]))
    with pytest.raises(ml.InputError, match=r"1\.parquet: The index 9 .*row 5\b"):
        ml.fit(by_level, {"mu": np.zeros(4)}, write(spoiled, tmp_path))


def test_only_the_columns_in_use_are_read(frame, tmp_path):
    file = tmp_path / "a.parquet"
    frame.to_parquet(file)
    start = pq.read_metadata(file).row_group(0).column(2).dictionary_page_offset
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(b"\xff" * 64)
    assert_same(ml.fit(line, LINE, ml.stream(file)), ml.fit(line, LINE, frame))
    with pytest.raises(ml.InputError, match=r"a\.parquet is damaged"):
        ml.fit(line, LINE, ml.stream(file), freq_weights="count")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f, d: f.write_bytes(f.read_bytes()[:-50]), r"1\.parquet is damaged"),
        (lambda f, d: d[["x"]].to_parquet(f), r"1\.parquet has no column 'y'"),
        (lambda f, d: d.astype(str).to_parquet(f), r"1\.parquet: Column 'x' holds text"),
    ],
)
def test_a_bad_file_is_named(frame, tmp_path, spoil, message):
    stream = write(frame, tmp_path)
    spoil(tmp_path / "1.parquet", frame)
    with pytest.raises(ml.InputError, match=message):
        ml.fit(line, LINE, stream)


def test_a_file_that_changes_is_named(frame, tmp_path):
    fit = ml.fit(line, LINE, write(frame, tmp_path))
    frame[2000:].assign(y=frame.y.to_numpy()[:1999:-1]).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ml.InputError, match=r"2\.parquet has changed"):
        fit.confint(method="profile")


def test_sources_that_cannot_be_read_again(frame, tmp_path):
    once, rng = iter([frame]), np.random.default_rng(0)

    def failing():
        yield frame
        raise ValueError("the server went away")

    for source, message in [
        (once, "only once"),
        (lambda: once, "is now empty"),
        (lambda: [frame.assign(y=rng.normal(size=len(frame)))], "has changed between two passes"),
        (failing, "the server went away"),
        (list, "is empty"),
        (lambda: [frame[:0]], "is empty"),
        (lambda: frame, "must yield"),
        (lambda: [frame, frame[["x"]]], "'y' is in the first block"),
        (lambda: [{"x": frame.x, "y": frame.y[:5]}], "one entry for each row"),
        (tmp_path / "absent", "no file or folder"),
        (tmp_path, "no Parquet files"),
    ]:
        with pytest.raises(ml.InputError, match=message):
            ml.fit(line, LINE, ml.stream(source))


@pytest.mark.parametrize(
    "change", [lambda x: x - x.mean(), jnp.cumsum, lambda x: jnp.roll(x, 1), jnp.sort]
)
def test_rows_that_depend_on_each_other_are_refused(frame, change):
    with pytest.raises(ml.InputError, match="rows are independent"):
        ml.fit(lambda p, d: line(p, d | {"x": change(d["x"])}), LINE, blocks_of(frame, [9]))


def test_what_needs_memory_says_so(frame):
    stream = blocks_of(frame, [9])
    for options, message in [
        ({"optimizer": optax.lbfgs()}, "line search"),
        ({"group": "firm"}, "needs data in memory"),
        ({"freq_weights": frame["count"]}, "name of a column"),
    ]:
        with pytest.raises(ml.InputError, match=message):
            ml.fit(line, LINE, stream, **options)
    with pytest.raises(ml.InputError, match="in memory"):
        ml.fit_many(line, LINE, stream, by="firm")


@pytest.mark.parametrize("streamed", [False, True])
def test_minibatches_end_within_tol_of_the_whole_data_maximum(frame, streamed):
    data = blocks_of(frame, [1000]) if streamed else frame
    optimizer = optax.adam(0.02) if streamed else optax.sgd(0.2)
    fit = ml.fit(line, LINE, data, optimizer=optimizer, batch_size=64)
    assert 1e-7 < fit.verify(ml.fit(line, LINE, frame).params).max_error_in_se < 1.5e-3
    assert len(fit.history.loglik) - 1 == -(-fit.steps // 47)


def test_minibatch_steps_are_the_optimizer_s_own_and_follow_the_seed(frame):
    def run(**options):
        options = {"optimizer": optax.sgd(0.05), "max_steps": 3, "on_failure": "return"} | options
        return ml.fit(line, LINE, frame, prior=lambda p: -50 * p["a"] ** 2, **options)

    assert run(batch_size=10**6).params == pytest.approx(run().params, rel=1e-12)
    noisy = run(batch_size=10)
    assert (noisy.status, noisy.steps) == ("max_steps", 3)
    assert "decaying learning rate" in noisy.message
    assert noisy.params == run(batch_size=10).params != run(batch_size=10, seed=1).params
    with pytest.raises(ml.InputError, match="needs an optimizer"):
        run(batch_size=10, optimizer=None)


def test_a_shard_that_changed_after_the_fit_is_noticed(rng):
    x = rng.normal(size=200_000)
    fit = ml.fit(lambda p, x: -((x - p["mu"]) ** 2) / 2, {"mu": 0.0}, ml.sharded(x))
    x += 1
    with pytest.raises(ml.InputError, match="changed"):
        fit.confint(method="profile")
