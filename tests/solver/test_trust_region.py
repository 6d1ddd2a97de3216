"""The default step, used as a plain optax transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

from mlefit._solver.trust_region import trust_region_newton


def minimise(derivatives, x, steps=60, **options):
    """The solver's state after each step."""
    solver, x, states = trust_region_newton(**options), np.array(x, float), []
    state = solver.init(x)
    for _ in range(steps):
        with np.errstate(all="ignore"):
            value, gradient, hessian = derivatives(x)
            update, state = solver.update(gradient, state, x, value=value, hessian=hessian)
        x = x + update
        states.append(state)
    return states


def rosenbrock(x):
    return rosen(x), rosen_der(x), rosen_hess(x)


@pytest.mark.parametrize("units", [[1, 1], [1e-9, 1e9]])
def test_rosenbrock_in_any_units(units):
    def rescaled(x):
        value, gradient, hessian = rosenbrock(x * units)
        return value, gradient * units, hessian * np.outer(units, units)

    states = minimise(rescaled, np.divide([-1.2, 1], units))
    assert_allclose(states[-1].params * units, 1)
    assert (np.diff([state.value for state in states]) <= 1e-12).all()


def test_numpy_arrays_stay_in_numpy(compilations):
    assert isinstance(minimise(rosenbrock, [-1.2, 1])[-1].params, np.ndarray)
    assert not compilations


def test_the_decrement_is_the_distance_in_standard_errors():
    hessian, x = np.array([[4.0, 1], [1, 3]]), np.array([1.0, -2])
    (state,) = minimise(lambda x: (x @ hessian @ x / 2, hessian @ x, hessian), x, steps=1)
    assert state.decrement == pytest.approx(np.sqrt(x @ hessian @ x))


def test_it_leaves_a_saddle():
    def wells(x):
        a, b = x
        return (
            a**2 + (b**2 - 1) ** 2,
            np.array([2 * a, 4 * b**3 - 4 * b]),
            np.diag([2, 12 * b**2 - 4]),
        )

    assert_allclose(abs(minimise(wells, [0, 0])[-1].params), [0, 1], atol=1e-9)


def test_it_backs_away_from_nan():
    states = minimise(
        lambda x: ((x - np.log(x)).sum(), 1 - 1 / x, np.diag(x**-2)), [9], boldness=99
    )
    assert not states[1].accepted
    assert_allclose(states[-1].params, 1)


def test_reach_limits_each_step():
    states = minimise(lambda x: (x @ x / 2, x, np.eye(1)), [10], reach=0.5)
    path = np.ravel([state.params for state in states])
    assert abs(np.diff(path)).max() == pytest.approx(0.5)
    assert path[-1] == pytest.approx(0)


def test_in_a_chain_under_jit_and_vmap(rng):
    solver = optax.chain(trust_region_newton(), optax.identity())

    def solve(a, start):
        def valley(x):
            return (a - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

        def step(_, carry):
            x, state = carry
            value, gradient = jax.value_and_grad(valley)(x)
            update, state = solver.update(
                gradient, state, x, value=value, hessian=jax.hessian(valley)(x)
            )
            return optax.apply_updates(x, update), state

        return jax.lax.fori_loop(0, 100, step, (start, solver.init(start)))[0]

    a = np.linspace(-2, 2, 8)
    with jax.enable_x64(True):
        found = np.asarray(jax.jit(jax.vmap(solve))(a, jnp.asarray(rng.normal(size=(8, 2)))))
    assert_allclose(found, np.c_[a, a**2], atol=1e-8)
