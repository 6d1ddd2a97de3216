"""Every family against mpmath: values, gradients and Hessians, from the centre to the far tails."""

from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

import mlefit as ml
from mlefit._runtime import float64

HALF = mp.mpf(1) / 2


def from_lower(density, lower):
    return mp.log(density), mp.log(lower), mp.log1p(-lower)


def from_upper(density, upper):
    return mp.log(density), mp.log1p(-upper), mp.log(upper)


def symmetric(density, z, upper_tail):
    return from_lower(density, upper_tail(-z)) if z < 0 else from_upper(density, upper_tail(z))


def from_hazard(log_density, hazard):
    lower = mp.log(-mp.expm1(-hazard)) if hazard < 1 else mp.log1p(-mp.exp(-hazard))
    return log_density, lower, -hazard


def swapped(logs):
    return logs[0], logs[2], logs[1]


def incomplete_gamma(density, a, x):
    if x < a:
        return from_lower(density, mp.gammainc(a, 0, x, regularized=True))
    return from_upper(density, mp.gammainc(a, x, regularized=True))


def incomplete_beta(density, a, b, x):
    if x < a / (a + b):
        return from_lower(density, mp.betainc(a, b, 0, x, regularized=True))
    return from_upper(density, mp.betainc(b, a, 0, 1 - x, regularized=True))


def summed(probabilities, k):
    k = int(k)
    density, lower, upper = (
        probabilities[k],
        sum(probabilities[: k + 1]),
        sum(probabilities[k + 1 :]),
    )
    return from_lower(density, lower) if lower < upper else from_upper(density, upper)


def normal(x, mu, sigma):
    return symmetric(mp.npdf(x, mu, sigma), (x - mu) / sigma, lambda z: mp.ncdf(-z))


def student(x, df, loc, scale):
    def upper_tail(z):
        if z > 1:
            return mp.betainc(df / 2, HALF, 0, df / (df + z**2), regularized=True) / 2
        return HALF - z * peak * mp.hyp2f1(HALF, (df + 1) / 2, 3 * HALF, -(z**2) / df)

    z, peak = (x - loc) / scale, 1 / (mp.sqrt(df) * mp.beta(df / 2, HALF))
    return symmetric(peak * (1 + z**2 / df) ** (-(df + 1) / 2) / scale, z, upper_tail)


def logistic(x, loc, scale):
    z = (x - loc) / scale
    return symmetric(mp.sech(z / 2) ** 2 / (4 * scale), z, lambda z: 1 / (1 + mp.exp(z)))


def laplace(x, loc, scale):
    z = (x - loc) / scale
    return symmetric(mp.exp(-abs(z)) / (2 * scale), z, lambda z: mp.exp(-z) / 2)


def of_exp(logs, x):
    return logs[0] - mp.log(x), *logs[1:]


def weibull(x, shape, scale):
    hazard = (x / scale) ** shape
    return from_hazard(mp.log(shape * hazard / x) - hazard, hazard)


def gamma(x, shape, scale):
    z = x / scale
    return incomplete_gamma(z**shape * mp.exp(-z) / (x * mp.gamma(shape)), shape, z)


def inverse_gaussian(x, mu, shape):
    root = mp.sqrt(shape / x)
    z, mirrored = root * (x / mu - 1), mp.exp(2 * shape / mu) * mp.ncdf(-root * (x / mu + 1))
    if z < 0:
        return from_lower(mp.npdf(z) * root / x, mp.ncdf(z) + mirrored)
    return from_upper(mp.npdf(z) * root / x, mp.ncdf(-z) - mirrored)


def straight(z, shape):
    return mp.log1p(shape * z) / shape if shape else z


def gev(x, loc, scale, shape=0):
    z = straight((x - loc) / scale, shape)
    return swapped(from_hazard(-(1 + shape) * z - mp.exp(-z) - mp.log(scale), mp.exp(-z)))


def generalized_pareto(x, scale, shape):
    z = straight(x / scale, shape)
    return from_hazard(-(1 + shape) * z - mp.log(scale), z)


def binomial(k, n, p):
    density = mp.binomial(n, k) * p**k * (1 - p) ** (n - k)
    return swapped(incomplete_beta(density, k + 1, n - k, p))


def beta_binomial(k, n, a, b):
    terms = [mp.binomial(n, j) * mp.beta(j + a, n - j + b) for j in range(int(n) + 1)]
    return summed([term / mp.beta(a, b) for term in terms], k)


