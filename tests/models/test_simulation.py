"""Simulation studies, against exact sampling laws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml

SIZES = np.array([3, 4, 5, 10, 100])


def assert_within_noise(study, measure, name, exact):
    found, error = getattr(study, measure)[name], getattr(study, f"{measure}_se")[name]
    assert_allclose((found - exact) / error, 0, atol=3.5)


def variance(p):
    return {"variance": p["sigma"] ** 2}


@pytest.fixture(scope="module")
def study():
    return ml.simulate(ml.Normal(1, 2), SIZES, 4000, variance)


def test_the_mean_is_unbiased_and_the_variance_is_not(study):
    assert not study.failed.any()
    assert_within_noise(study, "bias", "mu", 0)
    assert_within_noise(study, "bias", "variance", -4 / SIZES)
    factor = SIZES / (SIZES - 1)
    corrected, error = factor * study.mean["variance"], factor * study.mean_se["variance"]
    assert_allclose((corrected - 4) / error, 0, atol=3.5)


def test_the_spread_the_coverage_and_the_monte_carlo_error(study):
    assert_within_noise(study, "variance", "mu", 4 / SIZES)
    assert_within_noise(study, "mse", "variance", 16 * (2 * SIZES - 1) / SIZES**2)
    reach = stats.norm.ppf(0.975) * np.sqrt(1 - 1 / SIZES)
    assert_within_noise(study, "coverage", "mu", 1 - 2 * stats.t.sf(reach, SIZES - 1))
    assert_allclose(study.bias_se["mu"], np.sqrt(4 / SIZES / 4000), rtol=0.05)
    assert "4,000 replications" in str(study)


def test_a_seed_fixes_each_size_on_its_own(study):
    again, other = (ml.simulate(ml.Normal(1, 2), 10, 4000, seed=seed) for seed in (0, 1))
    assert again.bias["mu"] == pytest.approx(study.bias["mu"][3])
    assert other.bias["mu"] != again.bias["mu"]


def test_a_sampler_and_likelihood_of_ones_own():
    study = ml.simulate(
        {"rate": 2.0},
        10,
        2000,
        sampler=lambda truth, n, rng: rng.exponential(1 / truth["rate"], n),
        model=(lambda p, x: ml.Exponential(p["rate"]).logpdf(x), {"rate": ml.positive(1.0)}),
    )
    assert_within_noise(study, "bias", "rate", 2 / 9)
    assert_within_noise(study, "variance", "rate", 400 / 81 / 8)


def test_failed_replicates_are_counted():
    def sampler(truth, n, rng):
        return rng.normal(size=n) * (rng.random() > 0.01)

    study = ml.simulate(ml.Normal(0, 1), 10, 300, sampler=sampler)
    assert 0 < study.failed < 10
    assert f"{study.failed} had no estimate" in str(study)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((ml.Normal(), 10, 100), "mu"),
        (({"mu": 0}, 10, 100), "sampler"),
        ((ml.Normal(0, 1), 0, 100), "n "),
        ((ml.Normal(0, 1), 10, 1), "replications"),
        ((ml.Normal(0, 1), 10, 300, lambda p: p["mu"]), "dict"),
    ],
)
def test_mistaken_studies(arguments, words):
    with pytest.raises(ml.InputError, match=words):
        ml.simulate(*arguments)


def test_a_statistic_takes_the_place_of_a_parameter_of_its_name():
    plain = ml.simulate(ml.Normal(0, 1), 10, 300)
    doubled = ml.simulate(ml.Normal(0, 1), 10, 300, lambda p: {"sigma": 2 * p["sigma"]})
    assert doubled.bias == pytest.approx({"mu": plain.bias["mu"], "sigma": 2 * plain.bias["sigma"]})
