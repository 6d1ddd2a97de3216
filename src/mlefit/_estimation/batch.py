"""Many fits at once: the solver step and the confirmation of a single fit, in one compiled loop.

It finds and confirms regular maxima, which is what most fits are. The caller hands the rest to the
single search, so every verdict is the one that a single fit would give.

The fits of a call run side by side under vmap. On a CPU, where a whole fit can be a single kernel,
they run in turn instead, so that none waits for a slower one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from mlefit._data import devices
from mlefit._data.threads import cores, in_parallel
from mlefit._estimation.options import Options
from mlefit._estimation.peak import Peak, generic_direction, probe_mismatch
from mlefit._graph.tiles import RowsNotProven
from mlefit._kernels.fusing import one_kernel
from mlefit._kernels.launch import options_for
from mlefit._kernels.program import Program
from mlefit._likelihood.lanes import Inputs, Lanes, count_bad_indices, evaluate
from mlefit._likelihood.objective import MISSING_RULE, Method, Point
from mlefit._parameters.chart import Chart
from mlefit._runtime import Array, Indices, Mask
from mlefit._solver import matrices
from mlefit._solver.trust_region import PATIENCE, PRECISION, REACH, trust_region_newton

Evaluate: TypeAlias = Callable[[Array, int], Point]

_STEPS = 100
_PROBE = 1e-3  # standard errors
_LANES = 128  # few, so that one slow fit holds up few others
_FITS_IN_TURN = 2048
_ACCELERATOR_LANES = 2**14
_NUMBERS = 2**21  # in the largest array of all lanes together


class Load(NamedTuple):
    """What differs between the fits of one call, with a leading axis."""

    start: Array
    low: Array
    high: Array
    own: list[Inputs]


class Plan(NamedTuple):
    """The settings that are compiled into the loop."""

    boldness: float
    tol: float
    max_steps: int
    in_turn: bool


class Climbs(NamedTuple):
    """Where fits ended, with a leading axis. ``factor`` is in the free coordinates."""

    u: Array
    value: Array
    factor: Array
    regular: Array
    needs_guards: Array


class Batch:
    def __init__(self, lanes: Sequence[Lanes], free: Mask, options: Options) -> None:
        self._shared = [part.shared for part in lanes]
        steps = min(_STEPS if options.max_steps is None else options.max_steps, _STEPS)
        tol = min(options.tol or PRECISION, _PROBE / 10)
        programs = tuple(part.program for part in lanes)
        self._in_turn = programs[0].is_elementwise and devices.uses_threads()
        plan = Plan(options.boldness, tol, steps, self._in_turn)
        self._compile = partial(_compiled, programs, tuple(free.tolist()), plan)
        self._method, self._size = Method.AUTODIFF, int(free.sum())
        numbers = sum(part.numbers for part in lanes) + self._size**2
        most, room = _FITS_IN_TURN if self._in_turn else _LANES, _NUMBERS
        if not devices.on_cpu():
            most, room = _ACCELERATOR_LANES, 128 * _NUMBERS
        self._width = devices.count() * min(most, 1 << max((room // numbers).bit_length() - 1, 0))

    def climb(
        self, members: Indices, load: Callable[[Indices], Load]
    ) -> Iterator[tuple[Indices, Climbs]]:
        """The members a few at a time, with where each one's fit ended."""

        def work(chunk: Indices) -> tuple[Indices, Climbs]:
            climbs = self._run(jax.tree.map(self._filled, load(chunk)), len(chunk))
            return chunk, Climbs(*(part[: len(chunk)] for part in climbs))

        return in_parallel(work, self._chunks(members))

    def _chunks(self, members: Indices) -> Iterator[Indices]:
        """Fits in turn cost only what is filled, so the last calls are shared among the cores."""
        shares = cores() if self._in_turn else 1
        full = len(members) - len(members) % (shares * self._width)
        yield from members[:full].reshape(-1, self._width)
        yield from filter(len, np.array_split(members[full:], shares))

    def _filled(self, array: Array) -> Array:
        """Every call has one shape, and repeats fits where it has too few."""
        return array if len(array) == self._width else array[np.arange(self._width) % len(array)]

    def _run(self, load: Load, count: int) -> Climbs:
        method = self._method
        if method is Method.DIFFERENCES:  # which only the single search can take
            nothing, factor = np.zeros(count, bool), np.zeros((count, self._size, self._size))
            return Climbs(load.start, np.full(count, np.inf), factor, nothing, nothing)
        try:
            solve = self._compile(method is Method.GUARDED)
            climbs: Climbs = jax.device_get(solve(self._shared, load, count))
        except (*MISSING_RULE, RowsNotProven):
            self._method = Method.DIFFERENCES
            return self._run(load, count)
        if climbs.needs_guards.any() and method is Method.AUTODIFF:
            self._method = Method.GUARDED
            return self._run(load, count)
        return climbs


