import numpy as np
import pytest
from support import MOMENTUM

import landscape as ls

TILTED = ls.Problem(lambda p, _: (p["x"] ** 2 - 1) ** 2 + p["t"] * p["x"], {"x": 0.5, "t": 0.0}).fix(t=0)
GENTLE, LINE = ls.Descent("sgd", 0.01), {"x": np.linspace(-1.5, 1.6, 32)}


def test_an_edge_along_a_constant_is_the_ridge_and_its_sides_keep_their_numbers():
    edges = ls.boundary(TILTED, LINE, GENTLE, along={"t": [-1, -0.3, 0.2, 1.2, 2]})
    ridges = [np.sort(np.roots([4, 0, -4, t]))[1] for t in edges.t.values[:-1]]
    np.testing.assert_allclose(edges.crossing[:, 0], [*ridges, np.nan], atol=1e-5)
    assert edges.crossing_count.values.tolist() == [[1], [1], [1], [1], [0]]
    assert edges.sizes["minimum"] == 2
    for side, sign in (("basin_below", -1), ("basin_above", 1)):
        [number] = np.unique(edges[side][:-1])
        assert np.sign(edges.minimum_params.sel(parameter="x")[number]) == sign


def test_a_line_along_a_constant_changes_where_the_ridge_passes_the_start():
    found = ls.boundary(TILTED.start_at(x=0.25), {"t": np.linspace(-1, 2, 16)}, GENTLE)
    assert found.crossing.values == pytest.approx([4 * 0.25 * (1 - 0.25**2)], abs=1e-5)


@pytest.mark.parametrize("along", [{"momentum": [0, 0.5, 0.9]}, {"a": [0.1, 1, 3]}, {"batch_size": [20, 100]}])
@pytest.mark.further(after=1)
def test_each_line_agrees_with_a_search_of_its_own(along):
    [(name, values)], line = along.items(), {"b": np.linspace(0.6, 1.7, 24)}
    edges = ls.boundary(ls.sinusoid(), line, ls.Descent("sgd", 0.003), along=along, tolerance=1e-5)
    for value in values:
        problem = ls.sinusoid().start_at(a=value if name == "a" else 1)
        descent = ls.Descent("sgd", 0.003, **{name: value} if name != "a" else {})
        alone, here = ls.boundary(problem, line, descent, tolerance=1e-5), edges.sel({name: value})
        here = here.isel(boundary=np.flatnonzero(here.crossing_count))
        assert alone.sizes["boundary"]
        np.testing.assert_allclose(here.crossing, alone.crossing, atol=2e-5)
        np.testing.assert_allclose(
            here.minimum_loss[here.basin_above], alone.minimum_loss[alone.basin_above], atol=1e-9
        )


@pytest.mark.further
def test_a_fractal_edge_is_one_band():
    line, wild = {"b": (0.8, 2)}, ls.Descent("sgd", 0.04, steps=1000)
    edges = ls.boundary(ls.sinusoid(), line, wild, along={"momentum": [0.95]})
    alone = ls.boundary(ls.sinusoid(), line, ls.Descent("sgd", 0.04, momentum=0.95, steps=1000), tolerance=1e-3)
    assert alone.sizes["boundary"] > 100 > 15 > edges.sizes["boundary"]
    assert edges.crossing_count.max() > 20
    crossing = alone.crossing.values[:, None]
    assert ((crossing > edges.low.values - 2e-3) & (crossing < edges.high.values + 2e-3)).any(axis=1).mean() > 0.97


@pytest.mark.parametrize(
    ("line", "along", "words"),
    [
        ({"b": (0, 1)}, {"b": [1, 2]}, "b is the line itself"),
        ({"b": (0, 1)}, {"seed": [1, 2]}, "Seeds have no order"),
        ({"b": (0, 1)}, {"a": [1, 2], "c": [0, 1]}, "is one axis"),
        ({"b": (0, 1)}, {"q": [1, 2]}, "'q'"),
        ({"w": (0, 1)}, {"d": [1, 2]}, "one constant at a time"),
    ],
)
def test_a_bad_second_axis_is_named(line, along, words):
    with pytest.raises(ls.InputError, match=words):
        ls.boundary(ls.sinusoid().with_penalty("w*a", w=0).fix(d=0), line, MOMENTUM, along=along)
