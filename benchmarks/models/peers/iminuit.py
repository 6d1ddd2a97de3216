"""iminuit: MIGRAD and HESSE, on a numba loop that the first call compiles.

Each cost is minus the log-likelihood without its constants, at the model's free coordinates.
"""

import math

import numba
import numpy as np
from iminuit import Minuit


@numba.njit(fastmath=True)
def predictor(x, i, z):
    eta = 0.0
    for j in range(x.shape[1]):
        eta += x[i, j] * z[j]
    return eta


def logit(z, x, y):
    total = 0.0
    for i in numba.prange(len(y)):
        eta = predictor(x, i, z)
        total += max(eta, 0.0) + math.log1p(math.exp(-abs(eta))) - y[i] * eta
    return total


def poisson(z, x, y):
    total = 0.0
    for i in numba.prange(len(y)):
        eta = predictor(x, i, z)
        total += math.exp(eta) - y[i] * eta
    return total


def negbin(z, x, y):
    size, total = math.exp(z[-1]), 0.0
    for i in numba.prange(len(y)):
        eta = predictor(x, i, z)
        total += (
            (size + y[i]) * math.log(size + math.exp(eta)) - y[i] * eta - math.lgamma(y[i] + size)
        )
    return total + len(y) * (math.lgamma(size) - size * z[-1])


def probit(z, x, y):
    total = 0.0
    for i in numba.prange(len(y)):
        total -= math.log(max(math.erfc((1 - 2 * y[i]) * predictor(x, i, z) / 2**0.5), 1e-300))
    return total


def weibull(z, x, y, event):
    shape, total = math.exp(z[-1]), 0.0
    for i in numba.prange(len(y)):
        residual = shape * (math.log(y[i]) - predictor(x, i, z))
        total += math.exp(residual) - event[i] * (residual + z[-1])
    return total


def student(z, y):
    df, loc, total = math.exp(z[0]), z[1], 0.0
    precision = math.exp(-z[0] - 2 * z[2])
    for i in numba.prange(len(y)):
        total += math.log(1 + precision * (y[i] - loc) ** 2)
    constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + z[0] / 2 + z[2]
    return (df + 1) / 2 * total + len(y) * constant


def mixture(z, y):
    weight, inverse1, inverse2 = 1 / (1 + math.exp(-z[0])), math.exp(-z[2]), math.exp(-z[4])
    total = 0.0
    for i in numba.prange(len(y)):
        first = weight * inverse1 * math.exp(-0.5 * ((y[i] - z[1]) * inverse1) ** 2)
        second = (1 - weight) * inverse2 * math.exp(-0.5 * ((y[i] - z[3]) * inverse2) ** 2)
        total -= math.log(max(first + second, 1e-300))
    return total


def mvnormal(z, y):
    width = y.shape[1]
    whitener, log_volume, place = np.zeros((width, width)), 0.0, width
    for j in range(width):  # the inverse of the Cholesky factor, a row at a time
        whitener[j, j] = 1.0
        for column in range(j + 1):
            for k in range(j):
                whitener[j, column] -= z[place + k] * whitener[k, column]
            whitener[j, column] *= math.exp(-z[place + j])
        log_volume += z[place + j]
        place += j + 1
    total = 0.0
    for i in numba.prange(len(y)):
        for j in range(width):
            white = 0.0
            for k in range(j + 1):
                white += whitener[j, k] * (y[i, k] - z[k])
            total += white**2
    return total / 2 + len(y) * log_volume


def garch(z, y, spread):
    omega, alpha, beta = math.exp(z[1]), 1 / (1 + math.exp(-z[2])), 1 / (1 + math.exp(-z[3]))
    variance, total = omega + (alpha + beta) * spread, 0.0
    for value in y:
        square = (value - z[0]) ** 2
        total += math.log(variance) + square / variance
        variance = omega + alpha * square + beta * variance
    return total / 2


_COSTS = [logit, poisson, negbin, probit, weibull, student, mixture, mvnormal, garch]


def prepare(model, data):
    loop = next(cost for cost in _COSTS if cost.__name__ == model.loglik.__name__)
    threads = model.independent_rows and len(data["y"]) >= 10_000  # they cost more on few rows
    cost = numba.njit(loop, parallel=threads, fastmath=True, error_model="numpy")
    arguments = [*data.values(), data["y"].var()] if loop is garch else data.values()

    def job(tolerance):
        minuit = Minuit(lambda z: cost(z, *arguments), model.free_start())
        minuit.errordef, minuit.strategy, minuit.tol = Minuit.LIKELIHOOD, 0, tolerance
        minuit.migrad().hesse()
        return model.estimates(np.array(minuit.values), np), minuit.covariance

    return job
