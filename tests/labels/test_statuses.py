"""Surfaces whose outcomes can be worked out by hand."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import root
from support import himmelblau, reached, square, statuses, surface

import landscape as ls

HIMMELBLAU = surface(himmelblau)
ROOTS = [
    root(lambda p: [p[0] ** 2 + p[1] - 11, p[0] + p[1] ** 2 - 7], guess, tol=1e-14).x
    for guess in [(-4, -3), (-3, 3), (3, 2), (4, -2)]
]


def by_position(result):
    return sorted(result.minimum_params.values.tolist())


@pytest.mark.parametrize("descent", [None, ls.Descent("sgd", 0.003), ls.Descent("adam", 0.05)])
def test_himmelblau_has_four_minima(descent):
    result = ls.basins(HIMMELBLAU, square(5, 12), descent)
    np.testing.assert_allclose(by_position(result), ROOTS, atol=1e-9)
    assert statuses(result) == {"minimum": 144}
    assert not result.minimum_degenerate.any()


def test_an_optimiser_with_a_line_search():
    result = ls.basins(HIMMELBLAU, square(5, 12), ls.Descent("lbfgs"))
    np.testing.assert_allclose(by_position(result), ROOTS, atol=1e-9)
    assert statuses(result)["minimum"] >= 140  # its path is chaotic, so rounding decides whether a few are resolved


def test_himmelblau_labels_match_a_plain_loop():
    axes = square(5, 30)
    u, v = np.meshgrid(*axes.values(), indexing="ij")
    for _ in range(5000):
        first, second = u * u + v - 11, u + v * v - 7
        u, v = u - 0.002 * (4 * u * first + 2 * second), v - 0.002 * (2 * first + 4 * v * second)
    np.testing.assert_allclose(reached(ls.basins(HIMMELBLAU, axes, ls.Descent("sgd", 0.002)), "u"), u, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "widths", "units"),
    [
        (lambda u, v: 1e-12 * himmelblau(u * 1e9, v / 1e6), (5e-9, 5e6), (1e-9, 1e6)),
        (lambda u, v: himmelblau(u, v) + 1e6, (5, 5), (1, 1)),
        (himmelblau, (1000, 1000), (1, 1)),
    ],
    ids=["other units", "a large offset", "a wide range"],
)
@pytest.mark.further(after=1)
def test_tolerances_follow_the_problem(function, widths, units):
    axes = {name: np.linspace(-width, width, 12) for name, width in zip("uv", widths, strict=True)}
    np.testing.assert_allclose(np.divide(by_position(ls.basins(surface(function), axes)), units), ROOTS, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "expected", "minima"),
    [
        pytest.param(lambda u, v: u * u - v * v, {"saddle": 5, "diverged": 20}, 0, id="saddle"),
        pytest.param(lambda u, v: (u * u - 1) ** 2 + v * v, {"minimum": 20, "saddle": 5}, 2, id="double well"),
        pytest.param(lambda u, v: u**3 + v * v, {"saddle": 15, "diverged": 10}, 0, id="inflection"),
        pytest.param(lambda u, v: 1 + u**4 + v**4, {"minimum": 25}, 1, id="quartic"),
        pytest.param(lambda u, v: (u * u - 1) ** 4 / 9 + v * v, {"minimum": 20, "saddle": 5}, 2, id="two quartics"),
        pytest.param(lambda u, v: jnp.exp(-u) + v * v, {"runaway": 25}, 0, id="exponential tail"),
        pytest.param(lambda u, v: 1 + 1 / (1 + (u + 3) ** 2) + v * v, {"runaway": 25}, 0, id="power tail"),
        pytest.param(lambda u, v: u + v * v, {"diverged": 25}, 0, id="endless slope"),
        pytest.param(lambda u, v: 1 + 0 * u, {"flat": 25}, 0, id="constant"),
        pytest.param(lambda u, v: -jnp.exp(-50 * (u * u + v * v)), {"minimum": 1, "flat": 24}, 1, id="narrow well"),
        pytest.param(lambda u, v: abs(u - 0.3141) + v * v, {"minimum": 25}, 1, id="kink"),
        pytest.param(lambda u, v: (u - 1e7) ** 2 + v * v, {"minimum": 25}, 1, id="distant minimum"),
        pytest.param(lambda u, v: u - jnp.log(u) + v * v, {"minimum": 10, "diverged": 15}, 1, id="half a domain"),
    ],
)
@pytest.mark.further(after=5)
def test_statuses(function, expected, minima):
    result = ls.basins(surface(function), square(1.5, 5), ls.Descent("sgd", 0.01))
    assert statuses(result) == expected
    assert result.sizes["minimum"] == minima
    assert not result.minimum_degenerate.any()


def test_huge_but_finite_is_diverged():
    result = ls.basins(
        surface(lambda u, v: u * u + v * v), {"learning_rate": [0.99, 1.0, 1.01]}, ls.Descent(steps=1000)
    )
    assert np.isfinite(result.final_loss).all()
    assert result.status.values.tolist() == [ls.Status.MINIMUM, ls.Status.OSCILLATING, ls.Status.DIVERGED]


def test_adam_is_given_the_steps_that_it_needs_unless_they_are_set():
    valley, axes = surface(lambda u, v: (1 - u) ** 2 + 100 * (v - u * u) ** 2), {"u": [-2], "v": [2, 3]}
    assert statuses(ls.basins(valley, axes, ls.Descent("adam", 0.01, steps=1000))) == {"unresolved": 2}
    result = ls.basins(valley, axes, ls.Descent("adam", 0.01))
    assert statuses(result) == {"minimum": 2}
    assert (result.steps == 10_000).all()


def test_the_automatic_rate_is_lowered_for_a_sharp_minimum_that_its_probe_missed():
    wells = surface(lambda u, v: u * u + v * v - 0.01 * jnp.exp(-(((u - 0.7) / 0.004) ** 2)))
    result = ls.basins(wells, {"u": np.append(np.linspace(-1, 1, 200), 0.699965)})
    assert "oscillating" not in statuses(result)


@pytest.mark.further
def test_a_polynomial_in_calendar_years_is_solved_from_every_start():
    x = np.arange(1900.0, 2020)
    y = np.sin(x / 50)
    problem, axes = ls.curve("a*x^2 + b*x + c", x, y), {"a": np.linspace(-1, 3, 7), "b": np.linspace(-1, 3, 7)}
    assert "minimum" not in statuses(ls.basins(problem, axes))  # plain descent would need 1e8 steps
    result = ls.basins(problem, axes, ls.Descent("lm"))
    assert statuses(result) == {"minimum": 49}
    np.testing.assert_allclose(result.minimum_params, [np.polyfit(x, y, 2)], rtol=1e-6)


def test_a_saturated_logistic_is_a_plateau():
    x = np.linspace(30, 70, 41)
    problem = ls.curve("a/(1 + exp(-(c + d*x)))", x, 2 / (1 + np.exp(29 - 0.5 * x)))
    assert statuses(ls.basins(problem, {"a": [1, 2]}, ls.Descent("sgd", 0.001))) == {"flat": 2}


def test_a_time_constant_far_beyond_the_data_is_no_minimum():
    x = np.linspace(0, 2e-8, 30)
    problem = ls.curve("a*exp(-x/tau)", x, 3e-9 * np.exp(-x / 5e-9))
    result = ls.basins(problem, {"a": [1e-9, 1], "tau": [2e-9, 1e5, 1e9]}, ls.Descent("lm"))
    np.testing.assert_allclose(result.minimum_params, [[3e-9, 5e-9]])


def test_a_start_with_two_equal_terms_stays_on_its_saddle():
    x = np.linspace(0, 5, 40)
    problem = ls.curve("a*exp(-k*x) + b*exp(-m*x)", x, 2 * np.exp(-0.5 * x) + np.exp(-3 * x))
    result = ls.basins(problem, {"k": [0.3, 1, 4], "m": [0.3, 1, 4]}, ls.Descent("sgd", 0.05))
    np.testing.assert_array_equal(result.status, np.eye(3) * ls.Status.SADDLE)
    assert result.sizes["minimum"] == 1  # the swapped terms are one fit
