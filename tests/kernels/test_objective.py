import jax
import numpy as np
import pytest

import landscape as ls
from landscape.kernels.evaluate import differentiate
from landscape.kernels.objective import Objective

MODELS = {
    "a*sin(b*x + c) + d": lambda a, b, c, d, x: a * np.sin(b * x + c) + d,
    "a*exp(-x/d)*cos(b*x^2 + c)": lambda a, b, c, d, x: a * np.exp(-x / d) * np.cos(b * x**2 + c),
    "sin(a*cos(b*x))/(c + x)^d": lambda a, b, c, d, x: np.sin(a * np.cos(b * x)) / (c + x) ** d,
}


def finite_differences(function, point, step):
    return np.array([(function(point + e) - function(point - e)) / (2 * step) for e in step * np.eye(len(point))])


@pytest.mark.parametrize("formula", MODELS)
def test_derivatives_match_finite_differences(formula):
    rng = np.random.default_rng(1)
    x, y, sigma = rng.uniform(0.5, 3, (3, 23))
    point, problem = rng.uniform(0.5, 2, 4), ls.curve(formula, x, y, sigma=sigma).fix(c=1)
    objective = Objective.of(problem)

    def loss(p):
        return np.mean(((MODELS[formula](*p, x) - y) / sigma) ** 2)

    slope = finite_differences(loss, point, 1e-6)
    curvature = finite_differences(lambda p: finite_differences(loss, p, 1e-4), point, 1e-4)
    with jax.enable_x64(True):
        value, gradient, hessian = jax.jit(objective.derivatives)(point, problem.data)
        alone = jax.jit(differentiate, static_argnums=0)(objective, point, problem.data)
    free = [0, 1, 3]
    np.testing.assert_allclose(value, loss(point), rtol=1e-13)
    np.testing.assert_allclose(gradient, slope[free], atol=1e-8)
    np.testing.assert_allclose(alone, slope * [1, 1, 0, 1], atol=1e-8)
    np.testing.assert_allclose(hessian, curvature[np.ix_(free, free)], atol=1e-5)
