"""An extended fit of a peak on a falling background, with a constraint term, checked by toys.

Usage: python signal_and_background.py [folder for the figure]
"""

import sys
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from jax.scipy.stats import norm

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
WINDOW, PEAK, WIDTH_ERROR = (0.0, 60.0), 25.0, 0.2  # in GeV above the threshold


def intensity(p, mass):
    """Expected events for each GeV. The peak's tails outside the window are negligible."""
    falling = p["slope"] * jnp.exp(-p["slope"] * mass) / -jnp.expm1(-p["slope"] * WINDOW[1])
    return p["signal"] * norm.pdf(mass, PEAK, p["width"]) + p["background"] * falling


def loglik(p, d):
    """The events, their expected number, and a calibration that measured the peak's width."""
    calibration = norm.logpdf(d["measured_width"], p["width"], WIDTH_ERROR)
    return jnp.log(intensity(p, d["mass"])), -p["signal"] - p["background"], calibration


def experiment(p, rng):
    """Everything that is measured is drawn: the counts, the masses and the calibration."""
    peak = ml.Normal(PEAK, p["width"]).sample(rng.poisson(p["signal"]), rng)
    rest = ml.Exponential(p["slope"]).sample(rng.poisson(p["background"]), rng, truncated=WINDOW)
    events = pd.DataFrame({"mass": np.append(peak, rest)})
    return {"mass": events["mass"], "measured_width": rng.normal(p["width"], WIDTH_ERROR)}


rng = np.random.default_rng(0)
data = experiment({"signal": 80, "background": 800, "slope": 0.03, "width": 2.0}, rng)
guess = {"signal": 50.0, "background": 700.0, "slope": 0.02, "width": 2.0}
start = {name: ml.positive(value) for name, value in guess.items()}
fit = ml.fit(loglik, start, data)
print(fit)

# No signal is on the bound, which the test allows for.
print(ml.lr_test(fit.refit(fixed={"signal": 0}), fit))

toys = ml.fit_many(loglik, start, [experiment(fit.params, rng) for _ in range(200)])
pulls = ((toys.params["signal"] - fit.params["signal"]) / toys.se["signal"])[toys.converged]
print(f"Toys: {toys}. The signal's pulls have mean {pulls.mean():.2f} and sd {pulls.std():.2f}")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
counts, edges = np.histogram(data["mass"], 30, WINDOW)
axes[0].errorbar(edges[:-1] + 1, counts, np.sqrt(counts), fmt="k.", linewidth=0.8, label="data")
mass = np.linspace(*WINDOW, 300)
axes[0].plot(mass, 2 * intensity(fit.params, mass), label="fit")
axes[0].plot(mass, 2 * intensity(fit.params | {"signal": 0}, mass), "--", label="background")
axes[0].set(xlabel="mass above threshold, GeV", ylabel="events per 2 GeV", ylim=0)
axes[0].legend(frameon=False, fontsize="small")
ml.plot.profile(fit, "signal", ax=axes[1]).set_xlabel("signal events")
ml.plot.density(ml.Normal().fit(pulls), ax=axes[2]).set_xlabel("pull of the signal in toys")
figure.savefig(folder / "signal_and_background.png", dpi=150)
