"""A conditional logit with errors clustered by person, and the willingness to pay for time.

Usage: python choice.py [folder for the table]
"""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import mlefit as ml

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# A row for each of 3 trips, in 8 tasks, for 150 people. People differ in how they value time,
# so one person's choices are not independent.
rng, n = np.random.default_rng(0), 150 * 8 * 3
trips = pd.DataFrame(
    {
        "person": np.arange(n) // 24,
        "task": np.arange(n) // 3,
        "price": rng.uniform(5, 25, n),
        "hours": rng.uniform(0.5, 2.5, n),
        "changes": rng.integers(0, 3, n),
    }
)
haste = rng.normal(1.8, 1.0, 150)[trips.person]
utility = -0.15 * trips.price - haste * trips.hours - 0.4 * trips.changes + rng.gumbel(size=n)
trips["chosen"] = utility == utility.groupby(trips.task).transform("max")


def one_task(p, d):
    return d["chosen"] * jax.nn.log_softmax(sum(p[name] * d[name] for name in p))


start = {"price": 0.0, "hours": 0.0, "changes": 0.0}
full = ml.fit(one_task, start, trips, group="task", cluster="person")
table = ml.table({"price and time": full.refit(fixed={"changes": 0}), "with changes": full})
print(table)
(folder / "choice.tex").write_text(table.latex())

pay = full.derive(lambda p: p["hours"] / p["price"])
print(f"\nAn hour saved is worth {pay.estimate:.2f}, from {pay.lower:.2f} to {pay.upper:.2f}")
print(full.wald_test(lambda p: p["changes"]))
