"""The base class of every family."""

from __future__ import annotations

from typing import Any

from mlefit._api.fits import Fits
from mlefit._errors import InputError, listing
from mlefit._families.fitting import numbers, prepare, prepare_many
from mlefit._families.result import FamilyFit, fit_collection
from mlefit._families.starts import Estimable
from mlefit._reports.verification import Verification
from mlefit._runtime import float64
from mlefit._streams.stream import Stream, together


class Family(Estimable):
    """A family of distributions. A parameter that is given is held; one left out is estimated.

    To add a family, declare its domains, support and density. Tails allow censoring, quantiles
    and samples, and ``solve`` gives a closed form, which is also the start::

        class Rayleigh(Family):
            domains = {"scale": positive}
            support = (0, np.inf)

            @staticmethod
            def log_density(x, scale):
                return jnp.log(x / scale**2) - (x / scale) ** 2 / 2

            @staticmethod
            def log_upper_tail(x, scale):
                return -((x / scale) ** 2) / 2

            @staticmethod
            def solve(x):
                return {"scale": np.sqrt(np.mean(x**2) / 2)}

    ``Declaration`` lists every hook.
    """

    def fit(self, x: Any, **options: Any) -> FamilyFit:
        """Estimate the parameters that were left out.

        Args:
            x: The values, ``censored(lower, upper)``, a frame, a stream or shards.
            **options: Those of ``ml.fit``, and these. With a frame, arrays may be column names.

                * ``event``: false where a row is right-censored.
                * ``truncated``: ``(lower, upper)``, outside which a row could not have been seen.
                * ``start``: a dict of start values for some or all parameters.
                * ``column``: a frame's column to fit, or a pair with the ends of censored rows.
        """
        with float64(), together(x):
            fitter, dataset = prepare(self, x, options)
            return FamilyFit(fitter.solve(dataset), fitter, x, options)._returned()

    def fit_many(self, datasets: Any, by: Any = None, **options: Any) -> Fits:
        """Fit each of a list of samples, of the rows of a matrix, or of a frame's groups ``by``."""
        with float64():
            return fit_collection(*prepare_many(self, datasets, by, options))

    def verify(self, x: Any, **options: Any) -> Verification:
        """Optimise from a neutral start, and compare with the closed form. Failure is not ok."""
        with float64():
            fitter, dataset = prepare(self, x, options | {"on_failure": "return"}, neutral=True)
            if isinstance(dataset, Stream):
                raise InputError("The closed form needs data in memory, not a stream or shards.")
            if extras := set(dataset.sources) - {"x", "held"}:
                raise InputError(
                    f"The closed form is for plain data, without {listing(sorted(extras))}."
                )
            exact = self.closed_form(numbers(dataset)["x"])
            fit = FamilyFit(fitter.solve(dataset), fitter, x, options)
        return fit.verify({name: exact[name] for name in self.free})
