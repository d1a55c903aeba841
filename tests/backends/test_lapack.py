import re

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import landscape as ls
from landscape.backends.lapack import STACKS_CAN_HANG, call_unstacked

RNG = np.random.default_rng(0)
STACK = RNG.normal(size=(2, 3, 5, 5))
STACK = STACK @ STACK.swapaxes(-1, -2) + np.eye(5)
X = np.linspace(0, 10, 40)
Y = np.sin(X) + RNG.normal(0, 0.3, 40)

USES = {
    "cholesky": jnp.linalg.cholesky,
    "eig": lambda matrix: jnp.linalg.eigvals(matrix).real,
    "eigh": jnp.linalg.eigh,
    "expm": lambda matrix: jax.scipy.linalg.expm(matrix / 10),
    "qr": jnp.linalg.qr,
    "tall qr": lambda matrix: jnp.linalg.qr(matrix[:, :3], mode="r"),
    "pivoted qr": lambda matrix: jax.scipy.linalg.qr(matrix, pivoting=True),
    "schur": jax.scipy.linalg.schur,
    "svd": lambda matrix: jnp.linalg.pinv(matrix[:3]),
    "bands": lambda m: jax.lax.linalg.tridiagonal_solve(m[0].at[0].set(0), m[1] + 50, m[2].at[-1].set(0), m),
    "hessian": jax.hessian(lambda matrix: jnp.linalg.solve(matrix, matrix[0] ** 2).sum()),
    "loop": lambda matrix: jax.lax.while_loop(lambda m: m[0, 0] > 1, lambda m: jnp.linalg.inv(m) / 9, matrix),
    "branch": lambda matrix: jax.lax.cond(matrix[0, 1] > 0, jnp.linalg.det, jnp.trace, matrix),
}


def stacks_in(function):
    """The number of leading dimensions in each call of LAPACK."""
    text = jax.jit(function).lower(STACK).as_text()
    return re.findall(r'@lapack_.*?num_batch_dims = "(\d+)"', text)


@pytest.mark.skipif(not STACKS_CAN_HANG, reason="this jaxlib takes stacks as they are")
@pytest.mark.parametrize("use", USES)
def test_lapack_gets_one_matrix_at_a_time_and_gives_the_same(use, on_the_cpu):
    stacked = jax.vmap(jax.vmap(USES[use]))

    def unstacked(stack):
        return call_unstacked(stacked, stack)

    with jax.enable_x64(True):
        assert set(stacks_in(stacked)) - {"0"}
        assert set(stacks_in(unstacked)) == {"0"}
        expected, found = (jax.tree.leaves(jax.jit(function)(STACK)) for function in (stacked, unstacked))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


@pytest.mark.slow
def test_a_gaussian_process_is_mapped_without_hanging():
    def covariance(height, width, numbers=np):
        return numbers.exp(height - (X[:, None] - X) ** 2 / numbers.exp(width)) + 0.1 * np.eye(len(X))

    def loss(p, _):
        matrix = covariance(p["height"], p["width"], jnp)
        return (Y @ jnp.linalg.solve(matrix, Y) + jnp.linalg.slogdet(2 * np.pi * matrix)[1]) / 2

    def by_scipy(point):
        return -multivariate_normal(cov=covariance(*point)).logpdf(Y)

    problem, side = ls.Problem(loss, {"height": 0.0, "width": 0.0}), np.linspace(0, 1, 100)
    losses = ls.grid(problem, {"height": side, "width": side}).loss.values
    np.testing.assert_allclose(losses[::9, 7], [by_scipy((height, side[7])) for height in side[::9]], rtol=1e-10)
    result = ls.basins(problem, {"height": side[::12], "width": side[::12]}, ls.Descent("sgd", 0.02, steps=50))
    np.testing.assert_allclose(result.minimum_params, [minimize(by_scipy, [0, 1]).x], atol=1e-4)
