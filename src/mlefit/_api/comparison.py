"""Several fits together: the likelihood-ratio test, a ranking, and estimates side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from mlefit._api.result import Fit
from mlefit._errors import InputError
from mlefit._inference.hypotheses import Test, likelihood_ratio
from mlefit._inference.signature import difference
from mlefit._reports.ranking import Ranking
from mlefit._reports.side_by_side import side_by_side
from mlefit._reports.tables import Table
from mlefit._runtime import float64
from mlefit._streams.stream import together


def lr_test(null: Fit, full: Fit) -> Test:
    """The likelihood-ratio test of a null that is nested in a full model, fitted to the same data.

    If the null puts a parameter on a bound, the p-value comes from a mixture of chi-squared laws.
    """
    _require_comparable({"the null": null, "the full model": full}, "A likelihood-ratio test")
    for fit in (null, full):
        fit._record.require_likelihood_ratios("A likelihood-ratio test")
    with float64(), together(full._solution and full._solution.problem.data):
        return likelihood_ratio(null._record, full._record, full._solution)


def compare(fits: Mapping[str, Fit], by: Literal["aic", "aicc", "bic"] = "aic") -> Ranking:
    """Rank fits to the same data by an information criterion, best first, with Akaike weights."""
    if by not in ("aic", "aicc", "bic"):
        raise InputError(f"by must be 'aic', 'aicc' or 'bic', not {by!r}.")
    _require_comparable(fits, "A comparison")
    records = {name: fit._record for name, fit in fits.items()}
    for name, record in records.items():
        if record.criteria[by] is None:
            raise InputError(
                f"{name} has no {by.upper()}: it has sampling weights, or too few or an unknown "
                "number of observations. For a scalar total, pass nobs=."
            )
    if by != "aic" and len({record.nobs for record in records.values()}) > 1:
        raise InputError(
            f"{by.upper()} needs one number of observations, and groups count as one each."
        )
    names = sorted(records, key=lambda name: records[name].criteria[by] or 0.0)
    ranked = [records[name] for name in names]
    columns = [[record.loglik, record.nparams, record.criteria[by]] for record in ranked]
    return Ranking(by, names, *np.array(columns, float).T)


def table(fits: Mapping[str, Fit]) -> Table:
    """Estimates side by side, with standard errors below them.

    Print the result, or call its ``text()``, ``html()``, ``markdown()`` or ``latex()``.
    """
    require_fits(fits)
    return side_by_side({str(name): fit._record for name, fit in fits.items()})


def require_fits(fits: Mapping[str, Fit]) -> None:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise InputError("Expected fits by name, such as {'normal': fit1, 'gamma': fit2}.")


def _require_comparable(fits: Mapping[str, Fit], purpose: str) -> None:
    require_fits(fits)
    for name, fit in fits.items():
        fit._record.require_maximum(f"{purpose} with {name}")
        if fit._record.has_prior:
            raise InputError(
                f"{purpose} needs maximum-likelihood fits, and {name} has a prior (MAP)."
            )
    (first_name, first), *others = fits.items()
    for name, other in others:
        if detail := difference(first._signature, other._signature):
            raise InputError(
                f"{purpose} needs fits to the same data, and those of {first_name} and {name} "
                f"are different ({detail}). Give both the same data; unread columns are ignored."
            )
