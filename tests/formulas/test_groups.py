import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import landscape as ls

RNG = np.random.default_rng(0)
RUNS = pd.DataFrame({"x": np.tile(np.linspace(0, 5, 12), 3), "run": np.repeat(["warm", "=cold", "a/b"], 12)})
Y = np.repeat([3, -1, 7], 12) * np.exp(-RUNS.x / 2) + RNG.normal(0, 0.02, 36)


def test_a_global_fit_is_scipys_whatever_the_order_of_the_rows(tmp_path):
    known = least_squares(lambda p: np.repeat(p[:3], 12) * np.exp(-RUNS.x / p[3]) - Y, [3, -1, 7, 2], ftol=1e-14)
    order = RNG.permutation(36)
    problem = ls.curve("a[run]*exp(-x/tau)", RUNS.iloc[order], Y[order])
    ls.save(ls.fit(problem), tmp_path / "fit.nc")
    best = ls.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        best.minimum_params[0].sel(parameter=["a[warm]", "a[=cold]", "a[a.b]", "tau"]), known.x, 1e-6
    )
    line = ls.predict(problem, best, {"x": [0, 1], "run": "a/b"})
    np.testing.assert_allclose(line, known.x[2] * np.exp(-np.arange(2) / known.x[3]), rtol=1e-6)
    with pytest.raises(ls.InputError, match="no run 'hot'"):
        ls.predict(problem, best, {"x": 0, "run": "hot"})


def test_numbers_are_in_their_own_order_and_a_name_stands_for_all_groups():
    problem = ls.curve("a[k]*x + k", {"x": [1, 2, 3, 4], "k": [10, 2.0, 10, 2]}, [1, 2, 3, 4], {"a": 5}).bound(a=(0, 9))
    assert problem.start == {"a[2]": 5, "a[10]": 5}
    assert problem.bounds == {"a[2]": (0, 9), "a[10]": (0, 9)}
    assert ls.grid(problem, {"a[2]": [0]}).loss.item() == (14**2 + 0 + 22**2 + 2**2) / 4


@pytest.mark.further
def test_each_group_may_have_its_own_nonlinear_parameter():
    x, centres = np.tile(np.linspace(400, 700, 60), 4), np.array([450, 640, 520, 580])
    y = 3e-6 * np.exp(-(((x - np.repeat(centres, 60)) / 9) ** 2))
    best = ls.fit(ls.curve("a*exp(-((x - m[s])/w)^2)", {"x": x, "s": np.repeat(list("abcd"), 60)}, y), confidence=None)
    np.testing.assert_allclose(best.minimum_params[0], [3e-6, *centres, 9], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "x", "cause"),
    [
        ("a[day]*x", RUNS, "for each day, and there is no such column"),
        ("a[run]*x + a", RUNS, "cannot use a otherwise"),
        ("a[run]*x", RUNS.assign(run=RUNS.run.mask(RUNS.index < 5, "Warm.")), "both 'Warm.' and 'warm'"),
        ("x[run]*a", RUNS, "x is a column"),
        ("a[run]*x", RUNS.assign(run=RUNS.run.mask(RUNS.index == 4)), r"run\[4\] is missing"),
        ("a[run]*x + b[run]", RUNS.assign(run=RUNS.run.mask(RUNS.index < 2, "odd")), "run = odd has too few rows: 2"),
    ],
)
def test_bad_groups(model, x, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.fit(ls.curve(model, x, Y))


def test_too_many_groups_are_refused_at_once():
    with pytest.raises(ls.InputError, match="too many groups: id has 5,000 values"):
        ls.curve("a[id]*x", {"x": np.arange(5000), "id": np.arange(5000)}, np.ones(5000))


@pytest.mark.further
def test_many_groups_get_the_fit_of_their_linear_algebra():
    x, group = np.tile(np.arange(4.0), 30), np.repeat(np.arange(30), 4)
    y = 0.3 * x + group + np.random.default_rng(0).normal(0, 0.1, 120)
    best = ls.fit(ls.curve("c[g] + m*x", {"x": x, "g": group}, y), confidence=None)
    np.testing.assert_allclose(best.minimum_params[0], np.linalg.lstsq(np.c_[np.eye(30)[group], x], y)[0], atol=1e-8)
