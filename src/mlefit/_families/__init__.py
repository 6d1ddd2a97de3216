"""Families of distributions: building blocks for likelihoods, and models in their own right."""

from mlefit._families.censoring import Censored, censored
from mlefit._families.family import Family
from mlefit._families.multivariate import Dirichlet, MultivariateNormal
from mlefit._families.symmetric import Laplace, Logistic, Normal, StudentT
from mlefit._families.trials import Bernoulli, BetaBinomial, Binomial, Categorical, Geometric

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Censored",
    "Dirichlet",
    "Family",
    "Geometric",
    "Laplace",
    "Logistic",
    "MultivariateNormal",
    "Normal",
    "StudentT",
    "censored",
]
