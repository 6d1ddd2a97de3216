"""Random effects beside lme4."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import mlefit as ml
from benchmarks.contest import Timing, contest, show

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
    show(effects)
