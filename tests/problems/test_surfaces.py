import numpy as np
import pytest
from scipy.optimize import minimize, rosen_hess
from support import statuses

import landscape as ls


def mapped(name):
    problem = ls.open_problem(name)
    result = ls.basins(problem, {key: np.linspace(*span, 16) for key, span in problem.ranges.items()})
    assert statuses(result) == {"minimum": 256}
    return result


@pytest.mark.parametrize(
    ("name", "minima", "sharpness"),
    [
        ("quadratic", [(0, 0)], 50),
        ("rosenbrock", [(1, 1)], np.linalg.eigvalsh(rosen_hess(np.ones(2)))[-1]),
        ("himmelblau", [(-3.779310, -3.283186), (-2.805118, 3.131312), (3, 2), (3.584428, -1.848126)], 133.786),
        ("saddle", [(0, -1), (0, 1)], 2),
    ],
)
@pytest.mark.further(after=1)
def test_known_minima(name, minima, sharpness):
    result = mapped(name)
    found = sorted(map(tuple, result.minimum_params.sel(parameter=["x", "y"]).values.round(7)))
    np.testing.assert_allclose(found, minima, atol=2e-6)
    assert result.minimum_sharpness.max() == pytest.approx(sharpness, rel=1e-5)
    assert ls.scores(result)["share"].item() == 1


def test_the_sharp_well_is_deeper_and_has_the_smaller_basin():
    result, problem = mapped("wells"), ls.open_problem("wells")
    for start, found in zip((-1, 1), result.minimum_params.values, strict=True):
        expected = minimize(
            lambda w: float(problem.loss({"x": w[0], "y": w[1]}, None)), [start, 0.1], method="Nelder-Mead"
        )
        np.testing.assert_allclose(found, expected.x, atol=2e-3)
    assert result.minimum_sharpness[0] > 30 * result.minimum_sharpness[1]
    assert result.minimum_share[0] < result.minimum_share[1]


def test_the_saddle_holds_a_start_on_its_ridge():
    assert statuses(ls.basins(ls.open_problem("saddle").start_at(y=0), {}, ls.Descent("sgd", 0.1))) == {"saddle": 1}


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov"])
def test_the_edge_of_stability_on_the_quadratic(optimizer):
    momentum, rates = np.linspace(0, 0.95, 20), np.geomspace(0.01, 0.1, 64)
    problem, axes = ls.open_problem("quadratic"), {"momentum": momentum, "learning_rate": rates}
    limit = 2 * (1 + momentum) / 50 / (1 + 2 * momentum if optimizer == "nesterov" else 1)
    result = ls.basins(problem, axes, ls.Descent(optimizer, steps=5000))
    for fails in (~(result.final_loss.values < 33), result.basin.values < 0):
        assert (np.abs(fails.argmax(axis=1) - np.searchsorted(rates, limit)) <= 1).all()
        assert (np.diff(fails.astype(int), axis=1) >= 0).all()


@pytest.mark.parametrize(
    ("name", "best", "elsewhere", "loss"),
    [
        ("rastrigin", (0, 0), (0.5, 1), 21.25),
        ("ackley", (0, 0), (1, 1), 3.6253849),
        ("beale", (3, 0.5), (0, 0), 14.203125),
    ],
)
@pytest.mark.further
def test_the_test_functions_have_their_published_minima(name, best, elsewhere, loss):
    problem = ls.open_problem(name)
    assert ls.grid(problem, {"x": elsewhere[:1], "y": elsewhere[1:]}).loss.item() == pytest.approx(loss)
    result = ls.basins(problem, {key: np.linspace(*span, 25) + 0.01 for key, span in problem.ranges.items()})
    np.testing.assert_allclose(result.minimum_params.sel(parameter=["x", "y"])[0], best, atol=1e-6)
    assert result.minimum_loss[0] == pytest.approx(0, abs=1e-6)


def test_a_start_with_no_slope_is_not_moved_when_only_settings_vary():
    on_the_saddle = ls.open_problem("saddle").with_params({"x": 0.0, "y": 0.0})
    assert not ls.descend(on_the_saddle, {"learning_rate": [0.01, 0.1]}, ls.Descent(steps=5)).final_params.any()
