"""Maximum likelihood from the beginning. Usage: python tour.py [folder for the figure]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import optax

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
figure, axes = plt.subplots(2, 2, figsize=(9, 6.6), layout="constrained")

print("1. Which course gave these marks? The one under which they are most likely.")
courses = {"A": ml.Normal(80, 10), "B": ml.Normal(70, 10), "C": ml.Normal(90, 5)}
for marks in ([82], [82, 72]):
    likelihood = {name: course.pdf(marks).prod() for name, course in courses.items()}
    listed = ", ".join(f"{name} {value:.3g}" for name, value in likelihood.items())
    print(f"{marks}: {listed}. Course {max(likelihood, key=likelihood.get)}.")

print("\n2. One observation of 20, with sigma 1: the most likely mean is the observation.")
single = ml.Normal(sigma=1).fit([20])
print(single)
ml.plot.profile(single, "mu", ax=axes[0, 0]).set_title("One observation")

print("\n3. Fifty standard normal draws: gradient ascent climbs to the closed form.")
x = ml.Normal(0, 1).sample(50, seed=0)
exact, start = ml.Normal().closed_form(x), {"mu": -1.0, "sigma": 2.0}
ascent = ml.Normal().fit(x, start=start, optimizer=optax.sgd(0.2))
newton = ml.Normal().fit(x, start=start)
print(ascent.verify(exact))
ml.plot.surface(ascent, "mu", "sigma", ax=axes[0, 1]).set_title("Gradient ascent")
ml.plot.convergence({"gradient ascent": ascent, "Newton": newton}, exact, ax=axes[1, 0])
axes[1, 0].set_title("Distance from the closed form")

print("\n4. Bernoulli with p = 0.2: the share of successes, which a prior pulls towards itself.")
flips = ml.Bernoulli(0.2).sample(40, seed=1)
share = ml.Bernoulli().fit(flips)
posterior = ml.Bernoulli().fit(flips, prior=lambda p: ml.Beta(5, 5).logpdf(p["p"]))
print(f"k = {flips.sum():.0f} of n = 40. Maximum likelihood, k / n: {share.params['p']:.4f}")
print(f"MAP under Beta(5, 5), (k + 4) / (n + 8): {posterior.params['p']:.4f}")

print("\n5. The bivariate normal: the sample's mean, and its covariance with the divisor n.")
points = ml.MultivariateNormal(mu=[0, 1], cov=[[1, 0.5], [0.5, 2]]).sample(500, seed=0)
print(ml.MultivariateNormal().verify(points))

print("\n6. The variance comes out too small by sigma^2 / n. The factor n / (n - 1) corrects it.")
sizes = np.array([3, 8, 30])
study = ml.simulate(ml.Normal(0, 1), sizes, 4000, lambda p: {"variance": p["sigma"] ** 2})
corrected = study.mean["variance"] * sizes / (sizes - 1) - study.truth["variance"]
for n, before, after in zip(sizes, study.bias["variance"], corrected, strict=True):
    print(f"n = {n:2}: bias {before:.3f}, in theory {-1 / n:.3f}, corrected {after:+.3f}")
ax = ml.plot.bias(study, "variance", ax=axes[1, 1])
ax.plot(sizes, corrected, "s-", markersize=4, label="corrected by n / (n - 1)")
ax.plot(dense := np.geomspace(3, 30), -1 / dense, "k:", label="-1 / n")
ax.set_title("Bias of the variance")
ax.legend(frameon=False, fontsize="small")

figure.savefig(folder / "tour.png", dpi=150)
