"""statsmodels: its own models by Newton's method, and its generic model on NumPy code by BFGS."""

import numpy as np
import statsmodels.api as sm
from scipy import signal
from scipy import special as functions
from statsmodels.base.model import GenericLikelihoodModel

_SPECIAL = {
    "logit": sm.Logit,
    "poisson": sm.Poisson,
    "negbin": sm.NegativeBinomial,
    "probit": sm.Probit,
}


def special(model, data):
    kind = _SPECIAL[model.loglik.__name__]

    def job(tolerance):
        own = kind(data["y"], data["X"], hasconst=True, check_rank=False)
        result = own.fit(method="newton", tol=tolerance, disp=False)
        values = result.params.copy()
        if kind is sm.NegativeBinomial:
            values[-1] = 1 / values[-1]
        return values, result.bse

    return job


def generic(model, data):
    rows = next(rows for rows in _ROWS if rows.__name__ == model.loglik.__name__)

    class Own(GenericLikelihoodModel):
        def loglikeobs(self, z):
            return rows(**data, **model.natural(z, np))

    def job(tolerance):
        result = Own(data["y"]).fit(model.free_start(), method="bfgs", gtol=tolerance, disp=False)
        return model.estimates(result.params, np), result.bse

    return job


# The log-likelihoods without their constants, and without the overhead of scipy.stats.


def logit(X, y, beta):
    eta = X @ beta
    return y * eta - np.logaddexp(0, eta)


def poisson(X, y, beta):
    eta = X @ beta
    return y * eta - np.exp(eta)


def negbin(X, y, beta, size):
    eta = X @ beta
    ways = functions.gammaln(y + size) - functions.gammaln(size)
    return ways + size * np.log(size) + y * eta - (size + y) * np.log(size + np.exp(eta))


def probit(X, y, beta):
    return functions.log_ndtr((2 * y - 1) * (X @ beta))


def weibull(X, y, event, beta, shape):
    z = shape * (np.log(y) - X @ beta)
    return event * (z + np.log(shape)) - np.exp(z)


def student(y, df, loc, scale):
    constant = functions.betaln(df / 2, 0.5) + np.log(scale * np.sqrt(df))
    return -(df + 1) / 2 * np.log1p(((y - loc) / scale) ** 2 / df) - constant


def mixture(y, weight, mu1, sigma1, mu2, sigma2):
    first = np.log(weight / sigma1) - ((y - mu1) / sigma1) ** 2 / 2
    return np.logaddexp(first, np.log((1 - weight) / sigma2) - ((y - mu2) / sigma2) ** 2 / 2)


def mvnormal(y, mu, cov):
    return -(((y - mu) @ np.linalg.inv(cov) * (y - mu)).sum(axis=1) + np.linalg.slogdet(cov)[1]) / 2


def garch(y, mu, omega, alpha, beta):
    squares = (y - mu) ** 2
    news = omega + np.append((alpha + beta) * y.var(), alpha * squares[:-1])
    variances = signal.lfilter([1], [1, -beta], news)
    return -(np.log(variances) + squares / variances) / 2


_ROWS = [logit, poisson, negbin, probit, weibull, student, mixture, mvnormal, garch]
