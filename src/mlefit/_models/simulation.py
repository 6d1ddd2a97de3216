"""Simulation studies: how an estimator behaves where the truth is known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mlefit._data.collection import Collection, collect
from mlefit._errors import FitError, InputError, require_count
from mlefit._families.family import Family
from mlefit._families.many import set_up
from mlefit._families.replicates import Replicates
from mlefit._inference.derived import linearise
from mlefit._inference.estimates import Estimates
from mlefit._inference.many import Model
from mlefit._inference.record import normal_quantile
from mlefit._inference.solution import Problem
from mlefit._parameters.layout import Layout, pair, unflatten
from mlefit._parameters.space import Space
from mlefit._reports.tables import Displayed, Table, to_precision
from mlefit._runtime import Floats, float64

_MEASURES = ("mean", "bias", "variance", "mse", "coverage")


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """Each measure is a dict by name, with its Monte Carlo error in the one that ends in ``_se``.

    With several sample sizes, every value has a leading axis. ``coverage`` is that of Wald
    intervals, and a replicate without a standard error counts as a miss. The ``failed`` replicates
    had no estimate, and are in no measure.
    """

    n: Any
    replications: int
    failed: Any
    truth: dict[str, Any]
    mean: dict[str, Any]
    mean_se: dict[str, Any]
    bias: dict[str, Any]
    bias_se: dict[str, Any]
    variance: dict[str, Any]
    variance_se: dict[str, Any]
    mse: dict[str, Any]
    mse_se: dict[str, Any]
    coverage: dict[str, Any]
    coverage_se: dict[str, Any]
    _table: Table
    _layout: Layout
    _labels: list[str]

    def table(self) -> Table:
        return self._table


def simulate(
    truth: Family | Mapping[str, Any],
    n: int | Sequence[int],
    replications: int,
    statistic: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None,
    seed: int = 0,
    *,
    model: Family | tuple[Callable[..., Any], Mapping[str, Any]] | None = None,
    sampler: Callable[[Any, int, np.random.Generator], Any] | None = None,
    level: float = 0.95,
    **options: Any,
) -> Study:
    """The bias, variance, mean squared error and interval coverage of the estimator.

    Args:
        truth: A family with every parameter given, or a dict of true values.
        n: The sample size, or several.
        replications: How many samples to draw and fit at each size.
        statistic: ``statistic(p)`` gives a dict of further quantities to study. One that has a
            parameter's name takes its place.
        model: What to fit: a family, or ``(loglik, params)``. By default, the true family with
            all its parameters free.
        sampler: ``sampler(truth, n, rng)`` draws one data set. A dict of true values needs one.
        level: That of the intervals.
        **options: Those of ``ml.fit``.
    """
    sizes, root = np.atleast_1d(n).tolist(), normal_quantile(level)
    for name, value in [("replications", replications), *(("n", size) for size in sizes)]:
        require_count(name, value, least=1 + (name == "replications"))
    if not isinstance(truth, Family) and not (sampler and model):
        raise InputError("With a dict as the truth, give sampler= and model=(loglik, params).")
    fitted: Any = model or truth.released()  # type: ignore[union-attr]

    def prepare(samples: Any) -> tuple[Model, Collection]:
        if isinstance(fitted, Family):
            return set_up(fitted, samples, None, options)
        loglik, params = fitted
        return Model.of(Problem.of(loglik, params, None, **options)), collect(samples, None)

    def run(size: int) -> Estimates:
        def draw(count: int, rng: np.random.Generator) -> Any:
            if sampler:
                return [sampler(truth, size, rng) for _ in range(count)]
            return truth.sample((count, size), rng)  # type: ignore[union-attr]

        chunks = Replicates(draw, prepare, replications, size, seed).chunks(statistic is not None)
        estimates = Estimates.joined([part for _, part in chunks])
        if estimates.converged.sum() < 2:
            raise FitError(
                f"At n = {size}, no estimates came out. {next(iter(estimates.messages.values()))}"
            )
        return estimates

    with float64():
        runs = list(map(run, sizes))
        true, layout, labels = _quantities(truth, runs[0], statistic)
        results = np.array([_measure(estimates, true, statistic, root) for estimates in runs])
    failed = np.array([(~estimates.converged).sum() for estimates in runs])
    own = (slice(None),) if np.ndim(n) else (0,)
    fields = {
        name + suffix: unflatten(layout, results[(*own, i, j)], axis=np.ndim(n))
        for i, name in enumerate(_MEASURES)
        for j, suffix in enumerate(["", "_se"])
    }
    table = _table(sizes, replications, failed, labels, true, results)
    return Study(
        np.array(sizes)[own],
        replications,
        failed[own],
        unflatten(layout, true),
        **fields,
        _table=table,
        _layout=layout,
        _labels=labels,
    )


def _quantities(
    truth: Any, estimates: Estimates, statistic: Any
) -> tuple[Floats, Layout, list[str]]:
    """The true entries followed by the true statistics, with their layout and labels."""
    layout, labels = estimates.layout, list(estimates.labels)
    values = truth.parameters() if isinstance(truth, Family) else truth
    known = pair(layout, labels, {name: v for name, v in values.items() if name in layout})
    true = np.array([known.get(i, np.nan) for i in range(len(labels))])
    order = truth.released().reordering(layout, values) if isinstance(truth, Family) else None
    if order is not None:
        true = true[order]
    if statistic is None:
        return true, layout, labels
    named = statistic(unflatten(layout, true))
    if not isinstance(named, Mapping):
        raise InputError("statistic must return a dict, such as {'variance': p['sigma'] ** 2}.")
    extra = Space({name: np.zeros(np.shape(value)) for name, value in named.items()})
    shifted = unflatten(extra.layout, len(true) + np.arange(extra.size))
    true = np.concatenate([true, *map(np.ravel, named.values())])
    return true, layout | shifted, [*labels, *extra.labels]


def _measure(estimates: Estimates, true: Floats, statistic: Any, root: float) -> Floats:
    """Each measure, with its Monte Carlo error, for each quantity."""
    kept = estimates.converged
    values, se = estimates.values[kept], estimates.se[kept]
    if estimates.factors is not None:

        def flat(p: dict[str, Any]) -> Any:
            xp = np if isinstance(next(iter(p.values())), np.ndarray | np.generic) else jax.numpy
            return xp.concatenate([xp.ravel(xp.asarray(value)) for value in statistic(p).values()])

        derived, factors = linearise(
            flat, estimates.layout, values, estimates.factors[kept], estimates.limits
        )
        values, se = np.hstack([values, derived]), np.hstack([se, np.linalg.norm(factors, axis=2)])
    count, errors = len(values), values - true
    spread = (values - values.mean(axis=0)) ** 2 * count / (count - 1)
    terms = np.array([values, errors, spread, errors**2, abs(errors) <= root * se])
    return np.stack([terms.mean(axis=1), terms.std(axis=1, ddof=1) / np.sqrt(count)], axis=1)


def _table(
    sizes: list[int],
    replications: int,
    failed: Any,
    labels: list[str],
    true: Floats,
    results: Floats,
) -> Table:
    rows = [
        [
            label,
            f"{size:,}",
            f"{true[i]:.6g}",
            *("{} ± {}".format(*to_precision(cell, cell[1])) for cell in own[1:, :, i]),
        ]
        for i, label in enumerate(labels)
        for size, own in zip(sizes, results, strict=True)
    ]
    notes = [
        f"At n = {n}, {count:,} had no estimate and are left out."
        for n, count in zip(sizes, failed, strict=True)
        if count
    ]
    heading = f"{replications:,} replications; ± is the Monte Carlo standard error"
    return Table([heading], ["", "n", "truth", *_MEASURES[1:]], rows, notes)
