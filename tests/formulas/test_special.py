import jax
import numpy as np
import pytest
import scipy.special

import landscape as ls
from landscape.fitting.residuals import fitted
from landscape.formulas import special


def values_of(formula, x, **params):
    """Through the native back end."""
    problem = ls.curve(formula, x, 0 * x, params)
    return fitted(problem, problem.vector)


def test_voigt_is_scipys_from_the_core_to_the_far_wings():
    rng = np.random.default_rng(0)
    sigma = 10 ** rng.uniform(-6, 6, 20_000)
    x, gamma = (
        sigma * rng.normal(size=len(sigma)) * 10 ** rng.uniform(-3, 5, len(sigma)),
        sigma * 10 ** rng.uniform(-14, 5, len(sigma)),
    )
    x[:100], gamma[100:300], sigma[300:400] = 0, 0, 0
    x[400:500] = sigma[400:500] * np.sqrt(2) * np.arange(100) / 8  # on the nodes of the rule, and between them
    problem = ls.curve("k*voigt(x, s, g)", {"x": x, "s": sigma, "g": gamma}, 0 * x)
    np.testing.assert_allclose(fitted(problem, np.ones(1)), scipy.special.voigt_profile(x, sigma, gamma), 1e-10, 1e-300)


@pytest.mark.parametrize(
    "point", [(0.3, 1.0, 0.2), (4.0, 0.7, 1e-3), (2.0, 1e-3, 0.5), (43.0, 1.0, 0.1), (1.0, -0.5, 9.0)]
)
def test_voigt_has_two_derivatives(point):
    def exact(at):
        return scipy.special.voigt_profile(at[0], abs(at[1]), at[2])

    def slopes(function, at, step):
        return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(3)])

    at = np.array(point)
    with jax.enable_x64(True):
        gradient, hessian = (
            np.array(jax.jit(order(lambda p: special.voigt(*p)))(at)) for order in (jax.grad, jax.hessian)
        )
    np.testing.assert_allclose(gradient, slopes(exact, at, 1e-6), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(hessian, slopes(lambda p: slopes(exact, p, 1e-4), at, 1e-4), rtol=1e-4, atol=1e-7)


def test_gamma_and_its_slope_are_scipys():
    x = np.concatenate([np.geomspace(1e-9, 160, 300), -np.random.default_rng(0).uniform(0, 30, 100)])
    np.testing.assert_allclose(values_of("gamma(k*x)", x), scipy.special.gamma(x), rtol=1e-12)
    with jax.enable_x64(True):
        slopes = jax.vmap(jax.grad(special.gamma))(x)
    np.testing.assert_allclose(slopes, scipy.special.gamma(x) * scipy.special.digamma(x), rtol=1e-9)


Z = "(a*x + 1j*(b - x))"


@pytest.mark.parametrize(
    "formula",
    [f"{name}({Z})" for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "conj")]
    + [f"{Z}**{power}" for power in ("3", "-2", "b", "(1j*a)")]
    + [
        f"1/{Z} - 2j*{Z}",
        f"b**{Z}",
        f"abs({Z}) + 1j*angle({Z})",
        f"real({Z}) - 1j*imag({Z})",
        f"where(x > 0, {Z}, -a)",
    ],
)
@pytest.mark.further(after=6)
def test_complex_formulas_are_numpys(formula):
    x, given = np.linspace(-2, 2.5, 14), {"a": 0.7, "b": 0.4}
    expected = eval(formula, vars(np) | given | {"x": x})
    problem = ls.curve(formula, x, expected + (3 - 4j), given)
    assert ls.grid(problem, {"a": [0.7]}).loss.item() == pytest.approx(12.5, rel=1e-12)