def poisson(k, rate):
    return swapped(incomplete_gamma(rate**k * mp.exp(-rate) / mp.factorial(k), k + 1, rate))


def negative_binomial(k, mu, size):
    q = mu / (mu + size)
    density = mp.binomial(k + size - 1, k) * q**k * (1 - q) ** size
    return swapped(incomplete_beta(density, k + 1, size, q))


def grid(*cases):
    """Rows of (x, *parameters), from pairs of parameters and points."""
    return np.array([(x, *params) for params, points in cases for x in points], float)


LINE = grid(((1, 2), [-2e4, -80, -23.1, -9, 0.5, 1.001, 4, 13, 24.9, 25.1, 70, 1500, 2e4]))
LIFETIMES = grid(
    ((0.3, 2), [1e-200, 1e-9, 0.4, 2, 2.7, 30, 1e5]),
    ((1, 1), [1e-12, 1, 2, 900]),
    ((2, 1e-3), [1e-9, 2e-3, 3e-3, 0.8]),
    ((40, 5), [1e-12, 4, 5, 7, 200, 220]),
)
CASES = {
    ml.Normal: (normal, LINE),
    ml.Logistic: (logistic, LINE),
    ml.Laplace: (laplace, LINE),
    ml.StudentT: (
        student,
        grid(
            ((0.4, 1, 2), [-1e40, 1, 1.5, 9]),
            ((1, 1, 2), [-3, 1 + 1e-9, 1e9]),
            ((4, 1, 2), [-1e4, 0, 1, 3.9, 1e60]),
            ((300, 1, 2), [-200, 2, 4.5, 12]),
            ((1e9, 1, 2), [-9, 1, 2, 4.5]),
        ),
    ),
    ml.Exponential: (lambda x, rate: weibull(x, 1, 1 / rate), grid(((3,), [1e-200, 0.1, 1, 1e6]))),
    ml.Weibull: (weibull, LIFETIMES),
    ml.Gamma: (gamma, np.vstack([LIFETIMES, grid(((1e-3, 1), [1e-30, 0.9, 5]))])),
    ml.LogNormal: (lambda x, *p: of_exp(normal(mp.log(x), *p), x), LIFETIMES),
    ml.LogLogistic: (
        lambda x, shape, scale: of_exp(logistic(mp.log(x), mp.log(scale), 1 / shape), x),
        LIFETIMES,
    ),
    ml.InverseGaussian: (
        inverse_gaussian,
        grid(
            ((2, 3), [1e-6, 0.1, 2, 5, 300, 1e5]), ((1, 1e4), [0.5, 1, 1.01, 3]), ((9, 0.01), [20])
        ),
    ),
    ml.Gumbel: (gev, grid(((1, 2), [-500, -8, 0, 1, 3, 90, 2e4]))),
    ml.GEV: (
        gev,
        grid(
            ((1, 2, 0), [-20, 1, 2, 2000]),
            ((1, 2, 1e-9), [-5, 30]),
            ((1, 2, 0.01), [4.9, 5.1]),
            ((1, 2, 0.5), [-2.99, 0, 1e30]),
            ((1, 2, -0.4), [-300, 2, 5.999]),
        ),
    ),
    ml.GeneralizedPareto: (
        generalized_pareto,
        grid(((2, 0), [1e-30, 1, 2000]), ((2, 0.5), [0.07, 3, 1e30]), ((2, -0.4), [1, 4.999])),
    ),
    ml.Pareto: (
        lambda x, scale, shape: from_upper(shape / x * (scale / x) ** shape, (scale / x) ** shape),
        grid(((2, 3), [2 + 1e-6, 2.5, 40, 1e200])),
    ),
    ml.Uniform: (
        lambda x, low, high: from_lower(1 / (high - low), (x - low) / (high - low)),
        grid(((-1, 3), [-1 + 1e-6, 0, 1, 3 - 1e-6])),
    ),
    ml.Beta: (
        lambda x, a, b: incomplete_beta(x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), a, b, x),
        grid(
            ((1, 1), [1e-200, 0.5, 1 - 1e-12]),
            ((0.05, 0.2), [1e-30, 0.4, 0.6, 1 - 1e-15]),
            ((2, 5), [1e-9, 0.3, 0.34, 0.99]),
            ((300, 200), [1e-4, 0.59, 0.61, 0.999]),
        ),
    ),
    ml.Bernoulli: (lambda k, p: from_upper(1 - p, p), grid(((1e-30,), [0]), ((0.9,), [0]))),
    ml.Geometric: (
        lambda k, p: from_upper(p * (1 - p) ** (k - 1), (1 - p) ** k),
        grid(((0.3,), [1, 4, 1e5]), ((1e-12,), [1, 1e12])),
    ),
    ml.Binomial: (
        binomial,
        grid(((10, 0.3), [0, 3, 9]), ((2000, 0.6), [0, 1190, 1210, 1999]), ((50, 1e-12), [0, 40])),
    ),
    ml.BetaBinomial: (
        beta_binomial,
        grid(((12, 1, 1), [0, 5, 11]), ((12, 0.1, 3), [0, 9]), ((12, 4e5, 1e3), [0, 11])),
    ),
    ml.Poisson: (
        poisson,
        grid(((1e-9,), [0, 50]), ((3,), [0, 2, 3, 400]), ((2000,), [0, 1980, 2030, 9000])),
    ),
    ml.NegativeBinomial: (
        negative_binomial,
        grid(
            ((3, 2), [0, 2, 5, 3000]),
            ((500, 0.05), [0, 30, 9000]),
            ((1e-8, 1), [0, 20]),
            ((900, 400), [0, 880, 940]),
            ((4, 1e12), [0, 3, 8, 200]),
        ),
    ),
}


