"""Mixtures and zero inflation."""

import jax
import numpy as np
import pytest
from scipy import stats

import mlefit as ml
from mlefit._errors import InputError
from mlefit._parameters.constraints import Fixed
from mlefit._runtime import float64

TWO_NORMALS = ml.Mixture(ml.Normal(0, 1), ml.Normal(6, 2), weights=[0.3, 0.7])


def values(start):
    return jax.tree.map(lambda constraint: constraint.value, start)


def test_a_mixture_is_the_weighted_sum_of_its_families():
    x, first, second = np.array([-3, 1, 5, 40]), stats.norm(0, 1), stats.norm(6, 2)
    np.testing.assert_allclose(TWO_NORMALS.pdf(x), 0.3 * first.pdf(x) + 0.7 * second.pdf(x))
    np.testing.assert_allclose(TWO_NORMALS.cdf(x), 0.3 * first.cdf(x) + 0.7 * second.cdf(x))
    assert TWO_NORMALS.logsf(900) == pytest.approx(np.log(0.7) + second.logsf(900))
    assert TWO_NORMALS.mean() == pytest.approx(4.2)
    assert TWO_NORMALS.cdf(TWO_NORMALS.quantile(0.4)) == pytest.approx(0.4)
    assert stats.kstest(TWO_NORMALS.sample(2000, seed=0), TWO_NORMALS.cdf).pvalue > 0.01


def test_a_mixture_starts_near_its_components_and_keeps_held_values():
    x = TWO_NORMALS.sample(2000, seed=0)
    family = ml.Mixture(ml.Normal(sigma=1), ml.Normal())
    start = family.start(x)
    assert list(start) == ["weights", "components"]
    assert isinstance(start["components"][0]["sigma"], Fixed)
    np.testing.assert_allclose([c["mu"].value for c in start["components"]], [0, 6], atol=0.6)
    at_start, at_neutral = (
        family.at(values(s)).logpdf(x).mean() for s in (start, family.neutral_start(x))
    )
    assert TWO_NORMALS.logpdf(x).mean() - 0.05 < at_start > at_neutral > -np.inf


def test_an_outlier_does_not_get_a_component_to_itself():
    x = np.append(TWO_NORMALS.sample(200, seed=0), 1e4)
    assert ml.Mixture(ml.Normal(), ml.Normal()).start(x)["weights"].value.min() > 0.1


def test_mixtures_of_vectors_and_of_rows_with_their_own_trials():
    parts = (ml.MultivariateNormal(mu, np.eye(2)) for mu in ([0, 0], [5, 5]))
    truth = ml.Mixture(*parts, weights=[0.5, 0.5])
    np.testing.assert_allclose(truth.mean(), [2.5, 2.5])
    family, x = ml.Mixture(*[ml.MultivariateNormal()] * 2), truth.sample(500, seed=0)
    assert family.at(values(family.start(x))).logpdf(x).mean() > truth.logpdf(x).mean()

    n = np.arange(10, 60)
    x = ml.Mixture(ml.Binomial(n, 0.1), ml.Binomial(n, 0.8), weights=[0.5, 0.5]).sample(seed=0)
    family = ml.Mixture(ml.Binomial(n), ml.Binomial(n))
    assert [list(own) for own in family.per_row()["components"]] == [["n"], ["n"]]
    assert [list(own) for own in family.start(x)["components"]] == [["p"], ["p"]]


def test_only_interchangeable_components_are_reordered():
    params = {"weights": [0.5, 0.5], "components": [{"mu": 3, "sigma": 1}, {"mu": 0, "sigma": 1}]}
    assert ml.Mixture(ml.Normal(), ml.Normal()).order(params) == [1, 0]
    assert ml.Mixture(ml.Normal(sigma=1), ml.Normal()).order(params) == [0, 1]


def test_zero_inflated_poisson():
    family, peer, x = ml.ZeroInflated(ml.Poisson(3), zero=0.2), stats.poisson(3), np.arange(-1, 5)
    np.testing.assert_allclose(family.pdf(x), 0.2 * (x == 0) + 0.8 * peer.pmf(x))
    np.testing.assert_allclose(family.cdf(x), 0.2 * (x >= 0) + 0.8 * peer.cdf(x))
    sample = family.sample(4000, seed=0)
    assert sample.mean() == pytest.approx(family.mean(), abs=0.1)
    free = ml.ZeroInflated(ml.Poisson())
    assert values(free.start(sample)) == pytest.approx({"rate": 3, "zero": 0.2}, rel=0.5)
    assert values(free.neutral_start(sample)).keys() == {"rate", "zero"}


def test_the_slope_in_a_weight_is_right_at_zero():
    with float64():
        slope = jax.grad(lambda zero: ml.ZeroInflated(ml.Poisson(3), zero).logpdf(0))(0.0)
    assert float(slope) == pytest.approx(np.expm1(3))


def test_a_continuous_family_gains_an_atom():
    family = ml.ZeroInflated(ml.Exponential(1), zero=0.2)
    np.testing.assert_allclose(family.pdf([-1, 0, 1]), [0, 0.2, 0.8 / np.e])
    np.testing.assert_allclose(family.quantile([0.1, 0.6]), [0, np.log(2)])
    assert family.loglik(ml.censored(0, 1)) == pytest.approx(np.log(1 - 0.8 / np.e))
    ml.ZeroInflated(ml.Gamma()).check([0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.Mixture(ml.Normal()), "two or more"),
        (lambda: ml.Mixture(ml.Normal, ml.Normal), "two or more"),
        (lambda: ml.Mixture(ml.Normal(), ml.Poisson()), "all discrete"),
        (lambda: ml.Mixture(ml.Normal(), ml.Normal(), weights=[1]), "one weight for each"),
        (lambda: ml.Mixture(ml.Normal(), ml.Normal(), components=[{}]), "list of 2 dicts"),
        (lambda: ml.Mixture(ml.Gamma(), ml.Exponential()).check([0, -1]), "in row 1"),
        (lambda: ml.Mixture(ml.Normal(), ml.Normal()).closed_form([1, 2]), "no closed form"),
        (lambda: ml.ZeroInflated(TWO_NORMALS), "one plain family"),
        (lambda: ml.ZeroInflated(ml.Poisson()).start([0, 0]), "all 0"),
        (lambda: ml.ZeroInflated(ml.Poisson(), 0.1).logpdf(0), "no value for rate"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
