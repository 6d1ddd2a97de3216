"""Results as Markdown."""

from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

from tabulate import tabulate

from benchmarks.models.results import SCRIPT
from benchmarks.models.statements import MODELS
from benchmarks.models.tools import GENERIC, PLAIN_PASS, REFERENCE, TOOLS, is_mlefit, is_peer

_MEMORY_TARGET = 1.25
_INDEPENDENT = [name for name, model in MODELS.items() if model.independent_rows]


class Target(NamedTuple):
    title: str
    call: str  # "first" or "repeat"
    n: int | str
    ratio: float  # the least that the peer's time over mlefit's may be
    models: list = _INDEPENDENT
    counts: Callable = is_peer

    def races(self, results):
        """Each model's name, mlefit's time and the fastest peer's cell, which may be None."""
        for name in self.models:
            if ours := results.valid(name, self.n, REFERENCE):
                peers = results.agreeing(name, self.n, self.counts)
                yield name, ours[self.call], min(peers, key=itemgetter(self.call), default=None)


TARGETS = [
    Target("Repeat call, n = 1,000,000", "repeat", 1_000_000, 5),
    Target("Repeat call, n = 10,000,000", "repeat", 10_000_000, 5),
    Target("First call, n = 1,000,000", "first", 1_000_000, 1),
    Target("First call, n = 10,000,000", "first", 10_000_000, 3),
    Target("GARCH, repeat call, n = 100,000", "repeat", 100_000, 2, ["garch"]),
    Target("Repeat call, n = 200", "repeat", 200, 1, list(MODELS), GENERIC.__eq__),
    Target("A whole script, n = 200", "first", SCRIPT, 1),
]


def headlines(results):
    """A table for each target that the results bear on, then mlefit's passes and routes."""
    sections = [_target(results, target) for target in TARGETS]
    return "".join([*sections, _memory(results), _passes(results), _routes(results)])


def all_cells(results):
    rows = []
    for name, model in MODELS.items():
        for n in results.sizes(name):
            cells = filter(None, (results.find(name, n, tool) for tool in TOOLS))
            for place, cell in enumerate(cells):
                rows.append([*(["", ""] if place else [model.title, f"{n:,}"]), *_figures(cell)])
    header = ["Model", "n", "Tool", "First, s", "Repeat, s", "Memory, MiB", "Off by, se"]
    return _section("All cells", [*header, "Tolerance", "Note"], rows)


def progress_line(cell):
    tool, first, repeat, memory, distance, _, note = _figures(cell)
    figures = f"first {first:<7} repeat {repeat:<9}{memory:>6} MiB  {distance:<6}" * bool(first)
    return f"{cell['model']:<9}{cell['n']:>9} {tool:<20}{figures}{note}"


def _figures(cell):
    def shown(name, form, unit=1):
        return format(cell[name] / unit, form) if cell.get(name) else ""

    return [
        cell["tool"],
        shown("first", ".3g"),
        shown("repeat", ".3g"),
        shown("memory", ",.0f", 2**20),
        shown("distance", ".0e"),
        shown("tolerance", ".0e"),
        cell.get("note", "") if cell["status"] == "ok" else cell["status"],
    ]


def _target(results, target):
    rows = []
    for name, ours, peer in target.races(results):
        title = name if target.n == SCRIPT else MODELS[name].title
        if peer:
            theirs = peer[target.call]
            outcome = f"{theirs / ours:.2f}", _verdict(theirs / ours >= target.ratio)
            rows.append([title, f"{ours:.3g}", peer["tool"], f"{theirs:.3g}", *outcome])
        elif any(target.counts(cell["tool"]) for cell in results.of(name, target.n)):
            rows.append([title, f"{ours:.3g}", "none finished and agreed", "", "", ""])
    for name in target.models:
        if (cell := results.find(name, target.n, REFERENCE)) and cell["status"] != "ok":
            rows.append([MODELS[name].title, cell["status"], "", "", "", _verdict(False)])
    header = [
        "Model",
        "mlefit, s",
        "Fastest peer",
        "Its time, s",
        "Ratio",
        f"Target {target.ratio}",
    ]
    return _section(target.title, header, rows)


def _memory(results):
    rows = []
    for name, model in MODELS.items():
        for route in filter(is_mlefit, TOOLS):
            small, large = (results.valid(name, n, route) for n in (200, 10_000_000))
            if small and large:
                multiple = 1 + (large["memory"] - small["memory"]) / large["data"]
                sizes = large["data"], large["memory"], small["memory"]
                outcome = f"{multiple:.2f}", _verdict(multiple <= _MEMORY_TARGET)
                title = model.title + f" ({route})" * (route != REFERENCE)
                rows.append([title, *(f"{size / 2**20:,.0f}" for size in sizes), *outcome])
    header = ["Model", "Data, MiB", "Peak beyond it, MiB", "The same at n = 200", "Times the data"]
    return _section("Memory, n = 10,000,000", [*header, f"Target {_MEMORY_TARGET}"], rows)


def _passes(results):
    rows = []
    for name, model in MODELS.items():
        for n in results.sizes(name):
            cells = [results.valid(name, n, tool) for tool in (REFERENCE, PLAIN_PASS)]
            if all(cells):
                ours, plain = (cell["repeat"] for cell in cells)
                rows.append(
                    [model.title, f"{n:,}", f"{ours:.3g}", f"{plain:.3g}", f"{ours / plain:.1f}"]
                )
    header = ["Model", "n", "mlefit, s", "One plain pass, s", "Passes"]
    return _section("A repeat call in plain passes over the data", header, rows)


def _routes(results):
    def times(cell):
        if cell and cell["status"] == "ok":
            return f"{cell['repeat']:.2g} ({cell['first']:.2g})"
        return cell["status"] if cell else ""

    routes, rows = list(filter(is_mlefit, TOOLS)), []
    for name, model in MODELS.items():
        for n in results.sizes(name):
            rows.append([model.title, f"{n:,}", *(times(results.find(name, n, r)) for r in routes)])
    header = ["Model", "n", *(route.removeprefix("mlefit-").capitalize() for route in routes)]
    return _section("mlefit's routes, in seconds: repeat (first)", header, rows)


def _verdict(met):
    return "met" if met else "**missed**"


def _section(title, header, rows):
    if not rows:
        return ""
    return f"### {title}\n\n{tabulate(rows, header, 'github', disable_numparse=True)}\n\n"
