"""The path of a fit, and the progress bar that follows it."""

from __future__ import annotations

from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from mlefit._likelihood.objective import Point
from mlefit._runtime import Floats

_QUIET_SECONDS = 3.0


class Footprint(NamedTuple):
    """What is kept of a point. ``curvature`` is the Hessian's diagonal, where that is known."""

    u: Floats
    value: float
    curvature: Floats


class Progress:
    """A bar that appears at once, never or, if ``show`` is None, once the work has run long."""

    def __init__(self, show: bool | None, unit: str = "step", total: int | None = None) -> None:
        self._wait = {True: 0.0, False: np.inf, None: _QUIET_SECONDS}[show]
        self._due: float | None = None
        self._options = {"desc": "mlefit", "unit": unit, "total": total, "leave": False}
        self._bar: Any = None
        self._done = 0

    def advance(self, count: int = 1, note: str = "") -> None:
        self._done += count
        self._due = self._due or monotonic() + self._wait  # so that compiling does not count
        if self._bar is None and monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(initial=self._done - count, **self._options)  # type: ignore[call-overload]
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(count)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


class Trail:
    """The best point after each whole-data step, and how many steps may still be taken."""

    def __init__(self, max_steps: int, progress: Progress | None = None) -> None:
        self.max_steps, self.progress = max_steps, progress or Progress(False)
        self.path: list[Footprint] = []
        self.updates: int | None = None
        """The steps on minibatches, if those were taken between the points of the path."""

    @property
    def steps_left(self) -> int:
        return max(self.max_steps - max(len(self.path) - 1, 0), 0)

    def record(self, point: Point) -> None:
        curvature = np.zeros(len(point.u))
        if point.hessian.size:
            curvature[point.free] = point.hessian.diagonal()
        self.progress.advance(bool(self.path), f"loglik {point.value:.8g}")
        self.path.append(Footprint(point.u, point.value, curvature))
