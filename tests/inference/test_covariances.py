"""Every covariance and kind of weight, against NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose

import mlefit as ml


@pytest.fixture(params=["logit", "long_logit"])
def model(request):
    return request.getfixturevalue(request.param)


def assert_same_covariance(ours, theirs):
    se = np.sqrt(theirs.diagonal())
    assert_allclose((ours - theirs) / np.outer(se, se), 0, atol=1e-6)


def sandwich(model, b, filling, weights=1):
    bread = inv(model.information(b, weights))
    return bread @ filling @ bread


def clustered(scores, labels):
    totals = np.array([scores[labels == label].sum(axis=0) for label in np.unique(labels)])
    return totals.T @ totals * len(totals) / (len(totals) - 1)


def test_information_outer_product_and_sandwich(model):
    scores = model.scores(b := model.newton())
    for cov, words, expected in [
        ("hessian", "observed information", inv(model.information(b))),
        ("opg", "outer product", inv(scores.T @ scores)),
        ("sandwich", "sandwich", sandwich(model, b, scores.T @ scores)),
    ]:
        fit = model.fit(cov=cov)
        assert_same_covariance(fit.cov, expected)
        assert words in fit.summary()


@pytest.mark.parametrize("lags", [0, 1, 7, None])
def test_newey_west(model, lags):
    model = model.take(np.argsort(model.X[:, 1]))
    fit, scores = model.fit(cov=ml.newey_west(lags)), model.scores(b := model.newton())
    lags = int(4 * (len(scores) / 100) ** (2 / 9)) if lags is None else lags
    filling = scores.T @ scores
    for k in range(1, lags + 1):
        product = (1 - k / (lags + 1)) * scores[k:].T @ scores[:-k]
        filling += product + product.T
    assert_same_covariance(fit.cov, sandwich(model, b, filling))
    assert f"Newey-West ({lags} lag" in fit.summary()


def test_clusters_whose_rows_are_scattered(model, rng):
    labels = rng.choice([f"firm {i}" for i in range(20)], len(model.y))
    fit, b = model.fit(cluster=labels), model.newton()
    assert_same_covariance(fit.cov, sandwich(model, b, clustered(model.scores(b), labels)))
    assert "20 clusters" in fit.summary()


@pytest.mark.parametrize("factor", [1, 1000, 1e-6])
def test_sampling_weights_of_any_size(model, rng, factor):
    weights, labels = rng.exponential(size=len(model.y)), rng.integers(20, size=len(model.y))
    b = model.newton(weights=weights)
    scores = model.scores(b) * weights[:, None]
    for cluster, filling in (None, scores.T @ scores), (labels, clustered(scores, labels)):
        fit = model.fit(sampling_weights=weights * factor, cluster=cluster)
        assert_allclose((fit.params["b"] - b) / fit.se["b"], 0, atol=1e-5)
        assert_same_covariance(fit.cov, sandwich(model, b, filling, weights))
        assert fit.aic is fit.aicc is fit.bic is None


@pytest.mark.parametrize("cov", ["hessian", "opg", "sandwich", "cluster"])
def test_counts_equal_repeated_rows(model, rng, cov):
    labels = rng.integers(20, size=len(model.y))
    counts = rng.multinomial(len(labels), (labels > 0) / (labels > 0).sum())  # one cluster is empty
    rows = np.arange(len(labels)).repeat(counts)

    def options(rows):
        return {"cluster": labels[rows]} if cov == "cluster" else {"cov": cov}

    weighted = model.fit(freq_weights=counts, **options(slice(None)))
    repeated = model.take(rows).fit(**options(rows))
    assert_same_covariance(weighted.cov, repeated.cov)
    for name in "loglik", "nobs", "aic", "aicc", "bic":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-11)


def test_counts_equal_repeated_rows_in_profiles_and_tests(logit, rng):
    counts = rng.integers(4, size=200)
    weighted, repeated = (
        logit.fit(freq_weights=counts),
        logit.take(np.arange(200).repeat(counts)).fit(),
    )

    def results(fit):
        tests = ml.lr_test(fit.refit({"b[2]": 0}), fit), fit.score_test({"b[2]": 0})
        return [*fit.confint(method="profile")["b"].ravel(), fit.bic, *(t.statistic for t in tests)]

    assert_allclose(results(weighted), results(repeated), rtol=1e-5)
    assert ml.lr_test(weighted.refit({"b[2]": 0}), repeated).df == 1


def test_weights_of_one_change_nothing(logit):
    ones = np.ones(200)
    assert logit.fit(freq_weights=ones).summary() == logit.fit().summary()
    assert_same_covariance(logit.fit(sampling_weights=ones).cov, logit.fit(cov="sandwich").cov)


def test_dropped_rows_take_their_labels_with_them(logit, rng):
    labels, kept = rng.integers(20, size=200), np.arange(200) % 9 > 0
    fit = logit._replace(y=np.where(kept, logit.y, np.nan)).fit(cluster=labels, missing="drop")
    b = (rest := logit.take(kept)).newton()
    assert_same_covariance(fit.cov, sandwich(rest, b, clustered(rest.scores(b), labels[kept])))


def test_groups_are_the_units_of_a_sandwich(logit, rng):
    labels, b = rng.integers(20, size=200), logit.newton()
    fit = logit.fit(group=labels, cov="sandwich")
    assert fit.nobs == 20
    assert_same_covariance(fit.cov, sandwich(logit, b, clustered(logit.scores(b), labels) * 0.95))


def test_a_sandwich_leaves_out_what_is_held(logit):
    scores = logit.scores(b := logit.newton({2: 0.5}))[:, :2]
    bread = inv(logit.information(b)[:2, :2])
    fit = logit.fit(cov="sandwich").refit({"b[2]": 0.5})
    assert_same_covariance(fit.cov[:2, :2], bread @ scores.T @ scores @ bread)
    assert fit.se["b"][2] == 0


@pytest.mark.parametrize("terms", [jnp.sum, lambda rows: (rows, 0.0)], ids=["total", "tuple"])
@pytest.mark.parametrize(
    "options",
    [
        {"cov": "opg"},
        {"cov": "sandwich"},
        {"cov": ml.newey_west(2)},
        {"cluster": np.arange(200) % 9},
        {"freq_weights": np.ones(200)},
        {"sampling_weights": np.ones(200)},
    ],
    ids=["opg", "sandwich", "newey_west", "cluster", "freq_weights", "sampling_weights"],
)
def test_what_needs_rows_refuses_a_total(logit, terms, options):
    with pytest.raises(ml.InputError, match=r"(per|each) (observation|row)"):
        ml.fit(lambda p, d: terms(logit.loglik(p, d)), {"b": np.zeros(3)}, tuple(logit), **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cov": "HC3"}, "cov must"),
        ({"cov": "hessian", "cluster": np.arange(200) % 9}, "cluster"),
        ({"cov": "hessian", "sampling_weights": np.ones(200)}, "sampling_weights"),
        ({"cov": ml.newey_west(2), "freq_weights": np.ones(200)}, "time order"),
        ({"cov": ml.newey_west(200)}, "lags"),
        ({"cov": "sandwich", "prior": lambda p: -p["b"] @ p["b"]}, "prior"),
        ({"cluster": np.zeros(200)}, "one label"),
        ({"cluster": np.arange(199)}, "199"),
    ],
)
def test_requests_that_make_no_sense_are_refused(logit, options, words):
    with pytest.raises(ml.InputError, match=words):
        logit.fit(**options)
