"""A regression as the user states it, and the problem that this makes for the engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlefit._data.dataset import Dataset
from mlefit._errors import InputError, listing
from mlefit._families.censoring import Censored, censored
from mlefit._families.family import Family
from mlefit._inference.solution import Problem
from mlefit._regression import links
from mlefit._regression.design import Coding
from mlefit._regression.form import Form
from mlefit._regression.formula import Formula, PerRow, parse
from mlefit._regression.regression import Predictor, Regression
from mlefit._regression.table import Rows, Table, is_scalar
from mlefit._runtime import Floats

_PAIRS = ("truncated", "censored_at")
_OWN = ("link", "offset", "event", "trials", "start", *_PAIRS)


@dataclass(frozen=True, eq=False)
class Statement:
    """The arguments of ``ml.regress`` apart from the data, and the variables that they mention."""

    formula: str
    family: Family
    context: Mapping[str, Any]
    options: Mapping[str, Any]

    def problem(self, table: Table) -> tuple[Regression, Problem]:
        form = Form(self.family)
        texts, keywords = self._sorted(form)
        stated = Problem.of(lambda: None, {}, None, **keywords)

        def per_row(role: str, given: Any) -> PerRow:
            return PerRow(role, given, table, self.context)

        conditions = {role: per_row(role, given) for role, given in self._conditions().items()}
        held = {name: per_row(name, given) for name, given in self._held(form).items()}
        offsets = by_parameter("offset", self.options.get("offset"), form.main, list(texts))
        offsets = {name: per_row(f"offset of {name}", given) for name, given in offsets.items()}
        extras = [*conditions.values(), *held.values(), *offsets.values()]
        used = [name for extra in extras for name in extra.columns]
        labels = [value for value in stated.sampling.given.values() if isinstance(value, str)]
        response, formulas = self._parsed(texts, table, used + labels)
        used = (
            response.columns + [n for formula in formulas.values() for n in formula.columns] + used
        )
        arrays = {key: array for extra in extras for key, array in extra.arrays.items()}
        rows = table.select(used, arrays, stated.sampling)

        chosen = by_parameter("link", self.options.get("link"), form.main, list(texts))
        predictors = {
            name: Predictor(
                "beta" if name == form.main else name,
                links.named(chosen[name]) if name in chosen else links.spanning(*form.range(name)),
                Coding(formula, self.context),
                offsets.get(name),
            )
            for name, formula in formulas.items()
        }
        regression = Regression(form, predictors, held, table)
        encoded = {name: predictor.coding.encode(rows) for name, predictor in predictors.items()}
        # Rows that were left out stay in place with a missing response, for the engine to drop.
        data = _observed(response, conditions, rows) | {
            "design": {name: columns.for_kernels() for name, columns in encoded.items()},
            "offset": {name: rows.spread(finite(offset, rows)) for name, offset in offsets.items()},
            "held": {name: _padded(given.on(rows), rows) for name, given in held.items()},
        }
        names = {name: list(columns.factors) for name, columns in encoded.items()}
        params = regression.start(data, names, self.options.get("start") or {})
        dataset = replace(Dataset.of(data), sources=table.dataset.sources)
        return regression, replace(stated, loglik=regression.loglik, params=params, data=dataset)

    def require_named_columns(self, replaced: Mapping[str, Any]) -> None:
        """Arrays beside the data do not carry over to other data."""
        form, offsets = Form(self.family), self.options.get("offset")
        given = [("trials" if k == "n" else k, v) for k, v in self._held(form).items()]
        given += [(role.split("[")[0], value) for role, value in self._conditions().items()]
        given += [("offset", v) for v in by_parameter("offset", offsets, "", None).values()]
        for name, value in given:
            if not (is_scalar(value) or name in replaced):
                raise InputError(
                    f"{name} belongs to the first data. Give it again for the new data."
                )

    def _sorted(self, form: Form) -> tuple[dict[str, str], dict[str, Any]]:
        """Each parameter's formula, the main one first, and the keywords of ``ml.fit``."""
        rest = {name: value for name, value in self.options.items() if name not in _OWN}
        parameters = {*form.domains, *self.family.free}
        texts = {k: v for k, v in rest.items() if k in parameters or _is_formula(v)}
        others = [name for name in form.drivable if name != form.main]
        for name, text in texts.items():
            if text is not None and name not in others:
                raise InputError(
                    f"{name} cannot have a formula. In {self.family!r}, the main one drives "
                    f"{form.main}, and {listing(others) or 'nothing else'} can have another."
                )
        if "beta" in form.domains and form.main != "beta":
            raise InputError("'beta' names the main coefficients. Rename the family's parameter.")
        formulas = {name: texts[name] for name in others if texts.get(name) is not None}
        return {form.main: self.formula} | formulas, {k: rest[k] for k in rest if k not in texts}

    def _parsed(
        self, texts: Mapping[str, str], table: Table, used: list[str]
    ) -> tuple[PerRow, dict[str, Formula]]:
        left = parse(self.formula, table, self.context, table.names).response
        if left is None:
            raise InputError(f"{self.formula!r} has no response. Write it as 'y ~ x'.")
        response, main = PerRow("response", left, table, self.context), next(iter(texts))
        formulas = {
            name: parse(text, table, self.context, used + response.columns)
            for name, text in texts.items()
        }
        if wrong := [name for name in formulas if name != main and formulas[name].response]:
            raise InputError(f"The formula for {wrong[0]} has no left side: write '~ x'.")
        return response, formulas

    def _conditions(self) -> dict[str, Any]:
        """How the response was observed. An infinite end is no condition."""
        given = {"event": self.options.get("event")}
        for role in _PAIRS:
            ends = self.options.get(role)
            if not (ends is None or (isinstance(ends, tuple | list) and len(ends) == 2)):
                raise InputError(f"{role} must be a pair, (lower, upper).")
            for i, (end, infinite) in enumerate(zip(ends or (), (-np.inf, np.inf), strict=False)):
                given[f"{role}[{i}]"] = None if is_scalar(end) and end == infinite else end
        return {role: value for role, value in given.items() if value is not None}

    def _held(self, form: Form) -> dict[str, Any]:
        trials = self.options.get("trials")
        if trials is not None and ("n" not in form.domains or "n" in form.free):
            raise InputError(f"trials is for a binomial family, not for {self.family!r}.")
        return self.family.per_row() | ({} if trials is None else {"n": trials})


