"""Time mlefit and its peers on one job, and check that their answers agree."""

import time
import warnings
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

AGREEMENT = 0.01  # standard errors
_PATIENCE = 5.0  # seconds of repeats
HEADER = ["job", "tool", "first call, s", "repeat, s", "times mlefit's", "off by, se"]


class Timing(NamedTuple):
    first: float
    repeat: float
    result: object


def timed(job, repeats=7):
    """The first call, and the best of the repeats that fit in a few seconds."""
    times = []
    while len(times) < 2 or (len(times) <= repeats and sum(times[1:]) < _PATIENCE):
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            result = job()
        if isinstance(result, Timing):  # another program, which has timed itself
            return result
        times.append(time.perf_counter() - began)
        if times[0] > 4 * _PATIENCE:
            break
    return Timing(times[0], min(times[1:] or times), result)


def distances(found, values, se):
    """How many standard errors each of a peer's estimates is from mlefit's."""
    return np.nan_to_num(abs(found - values) / se, nan=np.inf)


def contest(title, ours, peers, share=None):
    """Rows of a table. ``ours()`` gives values and their errors, and each peer the same values.

    A peer may be a list of set-ups, from loose to tight: the fastest of those that agree best
    is reported. ``share``
    gives, for a peer too slow for the whole job, the part of the values that it computes.
    """
    mine = timed(ours)
    values, se = map(np.ravel, mine.result)
    rows = [[title, "**mlefit**", f"{mine.first:.3g}", f"{mine.repeat:.3g}", "", ""]]
    for name, setups in peers.items():
        tried = []
        for setup in setups if isinstance(setups, list) else [setups]:
            theirs = timed(setup)
            found = np.ravel(theirs.result)
            errors = distances(found, values[: found.size], se[: found.size])
            tried.append(((errors > AGREEMENT).sum(), theirs.repeat, errors.max(), theirs))
            if not tried[-1][0]:
                break
        misses, _, error, theirs = min(tried, key=lambda attempt: attempt[:2])
        off = f"{error:.0e}" + f", {misses} of {found.size:,} values" * bool(
            misses and found.size > 100
        )
        scale = 1 / (share or {}).get(name, 1)
        first, repeat = theirs.first + (scale - 1) * theirs.repeat, scale * theirs.repeat
        ratio = f"{repeat / mine.repeat:.1f}"
        rows.append(["", name, f"{first:.3g}", f"{repeat:.3g}", ratio, off])
    return rows


def flat(fit):
    """A fit's estimates and standard errors, in the order of its names."""
    frame = fit.to_frame()
    return frame["estimate"].to_numpy(), frame["se"].to_numpy()


def show(rows, header=HEADER):
    print(tabulate(rows, header, "pipe", disable_numparse=True), end="\n\n", flush=True)
