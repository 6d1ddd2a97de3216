"""The entry point for regression by formula, and its result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from mlefit._api.fits import Fits
from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._families.family import Family
from mlefit._inference.solution import Solution
from mlefit._regression.formula import callers_variables
from mlefit._regression.prediction import predict
from mlefit._regression.regression import Regression
from mlefit._regression.statement import Statement
from mlefit._regression.table import Table
from mlefit._reports.derived import Derived
from mlefit._runtime import float64


class RegressionFit(Fit):
    """A ``Fit`` of a regression. ``params["beta"]`` has the main formula's coefficients."""

    _has_response = True
    _statement: Statement
    _regression: Regression

    def __init__(self, solution: Solution, statement: Statement, regression: Regression) -> None:
        super().__init__(solution.record, solution)
        vars(self).update(_statement=statement, _regression=regression)

    def predict(
        self,
        data: Any = None,
        what: str = "mean",
        level: float = 0.95,
        *,
        q: Any = None,
        **given: Any,
    ) -> Derived:
        """Each row's ``.estimate``, ``.se``, ``.lower`` and ``.upper``, by the delta method.

        Args:
            data: New rows, which are coded as the first were. By default, the first.
            what: ``"mean"``, ``"quantile"``, a parameter's name, or ``"link"`` for the main
                linear predictor.
            level: That of the intervals. They are for the quantity, not for a new observation.
            q: The quantile's probability. Several add a last axis.
            **given: ``offset``, ``trials`` or a held parameter, in place of the fit's.
        """
        self._record.require_maximum("A prediction")
        regression, missing = self._regression, self._statement.options.get("missing", "raise")
        with float64():
            table = regression.table if data is None else Table(data)
            return predict(regression, self._record, table, what, q, level, given, missing)

    def bootstrap(
        self, replications: int = 2000, seed: int = 0, *, progress: bool | None = None
    ) -> Fits:
        """Fits to resampled rows or, with ``cluster=``, resampled clusters."""
        if self._statement.family.is_bounded_by_data:
            raise InputError(
                "Resampled rows never pass the extremes of the data, which are among this family's "
                "estimates, so their bootstrap is wrong. Hold the end of the support."
            )
        return super().bootstrap(replications, seed, progress=progress)

    def _like(self, solution: Solution) -> Self:
        return type(self)(solution, self._statement, self._regression)

    def _restated(
        self, solution: Solution, held: dict[str, Any], data: Any, options: dict[str, Any]
    ) -> Self:
        statement = self._statement
        if data is not None:
            solution.problem.require_named_columns(options)
            statement.require_named_columns(options)
        statement = replace(statement, options={**statement.options, **options})
        table = self._regression.table if data is None else Table(data)
        regression, problem = statement.problem(table)
        return type(self)(problem.solve(held), statement, regression)


def regress(
    formula: str,
    data: Any,
    family: Family | type[Family],
    *,
    link: str | Mapping[str, str] | None = None,
    offset: Any = None,
    event: Any = None,
    censored_at: tuple[Any, Any] | None = None,
    truncated: tuple[Any, Any] | None = None,
    trials: Any = None,
    start: Mapping[str, Any] | None = None,
    **rest: Any,
) -> RegressionFit:
    """Fit a family whose parameters follow formulas. A formula is code: never run a stranger's.

    >>> import mlefit as ml
    >>> data = {"y": [1, 3, 4, 8], "g": ["a", "a", "b", "b"]}
    >>> fit = ml.regress("y ~ g", data, ml.Poisson())
    >>> fit.names
    ['beta[Intercept]', 'beta[g[T.b]]']
    >>> print(fit.predict({"g": ["b"]}).estimate.round(4))
    [6.]

    What has a value for each row may be a column's name, an expression in the columns, an array
    or one number.

    Args:
        formula: ``"y ~ x + C(g)"``, for the family's location, mean, rate, probability or scale.
            The response may be ``censored(lower, upper)``.
        data: A data frame, or a dict of columns.
        family: Any univariate family. A parameter that it is given is held.
        link: A link's name, or a dict of them by parameter. By default identity, log or logit,
            as the parameter is real, positive or a probability.
        offset: Added to the main linear predictor, or a dict by parameter.
        event: False where a row is right-censored.
        censored_at: ``(lower, upper)``. A response at or beyond a limit is censored there.
        truncated: ``(lower, upper)``, outside which a row could not have been seen.
        trials: The ``n`` of each row, with the family ``ml.Binomial`` or ``ml.BetaBinomial``.
        start: Start values, by name or flat label.
        **rest: Formulas for other parameters, such as ``sigma="~ x"``, and options of ``ml.fit``.

    Raises:
        InputError: The formulas, data or family cannot be fitted as given.
        FitError: There is no checked maximum, as under separation or collinearity.
    """
    options = {"link": link, "offset": offset, "event": event, "censored_at": censored_at}
    options |= {"truncated": truncated, "trials": trials, "start": start, **rest}
    if isinstance(family, type) and issubclass(family, Family):
        if "n" in family.required and trials is None:
            raise InputError(f"{family.__name__} needs trials=, each row's number of trials.")
        family = family(n=1) if "n" in family.required else family()  # trials replaces n
    if not isinstance(family, Family):
        raise InputError(f"family must be one such as ml.Normal(), not {family!r}.")
    if not (start is None or isinstance(start, Mapping)):
        raise InputError("start must be a dict of values by name, such as {'beta[x]': 1.0}.")
    table = Table(data)
    statement = Statement(formula, family, callers_variables((formula, options), table), options)
    with float64():
        regression, problem = statement.problem(table)
        return RegressionFit(problem.solve(), statement, regression)._returned()
