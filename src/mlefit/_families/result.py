"""The fit of a family, which also knows its distribution and can judge it against the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from mlefit._api.fits import Fits
from mlefit._api.result import Fit
from mlefit._data.collection import Collection
from mlefit._errors import InputError, listing, require_count
from mlefit._families import goodness
from mlefit._families.censoring import Censored
from mlefit._families.fitting import Fitter, numbers, prepare
from mlefit._families.inputs import arguments, has_arrays
from mlefit._families.many import model_of, set_up
from mlefit._families.replicates import Replicates
from mlefit._families.starts import Estimable
from mlefit._inference.many import fit_all
from mlefit._inference.solution import Solution
from mlefit._parameters.layout import unflatten
from mlefit._runtime import Floats, float64


class FamilyFit(Fit):
    """A ``Fit`` of a family."""

    _has_response = True
    _fitter: Fitter
    _data: Any
    _options: Mapping[str, Any]

    def __init__(
        self, solution: Solution, fitter: Fitter, data: Any, options: Mapping[str, Any]
    ) -> None:
        super().__init__(solution.record, solution)
        vars(self).update(_fitter=fitter, _data=data, _options=options)

    @property
    def distribution(self) -> Any:
        """The family at the estimate, with ``pdf``, ``quantile``, ``sample`` and the rest."""
        return self._fitter.family.at(self.params)

    def residuals(self, seed: int = 0) -> Floats:
        """Quantile residuals, which are standard normal if the model is right.

        A row that is discrete or censored gets a random one from its range, fixed by ``seed``.
        """
        with float64():
            distribution, x, conditions = self._rows("Quantile residuals")
            return goodness.residuals(distribution, x, conditions, np.random.default_rng(seed))

    def goodness_of_fit(self, replications: int = 1000, seed: int = 0) -> goodness.Goodness:
        """Kolmogorov-Smirnov and Anderson-Darling statistics, with bootstrap p-values.

        Each replicate is drawn from the fit and fitted again, so that the p-values allow for the
        estimated parameters. With ``replications=0`` they are NaN.
        """
        require_count("replications", replications, least=0)
        with float64():
            distribution, x, truncated = self._exact_rows("Goodness of fit")
            observed = goodness.statistics(distribution, x, truncated)
            simulated = [np.empty((0, 2))]
            for samples, estimates in self._parametric(replications, seed, None).chunks():
                fitted = unflatten(
                    estimates.layout, estimates.values[estimates.converged, None], axis=2
                )
                simulated.append(
                    goodness.statistics(
                        distribution.at(fitted), samples[estimates.converged], truncated
                    )
                )
        return goodness.Goodness.of(observed, np.concatenate(simulated), replications)

    def bootstrap(
        self,
        replications: int = 2000,
        seed: int = 0,
        *,
        progress: bool | None = None,
        parametric: bool = False,
    ) -> Fits:
        """Fits to resampled rows or, if ``parametric``, to samples from the fitted distribution."""
        if parametric:
            require_count("replications", replications)
            with float64():
                return self._parametric(replications, seed, progress).fits()
        if self._fitter.family.is_bounded_by_data:
            raise InputError(
                "Resampled rows never pass the extremes of the data, which are this family's "
                "estimates, so their bootstrap is wrong. Use bootstrap(parametric=True)."
            )
        fits = super().bootstrap(replications, seed, progress=progress)
        if self._fitter.family.has_many_maxima:
            with float64():
                self._fitter.fail_collapsed(fits._estimates, self.nobs)
        return fits

    def _like(self, solution: Solution) -> Self:
        return type(self)(solution, self._fitter, self._data, self._options)

    def _restated(
        self, solution: Solution, held: dict[str, Any], data: Any, options: dict[str, Any]
    ) -> Self:
        stale = [name for name in has_arrays(self._options) if name not in options]
        if data is not None and stale:
            raise InputError(
                f"{listing(stale)} belongs to the first data. Give it again for the new data."
            )
        data, options = self._data if data is None else data, {**self._options, **options}
        fitter, dataset = prepare(self._fitter.family, data, options)
        solution = fitter.solve(dataset)
        return type(self)(
            solution.again(*solution.holding(held)) if held else solution, fitter, data, options
        )

    def _rows(self, purpose: str) -> tuple[Estimable, Any, dict[str, Any]]:
        """The fitted distribution and the rows that took part."""
        self._record.require_maximum(purpose)
        with self._working(purpose) as solution:
            solution.objective.likelihood.require_memory(purpose)
            dataset = solution.objective.likelihood.selection.dataset
            held = dataset.build([column.values for column in dataset.columns]).get("held", {})
            return self.distribution.at(held), *arguments(numbers(dataset))

    def _row_weights(self) -> Floats | None:
        """The weight of each of ``_rows``, also where the unit is a group."""
        assert self._solution is not None
        options = self._solution.objective.likelihood.selection.options
        weights = [values for name, values in options.items() if name.endswith("weights")]
        return np.prod(weights, axis=0) if weights else None

    def _exact_rows(self, purpose: str) -> tuple[Estimable, Floats, Any]:
        """Like ``_rows``, for what must draw data like them. Frequencies are written out."""
        distribution, x, conditions = self._rows(purpose)
        assert self._solution is not None
        counts, sampling, clusters = self._solution.objective.likelihood.units
        if isinstance(x, Censored) or conditions["event"] is not None:
            raise InputError(
                f"{purpose} would have to know how rows came to be censored. "
                "Use residuals() or the bootstrap of rows."
            )
        varies = distribution.per_row() or any(
            np.ndim(end) for end in conditions["truncated"] or ()
        )
        cannot_repeat = counts is not None and (varies or (counts % 1).any())
        if cannot_repeat or sampling is not None or clusters is not None or self._record.has_prior:
            raise InputError(
                f"{purpose} needs a plain sample, without these weights, clusters or a prior."
            )
        rows = x if counts is None else x.repeat(counts.astype(int), axis=0)
        return distribution, rows, conditions["truncated"]

    def _parametric(self, replications: int, seed: int, progress: bool | None) -> Replicates:
        distribution, x, truncated = self._exact_rows("The parametric bootstrap")
        assert self._solution is not None
        if not self._solution.free.all():
            raise InputError("Hold the values in the family, as in Normal(mu=0), and not by refit.")
        per_row = distribution.per_row()
        family = self._fitter.family.at(per_row) if per_row else self._fitter.family

        def model(samples: Floats) -> Any:
            window = truncated and tuple(
                e if not np.ndim(e) else np.broadcast_to(e, samples.shape) for e in truncated
            )
            return set_up(family, samples, None, {"truncated": window, "progress": progress})

        return Replicates(
            lambda count, rng: distribution.sample((count, len(x)), rng, truncated=truncated),
            model,
            replications,
            x.size,
            seed,
        )


def fit_collection(fitter: Fitter, collection: Collection) -> Fits:
    estimates = fit_all(model_of(fitter, collection), collection)

    def single(member: int) -> FamilyFit:
        dataset = collection.dataset(member)
        x, conditions = arguments(numbers(dataset))
        return FamilyFit(fitter.solve(dataset), fitter, x, conditions)

    return Fits(estimates, collection.keys, single)
