"""GARCH(1, 1) by quasi-likelihood: a recursion over rows, with errors robust to heavy tails.

Usage: python garch.py [folder for the table and figure]
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

rng, variance, returns = np.random.default_rng(0), 1.0, []
for shock in rng.standard_t(7, 2500) * np.sqrt(5 / 7):
    returns.append(0.03 + np.sqrt(variance) * shock)
    variance = 0.03 + variance * (0.09 * shock**2 + 0.88)
days = pd.DataFrame({"return": returns}, pd.bdate_range("2015-01-01", periods=2500))


def volatility(p, returns):
    def step(variance, error):
        return p["omega"] + p["alpha"] * error**2 + p["beta"] * variance, variance

    return jnp.sqrt(jax.lax.scan(step, returns.var(), returns - p["mu"])[1])


def garch(p, d):
    return ml.Normal(p["mu"], volatility(p, d["return"])).logpdf(d["return"])


start = {
    "mu": 0.0,
    "omega": ml.positive(0.1),
    "alpha": ml.interval(0.1, 0, 1),
    "beta": ml.interval(0.8, 0, 1),
}
fit = ml.fit(garch, start, days, cov="sandwich")
table = ml.table({"ARCH(1)": fit.refit(fixed={"beta": 0}), "GARCH(1, 1)": fit})
print(table)
(folder / "garch.tex").write_text(table.latex())

persistence = fit.derive(lambda p: p["alpha"] + p["beta"])
print(f"\nPersistence: {persistence.estimate:.3f}, with standard error {persistence.se:.3f}")

band = 2 * volatility(fit.params, days["return"].to_numpy())
figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
ax.plot(days["return"], color="0.6", linewidth=0.4, label="daily return")
ax.plot(days.index, fit.params["mu"] + band, "C0", linewidth=0.9, label="2 fitted deviations")
ax.plot(days.index, fit.params["mu"] - band, "C0", linewidth=0.9)
ax.set(ylabel="return, %", xlim=days.index[[0, -1]])
ax.legend(frameon=False, fontsize="small", ncols=2)
figure.savefig(folder / "garch.png", dpi=150)
