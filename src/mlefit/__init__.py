"""Maximum-likelihood estimation on JAX: a checked maximum, or an error that names the cause."""

from mlefit._errors import FitError, InputError
from mlefit._fit import fit
from mlefit._parameters.constraints import (
    correlation,
    covariance,
    fixed,
    interval,
    ordered,
    positive,
    real,
    simplex,
)
from mlefit._result import Fit
