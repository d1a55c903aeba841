import numpy as np
import pytest

import landscape as ls
from landscape.fitting.default_axes import default_axes
from landscape.formulas.expression import on_host
from landscape.formulas.parse import parse
from landscape.formulas.waves import find_waves
from landscape.problems.adapting import centred


@pytest.mark.parametrize(
    ("formula", "roles"),
    [
        ("d*sin(c*x + b) + a", [("c", "b", "d")]),
        ("k - A*exp(-x)*cos(2*pi*(x - t0)/T)", [("T", "t0", "A")]),
        ("p*sin(w*x) + q*cos(w*x)", [("w", None, "p"), ("w", None, "q")]),
        ("a*sin(b*x + c) + c", [("b", None, "a")]),
        ("a*sin(b*x^2)", []),
    ],
)
def test_roles_come_from_structure(formula, roles):
    assert [(wave.frequency, wave.phase, wave.amplitude) for wave in find_waves(parse(formula))] == roles


@pytest.mark.parametrize("formula", ["a*sin(b*x + c)", "a*cos(2*pi*(x - c)/b) + a*x", "sin(a*x - 2*c) + cos(3*x + b)"])
def test_centring_changes_no_prediction_and_can_be_undone(formula):
    x, points = np.linspace(1700, 1800, 11), np.random.default_rng(0).uniform(0.5, 2, (5, 3))
    moved, centring = centred(ls.curve(formula, x, x))
    columns = moved.data[0] if isinstance(moved.data[0], dict) else {"x": moved.data[0]}
    assert centring.centre == 1750
    for raw, shifted in zip(points, centring.to_centred(points), strict=True):
        after = on_host(moved.loss.model.tree, dict(zip("abc", shifted, strict=True)) | columns)
        np.testing.assert_allclose(after, on_host(parse(formula), dict(zip("abcx", [*raw, x], strict=True))), atol=1e-9)
    np.testing.assert_allclose(centring.to_raw(centring.to_centred(points)), points, atol=1e-9)


@pytest.mark.parametrize("points", [10, 309, 4000])
def test_the_default_scan_enters_every_well_up_to_nyquist(points):
    x = 1900 + np.arange(points) / 12
    b = default_axes(ls.sinusoid(x, np.sin(x)))["b"]
    assert b[-1] == pytest.approx(12 * np.pi)
    assert np.diff(b, prepend=0).max() <= 2 * np.pi / np.ptp(x) / 5 * (1 + 1e-12)


def test_a_value_that_was_set_is_never_lost_to_the_default_axes():
    assert list(default_axes(ls.sinusoid().start_at(a=0.5))) == ["b"]
    x = np.arange(20.0)
    assert 0.1234 in default_axes(ls.sinusoid(x, np.sin(x)).start_at(b=0.1234))["b"]
    tau = default_axes(ls.curve("a*exp(-x/tau)", x, x, {"tau": 7}))["tau"]
    assert 7 in tau
    assert 0 not in tau


@pytest.mark.parametrize(("x", "cause"), [(np.arange(50_000.0), "Give an axis of b"), (np.ones(5), "x is constant")])
def test_scans_that_cannot_be_made(x, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.descend(ls.sinusoid(x, np.sin(x)))
