"""Families of distributions: building blocks for likelihoods, and models in their own right."""

from mlefit._families.bounded import Beta, Uniform
from mlefit._families.censoring import Censored, censored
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

__all__ = [
    "GEV",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Censored",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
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
]
