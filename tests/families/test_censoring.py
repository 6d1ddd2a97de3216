"""The log-likelihood of censored and truncated rows."""

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import mlefit as ml
from mlefit._errors import InputError
from mlefit._runtime import float64

INF = np.inf
LOWER, UPPER = np.array([[2, 2], [2, INF], [-INF, 2], [0, 2], [1.5, 4], [-INF, INF]]).T


@pytest.mark.parametrize("window", [(-INF, INF), (1, INF), (-INF, 3), (1, 3)])
def test_any_mix_of_censoring_and_truncation(window):
    peer, (low, high) = stats.weibull_min(1.5, scale=3), window
    expected = peer.cdf(np.minimum(UPPER, high)) - peer.cdf(np.maximum(LOWER, low))
    expected[0] = peer.pdf(2)
    expected /= peer.cdf(high) - peer.cdf(low)
    family = ml.Weibull(1.5, 3)
    rows = family.loglik(ml.censored(LOWER, UPPER), truncated=window)
    np.testing.assert_allclose(np.exp(rows), expected, rtol=1e-12)
    by_event = family.loglik([2, 2], event=[True, False], truncated=window)
    np.testing.assert_allclose(by_event, rows[:2], rtol=1e-12)


def test_a_value_outside_the_window_is_impossible():
    assert ml.Normal(0, 1).loglik([0.5, 4], truncated=(1, 3)).tolist() == [-INF, -INF]


def test_both_ends_far_in_the_same_tail():
    rows = ml.Normal(0, 1).loglik(ml.censored([50, -50.01], [50.01, -50]))
    np.testing.assert_allclose(rows, float(mp.log(mp.ncdf(-50) - mp.ncdf(-50.01))), rtol=1e-13)


def test_discrete_ends_count_except_in_a_row_without_an_event():
    family, peer = ml.Poisson(3), stats.poisson(3)
    rows = family.loglik(ml.censored([2, 2, 4], [2, 3, INF]), truncated=(1, INF))
    expected = np.array([peer.pmf(2), peer.pmf(2) + peer.pmf(3), peer.sf(3)]) / peer.sf(0)
    np.testing.assert_allclose(np.exp(rows), expected, rtol=1e-12)
    assert family.loglik(3, event=False) == pytest.approx(peer.logsf(3))


@pytest.mark.parametrize(
    "rows",
    [
        lambda p: ml.Gamma(*p).loglik([0, 1, 2, 9], event=[False, True, False, False]),
        lambda p: ml.Weibull(*p).loglik(ml.censored(LOWER, UPPER), truncated=(LOWER - 1, INF)),
    ],
    ids=["right-censored gamma", "every kind of row"],
)
def test_censored_rows_have_a_hessian(rows):
    def total(p):
        return rows(p).sum()

    point, steps = np.array([2.0, 1.5]), 1e-4 * np.eye(2)
    with float64():
        hessian = np.array(jax.jit(jax.hessian(total))(point))

    def slope(at, step):
        return total(at + step) - total(at - step)

    expected = [[slope(point + i, j) - slope(point - i, j) for i in steps] for j in steps]
    np.testing.assert_allclose(hessian, np.array(expected) / 4e-8, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.censored([1, 3], [2, 2]), "lower is above upper in row 1"),
        (lambda: ml.censored([1, 3], [4, 4, 4]), "same length"),
        (lambda: ml.Gamma().check(ml.censored([1], [2]), event=[1]), "not both"),
        (lambda: ml.Gamma().check(ml.censored([-1, -2], [1, 0])), "support .* row 1"),
        (lambda: ml.Poisson().check(ml.censored([1, 1.2], [2, 1.8])), "support .* row 1"),
        (lambda: ml.Gamma().check([0, 0], event=[False, True]), "support .* row 1"),
        (lambda: ml.Gamma().check([1, 2], event=[1, 2]), "neither true nor false in row 1"),
        (lambda: ml.Gamma().check([1, 2], event=[1, 0, 1]), "one for each of the 2 rows"),
        (lambda: ml.Gamma().check([1, 2], truncated=([0, 3], INF)), "window in row 1"),
        (lambda: ml.Gamma().check([1, 2], event=[1, 0], truncated=(0, 2)), "window in row 1"),
        (lambda: ml.Gamma().check([1, 2], truncated=(3, 1)), "window is empty"),
        (lambda: ml.Gamma().check([1, 2], truncated=1), "must be a pair"),
        (lambda: ml.Dirichlet().check([[0.5, 0.5]], event=[1]), "univariate"),
    ],
)
def test_bad_rows_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
