"""Maximum-likelihood estimation on JAX: a checked maximum, or an error that names the cause."""

from mlefit import plot
from mlefit._api.comparison import compare, lr_test, table
from mlefit._api.fit import fit
from mlefit._api.fits import Fits
from mlefit._api.many import fit_many
from mlefit._api.result import Fit
from mlefit._errors import FitError, InputError
from mlefit._families.bounded import Beta, Uniform
from mlefit._families.censoring import censored
from mlefit._families.counts import NegativeBinomial, Poisson
from mlefit._families.extremes import GEV, GeneralizedPareto, Gumbel, Pareto
from mlefit._families.family import Family
from mlefit._families.lifetimes import (
    Exponential,
    Gamma,
    InverseGaussian,
    LogLogistic,
    LogNormal,
    Weibull,
)
from mlefit._families.mixture import Mixture
from mlefit._families.multivariate import Dirichlet, MultivariateNormal
from mlefit._families.symmetric import Laplace, Logistic, Normal, StudentT
from mlefit._families.trials import Bernoulli, BetaBinomial, Binomial, Categorical, Geometric
from mlefit._families.zero_inflated import ZeroInflated
from mlefit._inference.covariance import newey_west
from mlefit._models.marginal import marginalize
from mlefit._models.simulation import simulate
from mlefit._parameters.constraints import (
    correlation,
    covariance,
    fixed,
    interval,
    ordered,
    positive,
    real,
    simplex,
    up_to_infinity,
)
from mlefit._regression.design import design
from mlefit._regression.regress import regress
from mlefit._streams.stream import sharded, stream

__all__ = [
    "GEV",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Exponential",
    "Family",
    "Fit",
    "FitError",
    "Fits",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "InputError",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "StudentT",
    "Uniform",
    "Weibull",
    "ZeroInflated",
    "censored",
    "compare",
    "correlation",
    "covariance",
    "design",
    "fit",
    "fit_many",
    "fixed",
    "interval",
    "lr_test",
    "marginalize",
    "newey_west",
    "ordered",
    "plot",
    "positive",
    "real",
    "regress",
    "sharded",
    "simplex",
    "simulate",
    "stream",
    "table",
    "up_to_infinity",
]
