"""A family on many data sets, without a single search for each."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlefit as ml
from mlefit._families.fitting import Fitter


@pytest.fixture
def searches(monkeypatch):
    seen, solve = [], Fitter.solve
    monkeypatch.setattr(Fitter, "solve", lambda *args: seen.append(1) or solve(*args))
    return seen


def assert_like_single_fits(fits, members):
    for i in members:
        single = fits[i]
        assert fits.status[i] == single.status
        assert fits.loglik[i] == pytest.approx(single.loglik, abs=1e-6)
        for name, value in single.params.items():
            assert_allclose(fits.params[name][i], value, rtol=1e-5, atol=1e-7)
            assert_allclose(fits.se[name][i], single.se[name], rtol=1e-5)


def test_stations_that_differ_in_everything(rng, searches):
    stations = ml.GEV(*rng.uniform([0, 0.1, -0.3], [1000, 20, 0.6], (1500, 3)).T[..., None])
    samples = stations.sample((1500, 120), rng)
    samples = [x[:n] for x, n in zip(samples, rng.integers(60, 120, 1500), strict=True)]
    fits = ml.GEV().fit_many(samples)
    assert fits.converged.all()
    assert not searches
    assert_like_single_fits(fits, [0, fits.params["shape"].argmin(), fits.params["shape"].argmax()])


@pytest.mark.parametrize(
    "truth",
    [ml.Uniform(2, 5), ml.Pareto(2, 3), ml.Laplace(0, 2), ml.Binomial(2, 0.03)],
    ids=lambda truth: truth.name,
)
def test_bounds_and_kinks_with_a_closed_form(truth, searches):
    samples = [truth.sample(9 + i % 2, seed=i) for i in range(40)]
    fits = truth.released().fit_many(samples)
    assert len(searches) == 1
    assert_like_single_fits(fits, range(36, 40))


def test_a_wrong_closed_form_is_not_taken_on_trust(rng):
    class Sloppy(ml.Family):
        domains = {"loc": ml.real}

        @staticmethod
        def log_density(x, loc):
            return -jnp.abs(x - loc) - np.log(2)

        @staticmethod
        def solve(x):
            return {"loc": x.mean()}

    samples = rng.normal(size=(4, 9))
    samples[0] = np.arange(9)  # here the formula happens to be right
    assert_allclose(Sloppy().fit_many(samples).params["loc"], np.median(samples, axis=1), atol=1e-5)


@pytest.mark.parametrize("family", [ml.Gumbel(), ml.Uniform()], ids=repr)
def test_unusable_data_sets_at_the_front_of_a_list(rng, family):
    unusable = [np.zeros(0), np.full(20, np.nan), np.ones(20), np.ones((20, 2))]
    fits = family.fit_many([*unusable, *rng.gumbel(size=(3, 20))])
    assert list(fits.failures) == [0, 1, 2, 3]
    assert_like_single_fits(fits, [4])


@pytest.mark.parametrize("family", [ml.Laplace(), ml.Uniform(), ml.Pareto()], ids=repr)
def test_no_closed_form_hides_a_failure(family):
    fits = family.fit_many([[1.0, 2, 4], [0.3, 0.1 + 0.2, 0.3], [2.5, 2.5, 2.5]])
    assert list(fits.failures) == [1, 2]
    assert fits.status[2] == "unbounded"


@pytest.mark.parametrize("spoilt", [0.0, np.nan])
def test_a_few_usable_data_sets_among_many(rng, spoilt):
    samples = rng.gamma(3, size=(100, 9))
    samples[np.arange(100) % 50 != 7] = spoilt
    assert list(np.flatnonzero(ml.Gamma().fit_many(samples).converged)) == [7, 57]


def test_a_data_set_of_another_form(rng):
    vectors = [rng.normal(size=(20, width)) for width in (1, 2, 2)]
    assert list(ml.MultivariateNormal().fit_many(vectors).failures) == [0]
    x = rng.exponential(size=20)
    assert_like_single_fits(ml.Exponential().fit_many([x, ml.censored(x, x + 1)]), [0, 1])


def test_several_maxima_leave_the_start_to_each_data_set(rng):
    fits = ml.StudentT(df=1, scale=0.3).fit_many(rng.standard_t(1, (15, 5)))
    assert_like_single_fits(fits, range(15))
