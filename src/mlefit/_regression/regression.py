"""The likelihood of a regression, and where its search starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mlefit._families.censoring import Censored
from mlefit._families.counts import Poisson
from mlefit._families.declaration import Params
from mlefit._families.inputs import arguments
from mlefit._families.moments import log_mean_exp
from mlefit._families.samples import refuse_idle_window
from mlefit._families.trials import Bernoulli, Binomial
from mlefit._parameters.constraints import real
from mlefit._parameters.layout import pair, unflatten
from mlefit._parameters.space import Space
from mlefit._regression.design import Coding
from mlefit._regression.form import Form
from mlefit._regression.formula import PerRow
from mlefit._regression.links import LINKS, Link
from mlefit._regression.table import Table
from mlefit._runtime import Array, Floats
from mlefit._special.gamma import log_gamma, log_poisson


class Predictor(NamedTuple):
    """How a formula drives one parameter."""

    key: str
    """The name of its coefficients in ``params``."""
    link: Link
    coding: Coding
    offset: PerRow | None


@dataclass(frozen=True, eq=False)
class Regression:
    """Its data is a family's bundle, with ``design`` and ``offset`` by parameter."""

    form: Form
    predictors: dict[str, Predictor]
    held: dict[str, PerRow]
    """The parameters that are given for each row, such as a binomial's ``n``."""
    table: Table
    """The rows that it was stated for."""

    def loglik(self, p: Params, data: Mapping[str, Any]) -> Array:
        inputs = {name: p[name] for name in self.constants} | data["held"]
        for name, predictor in self.predictors.items():
            design = data["design"][name]
            eta = (jnp.stack(design, 1, dtype=float) if isinstance(design, tuple) else design) @ p[
                predictor.key
            ]
            inputs[name] = eta + data["offset"][name] if predictor.offset else eta
        x, conditions = arguments(data)
        if not isinstance(x, Censored) and all(value is None for value in conditions.values()):
            family, link = type(self.form.family), self.predictors[self.form.main].link
            if family is Poisson and link is LINKS["log"]:
                return _log_poisson(x, inputs["rate"])
            if family is Bernoulli and link.log_tails:
                return jnp.where(x == 1, *link.log_tails(inputs["p"]))
            if family is Binomial and link.log_tails:
                return _log_binomial(x, inputs["n"], *link.log_tails(inputs["p"]))
        return self.form.distribution(self.parameters(inputs)).loglik(x, **conditions)

    @property
    def constants(self) -> list[str]:
        """The parameters that have one value, be it estimated or held."""
        return [n for n in self.form.domains if n not in self.predictors and n not in self.held]

    def parameters(self, inputs: Params) -> Params:
        """The parameters' values, from linear predictors and from constants."""
        return {
            name: self.predictors[name].link.inverse(value) if name in self.predictors else value
            for name, value in inputs.items()
        }

    def start(
        self, data: Mapping[str, Any], names: Mapping[str, list[str]], given: Mapping[str, Any]
    ) -> Params:
        """Coefficients that give every row the family's own start, unless others are ``given``."""
        family, (x, conditions) = self.form.family.at(data["held"]), arguments(data)
        family.check(x, **conditions)
        refuse_idle_window(family, x, **conditions)
        known = {n: given[n] for n in self.constants if n in family.free and n in given}
        own = family.start(x, event=conditions["event"], given=known)
        starts, params = self.form.start(own, data["held"]), {}
        for name, predictor in self.predictors.items():
            level = predictor.link.forward(np.float64(starts[name].value))
            if predictor.offset:
                offset = data["offset"][name][~np.isnan(data["offset"][name])]
                level -= log_mean_exp(offset) if predictor.link is LINKS["log"] else offset.mean()
            level = level if np.isfinite(level) else 0.0
            coefficients = level * _towards_one(data["design"][name], names[name])
            params[predictor.key] = real(coefficients, names=names[name])
        params |= {name: starts[name] for name in self.constants}
        return _overridden(params, given) if given else params


def _towards_one(design: Any, names: list[str]) -> Floats:
    """The coefficients whose predictor is nearest to 1 in every row."""
    if "Intercept" in names or not names:
        return np.array([name == "Intercept" for name in names], float)
    design = np.stack(design, 1, dtype=float) if isinstance(design, tuple) else design
    gram = design.T @ design
    sizes = np.where(gram.diagonal() > 0, np.sqrt(gram.diagonal()), 1.0)
    scaled = np.linalg.lstsq(gram / np.outer(sizes, sizes), design.sum(axis=0) / sizes)[0]
    return np.asarray(scaled / sizes)


def _overridden(params: Params, given: Mapping[str, Any]) -> Params:
    """The starts with some replaced, by name or by flat label."""
    space = Space(params)
    entries = np.concatenate([np.ravel(start.value) for start in params.values()])
    for position, value in pair(space.layout, space.labels, given).items():
        entries[position] = value
    values = unflatten(space.layout, entries)
    return {name: replace(start, value=values[name]) for name, start in params.items()}


def _log_poisson(k: Array, log_rate: Array) -> Array:
    """Measured from the peak at ``rate = k``, so that large counts cancel no digits."""
    gap = log_rate - jnp.log(jnp.maximum(k, 1.0))
    return jnp.where(k > 0, log_poisson(k, k) + k * (gap - jnp.expm1(gap)), -jnp.exp(log_rate))


def _log_binomial(k: Array, n: Array, log_success: Array, log_failure: Array) -> Array:
    ways = log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)
    successes, failures = jnp.where(k > 0, log_success, 0.0), jnp.where(k < n, log_failure, 0.0)
    return ways + k * successes + (n - k) * failures
