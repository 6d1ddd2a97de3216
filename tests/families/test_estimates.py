"""Closed forms, starts, and the check of the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlefit as ml
from mlefit._errors import InputError
from mlefit._parameters.constraints import Fixed
from mlefit._runtime import float64

TRIALS = np.arange(200) % 9


def values(start):
    return jax.tree.map(lambda constraint: constraint.value, start)


def holding(truth, *names):
    return type(truth)(**{name: truth.held[name] for name in (*names, *truth.required)})


@pytest.mark.parametrize(
    ("truth", "held"),
    [
        *((ml.Normal(3, 2), held) for held in ([], ["mu"], ["sigma"])),
        *((ml.InverseGaussian(3, 2), held) for held in ([], ["mu"], ["shape"])),
        (ml.LogNormal(3, 2), []),
        (ml.Laplace(3, 2), ["loc"]),
        (ml.Exponential(3), []),
        (ml.Gamma(3, 2), ["shape"]),
        (ml.Weibull(3, 2), ["shape"]),
        (ml.Gumbel(3, 2), ["scale"]),
        (ml.Pareto(3, 2), ["scale"]),
        (ml.Bernoulli(0.3), []),
        (ml.Binomial(TRIALS, 0.3), []),
        (ml.Geometric(0.3), []),
        (ml.Poisson(3), []),
        (ml.NegativeBinomial(3, 2), ["size"]),
    ],
    ids=repr,
)
def test_closed_forms_are_maxima_with_the_stated_curvature(truth, held):
    x, family = truth.sample(200, seed=1), holding(truth, *held)
    estimate, errors = family.closed_form(x), family.closed_form_se(x)
    assert all(estimate[name] == truth.held[name] for name in held)
    unit = np.array(list(errors.values()))

    def total(steps):
        moved = {name: estimate[name] + steps[i] * unit[i] for i, name in enumerate(errors)}
        return family.at(moved).logpdf(x).sum()

    with float64():
        both = jax.jit(jax.jacfwd(lambda steps: (jax.grad(total)(steps),) * 2, has_aux=True))
        hessian, gradient = both(jnp.zeros(len(unit)))
    np.testing.assert_allclose(gradient, 0, atol=1e-11)
    np.testing.assert_allclose(hessian, -np.eye(len(unit)), atol=1e-11)


def test_closed_forms_at_a_bound_or_kink_have_no_standard_error():
    x = [2.0, 3.0, 7.0]
    assert ml.Uniform().closed_form(x) == {"low": 2, "high": 7}
    assert ml.Laplace().closed_form(x) == {"loc": 3, "scale": 5 / 3}
    assert ml.Pareto().closed_form(x)["scale"] == 2
    assert np.isnan(ml.Uniform().closed_form_se(x)["high"])
    assert np.isnan(ml.Laplace().closed_form_se(x)["loc"])
    assert np.isnan(ml.Bernoulli().closed_form_se([0, 0])["p"])
    start = ml.Uniform().start(x)
    assert (start["low"].high, start["high"].low, ml.Pareto().start(x)["scale"].high) == (2, 7, 2)


def test_closed_forms_of_vectors():
    np.testing.assert_allclose(ml.Categorical().closed_form([0, 2, 2, 2])["p"], [0.25, 0, 0.75])
    x = np.random.default_rng(0).normal(size=(50, 3))
    estimate = ml.MultivariateNormal().closed_form(x)
    np.testing.assert_allclose(estimate["cov"], np.cov(x.T, bias=True), rtol=1e-12)
    error = ml.MultivariateNormal().closed_form_se(x)["cov"]
    np.testing.assert_allclose(np.diag(error), np.diag(estimate["cov"]) * np.sqrt(2 / 50))


def test_a_large_offset_costs_the_deviation_no_digits():
    estimate = ml.Normal().closed_form(1e15 + np.tile([1.0, 3.0], 500))
    assert estimate == {"mu": 1e15 + 2, "sigma": 1}


def truths(scale):
    return [
        ml.Normal(3 * scale, scale),
        ml.StudentT(0.7, 3 * scale, scale),
        ml.Logistic(3 * scale, scale),
        ml.Laplace(3 * scale, scale),
        ml.Exponential(1 / scale),
        ml.Gamma(0.3, scale),
        ml.Weibull(0.5, scale),
        ml.LogNormal(np.log(scale), 2),
        ml.LogLogistic(2, scale),
        ml.InverseGaussian(scale, scale / 3),
        ml.Gumbel(3 * scale, scale),
        *(ml.GEV(3 * scale, scale, shape) for shape in (-0.4, 0, 1)),
        *(ml.GeneralizedPareto(scale, shape) for shape in (-0.4, 0, 1)),
        ml.Pareto(scale, 2),
        ml.Uniform(scale, 3 * scale),
        ml.MultivariateNormal([scale, 1], [[scale**2, scale / 2], [scale / 2, 1]]),
        ml.Beta(0.5, 3),
        ml.Dirichlet([0.5, 3, 2]),
        ml.Bernoulli(0.3),
        ml.Binomial(TRIALS, 0.3),
        ml.BetaBinomial(TRIALS, 2, 3),
        ml.Geometric(0.3),
        ml.Categorical([0.2, 0.5, 0.3]),
        ml.Poisson(1 + scale),
        ml.NegativeBinomial(1 + scale, 2),
    ]


@pytest.mark.parametrize("index", range(len(truths(1))), ids=[t.name for t in truths(1)])
def test_starts_are_close_and_neutral_ones_are_feasible_but_worse(index):
    for truth in truths(1e-6)[index], truths(1e6)[index]:
        x = truth.sample(200, seed=2)
        estimable = holding(truth).free
        for held in [[], *([name] for name in estimable if len(estimable) > 1)]:
            family = holding(truth, *held)
            family.check(x)
            start, neutral = family.start(x), family.neutral_start(x)
            assert all(isinstance(start[name], Fixed) for name in held)
            at_start, at_neutral = (family.at(values(s)).logpdf(x).mean() for s in (start, neutral))
            assert at_start > truth.logpdf(x).mean() - 0.25
            assert np.isfinite(at_neutral)
            assert abs(at_neutral - at_start) > 1e-4


@pytest.mark.parametrize("truth", [t for t in truths(1) if not t.multivariate], ids=repr)
def test_constant_or_censored_data_still_have_a_start(truth):
    family, x = holding(truth), truth.sample(200, seed=3)
    constant = np.minimum(x[5], truth.held.get("n", np.inf)) * np.ones(200)
    for data in (
        constant,
        ml.censored(np.where(TRIALS == 1, -np.inf, x), np.where(TRIALS, x, np.inf)),
    ):
        start = family.start(data)
        assert all(np.isfinite(start[name].value).all() for name in family.free)


def test_held_values_that_vary_by_row_travel_with_the_data():
    family = ml.Binomial([3, 5, 4])
    assert list(family.start([1, np.nan, 2])) == ["p"]
    assert family.per_row()["n"].tolist() == [3, 5, 4]
    assert list(ml.Binomial(5).start([1, 2])) == ["n", "p"]


def test_a_given_start_overrides_the_guess():
    assert values(ml.Normal().start([1, 3], given={"mu": 0})) == {"mu": 0, "sigma": np.sqrt(5)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.Gamma().check([1, 0, 2, -1]), r"Gamma\(\), \(0, inf\), in rows 1 and 3"),
        (lambda: ml.Poisson().check([1, 2.5]), "whole numbers from 0 to inf, in row 1"),
        (lambda: ml.Binomial([3, 3]).check([3, 4]), "row 1"),
        (lambda: ml.Binomial([3, 3]).check([1, 2, 3]), "one for each of the 3 rows"),
        (lambda: ml.Binomial(2.5).start([1, 2]), "whole number"),
        (lambda: ml.Uniform(low=0).check([1, -1]), "row 1"),
        (lambda: ml.Pareto().check([1, 0]), "row 1"),
        (lambda: ml.Normal().check([1, np.inf]), "row 1"),
        (lambda: ml.Normal().check([]), "one axis"),
        (lambda: ml.Normal().check([[1, 2]]), "one axis"),
        (lambda: ml.Dirichlet().check([[0.5, 0.5], [0.5, 0.6]]), "row 1"),
        (lambda: ml.Normal(mu=0).start([1], given={"mu": 1}), "does not estimate"),
        (lambda: ml.Normal().closed_form([1, np.nan]), "missing values in row 1"),
        (lambda: ml.Gamma().closed_form([1, 2]), "no closed form"),
        (lambda: ml.Normal(sigma=[1, 2]).closed_form([1, 2]), "no closed form"),
        (lambda: ml.Normal().closed_form(ml.censored([1], [2])), "no closed form"),
    ],
)
def test_bad_data_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
