import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares
from support import SMALL_CASES, small_case

import landscape as ls


def best(result):
    return result.minimum_params[0].to_series().to_dict()


def report(result):
    return json.loads(result.settings)["report"]


@pytest.mark.parametrize("name", SMALL_CASES)
@pytest.mark.further(after=1)
def test_small_cases_need_no_hints(name):
    problem, answer = small_case(name)
    assert best(ls.basins(problem, report=False)) == pytest.approx(answer, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("formula", "span", "answer"),
    [
        ("a*exp(-x/tau)*cos(2*pi*x/P + c) + k", (0, 50), {"a": 3, "tau": 12, "P": 0.37, "c": 1, "k": -2}),
        ("a*sin(u*x + c) + g*sin(v*x + e)", (0, 60), {"a": 2, "u": 0.9, "c": 1, "g": 0.7, "v": 7.1, "e": -2}),
        ("h/(1 + ((x - p)/w)^2) + m*x", (4e14, 5e14), {"h": 2e-3, "p": 4.7e14, "w": 2e12, "m": 1e-18}),
    ],
    ids=["damped", "two waves", "peak"],
)
@pytest.mark.slow
def test_other_cases(formula, span, answer):
    x = np.sort(np.random.default_rng(1).uniform(*span, 120))
    y = eval(formula.replace("^", "**"), vars(np) | answer | {"x": x})
    assert ls.basins(ls.curve(formula, x, y), report=False).minimum_loss[0] < 1e-18 * y.var()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("a*sin(b*x + c) + d", lambda t: np.sin(3.1 * t)),
        ("h*exp(-(x - p)^2/w^2) + k", lambda t: np.exp(-((t - 6) ** 2))),
        ("a/(1 + exp(c - d*x))", lambda t: 1 / (1 + np.exp(8 - 2 * t))),
    ],
    ids=["wave", "peak", "step"],
)
@pytest.mark.slow
def test_the_best_curve_survives_shuffles_shifts_and_units(formula, shape, seed):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 10, 32))
    y, order = shape(t) + 0.05 * rng.normal(size=32), rng.permutation(32)
    (x_unit, y_unit), shift = 10 ** rng.uniform(-9, 9, 2), 10 ** rng.uniform(1, 5)
    plain = ls.basins(ls.curve(formula, t, y))
    changed = ls.basins(ls.curve(formula, (t + shift)[order] * x_unit, y[order] * y_unit))
    np.testing.assert_allclose(changed.data_fit / y_unit, plain.data_fit, atol=1e-5)


@pytest.mark.further
def test_a_bounded_phase_is_found_inside_its_bounds_and_a_bounded_amplitude_on_them():
    problem, _ = small_case("phase")
    result = ls.basins(problem.bound(c=(0, 2 * np.pi), a=(0, 1.5)), report=False)
    x, y = problem.data
    expected = least_squares(
        lambda p: p[0] * np.sin(p[1] * x + p[2]) - y,
        [1, 1.5, 5.8],
        bounds=([0, 0, 0], [1.5, 9, 2 * np.pi]),
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
    )
    np.testing.assert_allclose(result.minimum_params[0], expected.x, rtol=1e-6)
    assert result.minimum_at_bound[0].values.tolist() == [True, False, False]


@pytest.mark.further
def test_the_best_fit_is_listed_even_if_the_optimiser_cannot_hold_it():
    problem, answer = small_case("line")
    result = ls.basins(problem, None, ls.Descent("sgd", 1e-3, steps=1000))
    assert best(result) == pytest.approx(answer)
    assert (result.minimum_share[0], report(result)["restarts"]) == (0, None)
    assert result.safe_low.isnull().all()


@pytest.mark.further
def test_a_family_is_one_minimum_that_names_its_parameters():
    x, y = small_case("line")[0].data
    result = ls.basins(ls.curve("a*b*x + k", x, y + np.sin(x)))
    assert result.minimum_loose.values.tolist() == [[True, True, False]]
    assert np.isinf(result.minimum_errors[0, :2]).all()
    assert result.minimum_errors[0, 2] == pytest.approx(np.sqrt(np.polyfit(x, y + np.sin(x), 1, cov=True)[1][1, 1]))
    assert report(result)["runaway"] is None


