import jax
import numpy as np
import pytest

from landscape.optimisers import linalg


@pytest.mark.parametrize("size", range(1, jacobi.MAX_ROWS + 1))
def test_eigenpairs_match_lapack_and_ignore_their_neighbours(size):
    rng = np.random.default_rng(size)
    matrices, units = rng.normal(size=(40, size, size)), 10 ** rng.uniform(-5, 5, (40, size))
    matrices = (matrices + matrices.mT) * units[:, None] * units[:, :, None]
    matrices[:6] = [
        np.eye(size),
        0 * matrices[1],
        np.ones((size, size)),
        *(matrices[6] * k for k in (1e200, 1e-200, 1)),
    ]
    with jax.enable_x64(True):
        eigh = jax.jit(jax.vmap(jacobi.eigh))
        values, vectors = map(np.asarray, eigh(matrices))
        alone = eigh(matrices[[7] * 40])
    largest = np.abs(matrices).max(axis=(1, 2))[:, None] + 1e-300
    np.testing.assert_allclose(np.sort(values) / largest, np.linalg.eigvalsh(matrices) / largest, atol=1e-13)
    np.testing.assert_allclose((matrices @ vectors - vectors * values[:, None]) / largest[:, None], 0, atol=1e-8)
    np.testing.assert_allclose(vectors.mT @ vectors - np.eye(size), 0, atol=1e-13)
    np.testing.assert_array_equal(alone[1][0], vectors[7])


@pytest.mark.parametrize("size", [1, 2, 6, 7])
def test_solutions_match_lapack(size):
    slopes, target = np.random.default_rng(size).normal(size=(20, size)), np.arange(1.0, size + 1)
    with jax.enable_x64(True):
        found = jax.jit(linalg.solve)(slopes.T @ slopes, target)
    np.testing.assert_allclose(found, np.linalg.solve(slopes.T @ slopes, target), rtol=1e-11)
