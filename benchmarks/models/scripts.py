"""Whole scripts at n = 200, from the start of the process to the printed summary."""

import subprocess
import sys

from benchmarks.contest import timed
from benchmarks.models.results import SCRIPT
from benchmarks.models.tools import REFERENCE

# A script imports only what its user would, so it cannot borrow the suite's statements.
_DATA = {
    "logit": """
x = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
y = (rng.logistic(size=200) < x @ [0.5, 1, -1, 0.5, 0]).astype(float)
""",
    "student": """
y = 1 + 2 * rng.standard_t(4, 200)
""",
}
SCRIPTS = {
    "logit": {
        REFERENCE: """
import jax
import mlefit as ml

def loglik(p, d):
    eta = d["X"] @ p["beta"]
    return d["y"] * eta - jax.nn.softplus(eta)

print(ml.fit(loglik, {"beta": np.zeros(5)}, {"X": x, "y": y}))
""",
        "statsmodels": """
import statsmodels.api as sm

print(sm.Logit(y, x).fit(disp=False).summary())
""",
    },
    "student": {
        REFERENCE: """
from jax.scipy import stats
import mlefit as ml

start = {"df": ml.positive(10.0), "loc": 0.0, "scale": ml.positive(1.0)}
print(ml.fit(lambda p, y: stats.t.logpdf(y, **p), start, y))
""",
        "statsmodels-generic": """
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel

class Student(GenericLikelihoodModel):
    def loglikeobs(self, z):
        return stats.t.logpdf(self.endog, np.exp(z[0]), z[1], np.exp(z[2]))

model = Student(y, np.ones(200), extra_params_names=["loc", "scale"])
print(model.fit([np.log(10), 0, 0], method="bfgs", disp=False).summary())
""",
    },
}


def measure(name, repeats):
    for tool, body in SCRIPTS[name].items():
        source = "import numpy as np\nrng = np.random.default_rng(1)" + _DATA[name] + body
        command = [sys.executable, "-c", source]
        timing = timed(lambda command=command: subprocess.check_output(command), repeats)
        seconds = min(timing.first, timing.repeat)
        yield {"model": name, "n": SCRIPT, "tool": tool, "status": "ok", "first": seconds}
