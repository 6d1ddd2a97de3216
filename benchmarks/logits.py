"""The logit on which the suites for inference and many fits build."""

import mlefit as ml
from benchmarks.models import statements


def draw_logit(rng, n, columns):
    return tuple(statements.draw_logit(rng, n, columns).values())


def logit_rows(p, data):
    return statements.logit({"beta": p[0]}, {"X": data[0], "y": data[1]})


def ours(rows, params, data, **options):
    return ml.fit(
        lambda p, data: rows(list(p.values()), data), params, data, progress=False, **options
    )
