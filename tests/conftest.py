import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

os.environ["MPLBACKEND"] = "agg"  # no test may open a window


@pytest.fixture(autouse=True, scope="module")
def compile_quickly(request):
    """Most tests compile many programs and run each on a few rows. The engine's do not skimp."""
    quickly = request.path.parent.name not in ("estimation", "large", "likelihood")
    jax.config.update("jax_disable_most_optimizations", quickly)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles a program."""
    seen = []

    def note(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield seen
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.fixture(scope="session")
def assert_agrees_with_jax():
    """Check an interior fit against the function itself, called once on the whole data."""

    def check(fit, loglik, data):
        with jax.enable_x64(True):
            flat, unravel = ravel_pytree(fit.params)

            def total(flat, data):
                return sum(map(jnp.sum, jax.tree.leaves(loglik(unravel(flat), data))))

            def derivatives(flat, data):
                return *jax.value_and_grad(total)(flat, data), jax.hessian(total)(flat, data)

            value, gradient, hessian = map(np.asarray, jax.jit(derivatives)(flat, data))
            se = np.asarray(ravel_pytree(fit.se)[0])
        cov = np.linalg.inv(-hessian)
        assert fit.status == "converged"
        assert fit.loglik == pytest.approx(value, rel=1e-11)
        assert np.sqrt(gradient @ cov @ gradient) < 1e-4
        np.testing.assert_allclose(se, np.sqrt(cov.diagonal()), rtol=1e-5)

    return check
