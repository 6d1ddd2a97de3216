"""Compiled kernels are reused, but never for a function that has changed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlefit as ml

X = np.array([9, 9.5, 11])
OFFSET = 0.0


def fit_mean(loglik, data=X):
    return ml.fit(loglik, {"mu": 0.0}, data).params["mu"]


def test_a_changed_global(monkeypatch):
    def loglik(p, x):
        return -((x + OFFSET - p["mu"]) ** 2)

    for offset in (1.0, 2.5, 7):
        monkeypatch.setitem(globals(), "OFFSET", offset)
        assert fit_mean(loglik) == pytest.approx(X.mean() + offset)


@pytest.mark.parametrize("size", [1, 3])
def test_a_closed_over_array_that_is_changed_in_place(size):
    offsets = np.ones(size)

    def loglik(p, x):
        return -((x + offsets - p["mu"]) ** 2)

    for _ in range(2):
        offsets[0] += 5
        assert fit_mean(loglik) == pytest.approx((X + offsets).mean())


def test_data_that_is_changed_in_place():
    x = X.copy()
    for _ in range(2):
        x += 1
        assert fit_mean(lambda p, x: -((x - p["mu"]) ** 2), x) == pytest.approx(x.mean())


def test_a_closure_that_changes_the_computation():
    options = {}

    def loglik(p, x):
        return -((x ** options["power"] - p["mu"]) ** 2)

    for options["power"] in (2, 3):
        assert fit_mean(loglik) == pytest.approx(np.mean(X ** options["power"]))


def test_a_closure_inside_a_loop_body():
    def model(step):
        return lambda p, x: -((jax.lax.fori_loop(0, 2, lambda _, x: x + step, x) - p["mu"]) ** 2)

    for step in (1.0, 2.0):
        assert fit_mean(model(step)) == pytest.approx(X.mean() + 2 * step)


def test_a_closure_inside_a_custom_derivative():
    def model(slope):
        scaled = jax.custom_jvp(lambda mu: slope * mu)
        scaled.defjvps(lambda tangent, *_: slope * tangent)
        return lambda p, x: -((x - scaled(p["mu"])) ** 2) / 2

    for slope in (1.0, 2.0):
        fit = ml.fit(model(slope), {"mu": 0.0}, X)
        assert fit.params["mu"] == pytest.approx(X.mean() / slope)
        assert fit.se["mu"] == pytest.approx(3**-0.5 / slope)


@pytest.mark.parametrize("finish", [jnp.asarray, jnp.sum])
@pytest.mark.parametrize("lengths", [(50, 51, 2_000), (300_007, 400_000)])
def test_an_equal_lambda_or_a_new_n_compiles_nothing(rng, compilations, finish, lengths):
    for n in lengths:
        compilations.clear()
        x = rng.normal(size=n)
        mean = fit_mean(lambda p, x: finish(-jnp.square(x - p["mu"])), x)
        assert mean == pytest.approx(x.mean(), abs=1e-7)
        assert n == lengths[0] or not compilations


def test_a_new_function_is_counted_as_a_compilation(compilations):
    fit_mean(lambda p, x: -jnp.cosh(x - p["mu"]))
    assert compilations


def test_a_random_key_in_a_closure():
    for seed in (0, 1):
        key = jax.random.key(seed)

        def loglik(p, x, key=key):
            return -((x - p["mu"] - jax.random.uniform(key, dtype="float32")) ** 2) / 2

        fit = ml.fit(loglik, {"mu": 0.0}, np.zeros(5))
        assert fit.params["mu"] == pytest.approx(-float(jax.random.uniform(key)))
