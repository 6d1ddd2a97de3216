"""The entry point for one model and many data sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from mlefit._api.fits import Fits
from mlefit._api.result import Fit
from mlefit._data.collection import collect
from mlefit._inference.many import Model, fit_all
from mlefit._inference.solution import Problem
from mlefit._runtime import float64


def fit_many(
    loglik: Callable[..., Any],
    params: Mapping[str, Any],
    datasets: Any,
    by: Any = None,
    **options: Any,
) -> Fits:
    """Fit each of many data sets, with the results and verdicts of single fits.

    Args:
        loglik: As in ``ml.fit``. If rows depend on each other and lengths differ, give it a third
            argument, ``mask``, that is true on real rows: it is then compiled for a few lengths.
        params: The start for every data set.
        datasets: A list of data sets, arrays whose first axis runs over them, or one frame.
        by: For a frame: labels, or the names of one or several columns that hold them.
        **options: Those of ``ml.fit``. A failure never raises.
    """
    with float64():
        collection = collect(datasets, by)
        model = Model.of(Problem.of(loglik, params, None, **options | {"on_failure": "return"}))
        estimates = fit_all(model, collection)

    def single(member: int) -> Fit:
        solution = model.single(collection.dataset(member))
        return Fit(solution.record, solution)

    return Fits(estimates, collection.keys, single)
