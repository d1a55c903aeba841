from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy.sparse.csgraph import connected_components
from support import MOMENTUM, SINUSOID_MINIMA, X, Y, himmelblau, square, surface

import landscape as ls
from landscape.labels import certify, labeller
from landscape.results.identify import CandidateMinima, identify
from landscape.sweep.tiles import rows_of

HOURS = np.arange(48.0)
DAILY = 4 * np.sin(2 * np.pi / 24 * HOURS + 4) + 12


def test_points_either_side_of_a_cell_wall_are_one_minimum_however_they_are_split():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 20, 500)
    marks = rng.integers(-1000, 1000, (20, 4))[truth] + rng.normal(0, 0.01, (500, 4))
    seen = CandidateMinima(np.floor(marks), marks, truth + rng.random(500) / 100, np.zeros(500, bool), rng.random(500))
    for order in (np.arange(500), rng.permutation(500)):
        minima, found = identify([rows_of(seen, part) for part in np.array_split(order, 7)])
        np.testing.assert_array_equal(found, truth[order])
        np.testing.assert_array_equal(minima.complexity, [seen.complexity[truth == k].min() for k in range(20)])


@pytest.mark.parametrize(
    ("formula", "start", "simplest"),
    [
        ("a*sin(b*x + c) + d", [-4, -2 * np.pi / 24, -4 + 6 * np.pi, 12], [4, 2 * np.pi / 24, 4 - 2 * np.pi, 12]),
        ("a*sin(b*x + c) + d", [-4, 2 * np.pi * 23 / 24, -4, 12], [4, 2 * np.pi / 24, 4 - 2 * np.pi, 12]),
        ("a*cos(2*pi*x/b - c) + d", [-4, 24 / 49, 1.5 * np.pi - 4, 12], [4, 24, np.pi / 2 - 4, 12]),
        (
            "a*sin(b*x) + c*cos(b*x) + d",
            [-4 * np.cos(4), 2 * np.pi * 47 / 24, 4 * np.sin(4), 12],
            [4 * np.cos(4), 2 * np.pi / 24, 4 * np.sin(4), 12],
        ),
    ],
    ids=["signs and turns", "an alias", "a period", "no phase"],
)
@pytest.mark.further(after=1)
def test_a_minimum_is_reported_in_its_simplest_form_though_no_run_lands_there(formula, start, simplest):
    problem = ls.curve(formula, HOURS, DAILY, dict(zip("abcd", start, strict=True)))
    result = ls.basins(problem, {"d": [11, 13]})
    np.testing.assert_allclose(result.minimum_params, [simplest], atol=1e-8)
    np.testing.assert_allclose(result.final_params[:, 1], start[1], rtol=1e-3)


@pytest.mark.further
def test_a_fixed_parameter_is_never_rewritten():
    result = ls.basins(ls.sinusoid().fix(a=-1), {"b": [1.1], "c": [3]}, MOMENTUM)
    np.testing.assert_allclose(result.minimum_params, [[-1, 1, np.pi, 0]], atol=1e-8)


def test_the_sign_of_a_width():
    problem = ls.curve("a*exp(-(x/s)^2)", X, np.exp(-((X / 2) ** 2)))
    np.testing.assert_allclose(ls.basins(problem, {"s": [-3, -1]}).minimum_params, [[1, 2]])


@pytest.mark.parametrize("formula", ["a*b*x", "(a + b)*x", "a*x/b"])
@pytest.mark.further(after=1)
def test_a_family_of_fits_is_one_degenerate_minimum(formula):
    y = 2 * X + np.cos(3 * X)
    result = ls.basins(ls.curve(formula, X, y), {"a": [0.5, 1, 3], "b": [0.7, 1, 2]})
    assert result.minimum_degenerate.values.tolist() == [True]
    assert result.minimum_share[0] == 1
    assert result.minimum_loss[0] == pytest.approx(np.mean((X * (X @ y) / (X @ X) - y) ** 2))


@pytest.mark.parametrize(
    ("function", "count"), [(lambda u, v: (u * u + v * v - 1) ** 2, 1), (lambda u, v: (u * u - 1) ** 2 + 0 * v, 2)]
)
@pytest.mark.further(after=1)
def test_families_on_a_bare_surface(function, count):
    result = ls.basins(surface(function), square(2, 7), ls.Descent("sgd", 0.01))
    assert result.minimum_degenerate.values.tolist() == [True] * count


@pytest.mark.parametrize("data", [(X, Y), np.column_stack([X, Y])], ids=["two arrays", "one table"])
@pytest.mark.further(after=1)
def test_copies_are_merged_for_a_bare_loss_on_data(data):
    def loss(p, batch):
        x, y = batch if isinstance(batch, tuple) else batch.T
        return jnp.mean((p[0] * jnp.sin(p[1] * x + p[2]) + p[3] - y) ** 2)

    axes = {"p[0]": [-1, 1], "p[1]": [-1.8, -1.1, 1.1, 1.8]}
    result = ls.basins(ls.Problem(loss, np.zeros(4), data), axes, MOMENTUM)
    known = SINUSOID_MINIMA[:, 4]
    assert len({np.abs(known - loss).argmin() for loss in result.minimum_loss.values}) == result.sizes["minimum"]
    assert result.basin.values[1, 2] == result.basin.values[0, 1] == 0


def test_data_that_only_weights_the_loss_merges_nothing():
    problem = ls.Problem(lambda p, w: w.mean() * himmelblau(p["u"], p["v"]), {"u": 0, "v": 0}, np.linspace(1, 2, 20))
    assert ls.basins(problem, square(5, 4)).sizes["minimum"] == 4


@pytest.mark.parametrize("seed", range(5))
def test_cells_are_joined_as_a_search_of_their_graph_joins_them(seed):
    cells = np.unique(np.random.default_rng(seed).integers(0, (30, 12, 4), (150, 3)), axis=0).astype(float)
    touch = (np.abs(cells[:, None] - cells) <= 1).all(axis=2)
    count, expected = connected_components(touch)
    none = np.zeros(len(cells))
    minima, found = identify([CandidateMinima(cells, cells, none, cells > 99, none)])
    assert len(minima.loss) == count > 5
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("descent", [ls.Descent("lm"), ls.Descent("sgd", 0.02, momentum=0.9)], ids=["lm", "momentum"])
def test_each_distinct_end_is_certified_once_with_the_same_labels(descent, monkeypatch):
    job, flows, real = (
        partial(ls.basins, ls.sinusoid(), {"b": np.linspace(0.7, 2.4, 600)}, descent, threads=1),
        [],
        certify.follow_flow,
    )
    monkeypatch.setattr(
        certify, "follow_flow", lambda own, points, *more: flows.append(len(points)) or real(own, points, *more)
    )
    shared, few = job(), sum(flows)
    monkeypatch.setattr(labeller, "_STOPPED", -1)
    alone = job()
    assert few < 400 < 600 <= sum(flows) - few
    xr.testing.assert_equal(shared[["basin", "status"]], alone[["basin", "status"]])
    np.testing.assert_allclose(shared.minimum_params, alone.minimum_params, atol=1e-9)
