"""A psychometric function for each subject, all in one call.

Usage: python subjects.py [folder for the table and figure]
"""

import sys
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

rng = np.random.default_rng(0)
thresholds = pd.Series(rng.normal(0, 0.6, 24), [f"s{i:02}" for i in range(1, 25)])
trials = pd.DataFrame({"subject": thresholds.index.repeat(rng.integers(100, 128, 24))})
trials["level"] = rng.uniform(-3, 3, len(trials))
trials["seen"] = trials.level > trials.subject.map(thresholds) + rng.logistic(0, 0.5, len(trials))
trials.loc[trials.subject == "s07", "seen"] = True  # this one always pressed the same key


def psychometric(p, d):
    return jax.nn.log_sigmoid((2 * d["seen"] - 1) * (d["level"] - p["threshold"]) / p["spread"])


start = {"threshold": 0.0, "spread": ml.positive(1.0)}
fits = ml.fit_many(psychometric, start, trials, by="subject")
results = fits.to_frame()
print(fits, results.round(2).head(8), sep="\n")
for subject, message in fits.failures.items():
    print(f"{subject} is left out. {message}")
results.to_csv(folder / "subjects.csv", index_label="subject")

ranked = results[fits.converged].sort_values("threshold")
figure, ax = plt.subplots(figsize=(4.5, 5), layout="constrained")
ax.errorbar(ranked["threshold"], ranked.index, xerr=1.96 * ranked["se(threshold)"], fmt="o")
ax.axvline(ranked["threshold"].mean(), color="grey", linestyle="--", linewidth=0.8)
ax.set(xlabel="threshold, with 95% interval", ylabel="subject")
figure.savefig(folder / "subjects.png", dpi=150)
