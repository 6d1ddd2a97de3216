"""The user's optax optimizer, and no other method, moves the estimate."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose

import mlefit as ml

X = np.array([0.5, 1, 1.5, 3.5, 2])
NORMAL = {"sigma": ml.positive(2.0), "mu": 0.0}
EXACT = {"mu": X.mean(), "sigma": X.std()}
FIRST_ORDER = {
    "sgd": optax.sgd(0.1),
    "adam": optax.adam(0.1),
    "schedule": optax.sgd(optax.warmup_cosine_decay_schedule(0, 0.3, 10, 1_000), momentum=0.5),
    "chain": optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.2)),
    "by name": optax.partition(
        {"fast": optax.sgd(0.5), "slow": optax.sgd(0.1)}, {"mu": "fast", "sigma": "slow"}
    ),
}


def normal(p, x):
    return stats.norm.logpdf(x, p["mu"], p["sigma"])


def run_by_hand(optimizer, steps):
    """The mu, sigma and log-likelihood before each step on minus the mean log-likelihood."""

    def loss(z):
        return -normal({"mu": z["mu"], "sigma": jnp.exp(z["sigma"])}, X).mean()

    def step(carry, _):
        z, state = carry
        updates, state = optimizer.update(jax.grad(loss)(z), state, z)
        seen = z["mu"], jnp.exp(z["sigma"]), -len(X) * loss(z)
        return (optax.apply_updates(z, updates), state), seen

    with jax.enable_x64(True):
        z = {"mu": np.float64(0), "sigma": np.log(2.0)}
        return np.array(jax.lax.scan(step, (z, optimizer.init(z)), length=steps)[1])


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_the_history_is_that_of_a_plain_optax_loop(name):
    fit = ml.fit(normal, NORMAL, X, optimizer=FIRST_ORDER[name])
    path = [fit.history.params["mu"], fit.history.params["sigma"], fit.history.loglik]
    assert_allclose(path, run_by_hand(FIRST_ORDER[name], fit.steps + 1), atol=1e-9)
    assert [fit.params["mu"], fit.params["sigma"], fit.loglik] == [part[-1] for part in path]
    assert fit.verify(EXACT).ok
    assert fit.se["mu"] == pytest.approx(X.std() / 5**0.5, rel=1e-2)


@pytest.mark.parametrize("n", [5, 100_003])
def test_lbfgs(rng, n):
    x = rng.normal(3, 2, n)
    fit = ml.fit(normal, NORMAL, x, optimizer=optax.lbfgs())
    assert fit.verify({"mu": x.mean(), "sigma": x.std()}).ok
    assert (fit.history.params["mu"][0], fit.history.params["sigma"][0]) == (0, 2)


def test_weights_and_held_values():
    counts = np.array([3, 0, 1, 2, 9])
    params = {"mu": 0.0, "sigma": ml.fixed(1.0)}
    fit = ml.fit(normal, params, X, optimizer=optax.sgd(1.0), freq_weights=counts)
    assert fit.params["mu"] == pytest.approx(X.repeat(counts).mean())
    assert fit.steps == 1


def test_a_tighter_tolerance_is_met():
    fit = ml.fit(normal, NORMAL, X, optimizer=optax.sgd(0.1), tol=1e-8)
    assert fit.params == pytest.approx(EXACT, abs=1e-8)


@pytest.mark.parametrize("optimizer", [optax.set_to_zero(), optax.sgd(1e3)])
def test_an_optimizer_that_rests_or_diverges_fails(optimizer):
    with pytest.raises(ml.FitError, match="learning rate") as error:
        ml.fit(normal, NORMAL, X, optimizer=optimizer, max_steps=200)
    assert error.value.fit.status in ("stalled", "max_steps")
    assert not error.value.fit.verify(EXACT).ok


def test_a_slow_optimizer_is_not_finished_by_another_method():
    fit = ml.fit(normal, NORMAL, X, optimizer=optax.sgd(1e-3), max_steps=5, on_failure="return")
    assert (fit.status, fit.steps) == ("max_steps", 5)
    assert fit.params["mu"] == pytest.approx(run_by_hand(optax.sgd(1e-3), 6)[0, -1])


def test_an_optimizer_gets_the_same_verdicts():
    options = {"optimizer": optax.adam(0.1), "max_steps": 300, "on_failure": "return"}
    assert ml.fit(normal, NORMAL | {"spare": 0.0}, X, **options).status == "unidentified"
    assert ml.fit(normal, NORMAL, [1.0, 1.0], **options).status == "unbounded"


def test_an_optimizer_can_end_on_a_bound():
    fit = ml.fit(normal, NORMAL | {"mu": ml.positive(1.0)}, -X, optimizer=optax.lbfgs())
    assert (fit.status, fit.params["mu"]) == ("boundary", 0)
    assert fit.verify({"sigma": np.sqrt(np.mean(X**2))}).ok


def test_an_optimizer_that_was_not_called_is_refused():
    with pytest.raises(ml.InputError, match=r"optax.adam\(0.1\)"):
        ml.fit(normal, NORMAL, X, optimizer=optax.adam)
