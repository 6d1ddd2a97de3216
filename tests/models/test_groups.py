import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import special

import mlefit as ml

BETA = {"beta": np.zeros(2)}


def conditional_logit(p, d):
    utility = p["beta"][0] * d["price"] + p["beta"][1] * d["quality"]
    return d["chosen"] * jax.nn.log_softmax(utility)


@pytest.fixture(scope="module")
def choices():
    """Choice sets of 2 to 9 options with text labels, five a person, in shuffled rows."""
    rng = np.random.default_rng(1)
    sets = np.repeat(np.arange(300), rng.integers(2, 10, 300))
    frame = pd.DataFrame(rng.normal(size=(len(sets), 2)), columns=["price", "quality"])
    utility = frame @ [-0.8, 0.9] + rng.gumbel(size=len(sets))
    frame["chosen"] = utility == utility.groupby(sets).transform("max")
    frame["set"], frame["person"] = [f"set {i}" for i in sets], sets // 5
    return frame.sample(frac=1, random_state=0)


def by_hand(frame, beta):
    """Each set's log-likelihood, score and information."""
    for _, rows in frame.groupby("set"):
        x, chosen = rows[["price", "quality"]].to_numpy(), rows["chosen"].to_numpy()
        shares = special.softmax(x @ beta)
        centred = x - shares @ x
        yield np.log(shares[chosen][0]), centred[chosen][0], (centred.T * shares) @ centred


def test_a_conditional_logit_with_uneven_sets_and_clusters(choices):
    fit = ml.fit(conditional_logit, BETA, choices, group="set", cluster="person")
    logliks, scores, informations = map(
        np.array, zip(*by_hand(choices, fit.params["beta"]), strict=True)
    )
    bread = np.linalg.inv(informations.sum(axis=0))
    people = choices.groupby("set")["person"].first().to_numpy()
    totals = pd.DataFrame(scores).groupby(people).sum().to_numpy()

    assert (fit.nobs, fit.derivatives) == (300, "autodiff")
    assert fit.loglik == pytest.approx(logliks.sum(), rel=1e-12)
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    np.testing.assert_allclose(fit.cov, bread @ totals.T @ totals @ bread * 60 / 59, rtol=1e-6)


def test_the_weight_of_a_group_repeats_it(choices):
    twice = choices["person"] < 20
    copies = choices[twice].assign(set=lambda frame: frame["set"] + " again")
    weighted = ml.fit(conditional_logit, BETA, choices, group="set", freq_weights=1 + twice)
    repeated = ml.fit(conditional_logit, BETA, pd.concat([choices, copies]), group="set")
    np.testing.assert_allclose(weighted.to_frame(), repeated.to_frame(), rtol=1e-6)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_the_bootstrap_resamples_groups(choices):
    fit = ml.fit(conditional_logit, BETA, choices, group="set", cov="sandwich")
    spread = fit.bootstrap(400).params["beta"].std(axis=0)
    np.testing.assert_allclose(spread, fit.se["beta"], rtol=0.15)


def test_clusters_must_nest_groups(choices):
    with pytest.raises(ml.InputError, match="clusters must nest groups"):
        ml.fit(conditional_logit, BETA, choices, group="set", cluster=np.arange(len(choices)) % 7)


def test_many_lengths_compile_a_few_times(rng, compilations):
    labels = np.repeat(np.arange(60), np.arange(1, 61))
    x = rng.normal(3, 1, len(labels))
    fit = ml.fit(lambda p, x: -jnp.sum((x - p["mu"]) ** 2) / 2 + x[0], {"mu": 0.0}, x, group=labels)
    assert fit.params["mu"] == pytest.approx(x.mean())
    assert fit.loglik == pytest.approx(
        -x.var() * len(x) / 2 + x[np.diff(labels, prepend=-1) > 0].sum()
    )
    assert len(compilations) <= 4


def lagged(p, x):
    return norm.logpdf(x[1:], p["rho"] * x[:-1])


def lagged_with_mask(p, x, mask):
    return jnp.where(mask[1:], lagged(p, x), 0.0)


@pytest.mark.parametrize("loglik", [lagged, lagged_with_mask])
def test_a_lag_stays_within_its_group_and_in_row_order(rng, loglik):
    labels = rng.permutation(np.repeat(np.arange(30), np.tile([6, 7, 11], 10)))
    x = rng.normal(size=len(labels))
    before = pd.Series(x).groupby(labels).shift()
    fit = ml.fit(loglik, {"rho": 0.0}, x, group=labels)
    assert fit.params["rho"] == pytest.approx((before * x).sum() / (before**2).sum())
    with pytest.raises(ml.InputError, match="would change this model"):
        ml.fit(loglik, {"rho": 0.0}, x, group=labels, missing="drop")


def test_the_mean_and_length_of_a_group_keep_their_meaning(rng):
    def loglik(p, x):
        return norm.logpdf(x.mean(), p["mu"], 1 / np.sqrt(len(x)))

    labels = np.repeat(np.arange(20), np.tile([3, 5], 10))
    x = rng.normal(size=len(labels))
    fit = ml.fit(loglik, {"mu": 0.0}, x, group=labels)
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((x.mean(), len(x) ** -0.5))


def test_missing_rows_are_named_or_dropped(rng):
    def loglik(p, x):
        return norm.logpdf(x, p["mu"])

    x, labels = rng.normal(size=12), np.arange(12) // 4
    x[5] = np.nan
    with pytest.raises(ml.InputError, match="row 5"):
        ml.fit(loglik, {"mu": 0.0}, x, group=labels)
    fit = ml.fit(loglik, {"mu": 0.0}, x, group=labels, missing="drop")
    assert (fit.params["mu"], fit.dropped, fit.nobs) == (pytest.approx(np.nanmean(x)), 1, 3)


def rows(p, y):
    return norm.logpdf(y, p["mu"], p["sigma"])


BY_LENGTH = {
    "plain": rows,
    "in the order given": lambda p, y: norm.logpdf(y, *list(p.values())[::-1]),
    "single rows skipped": lambda p, y: 0.0 if len(y) < 2 else rows(p, y),
    "single rows by shape": lambda p, y: rows(p, y + 3 * (y.shape[0] == 1)),
    "a prefix of a table": lambda p, y: rows(p, y).sum() + jnp.arange(4.0)[: y.shape[0]].sum(),
    "all pairs": lambda p, y: sum(
        rows(p, y[i] + y[j]) for i in range(len(y)) for j in range(i + 1)
    ),
    "a vector as long as the padding": lambda p, y, mask: jnp.stack(
        [(mask * rows(p, y + k)).sum() for k in range(4)]
    ),
}


@pytest.mark.parametrize("name", BY_LENGTH)
def test_padding_changes_nothing(rng, name):
    loglik, sizes = BY_LENGTH[name], np.tile([1, 4], 10)
    y = rng.normal(10, 2, sizes.sum())
    fit = ml.fit(
        loglik, {"sigma": ml.positive(1.0), "mu": 1.0}, y, group=np.repeat(range(20), sizes)
    )
    masks = (lambda own: [np.ones(len(own), bool)]) if "vector" in name else (lambda own: [])
    with jax.enable_x64(True):
        each = [
            np.sum(loglik(fit.params, own, *masks(own))) for own in np.split(y, sizes.cumsum()[:-1])
        ]
    assert fit.loglik == pytest.approx(sum(map(float, each)), rel=1e-12)
