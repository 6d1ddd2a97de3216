"""Time each tool with its data on the device, and then with the transfer."""

import importlib
from functools import partial

from benchmarks.contest import AGREEMENT, distances, timed
from benchmarks.gpu.problems import fit, to_device

HEADER = [
    "job",
    "tool",
    "first call, s",
    "data on the device, s",
    "times mlefit's",
    "with the transfer, s",
    "times mlefit's",
    "off by, se",
]
_PEERS = {"optimistix BFGS": "optimistix", "PyTorch L-BFGS": "torch"}
_TOLERANCES = [10.0**-power for power in range(2, 11)]
_STRAYS = 1e-3  # the share of a batch's values that may disagree


def installed_peers():
    """Modules with ``to_device(data)`` and ``solver(problem)``, by name."""
    peers = {}
    for name, module in _PEERS.items():
        try:
            peers[name] = importlib.import_module(f"benchmarks.gpu.{module}")
        except ImportError as error:
            print(f"{name} is skipped: {error}.\n")
    return peers


def rows(problem, peers):
    resident = timed(partial(fit, problem, to_device(problem.data)), repeats=3)
    moved = timed(partial(fit, problem, problem.data), repeats=2)

    def figures(first, without, including):
        ratios = without / resident.repeat, including / moved.repeat
        return [f"{x:.3g}" for x in (first, without, ratios[0], including, ratios[1])]

    table = [[problem.title, "**mlefit**", *figures(*resident[:2], moved.repeat), ""]]
    for name, peer in peers.items():
        try:
            *times, distance = _time_peer(problem, peer, resident.result)
            table.append(["", name, *figures(*times), distance])
        except RuntimeError as error:  # as both report a lack of memory
            table.append(["", name, *[""] * 5, f"failed: {str(error).splitlines()[0][:80]}"])
    return table


def _time_peer(problem, peer, reference):
    """At the loosest tolerance that agrees, or else at the loosest of those that do best."""
    data, solve, tried = peer.to_device(problem.data), peer.solver(problem), []
    for tolerance in _TOLERANCES:
        errors = distances(solve(data, tolerance), *reference)
        tried.append(((errors > AGREEMENT).mean(), -tolerance, errors.max()))
        if tried[-1][0] <= _STRAYS:
            break
    share, negated, worst = min(tried)
    solve = partial(peer.solver(problem), tolerance=-negated)  # a new one, which compiles again
    resident = timed(partial(solve, data), repeats=3)
    moved = timed(lambda: solve(peer.to_device(problem.data)), repeats=2)
    note = f", and {share:.2%} of the values disagree" if share else ""
    return resident.first, resident.repeat, moved.repeat, f"{worst:.0e}{note}"
