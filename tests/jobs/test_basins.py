"""The founding case, and real series."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from support import MOMENTUM, SINUSOID_MINIMA, X, Y, heavy_ball, reached, statuses

import landscape as ls


def test_minima_match_the_known_table():
    result = ls.basins(ls.sinusoid(), {"a": [-1, 0.1, 1], "b": np.linspace(-3.3, 3.3, 200)}, MOMENTUM)
    known = result.isel(minimum=slice(len(SINUSOID_MINIMA)))
    np.testing.assert_allclose(known.minimum_params, SINUSOID_MINIMA[:, :4], atol=1e-5)
    np.testing.assert_allclose(known.minimum_loss, SINUSOID_MINIMA[:, 4], atol=1e-8)
    np.testing.assert_allclose(known.minimum_sharpness, SINUSOID_MINIMA[:, 5], atol=1e-3)
    np.testing.assert_allclose(result.minimum_share, [(result.basin == k).mean() for k in result.minimum])
    assert ((result.basin >= 0) == (result.status == ls.Status.MINIMUM)).all()


def test_labels_match_the_reference_map(data_folder):
    known = pd.read_csv(data_folder.parent / "reference" / "sinusoid_basins.csv")
    result = ls.basins(ls.sinusoid(), known[["a", "b"]], MOMENTUM)
    same = np.abs(reached(result, "b") - known.minimum_b) < 1e-3
    assert np.where(known.minimum_b.isna(), result.status == ls.Status.RUNAWAY, same).mean() >= 0.995
    assert result.sizes["minimum"] == known.minimum_b.round(3).nunique()


def test_labels_match_long_float64_runs():
    starts = np.random.default_rng(0).uniform([0.1, 0.6, 0, 0], [2, 3, 0, 0], (40, 4))
    result = ls.basins(ls.sinusoid(), pd.DataFrame(starts[:, :2], columns=["a", "b"]), MOMENTUM)
    np.testing.assert_allclose(reached(result, "b"), heavy_ball(starts, 0.01, 0.9, 10_000)[:, 1], atol=5e-3)


def test_the_six_starts_under_sgd():
    result = ls.basins(ls.sinusoid(), {"b": [5, 2, 1.5, 1.2, 0.6, 0.5]}, ls.Descent("sgd", 0.001, batch_size=5))
    np.testing.assert_allclose(reached(result, "b"), [4.99696, 1.800411, 1.800411, 1, 1, np.nan], atol=1e-5)
    assert result.status[-1] == ls.Status.RUNAWAY


@pytest.mark.parametrize(
    ("descent", "status"),
    [
        (ls.Descent("sgd", 0.052), "minimum"),
        (ls.Descent("sgd", 0.053), "oscillating"),
        (ls.Descent("sgd", 0.06), "oscillating"),
        (ls.Descent("sgd", 0.06, momentum=0.5), "minimum"),
        (ls.Descent("sgd", 0.06, schedule="cosine"), "minimum"),
        (ls.Descent("nesterov", 0.04, momentum=0.9), "oscillating"),
        (ls.Descent("optimistic_gradient_descent", 0.025), "oscillating"),
        (ls.Descent("adam", 0.01), "minimum"),
    ],
)
def test_an_optimiser_is_credited_only_with_a_minimum_that_it_holds(descent, status):
    assert statuses(ls.basins(ls.sinusoid(), {"b": [0.9, 1.05, 1.1]}, descent)) == {status: 3}


@pytest.mark.parametrize("options", [{"momentum": 0.99, "steps": 200}, {"momentum": 0.9, "steps": 20}])
def test_a_run_that_is_still_bouncing_is_labelled_by_where_it_gets_to(options):
    axes = {"a": [0.3, 1, 2], "b": np.linspace(0.6, 3, 100)}
    early = ls.basins(ls.sinusoid(), axes, ls.Descent("sgd", 0.01, **options))
    late = ls.basins(ls.sinusoid(), axes, ls.Descent("sgd", 0.01, **options | {"steps": 10_000}))
    decided = (early.status != ls.Status.UNRESOLVED).values
    assert decided.mean() > 0.95
    assert (early.steps == options["steps"]).all()
    np.testing.assert_allclose(reached(early, "b")[decided], reached(late, "b")[decided], atol=1e-6)


def test_noise_that_hops_between_wells_is_unresolved():
    hot = ls.Descent("sgd", 0.03, momentum=0.9, batch_size=5, steps=5000)
    result = ls.basins(ls.sinusoid(), {"b": np.linspace(4, 8, 64)}, hot)
    assert statuses(result)["unresolved"] > 32


def test_the_automatic_descent_is_long_enough_for_its_labels():
    axes = {"a": np.linspace(0.1, 2, 5), "b": np.linspace(0.05, 3, 200)}
    short, long = ls.basins(ls.sinusoid(), axes), ls.basins(ls.sinusoid(), axes, ls.Descent(steps=20_000))
    assert (short.basin == long.basin).mean() >= 0.998
    assert set(statuses(short)) == {"minimum", "runaway"}


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e6), (1e6, 1e-9), (37.0, 0.3)])
def test_labels_do_not_depend_on_units(x_unit, y_unit):
    b = np.linspace(0.05, 3, 100)
    usual = ls.basins(ls.sinusoid(X, Y), {"b": b})
    scaled = ls.basins(ls.sinusoid(X * x_unit, Y * y_unit), {"b": b / x_unit})
    assert (scaled.basin.values == usual.basin.values).mean() >= 0.99
    in_usual_units = scaled.minimum_params / [y_unit, 1 / x_unit, 1, y_unit]
    np.testing.assert_allclose(in_usual_units, usual.minimum_params, atol=1e-8)


def test_sunspots(data_folder):
    result = ls.basins(ls.open_problem(data_folder / "sunspots.csv", x="YEAR", y="SUNACTIVITY"))
    np.testing.assert_allclose(result.minimum_params[0, :2], [29.98195, 0.57124218], rtol=1e-6)
    assert result.minimum_loss[0] == pytest.approx(1180.19166, rel=1e-8)
    assert (result.status == ls.Status.UNRESOLVED).mean() < 0.01


@pytest.mark.parametrize(
    ("seed", "points", "first", "spacing"), [(0, 30, 0, 1), (1, 120, 1.7e9, 60), (2, 200, 2_450_000, 0.1)]
)
@pytest.mark.slow
def test_a_noisy_series_gets_the_best_fit_of_a_dense_scan(seed, points, first, spacing):
    rng, elapsed = np.random.default_rng(seed), spacing * np.arange(points)
    x, nyquist = first + elapsed, np.pi / spacing
    y = 10 ** rng.uniform(-6, 6) * (np.sin(rng.uniform(0.1, 0.9) * nyquist * elapsed + 1) + rng.normal(50, 1, points))

    def least_loss(b):
        basis = np.column_stack([np.sin(b * (x - first)), np.cos(b * (x - first)), np.ones(points)])
        return np.mean((basis @ np.linalg.lstsq(basis, y)[0] - y) ** 2)

    scan, step = np.linspace(0, nyquist, 10 * points, retstep=True)
    coarse = min(scan[1:-1], key=least_loss)
    best = minimize_scalar(least_loss, bounds=(coarse - step, coarse + step), options={"xatol": 1e-9 * step})
    result = ls.basins(ls.sinusoid(x, y))
    a, b, c, d = result.minimum_params.values[0]
    assert b == pytest.approx(best.x, rel=1e-6)
    assert result.minimum_loss[0] == pytest.approx(best.fun, rel=1e-8, abs=0)
    assert np.mean((a * np.sin(b * x + c) + d - y) ** 2) == pytest.approx(best.fun, rel=1e-8, abs=0)
    found = result.minimum_params.values
    assert (found[:, :2] > 0).all()
    assert (np.abs(found[:, 2]) <= np.pi).all()
    assert found[:, 1].max() <= nyquist
    assert np.diff(np.sort(found[:, 1])).min() > step  # none is listed twice
