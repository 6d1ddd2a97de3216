"""Parameter domains: as mlefit declares them, and as unconstrained coordinates for its peers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import mlefit as ml


class Domain(NamedTuple):
    declare: Callable
    free: Callable  # a value to its coordinates
    natural: Callable  # (coordinates, the value's shape, numpy or jax.numpy) to the value
    size: Callable = math.prod  # the value's shape to its number of coordinates


def _log_cholesky(cov):
    factor = np.linalg.cholesky(cov)
    np.fill_diagonal(factor, np.log(factor.diagonal()))
    return factor[np.tril_indices_from(factor)]


def _covariance(z, shape, xp):
    places = np.zeros(shape, int)
    places[np.tril_indices_from(places)] = range(len(z))
    factor = xp.tril(z[places], -1) + xp.diag(xp.exp(z[places.diagonal()]))
    return factor @ factor.T


REAL = Domain(ml.real, np.ravel, lambda z, shape, xp: z.reshape(shape))
POSITIVE = Domain(ml.positive, np.log, lambda z, shape, xp: xp.exp(z.reshape(shape)))
SHARE = Domain(
    lambda value: ml.interval(value, 0, 1),
    lambda value: np.log(value / (1 - value)),
    lambda z, shape, xp: 1 / (1 + xp.exp(-z.reshape(shape))),
)
COVARIANCE = Domain(
    ml.covariance, _log_cholesky, _covariance, lambda shape: shape[0] * (shape[0] + 1) // 2
)
