import threading
from concurrent.futures import CancelledError

import numpy as np
import optax
import pytest
import xarray as xr
from support import MOMENTUM, heavy_ball, himmelblau, reached, square, surface

import landscape as ls

WHOLE = {"a": np.linspace(0.1, 2, 20), "b": np.linspace(0.05, 3, 200)}


def colours(result, name):
    return dict(
        zip(result.minimum_params.sel(parameter=name).values.round(2), result.minimum_colour.values, strict=True)
    )


def test_stages_grow_to_the_result_of_basins():
    close = {"a": WHOLE["a"], "b": np.linspace(1.3, 1.9, 200)}
    *early, last = ls.Atlas(ls.sinusoid(), WHOLE).chart(close).stages()
    assert [stage.sizes["b"] for stage in early] == [16, 51, 101]
    expected = ls.basins(ls.sinusoid(), close, refine=True, scale_over=WHOLE)
    xr.testing.assert_identical(last.drop_vars("minimum_colour"), expected)
    for stage in early:
        same = np.isclose(reached(stage, "b"), reached(last.sel(a=stage.a, b=stage.b), "b"), equal_nan=True)
        assert same.mean() > 0.99


@pytest.mark.further
def test_an_automatic_boundary_stays_put_through_nine_zooms():
    """Scales or a rate that were chosen afresh for each view would move it out of sight."""
    atlas, low, high = ls.Atlas(ls.sinusoid(), {"b": WHOLE["b"]}), 1.0, 2.0
    precisions = []
    for _ in range(9):
        result = atlas.chart({"b": np.linspace(low, high, 200)}).finished()
        edge = np.flatnonzero(result.minimum_loss.values[result.basin] > 1e-9)[0]
        assert edge > 10
        low, high = result.b.values[[edge - 10, edge + 10]]
        precisions.append("float64" in result.attrs["settings"])
    assert precisions[:2] == [False, False]
    assert all(precisions[4:])


def test_a_narrow_axis_is_run_in_float64_by_default():
    b = np.linspace(1.2, 1.2 + 1e-8, 5)
    ends = ls.descend(ls.sinusoid(), {"b": b}, ls.Descent("sgd", 0.01, steps=5)).final_params
    np.testing.assert_allclose(ends, heavy_ball([[1, start, 0, 0] for start in b], 0.01, 0, 5), atol=1e-12)


def test_colours_last_across_views_optimisers_and_equal_losses():
    problem = surface(himmelblau)
    first = ls.Atlas(problem, square(5, 24), ls.Descent("sgd", 0.005))
    known = colours(first.chart().finished(), "u")
    assert sorted(known.values()) == [0, 1, 2, 3]
    for atlas in (first, ls.Atlas(problem, square(4, 24), ls.Descent("adam", 0.05), colours_of=first)):
        for u in (np.linspace(-5, -1, 24), np.linspace(1, 5, 24)):
            seen = colours(atlas.chart(square(5, 24) | {"u": u}).finished(), "u")
            assert len(seen) in (2, 3)
            assert seen.items() <= known.items()


def test_colours_follow_a_minimum_that_a_constant_moves_or_removes():
    wells, axes, first = (
        ls.Problem(lambda p, _: (p["u"] ** 2 - 1) ** 2, {"u": 0.0}),
        {"u": np.linspace(-2, 2, 20)},
        None,
    )
    for tilt, expected in [(0.3, [0, 1]), (-0.8, [0, 1]), (-3, [1]), (3, [0]), (0.3, [0, 1])]:
        atlas = ls.Atlas(wells.with_penalty("w*u", w=tilt), axes, ls.Descent("sgd", 0.01), colours_of=first)
        first = first or atlas
        assert [colour for _, colour in sorted(colours(atlas.chart().finished(), "u").items())] == expected


@pytest.mark.further
def test_the_best_minimum_of_a_first_map_stands_out_though_a_glimpse_missed_it():
    stages = list(ls.Atlas(ls.sinusoid(), {"b": np.linspace(0.1, 30, 300)}, MOMENTUM, refine=False).chart().stages())
    assert stages[0].minimum_loss[0] > 0.1
    assert (stages[-1].minimum_colour[0], stages[-1].minimum_loss[0]) == pytest.approx((0, 0))


@pytest.mark.slow
def test_a_followed_run_ends_where_its_cell_does_even_in_chaos():
    chart = ls.Atlas(ls.sinusoid(), WHOLE, ls.Descent("sgd", 0.1, momentum=0.95), refine=False).chart()
    result = chart.finished()
    assert result.sizes["minimum"] > 20
    for row, column in np.random.default_rng(0).integers([20, 200], size=(6, 2)):
        cell = result.isel(a=row, b=column)
        run = chart.follow({"a": cell.a.item(), "b": cell.b.item()})
        np.testing.assert_array_equal(run.path_params[-1], cell.final_params)
        assert run.status == cell.status
        assert run.minimum_colour.values.tolist() == [cell.minimum_colour[cell.basin].item()] * (cell.basin >= 0).item()
        assert run.path_loss[0] == pytest.approx(chart.start_losses(result)[row, column])


def test_a_supervisor_hears_of_progress_and_stops_a_job_leaving_no_thread():
    stop, before = threading.Event(), set(threading.enumerate())
    with ls.supervised(stop, lambda share: share > 0 and stop.set()), pytest.raises(CancelledError):
        ls.basins(surface(himmelblau), square(5, 200), ls.Descent("sgd", 1e-9, steps=10**9))
    assert set(threading.enumerate()) <= before
    # A stop that comes while an optimiser is probed is no fault of the optimiser's.
    with ls.supervised(stop), pytest.raises(CancelledError):
        ls.descend(surface(himmelblau), square(5, 2), ls.Descent(lambda learning_rate: optax.sgd(learning_rate), 0.01))


def test_bad_input():
    with pytest.raises(ls.InputError, match="axes are a, b, and not c"):
        ls.Atlas(ls.sinusoid(), WHOLE).chart({"c": [1]})
    with pytest.raises(ls.InputError, match="same parameters"):
        ls.Atlas(surface(himmelblau), square(1, 2), colours_of=ls.Atlas(ls.sinusoid(), WHOLE))
    with pytest.raises(ls.InputError, match="Cannot scale over 'c'"):
        ls.basins(ls.sinusoid(), WHOLE, scale_over={"c": [0, 1]})
    with pytest.raises(ls.InputError, match="Only a grid"):
        ls.basins(ls.sinusoid(), ls.sample({"b": (0, 3)}, 4), scale_over={"b": [0, 1]})
