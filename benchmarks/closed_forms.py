"""Every closed form, reached by four optimisers from a neutral start."""

import time
from itertools import product

import numpy as np
import optax

import mlefit as ml
from benchmarks.contest import show, timed

TRUTHS = [
    ml.Normal(3, 2),
    ml.Bernoulli(0.2),
    ml.MultivariateNormal([0, 1], [[1, 0.5], [0.5, 2]]),
    ml.Binomial(12, 0.3),
    ml.Categorical([0.2, 0.3, 0.5]),
    ml.Poisson(4),
    ml.Geometric(0.3),
    ml.Exponential(1.5),
    ml.LogNormal(0.5, 0.8),
    ml.Laplace(1, 2),
    ml.InverseGaussian(2, 3),
    ml.Pareto(2, 3),
    ml.Uniform(-1, 4),
]
SIZES = [10, 1_000, 100_000, 10_000_000]
OPTIMISERS = {  # with the largest n that each is run at
    "default": (None, 10_000_000),
    "L-BFGS": (optax.lbfgs(), 100_000),
    "Adam": (optax.adam(0.1), 100_000),
    "SGD": (optax.sgd(0.3), 1_000),
}


def measure(truth, x, optimizer):
    """The distance in standard errors, the relative error of those, the steps and the time."""
    family = truth.released()
    exact, exact_se = family.closed_form(x), family.closed_form_se(x)
    start = {name: family.neutral_start(x)[name].value for name in family.free}
    began = time.perf_counter()
    fit = family.fit(x, start=start, optimizer=optimizer, on_failure="return", progress=False)
    seconds = time.perf_counter() - began
    check = fit.verify({name: exact[name] for name in family.free})
    ratios = np.hstack([np.ravel(fit.se[name] / exact_se[name]) for name in family.free])
    error = np.max(abs(ratios - 1), initial=0, where=np.isfinite(ratios))
    return check.ok, check.max_error_in_se, error, fit.steps, seconds


def run(quick):
    sizes, truths = (SIZES[:2], TRUTHS[:2]) if quick else (SIZES, TRUTHS)
    results, details = {}, []
    for truth, n in product(truths, sizes):
        x = truth.sample(n, seed=n)
        numpy = timed(lambda truth=truth, x=x: truth.released().closed_form(x), repeats=1).repeat
        if n == sizes[0]:
            measure(truth, x, None)  # compiles
        for name, (optimizer, largest) in OPTIMISERS.items():
            if n <= largest:
                outcome = *measure(truth, x, optimizer), numpy
                results.setdefault((name, n), {})[truth.name] = outcome
        _, distance, error, steps, seconds, _ = results["default", n][truth.name]
        if n == sizes[-1]:
            details.append(
                [
                    truth.name,
                    f"{distance:.0e}",
                    f"{error:.0e}",
                    steps,
                    f"{seconds:.2g}",
                    f"{numpy:.2g}",
                ]
            )

    summary = []
    for name, n in filter(results.__contains__, product(OPTIMISERS, sizes)):
        passed = np.array([outcome[1:] for outcome in results[name, n].values() if outcome[0]])
        missed = ", ".join(family for family, outcome in results[name, n].items() if not outcome[0])
        worst, (steps, seconds, numpy) = passed.max(axis=0)[:2], np.median(passed, axis=0)[2:]
        errors = [f"{error:.0e}" for error in worst]
        summary.append(
            [name, f"{n:,}", *errors, f"{steps:.0f}", f"{seconds:.2g}", f"{numpy:.1g}", missed]
        )
    columns = ["distance, se", "error of se", "steps", "time, s", "NumPy, s"]
    show(summary, ["optimiser", "n", *columns, "not reached"])
    show(details, [f"default, n = {sizes[-1]:,}", *columns])
