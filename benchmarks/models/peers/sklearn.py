"""scikit-learn's newton-cholesky without a penalty. It has no standard errors."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression, PoissonRegressor

_KINDS = {
    "logit": partial(LogisticRegression, C=np.inf),
    "poisson": partial(PoissonRegressor, alpha=0),
}


def prepare(model, data):
    kind = _KINDS[model.loglik.__name__]

    def job(tolerance):
        own = kind(solver="newton-cholesky", fit_intercept=False, tol=tolerance)
        return own.fit(data["X"], data["y"]).coef_.ravel(), None

    return job
