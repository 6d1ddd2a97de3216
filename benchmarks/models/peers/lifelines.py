"""lifelines' accelerated failure time model, whose fit includes the standard errors."""

import numpy as np
from lifelines import WeibullAFTFitter

from benchmarks.models.routes import to_frame


def prepare(model, data):
    frame = to_frame(data).drop(columns="X0")
    order = ["Intercept", *frame.columns.drop(["y", "event"])]

    def job(tolerance):
        own = WeibullAFTFitter().fit(frame, "y", "event", fit_options={"ftol": tolerance})
        shape = np.exp(own.params_["rho_"])
        return np.append(own.params_["lambda_"][order], shape), own.standard_errors_

    return job