def by_parameter(role: str, given: Any, main: str, driven: list[str] | None) -> dict[str, Any]:
    """An option that is either the main formula's or a dict by parameter."""
    options = dict(given) if isinstance(given, Mapping) else {main: given}
    if driven is not None and (unknown := [name for name in options if name not in driven]):
        raise InputError(
            f"{role} names {listing(unknown)}, but the formulas are for {listing(driven)}."
        )
    return {name: value for name, value in options.items() if value is not None}


def finite(offset: PerRow, rows: Rows) -> Floats:
    values: Floats = offset.on(rows)
    if np.isinf(values).any():
        raise InputError(f"The {offset.role} is infinite in {rows.name(np.isinf(values))}.")
    return values


def _observed(response: PerRow, conditions: Mapping[str, PerRow], rows: Rows) -> dict[str, Any]:
    """The response, its events and its truncation, keyed as a family keys them."""
    data: dict[str, Any] = {role: rows.spread(given.on(rows)) for role, given in conditions.items()}
    x, has_limits = response.on(rows), any(role.startswith("censored_at") for role in data)
    if isinstance(x, Censored) + has_limits + ("event" in data) > 1:
        raise InputError("Give only one of event=, censored_at= and censored(lower, upper).")
    if isinstance(x, Censored):
        return {"x": censored(*map(rows.spread, x))} | data
    x = rows.spread(x)
    if has_limits:
        low, high = data.pop("censored_at[0]", -np.inf), data.pop("censored_at[1]", np.inf)
        if np.any(low >= high):
            raise InputError("censored_at must have its lower limit below its upper limit.")
        within = np.clip(x, low, high)
        x = censored(np.where(x <= low, -np.inf, within), np.where(x >= high, np.inf, within))
    return {"x": x} | data


def _padded(values: Floats, rows: Rows) -> Floats:
    """A family refuses a missing parameter, so rows that were left out borrow another's."""
    return rows.spread(values, values[0])


def _is_formula(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("~")
