import jax
import numpy as np
import pytest

from landscape.optimisers import linalg


def graded(size, condition):
    rng = np.random.default_rng(size)
    left, right = np.linalg.qr(rng.normal(size=(40, size)))[0], np.linalg.qr(rng.normal(size=(size, size)))[0]
    return (left * np.geomspace(1, 1 / condition, size) @ right).T, rng.normal(size=size)


@pytest.mark.parametrize(("size", "condition"), [(1, 1), (2, 1e3), (6, 1e9), (7, 1e12), (30, 1e6)])
def test_least_squares_keeps_digits_that_the_normal_equations_lose(size, condition):
    columns, answer = graded(size, condition)
    with jax.enable_x64(True):
        found = np.asarray(jax.jit(linalg.least_squares)(columns, answer @ columns))
    np.testing.assert_allclose(found @ columns, answer @ columns, atol=1e-12)
    assert condition > 1e10 or np.abs(found - answer).max() < 1e-14 * condition


def test_a_column_that_adds_nothing_gets_zero():
    x = np.linspace(0, 1, 20)
    columns = np.stack([x, 0 * x, 3 * x, x**2, 1e-13 * np.cos(40 * x)])
    with jax.enable_x64(True):
        found = jax.jit(linalg.least_squares)(columns, np.sin(x), 1e-11)
    first, second = np.linalg.lstsq(columns[[0, 3]].T, np.sin(x))[0]
    np.testing.assert_allclose(found, [first, 0, 0, second, 0], atol=1e-12)


def test_the_triangular_factor_is_that_of_lapack():
    columns = graded(4, 1e5)[0] * np.array([1e-200, 1, 1e200, 1])[:, None]
    with jax.enable_x64(True):
        found = jax.jit(linalg.triangular_factor)(columns)
    np.testing.assert_allclose(np.abs(found), np.abs(np.linalg.qr(columns.T, mode="r")), rtol=1e-9)
