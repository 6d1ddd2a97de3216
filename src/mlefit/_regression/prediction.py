"""Parameters, means and quantiles on new rows, with intervals by the delta method.

A prediction depends on the coefficients only through a few linear predictors. So it is
differentiated in those, for all rows at once, and the rest of the chain rule is a matrix product.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from mlefit._data.selection import Missing, Sampling
from mlefit._errors import InputError, listing
from mlefit._families.declaration import Params
from mlefit._inference.record import Record, normal_quantile
from mlefit._regression.formula import PerRow
from mlefit._regression.links import spanning
from mlefit._regression.regression import Regression
from mlefit._regression.statement import by_parameter, finite
from mlefit._regression.table import Table
from mlefit._reports.derived import Derived
from mlefit._runtime import Array, Floats

Quantity: TypeAlias = Callable[[Params], Array]
"""A function of the linear predictors and constants, by parameter."""

_NEGLIGIBLE = 1e-9  # share of a standard error that is only rounding


def predict(
    regression: Regression,
    record: Record,
    table: Table,
    what: str,
    q: Any,
    level: float,
    given: Mapping[str, Any],
    missing: Missing,
) -> Derived:
    form, root = regression.form, normal_quantile(level)
    choices = list(dict.fromkeys(["mean", "quantile", "link", *form.domains]))
    if what not in choices:
        raise InputError(f"what must be one of {listing(choices, most=20)}, not {what!r}.")
    if (what == "quantile") == (q is None):
        raise InputError("what='quantile' and q=, such as q=0.5, go together.")
    if q is not None and not np.all((np.asarray(q) > 0) & (np.asarray(q) < 1)):
        raise InputError("q must lie between 0 and 1.")
    name = form.main if what == "link" else what
    needed = [name] if name in form.domains else list(form.domains)
    new = _NewRows(regression, record, table, needed, given, missing)

    def distribution(inputs: Params) -> Any:
        return form.distribution(regression.parameters(inputs))

    if what == "link":
        fields = new.interval(lambda inputs: inputs[name], (-np.inf, np.inf), root, linear=True)
    elif name in form.domains:
        fields = new.interval(lambda v: regression.parameters(v)[name], form.range(name), root)
        if name in regression.constants and record.on_bound[record.layout[name]]:
            fields[:, 1:] = np.nan
    elif what == "mean":
        fields = new.interval(lambda inputs: distribution(inputs).mean(), new.support(), root)
    else:

        def quantile(share: float) -> Floats:
            def quantity(inputs: Params) -> Array:
                return distribution(inputs).quantile(share)

            if form.family.discrete:  # a step function has no delta method
                return np.column_stack([new.along(quantity)[0], np.full((new.length, 3), np.nan)])
            return new.interval(quantity, new.support(), root)

        each = np.stack([quantile(share) for share in np.ravel(q)], axis=-1)
        fields = each.reshape(-1, 4, *np.shape(q))
    estimate, se, lower, upper = np.moveaxis(new.rows.spread(fields), 1, 0)
    return Derived(estimate, se, lower, upper, level, "delta")


class _NewRows:
    """The linear predictors and constants that are ``needed``, on the rows of a table."""

    def __init__(
        self,
        regression: Regression,
        record: Record,
        table: Table,
        needed: list[str],
        given: Mapping[str, Any],
        missing: Missing,
    ) -> None:
        self._regression = regression
        self._predictors = {k: v for k, v in regression.predictors.items() if k in needed}
        extras = _extras(regression, table, needed, given)
        columns = [n for p in self._predictors.values() for n in p.coding.columns]
        columns += [n for extra in extras.values() for n in extra.columns]
        arrays = {key: array for extra in extras.values() for key, array in extra.arrays.items()}
        self.rows = table.select(columns, arrays, Sampling(missing=missing))
        self.length = self.rows.length
        self._designs = {k: p.coding.encode(self.rows) for k, p in self._predictors.items()}

        # As in the fit's own errors, a parameter on its bound counts as held.
        factor = np.where(record.on_bound[:, None], 0.0, record.factor)
        self._inputs = {name: finite(extra, self.rows) for name, extra in extras.items()}
        self._factors: dict[str, Floats] = {}
        for name in needed:
            if name in self._predictors:
                entries, design = record.layout[self._predictors[name].key], self._designs[name]
                blocks = [design.block(span) @ record.values[entries] for span in design.spans()]
                self._inputs[name] = np.concatenate(blocks) + self._inputs.get(name, 0.0)
            elif name not in extras:
                entries = record.layout[name]
                self._inputs[name] = np.full(self.length, record.values[entries])
            if (name in self._predictors or name not in extras) and factor[entries].any():
                self._factors[name] = factor[entries]

    def support(self) -> tuple[Array, Array]:
        family = self._regression.form.family
        return family.at({name: self._inputs[name] for name in family.parameters()}).ends()

    def along(
        self, quantity: Quantity, name: str = "", moved: Params | None = None
    ) -> tuple[Floats, Floats]:
        """The quantity in each row, and its slope in one input."""
        inputs = self._inputs | (moved or {})
        # Inputs without an error are not differentiated, as an infinite df would give NaN.
        varied = {k: v for k, v in inputs.items() if k == name or k in self._predictors}
        tangents = {k: np.full(self.length, float(k == name)) for k in varied}
        value, slope = jax.jvp(lambda v: quantity(inputs | v), (varied,), (tangents,))
        return np.asarray(value), np.asarray(slope)

    def interval(
        self, quantity: Quantity, limits: tuple[Any, Any], root: float, linear: bool = False
    ) -> Floats:
        """The estimate, standard error, lower end and upper end, as columns."""
        estimate = self.along(quantity)[0]
        slopes = {name: self.along(quantity, name)[1] for name in self._factors}
        se, own = self._errors(slopes)
        shares = {name: abs(slopes[name]) * own[name] for name in slopes}
        driving = [name for name in slopes if (shares[name] > _NEGLIGIBLE * se).any()]
        if linear:
            ends = np.array([estimate - root * se, estimate + root * se])
        elif len(driving) == 1 and (name := driving[0]) in self._predictors:
            # A function of one predictor inherits that predictor's interval.
            etas = self._predictors[name].link.ends(self._inputs[name], root * own[name])
            ends = np.array([self._at_end(quantity, name, eta) for eta in etas])
        else:
            link = spanning(*limits)
            centre = link.forward(estimate)
            stretch = np.asarray(jax.jvp(link.inverse, (centre,), (np.ones(self.length),))[1])
            ends = np.asarray(link.inverse(link.ends(centre, root * se / stretch)))
            ends = np.where(se == 0, estimate, ends)
        lower, upper = np.clip([np.minimum(*ends), np.maximum(*ends)], *limits)
        return np.column_stack([estimate, se, lower, upper])

    def _at_end(self, quantity: Quantity, name: str, eta: Floats) -> Floats:
        """The quantity at an end of a predictor's interval, which a link may carry out of range."""
        link, (low, high) = self._predictors[name].link, self._regression.form.range(name)
        value = np.asarray(link.inverse(eta))
        within = np.clip(value, np.nextafter(low, np.inf) + 1e-150, min(high, 1e150))
        eta = np.where((value <= low) | (value > high) | np.isinf(value), link.forward(within), eta)
        return self.along(quantity, moved={name: eta})[0]

    def _errors(self, slopes: Mapping[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
        """The standard error of the quantity, and that of each input."""
        se, own = np.zeros(self.length), {name: np.zeros(self.length) for name in slopes}
        spans = next((design.spans() for design in self._designs.values()), [slice(None)])
        for span in spans:
            total = np.zeros((1, 1))
            for name, factor in self._factors.items():
                design, slope = self._designs.get(name), slopes[name][span, None]
                lines = factor[None] if design is None else design.block(span) @ factor
                own[name][span] = _norms(lines)
                if slope.any():
                    total = total + slope * lines
            se[span] = _norms(total)
        return se, own


def _norms(lines: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", lines, lines)))


def _extras(
    regression: Regression, table: Table, needed: list[str], given: Mapping[str, Any]
) -> dict[str, PerRow]:
    """By parameter, its offset or its given values: those of the fit, unless they are replaced."""
    form, predictors = regression.form, regression.predictors
    given = {"n" if name == "trials" else name: v for name, v in given.items() if v is not None}
    offsets = by_parameter("offset", given.pop("offset", None), form.main, list(predictors))
    if unknown := [name for name in given if name in form.free or name not in form.domains]:
        raise TypeError(f"predict has no option {unknown[0]!r}.")
    extras = regression.held | {name: p.offset for name, p in predictors.items() if p.offset}
    for name, value in (given | offsets).items():
        extras[name] = PerRow(f"offset of {name}" if name in offsets else name, value, table, {})
    for name in needed:
        if name in extras and extras[name].arrays and name not in given | offsets:
            option = "offset" if name in predictors else "trials" if name == "n" else name
            if table is not regression.table:
                raise InputError(f"{option} was an array. Give {option}= for the new rows.")
    return {name: extra for name, extra in extras.items() if name in needed}
