import numpy as np
import pytest
from scipy.optimize import curve_fit, least_squares

import landscape as ls

X = np.linspace(0, 5, 40)
NOISE = 0.05 * np.random.default_rng(0).normal(size=40)
Y = 2 * np.exp(-X / 1.5) + 0.3 + NOISE


def decay(x, a, k, tau):
    return a * np.exp(-x / tau) + k


def test_it_ends_where_scipy_does_with_the_same_errors():
    sigma = 0.5 + X
    result = ls.basins(ls.curve("a*exp(-x/tau) + k", X, Y, sigma=sigma), {}, ls.Descent("lm"), report=True)
    expected, covariance = curve_fit(decay, X, Y, sigma=sigma, ftol=1e-14, xtol=1e-14)
    np.testing.assert_allclose(result.final_params, expected, rtol=1e-6)
    np.testing.assert_allclose(result.minimum_errors[0], np.sqrt(np.diag(covariance)), rtol=1e-5)


def test_its_path_never_climbs_and_does_not_depend_on_units():
    paths = []
    for x_unit, y_unit in [(1, 1), (1e-9, 1e7)]:
        units = np.array([y_unit, y_unit, x_unit])
        problem = ls.curve(
            "a*exp(-x/tau) + k", X * x_unit, Y * y_unit, dict(zip(("a", "k", "tau"), 5 * units, strict=True))
        )
        run = ls.descend(problem, {}, ls.Descent("lm", steps=10), record_every=1)
        assert (np.diff(run.path_loss) <= 0).all()
        paths.append(run.path_params / units)
    np.testing.assert_allclose(*paths, rtol=1e-7)


@pytest.mark.parametrize(
    "descent", [ls.Descent("lm"), ls.Descent(), ls.Descent("sgd", 0.05, momentum=0.9), ls.Descent("adam", 0.01)]
)
@pytest.mark.parametrize(
    ("low", "high"),
    [
        ([0, 0, 0.1], [9, 9, 9]),
        ([0, 0.5, 0.1], [9, 9, 9]),
        ([0, -1, 0.1], [1.5, np.inf, 1.2]),
        ([2.5, 1, 3], [3, 2, 4]),
    ],
)
@pytest.mark.further(after=2)
def test_bounded_fits_agree_with_scipy(low, high, descent):
    problem = ls.curve("a*exp(-x/tau) + k", X, Y).bound(
        dict(zip(("a", "k", "tau"), zip(low, high, strict=True), strict=True))
    )
    expected = least_squares(
        lambda p: decay(X, *p) - Y,
        problem.vector,
        bounds=(low, high),
        method="dogbox",
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
    )
    result = ls.basins(problem, {}, descent)
    np.testing.assert_allclose(result.minimum_params[0], expected.x, rtol=1e-6)
    np.testing.assert_array_equal(result.minimum_at_bound[0], expected.active_mask != 0)
    np.testing.assert_allclose(result.final_params, expected.x, rtol=0.05)


def test_fixed_parameters_and_penalties():
    problem = ls.curve("m*x + k", X, Y).fix(k=1).with_penalty("w*m^2", w=3)
    end = ls.descend(problem, {}, ls.Descent("lm")).final_params
    assert end.values.tolist() == pytest.approx([1, np.mean(X * (Y - 1)) / (np.mean(X**2) + 3), 3])
