"""Profile intervals beside MINOS, and clustered errors beside statsmodels. Fits are included."""

import numba
import numpy as np
import statsmodels.api as sm
from iminuit import Minuit

from benchmarks.contest import contest, show
from benchmarks.logits import draw_logit, logit_rows, ours
from benchmarks.models.peers.iminuit import logit

logit_cost = numba.njit(logit, parallel=True, fastmath=True)


@numba.njit(parallel=True, fastmath=True)
def logit_gradient(beta, x, y):
    return (1 / (1 + np.exp(-(x @ beta))) - y) @ x


def profiles(rng, n):
    x, y = data = draw_logit(rng, n, 10)

    def mine():
        fit = ours(logit_rows, {"beta": np.zeros(10)}, data)
        return fit.confint(method="profile")["beta"], fit.se["beta"].repeat(2)

    def minos(gradient):
        def job():
            minuit = Minuit(lambda beta: logit_cost(beta, x, y), np.zeros(10), grad=gradient)
            minuit.errordef, minuit.strategy = Minuit.LIKELIHOOD, 0
            errors = minuit.migrad().minos(cl=0.95).merrors.values()
            return [[error.min + error.lower, error.min + error.upper] for error in errors]

        return job

    peers = {
        "iminuit MINOS, numba": minos(None),
        "iminuit MINOS, numba with gradient": minos(lambda beta: logit_gradient(beta, x, y)),
    }
    return contest(f"10 profile intervals, n = {n:,}", mine, peers)


def clustered(rng, n):
    x, y = data = draw_logit(rng, n, 20)
    firms = rng.integers(n // 100, size=n)

    def mine():
        se = ours(logit_rows, {"beta": np.zeros(20)}, data, cluster=firms).se["beta"]
        return se, se

    def statsmodels():
        model = sm.Logit(y, x, check_rank=False)
        return model.fit(disp=False, tol=1e-3, cov_type="cluster", cov_kwds={"groups": firms}).bse

    return contest(f"clustered logit, n = {n:,}", mine, {"statsmodels": statsmodels})


def run(quick):
    rng, shrink = np.random.default_rng(2), 20 if quick else 1
    show(profiles(rng, 100_000 // shrink) + clustered(rng, 1_000_000 // shrink))
