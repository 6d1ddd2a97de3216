"""Check a maximum on a face of a simplex or of a set of matrices, in the entries themselves.

On such a face some coordinates are cut off, and keep whatever values they had. Leaving the face by
one coordinate then tries only one of the ways off it. The sets are convex, so the gradient in the
entries shows the best way, and if that does not rise, none does.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mlefit._errors import InputError
from mlefit._estimation.ascent import maximise
from mlefit._estimation.findings import Resume
from mlefit._likelihood.objective import Objective, Point
from mlefit._parameters.space import Leaf
from mlefit._runtime import Floats, Mask
from mlefit._solver.trust_region import resolution

_NEARLY_LEVEL = 1e-3
_CLIMB = 100  # steps
_STEPS = np.geomspace(1e-8, 1e8, 33)


def leave_face(
    objective: Objective, top: Point, leaf: Leaf, beside: Floats, free: Mask
) -> Resume | None:
    """``beside`` is a point just off the face, where ``free`` covers all the leaf's coordinates."""
    space, span = objective.space, leaf.coordinates
    gradient = np.zeros(space.size)
    gradient[free] = objective(beside, free, 1).gradient
    jacobian = space.jacobian(beside, leaf)
    sizes = np.linalg.norm(jacobian, axis=0)
    if not (np.isfinite(gradient).all() and np.isfinite(sizes).all() and sizes.all()):
        return None
    slope = np.linalg.lstsq((jacobian / sizes).T, gradient[span] / sizes)[0]

    # The way up may be a curved valley, so climb from the furthest point that is nearly level.
    value, start = leaf.value(beside), beside
    for step in _STEPS:
        u = beside.copy()
        with suppress(InputError):  # rounding can make a matrix indefinite
            moved = leaf.constraint.uphill(value, slope.reshape(value.shape), step)
            u[span] = leaf.constraint.encode(moved)
        inside = ((space.low < u) & (u < space.high)).all()
        if inside and objective.value(u) > top.value - _NEARLY_LEVEL:
            start = u
    best = maximise(objective, objective(start, free), _CLIMB).best
    return Resume(best) if best.value > top.value + resolution(top.value) else None
