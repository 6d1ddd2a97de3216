"""A fit beside analytic values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlefit._estimation.findings import SUCCESSES
from mlefit._reports.tables import Displayed, Table
from mlefit._runtime import Floats

TOLERANCE = 0.01  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Displayed):
    """Whether an optimiser reached analytic values. Print it for a table.

    Attributes:
        names: The entries that were compared.
        estimate, exact, se: Their fitted values, analytic values and standard errors.
        loglik_gap: The log-likelihood at the analytic values less that of the fit.
        status: The fit's status.
    """

    names: tuple[str, ...]
    estimate: Floats
    exact: Floats
    se: Floats
    loglik_gap: float
    status: str

    @property
    def error_in_se(self) -> Floats:
        """Each entry's distance from its analytic value.

        Where no standard error exists, it is the distance at which a regular log-likelihood
        differs by as much as this one does.
        """
        with np.errstate(all="ignore"):
            by_loglik = np.nan_to_num(np.sqrt(2 * abs(self.loglik_gap)), nan=np.inf, posinf=np.inf)
            errors = np.where(
                np.isnan(self.se), by_loglik, abs(self.estimate - self.exact) / self.se
            )
        return np.where(np.isclose(self.estimate, self.exact, rtol=1e-15, atol=0), 0.0, errors)

    @property
    def max_error_in_se(self) -> float:
        return float(self.error_in_se.max(initial=0.0))

    @property
    def ok(self) -> bool:
        """Whether the fit succeeded and is within 0.01 standard errors of every value."""
        return self.status in SUCCESSES and self.max_error_in_se <= TOLERANCE

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        verdict = "agrees with" if self.ok else "does NOT agree with"
        heading = f"The optimiser ({self.status}) {verdict} the closed form"
        columns = zip(self.names, self.estimate, self.exact, self.error_in_se, strict=True)
        rows = [
            [name, f"{ours:.10g}", f"{exact:.10g}", f"{error:.1e}"]
            for name, ours, exact, error in columns
        ]
        return Table([heading], ["", "optimiser", "closed form", "error in se"], rows)
