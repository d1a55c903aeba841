import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import landscape as ls

RNG = np.random.default_rng(0)
X = np.linspace(0, 10, 40)
Y = np.sin(X) + RNG.normal(0, 0.3, 40)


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
