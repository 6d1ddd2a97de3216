"""The entry point: fit a log-likelihood."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

from mlefit._api.result import Fit
from mlefit._inference.covariance import NeweyWest
from mlefit._inference.solution import Problem
from mlefit._runtime import float64
from mlefit._streams.stream import together


def fit(
    loglik: Callable[..., Any],
    params: Mapping[str, Any],
    data: Any = None,
    *,
    optimizer: Any = None,
    batch_size: int | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    starts: int = 1,
    seed: int = 0,
    prior: Callable[[Any], Any] | None = None,
    group: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    cov: Literal["hessian", "opg", "sandwich"] | NeweyWest | None = None,
    cluster: Any = None,
    nobs: float | None = None,
    missing: Literal["raise", "drop", "keep"] = "raise",
    on_failure: Literal["raise", "return"] = "raise",
    progress: bool | None = None,
) -> Fit:
    """Maximise a log-likelihood, check the maximum, and give its standard errors.

    >>> import jax, mlefit as ml
    >>> def loglik(p, x):
    ...     return jax.scipy.stats.norm.logpdf(x, p["mu"], p["sigma"])
    >>> fit = ml.fit(loglik, {"mu": 0.0, "sigma": ml.positive(1.0)}, [9, 9.5, 11])
    >>> print(round(fit.params["mu"], 4))
    9.8333

    Args:
        loglik: ``loglik(p, data)``, written in JAX. It means what it computes on the whole data,
            and returns one value per observation, a total, or a tuple of such terms.
        params: A dict of start values, which may nest. Wrap a value in a constraint such as
            ``ml.positive``, or in ``ml.fixed`` to hold it.
        data: An array, a list, a tuple or dict of arrays, or a data frame or series. Or
            ``ml.stream(...)`` for more than memory holds, or ``ml.sharded(...)`` across processes.
        optimizer: Any optax optimizer. It starts at ``params``, and minimises minus the mean
            log-likelihood in unconstrained coordinates. The default is a Newton method.
        batch_size: With ``optimizer``, each step uses so many random rows. The verdict still uses
            all of them.
        tol: The distance from the maximum, in standard errors, that counts as converged: 1e-6 by
            default, and 1e-3 with ``optimizer``.
        max_steps: 2,000 by default, and 20,000 with ``optimizer`` (or 20 epochs, if more).
        starts: More than 1 adds dispersed starts, and the best regular maximum wins.
        seed: Fixes those starts, the minibatches, and the subsample that large fits begin on.
        prior: ``prior(p)``, a log density on the natural scale. The result is then a MAP estimate.
        group: Labels or a column name. ``loglik`` then sees one group's rows at a time.
        freq_weights: How often each row occurs, as an array or a column name.
        sampling_weights: Inverse probabilities of selection. They imply sandwich errors.
        cov: The observed information by default; else ``"opg"``, ``"sandwich"`` or
            ``ml.newey_west(lags)``.
        cluster: Labels or a column name. They imply clustered errors.
        nobs: The number of observations, where ``loglik`` returns a total.
        missing: Whether to refuse missing values, ``"drop"`` their rows, or ``"keep"`` them as NaN.
        on_failure: ``"return"`` gives a failed fit in place of raising.
        progress: Whether to show a bar. By default, only once a fit has run for some seconds.

    Raises:
        InputError: The parameters, data or function cannot be fitted as given.
        FitError: There is no checked maximum. ``error.fit`` holds the last state.
    """
    arguments = dict(locals())
    with float64(), together(data):
        solution = Problem.of(**arguments).solve()
    return Fit(solution.record, solution)._returned()