def units(family, params):
    """A positive parameter is compared per relative change, so that a large one hides no error."""
    bounded = [domain(1.0).low == 0 for domain in family.domains.values()]
    return np.where(bounded, params, 1.0)


def exact(reference, x, params, unit, varying):
    """Values, gradients and Hessians of the three logs, by central differences at 80 digits."""
    with mp.workdps(80):
        h, size = mp.mpf(10) ** -22, len(params)

        def at(*moves):
            point = [mp.mpf(value) for value in params]
            for i, sign in moves:
                point[i] += sign * h * unit[i]
            return np.array(reference(mp.mpf(x), *point))

        value, gradient, hessian = at(), np.zeros((3, size)), np.zeros((3, size, size))
        for i, j in combinations_with_replacement(varying, 2):
            if i == j:
                up, down = at((i, 1)), at((i, -1))
                gradient[:, i], second = (up - down) / (2 * h), (up - 2 * value + down) / h**2
            else:
                corners = (s * t * at((i, s), (j, t)) for s in (1, -1) for t in (1, -1))
                second = sum(corners) / (4 * h**2)
            hessian[:, i, j] = hessian[:, j, i] = second
        return value.astype(float), gradient, hessian


def computed(family, x, params, unit, varying):
    """The same by forward-over-reverse differentiation."""

    def logs(steps):
        moved = [p + steps[i] * unit[i] if i in varying else p for i, p in enumerate(params)]
        given = family(*moved)
        values = jnp.stack([given.logpdf(x), *given.tails(x)])
        return values, values

    def slopes(steps):
        gradient, value = jax.jacrev(logs, has_aux=True)(steps)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(slopes, has_aux=True)(jnp.zeros(len(params)))
    return value, gradient, hessian


def errors(family):
    """For each order of derivative, the error at each point: relative, or absolute below 1."""
    reference, rows = CASES[family]
    x, params = rows[:, 0], rows[:, 1:]
    unit = units(family, params)
    varying = [i for i, name in enumerate(family.domains) if name not in family.required]
    with float64():
        ours = jax.jit(jax.vmap(lambda *row: computed(family, *row, varying)))(x, params, unit)
    truths = zip(
        *(exact(reference, *row, varying) for row in zip(x, params, unit, strict=True)), strict=True
    )
    # A log tail near 0 is minus the other tail, so it is held to relative accuracy even there.
    floors = [1.0, 1e-280, 1e-280], 1.0, 1.0
    return [
        abs(np.array(found) - truth) / np.maximum(np.abs(truth), floor)
        for found, truth, floor in zip(ours, truths, floors, strict=True)
    ]


@pytest.mark.parametrize("family", CASES, ids=lambda family: family.__name__)
def test_values_and_two_derivatives_match_mpmath(family):
    for error, tolerance in zip(errors(family), [1e-10, 1e-7, 1e-7], strict=True):
        np.testing.assert_array_less(error, tolerance)