@pytest.mark.parametrize(
    ("formula", "growth"), [("a*exp(-x/tau) + k", lambda x: x), ("a/(1 + exp(c - d*x))", lambda x: np.exp(x**1.2))]
)
@pytest.mark.further(after=1)
def test_no_finite_best_fit(formula, growth):
    x = np.linspace(0, 2, 32)
    assert report(ls.basins(ls.curve(formula, x, growth(x))))["runaway"]


@pytest.mark.further
def test_a_runaway_does_not_set_the_scales_of_a_minimum():
    x = np.linspace(0, 2, 32)
    result = ls.basins(ls.curve("a*exp(x/tau) + k", x, 3 * x + 1 + 0.1 * np.sin(9 * x * x)).bound(k=(0, np.inf)))
    assert (result.basin.values[np.isclose(result.final_loss, result.minimum_loss[0], rtol=1e-9)] == 0).all()
    assert result.safe_low.sel(parameter="tau") < 0.7


@pytest.mark.slow
def test_aliases_of_nightly_sampling_are_named():
    rng = np.random.default_rng(0)
    t = np.sort(rng.choice(60, 32, replace=False) + rng.uniform(0, 0.25, 32))
    result = ls.basins(ls.sinusoid(t, np.sin(9 * t) + 0.05 * rng.normal(size=32)))
    b, alias = result.minimum_params.sel(parameter="b").values, result.minimum_alias_of.values
    assert b[0] == pytest.approx(9, abs=0.01)
    assert sorted(b[1:3]) == pytest.approx([9 - 2 * np.pi, 9 + 2 * np.pi], abs=0.02)
    assert alias[:3].tolist() == [-1, 0, 0]
    assert (ls.basins(small_case("daily")[0]).minimum_alias_of == -1).all()


@pytest.mark.slow
def test_the_safe_interval_and_the_restarts_on_the_reference():
    plain = ls.Descent("sgd", 0.001, steps=3000)
    result = ls.basins(ls.sinusoid(), {"b": np.linspace(0.05, 6, 600)}, plain, report=True)
    assert [result[end].sel(parameter="b") for end in ("safe_low", "safe_high")] == pytest.approx(
        [0.53216, 1.47272], abs=1e-4
    )
    restarts, trials = report(result)["restarts"], 2000
    found = ls.basins(
        ls.sinusoid(), ls.sample({"b": (0.05, 6)}, restarts * trials, seed=1), ls.Descent("sgd", 0.01, steps=200)
    )
    success = (found.basin.values.reshape(trials, restarts) == 0).any(axis=1).mean()
    assert 0.985 < success < 0.998


def test_a_model_that_is_nowhere_defined():
    problem = ls.curve("a*log(-b^2 - x)", [1, 2, 3, 4], [1, 2, 3, 4])
    for axes in (None, {"a": [1, 2]}):
        with pytest.raises(ls.InputError, match="NaN or infinite at every"):
            ls.basins(problem, axes)


@pytest.mark.parametrize(
    ("file", "options", "shift", "b", "loss"),
    [
        ("51Peg.rv", {"x": "1", "y": "2", "sigma": "3"}, 0, 1.48513200, 1.2976927),
        ("51Peg.rv", {"x": "1", "y": "2", "sigma": "3"}, 2400000, 1.48513200, 1.2976927),
        ("LINEAR_11375941.csv", {"x": "t", "y": "mag", "sigma": "magerr"}, 0, 58.4451325, 3.9828586),
        ("co2-mm-mlo.csv", {"x": "2", "y": "3", "model": "a*sin(b*x + c) + d + e*x + f*x^2"}, 0, 6.2858031, 0.9745843),
    ],
)
def test_real_series(data_folder, file, options, shift, b, loss):
    problem = ls.open_problem(data_folder / file, **options)
    x, *rest = problem.data
    result = ls.basins(replace(problem, data=(x + shift, *rest)), report=False)
    assert (best(result)["b"], result.minimum_loss[0]) == pytest.approx((b, loss), rel=1e-7)


def test_co2_with_no_trend_runs_away(data_folder):
    result = ls.basins(ls.open_problem(data_folder / "co2-mm-mlo.csv", x="2", y="3"))
    assert report(result)["runaway"]["loss"] == pytest.approx(5.0157, abs=1e-4)
