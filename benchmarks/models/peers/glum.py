"""glum's iteratively reweighted least squares without a penalty, and its plain standard errors."""

import numpy as np
from glum import GeneralizedLinearRegressor

_FAMILIES = {"logit": "binomial", "poisson": "poisson"}


def prepare(model, data):
    family = _FAMILIES[model.loglik.__name__]
    x, y = np.asfortranarray(data["X"][:, 1:]), data["y"]  # it adds the constant itself

    def job(tolerance):
        own = GeneralizedLinearRegressor(
            family=family, alpha=0, solver="irls-ls", gradient_tol=tolerance
        ).fit(x, y)
        errors = own.std_errors(x, y, dispersion=1, robust=False, expected_information=True)
        return np.append(own.intercept_, own.coef_), errors

    return job