@lru_cache(maxsize=32)
def _compiled(
    programs: tuple[Program, ...], free: tuple[bool, ...], plan: Plan, guarded: bool
) -> Any:
    """``solve(shared, load, count)``, which climbs at least the first ``count`` lanes."""
    lane = partial(_climb, programs, np.array(free, bool), plan, guarded)
    if plan.in_turn:
        return one_kernel(partial(_in_turn, jax.jit(lane)))
    lanes = jax.vmap(lambda shared, load, _: lane(shared, load), (None, 0, None))
    places = devices.SHARED, devices.SPLIT, devices.SHARED
    solve = devices.spread(lanes, places, devices.SPLIT)
    return jax.jit(solve, compiler_options=options_for(*programs))


def _in_turn(lane: Callable[..., Climbs], shared: list[Inputs], load: Load, count: Array) -> Any:
    def run(i: Array) -> Climbs:
        own = partial(jax.lax.dynamic_index_in_dim, index=i, keepdims=False)
        return lane(shared, jax.tree.map(own, load))

    def store(i: Array, climbs: Climbs) -> Any:
        place = partial(jax.lax.dynamic_update_index_in_dim, index=i, axis=0)
        return jax.tree.map(place, climbs, run(i))

    shapes, width = jax.eval_shape(run, 0), len(load.start)
    blank = jax.tree.map(lambda x: jnp.zeros((width, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, store, blank)


def _climb(
    programs: tuple[Program, ...],
    free: Mask,
    plan: Plan,
    guarded: bool,
    shared: list[Inputs],
    load: Load,
) -> Climbs:
    """One lane's fit. Its points hold the free coordinates only."""
    terms = [(p, common | own) for p, common, own in zip(programs, shared, load.own, strict=True)]
    size, own = len(free), slice(None) if free.all() else free
    chart = Chart(load.start[own], load.low[own], load.high[own])

    def with_held(values: Array) -> Array:
        return values if free.all() else jnp.where(free, values[free.cumsum() - 1], load.start)

    def at(values: Array, order: int) -> Point:
        u = with_held(values)
        flat: Array = sum(evaluate(program, order, guarded, u, given) for program, given in terms)
        hessian = flat[1 + size :].reshape(size, size)[own][:, own] if order == 2 else flat[:0]
        return Point(values, free, flat[0], flat[1 : 1 + size][own], (hessian + hessian.T) / 2)

    top, steps = _ascend(at, chart, free, plan)
    peak = Peak.of(top)
    regular = _confirm(at, peak, chart, plan.tol)
    for program, given in terms:
        regular &= count_bad_indices(program, load.start, given) == 0
    summit = top.u + jnp.where(regular, peak.factor @ (top.gradient @ peak.factor), 0.0)
    needs_guards = (steps == 1) & jnp.isfinite(top.value) & ~jnp.isfinite(top.hessian).all()
    return Climbs(with_held(summit), top.value, peak.factor, regular, needs_guards)


def _ascend(at: Evaluate, chart: Chart, free: Mask, plan: Plan) -> Any:
    eigh = matrices.eigh_by_rotations if plan.in_turn else matrices.eigh
    solver = trust_region_newton(jnp.where(chart.bounded, REACH, np.inf), plan.boldness, eigh)

    def unfinished(carry: Any) -> Array:
        _, state, _, steps = carry
        alive = jnp.isfinite(state.value + state.hessian.sum()) & (state.idle < PATIENCE)
        return (steps == 0) | (alive & (state.decrement > plan.tol) & (steps <= plan.max_steps))

    def advance(carry: Any) -> Any:
        z, state, best, steps = carry
        point = at(chart.point(z), 2)
        gradient, hessian = chart.pull_back(point.u, point.gradient, point.hessian)
        update, state = solver.update(-gradient, state, z, value=-point.value, hessian=-hessian)
        best = jax.tree.map(partial(jnp.where, state.accepted), point, best)
        return z + update, state, best, steps + 1

    z = chart.origin
    blank = Point(z, free, np.float64(0), z, z[:, None] * z)
    return jax.lax.while_loop(unfinished, advance, (z, solver.init(z), blank, 0))[2:]


def _confirm(at: Evaluate, peak: Peak, chart: Chart, tol: float) -> Array:
    u: Array = peak.point.u
    direction = generic_direction(len(u))
    step = (u + _PROBE * peak.factor @ direction) - u
    both = jax.lax.map(lambda sign: at(u + sign * step, 1), np.array([1.0, -1.0]))
    up, down = (jax.tree.map(itemgetter(side), both) for side in (0, 1))
    holds, excess = probe_mismatch(peak, direction, _PROBE, step, up, down)
    inside = (2 * abs(step) < jnp.minimum(u - chart.low, chart.high - u)).all()
    return holds & (excess <= 0) & inside & (peak.distance <= 2 * tol)
