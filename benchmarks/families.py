"""One-line fits beside ``scipy.stats``, wherever SciPy optimises numerically."""

from scipy import stats

import mlefit as ml
from benchmarks.contest import contest, flat, show

FITS = [  # the truth, and SciPy's fit in our order of parameters
    (ml.Weibull(1.7, 3), lambda x: stats.weibull_min.fit(x, floc=0)[::2]),
    (ml.StudentT(5, 1, 2), stats.t.fit),
    (ml.Logistic(1, 2), stats.logistic.fit),
    (ml.LogLogistic(3, 2), lambda x: stats.fisk.fit(x, floc=0)[::2]),
    (ml.Gumbel(1, 2), stats.gumbel_r.fit),
    (ml.GEV(1, 2, 0.1), lambda x: (lambda c, *rest: (*rest, -c))(*stats.genextreme.fit(x))),
    (ml.GeneralizedPareto(2, 0.2), lambda x: stats.genpareto.fit(x, floc=0)[::-2]),
    (ml.Gamma(2.5, 3), lambda x: stats.gamma.fit(x, floc=0)[::2]),
    (ml.Beta(2, 5), lambda x: stats.beta.fit(x, floc=0, fscale=1)[:2]),
]


def run(quick):
    table = []
    for truth, theirs in FITS[:2] if quick else FITS:
        x, family = truth.sample(20_000 if quick else 1_000_000, seed=1), truth.released()
        table += contest(
            truth.name,
            lambda x=x, family=family: flat(family.fit(x, progress=False)),
            {"scipy.stats, no errors": lambda x=x, theirs=theirs: theirs(x)},
        )
    show(table)
