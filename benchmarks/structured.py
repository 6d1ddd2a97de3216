"""Formulas beside statsmodels and lifelines, and random effects beside lme4."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from lifelines import WeibullAFTFitter

import mlefit as ml
from benchmarks.contest import Timing, contest, show

TERMS = "x1 + x2 + x3 + x4 + region + plan"
GLMER = """
suppressMessages(library(lme4))
data <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time({
  control <- glmerControl("bobyqa", tolPwrss = 1e-10)  # the default misses Laplace's by 0.1 se
  fit <- glmer(y ~ x + (1 | group), data, binomial, nAGQ = %d, control = control)
  errors <- vcov(fit)
})[["elapsed"]]
cat(format(c(seconds, fixef(fit), getME(fit, "theta")), digits = 12))
"""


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


def random_intercepts(groups, nodes):
    rng = np.random.default_rng(8)
    group = np.repeat(np.arange(groups), rng.integers(2, 21, groups))
    x = rng.normal(size=len(group))
    eta = -0.5 + 0.8 * x + 1.2 * rng.normal(size=groups)[group]
    frame = pd.DataFrame({"y": 1 * (rng.logistic(size=len(x)) < eta), "x": x, "group": group})

    def loglik(p, d):
        sign, eta = 2 * d["y"] - 1, p["a"] + p["b"] * d["x"]
        return ml.marginalize(lambda u: jax.nn.log_sigmoid(sign * (eta + p["sd"] * u)), nodes=nodes)

    def mine():
        start = {"a": 0.0, "b": 0.0, "sd": ml.positive(1.0)}
        fit = ml.fit(loglik, start, frame, group="group", progress=False)
        return list(fit.params.values()), list(fit.se.values())

    def glmer():
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "data.csv"), index=False)
            output = subprocess.check_output(["Rscript", "-e", GLMER % nodes, path], text=True)
        seconds, *estimates = map(float, output.split())
        return Timing(seconds, seconds, estimates)

    check = ["Rscript", "-e", "library(lme4)"]
    has_lme4 = shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode
    if not has_lme4:
        print("R with lme4 is absent, so glmer is skipped.")
    title = f"random-intercept logit, {groups:,} groups, {nodes} node{'s' * (nodes > 1)}"
    return contest(title, mine, {"lme4 glmer": glmer} if has_lme4 else {})


def run(quick):
    shrink = 20 if quick else 1
    effects = [row for nodes in (1, 15) for row in random_intercepts(10_000 // shrink, nodes)]
    show(regressions(1_000_000 // shrink) + effects)
