"""Small factorisations in plain arithmetic, against LAPACK's."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlefit._solver import matrices

SIZES = [1, 3, matrices.SMALL]


def traced(function, *stacks):
    with jax.enable_x64(True):
        return jax.device_get(jax.jit(jax.vmap(function))(*stacks))


@pytest.mark.parametrize("size", SIZES)
def test_solutions_and_pivots(rng, size):
    roots, vectors = rng.normal(size=(50, size, size + 2)), rng.normal(size=(50, size))
    stack = roots @ roots.mT
    stack[0, -1, -1] = -1
    solutions, pivots = traced(matrices.solve, stack, vectors)
    expected = [matrices.solve(*pair) for pair in zip(stack, vectors, strict=True)]
    assert not pivots[0] > 0
    assert not expected[0][1] > 0
    assert_allclose(solutions[1:], [own for own, _ in expected[1:]], rtol=1e-8)
    assert_allclose(pivots[1:], [own for _, own in expected[1:]], rtol=1e-10)


@pytest.mark.parametrize("size", SIZES)
def test_eigenvalues_that_are_tied_tiny_or_negative(rng, size):
    axes = np.linalg.qr(rng.normal(size=(200, size, size)))[0]
    exact = rng.choice([-2, 0, 1e-9, 1, 1, 5], (200, size))
    stack = (axes * exact[:, None]) @ axes.mT
    values, vectors = traced(matrices.eigh_by_rotations, stack)
    assert_allclose(np.sort(values), np.sort(exact), atol=1e-13)
    assert_allclose((vectors * values[:, None]) @ vectors.mT, stack, atol=1e-13)


def test_rotations_end_on_matrices_that_are_not_finite():
    stack = np.array([[[1, bad], [bad, bad]] for bad in (np.nan, np.inf)])
    assert not np.isfinite(traced(matrices.eigh_by_rotations, stack)[0]).all(axis=1).any()
