import jax
import numpy as np
import pytest
from support import X, Y, heavy_ball

import landscape as ls
from landscape.kernels.objective import Objective
from landscape.kernels.spectral import SpectralTables
from landscape.sweep.evaluator import Evaluator

FORMS = [
    "a*sin(b*x + c) + d",
    "d - cos(2*pi*(x - c)/b)/a",
    "a*sin(b*x) + c*cos(b*x) + d^2",
    "exp(a)*(1 + d*sin(x*b*c))",
    "a*b*sin(3*x + c) + d",
]


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(FORMS)))
@pytest.mark.further(after=1)
def test_tables_give_what_the_points_do(seed, formula):
    rng = np.random.default_rng(seed)
    x = np.arange(50.0) if seed % 2 else rng.uniform(100, 130, 50)
    y, sigma, points = 3 + rng.normal(size=50), rng.uniform(0.5, 2, 50), rng.uniform(0.7, 1.3, (40, 4))
    evaluator = Evaluator.of(ls.curve(formula, x, y, sigma=sigma), 40).tabulated(points)
    assert isinstance(evaluator.objective.form, SpectralTables)

    def derivatives(evaluator, gauss_newton):
        with jax.enable_x64(True):
            data = evaluator.on("xla").data_as(float)
            return jax.jit(jax.vmap(lambda point: evaluator.objective.derivatives(point, data, gauss_newton)))(points)

    names = vars(np) | dict(zip("abcd", points.T[:, :, None], strict=True)) | {"x": x}
    expected = np.mean(((eval(formula.replace("^", "**"), names) - y) / sigma) ** 2, axis=1)
    np.testing.assert_allclose(derivatives(evaluator, False)[0], expected, rtol=1e-11)
    for gauss_newton in (False, True):
        for ours, plain in zip(
            *(derivatives(each, gauss_newton) for each in (evaluator, evaluator.plain)), strict=True
        ):
            assert (np.abs(np.subtract(ours, plain)) <= 1e-10 * np.abs(plain).max(axis=0) + 1e-11).all()


@pytest.mark.parametrize(
    "formula",
    ["a*sin(b*x) + c*x", "a*sin(b*x^2)", "a*sin(b*x)^2", "sin(b*x) + sin(c*x)", "a/sin(b*x)", "0*sin(b*x) + c"],
)
def test_other_formulas_get_no_tables(formula):
    problem = ls.curve(formula, X, Y)
    assert Objective.of(problem).tabulated(problem.data, problem.vector[None]) == Objective.of(problem)


def test_a_loss_near_zero_keeps_its_digits():
    b, c = 1 + np.linspace(-1e-9, 1e-9, 50), np.linspace(-1e-9, 1e-9, 50)
    expected = np.mean((np.sin(b[:, None, None] * X + c[:, None]) - Y) ** 2, axis=-1)
    np.testing.assert_allclose(ls.grid(ls.sinusoid(), {"b": b, "c": c}).loss, expected, rtol=1e-4)


def test_a_run_that_leaves_the_table_gets_the_right_answer():
    a = np.array([1.0, 60.0, 90.0])
    ends = ls.descend(ls.sinusoid().start_at(b=0.1), {"a": a}, ls.Descent("sgd", 0.002, steps=2, precision="float64"))
    expected = heavy_ball([[value, 0.1, 0, 0] for value in a], 0.002, 0, 2)
    assert np.abs(expected[1:, 1]).min() > 14
    np.testing.assert_allclose(ends.final_params, expected, rtol=1e-8)


@pytest.mark.further
def test_a_flow_that_leaves_the_table_ends_where_it_would_without_one():
    problem = ls.sinusoid().with_penalty("(b - 40)^2")
    result = ls.basins(problem, {}, ls.Descent("sgd", 1e-3, steps=0))
    a, b, c, d = result.minimum_params.values[0]
    assert b == pytest.approx(40, abs=0.1)
    assert result.minimum_data_loss[0] == pytest.approx(np.mean((a * np.sin(b * X + c) + d - Y) ** 2))


def test_frequencies_too_far_apart_for_a_table():
    b = np.array([1.0, 5000.0])
    ends = ls.descend(ls.sinusoid(), {"b": b}, ls.Descent("sgd", 0.001, steps=5, precision="float64"))
    np.testing.assert_allclose(ends.final_params, heavy_ball([[1, v, 0, 0] for v in b], 0.001, 0, 5), atol=1e-9)


@pytest.mark.further
def test_a_small_part_of_one_cycle_is_fitted_to_full_precision():
    result = ls.basins(ls.sinusoid(X, np.sin(0.02 * X + 1)), {"b": [0.01, 0.05]})
    np.testing.assert_allclose(result.minimum_params, [[1, 0.02, 1, 0]], atol=1e-9)
