"""Formulas with categorical terms, beside those of statsmodels and lifelines."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from lifelines import WeibullAFTFitter

import mlefit as ml
from benchmarks.contest import contest, show

TERMS = "x1 + x2 + x3 + x4 + region + plan"


def draw_frame(rng, n):
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x1", "x2", "x3", "x4"])
    eta = frame.to_numpy() @ [0.3, -0.2, 0.1, 0.0]
    for name, levels in [("region", 12), ("plan", 5)]:
        codes = rng.integers(levels, size=n)
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}{k:02}" for k in range(levels)])
        eta += rng.normal(0, 0.3, levels)[codes]
    life = np.exp(eta) * rng.weibull(1.5, n)
    outcomes = {"y": 1 * (rng.logistic(size=n) < eta), "visits": rng.poisson(np.exp(eta))}
    return frame.assign(**outcomes, time=np.minimum(life, 2), died=life < 2)


def regressions(n):
    frame = draw_frame(np.random.default_rng(7), n)
    names = sorted(ml.design(TERMS, frame).names)

    def mine(response, family, **options):
        def job():
            table = ml.regress(
                f"{response} ~ {TERMS}", frame, family, progress=False, **options
            ).to_frame()
            return table.loc[[f"beta[{name}]" for name in names], ["estimate", "se"]].to_numpy().T

        return job

    def statsmodels(model, response):
        def job():
            result = model(f"{response} ~ {TERMS}", frame, check_rank=False).fit(
                disp=False, tol=1e-3
            )
            return (result.params + 0 * result.bse)[names]

        return {"statsmodels formula": job}

    def lifelines():
        return (
            WeibullAFTFitter().fit(frame, "time", "died", formula=TERMS).params_["lambda_"][names]
        )

    return [
        *contest("logit, 20 coefficients", mine("y", ml.Bernoulli()), statsmodels(smf.logit, "y")),
        *contest("Poisson", mine("visits", ml.Poisson()), statsmodels(smf.poisson, "visits")),
        *contest(
            "censored Weibull", mine("time", ml.Weibull(), event="died"), {"lifelines": lifelines}
        ),
    ]


def run(quick):
    show(regressions(50_000 if quick else 1_000_000))
