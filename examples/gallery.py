"""Draw the manual's pictures. Usage: python examples/gallery.py docs/images"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import optax

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

life = ml.Weibull(shape=1.8, scale=900).sample(120, seed=0)
fit = ml.Weibull().fit(np.minimum(life, 1500), event=life < 1500)
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
ml.plot.probability(fit, ax=left).set(xlabel="hours", ylabel="share failed")
ml.plot.surface(fit, "shape", "scale", ax=right).set_ylabel("scale, hours")
figure.savefig(folder / "readme.png")

x = ml.Normal(0, 1).sample(50, seed=0)
start = {"mu": -1.0, "sigma": 2.0}
runs = {
    "Newton": ml.Normal().fit(x, start=start),
    "gradient ascent": ml.Normal().fit(x, start=start, optimizer=optax.sgd(0.2)),
    "Adam": ml.Normal().fit(x, start=start, optimizer=optax.adam(0.1)),
}
study = ml.simulate(ml.Normal(0, 1), [3, 8, 30], 4000, lambda p: {"variance": p["sigma"] ** 2})

figure, axes = plt.subplots(2, 3, figsize=(11.5, 6), layout="constrained")
ml.plot.density(fit, ax=axes[0, 0]).set(title="density", xlabel="hours")
ml.plot.probability(fit, ax=axes[0, 1]).set(title="probability", xlabel="hours")
ml.plot.profile(fit, "shape", ax=axes[0, 2]).set_title("profile")
ml.plot.surface(runs["gradient ascent"], "mu", "sigma", ax=axes[1, 0]).set_title("surface")
ml.plot.convergence(runs, ml.Normal().closed_form(x), ax=axes[1, 1]).set_title("convergence")
ml.plot.bias(study, ax=axes[1, 2]).set_title("bias")
figure.savefig(folder / "gallery.png", dpi=85)
