"""Plots of fits and simulation studies. Each takes ``ax=`` and returns the axes.

They need matplotlib, the ``plot`` extra, which is imported only when one is drawn.
"""

from mlefit._plots.bias import bias
from mlefit._plots.convergence import convergence
from mlefit._plots.density import density
from mlefit._plots.probability import probability
from mlefit._plots.profile import profile
from mlefit._plots.surface import surface

__all__ = ["bias", "convergence", "density", "probability", "profile", "surface"]
