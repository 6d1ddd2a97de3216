"""Censored lifetimes: choose a family, and give the B10 life, by which a tenth have failed.

Usage: python lifetimes.py [folder for the table and figure]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# Bearings went into service at different times, so many are still running.
rng = np.random.default_rng(1)
life, in_service = 900 * rng.weibull(1.8, 200), rng.uniform(400, 1600, 200)
bearings = pd.DataFrame({"hours": np.minimum(life, in_service), "failed": life < in_service})

families = {"Weibull": ml.Weibull(), "log-normal": ml.LogNormal(), "exponential": ml.Exponential()}
fits = {
    name: family.fit(bearings, column="hours", event="failed") for name, family in families.items()
}
ranking = ml.compare(fits)
print(ranking)
best = fits[ranking.best]


def b10(p):
    return families[ranking.best].at(p).quantile(0.1)


life10 = best.derive(b10, method="profile")
print(f"\nB10 life: {life10.estimate:.0f} hours, from {life10.lower:.0f} to {life10.upper:.0f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
ml.plot.probability(best, ax=left).set_ylabel("share failed")
ml.plot.profile(best, b10, ax=right).set_xlabel("B10 life, hours")
figure.savefig(folder / "lifetimes.png", dpi=150)
(folder / "lifetimes.tex").write_text(ranking.table().latex())
