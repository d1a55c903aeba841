"""Each fast path against the plain one."""

import numpy as np
import pytest
from scipy import ndimage
from support import MOMENTUM, X, Y, heavy_ball, surface

import landscape as ls
from landscape.kernels.forms import WholeBatch
from landscape.kernels.objective import Objective
from landscape.kernels.spectral import SpectralTables
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import specify_runs
from landscape.sweep.axes import as_axes
from landscape.sweep.stepping import RunStepper

AXES = {"a": np.linspace(0.1, 2, 128), "b": np.linspace(0.05, 3, 256)}


def unchanged(objective, *_):
    return objective


def outcomes(result):
    return np.append(result.minimum_loss.round(7), 0)[result.basin] + result.status.values


def assert_same_but_for_boundaries(fast, plain, least=0.999):
    same = outcomes(fast) == outcomes(plain)
    assert same.mean() >= least
    assert (ndimage.maximum_filter(outcomes(plain), 3) > ndimage.minimum_filter(outcomes(plain), 3))[~same].all()


@pytest.fixture
def plainly(monkeypatch):
    def plainly(job, *arguments):
        with monkeypatch.context() as patch, ls.backend("xla"):
            patch.setattr(Objective, "tabulated", unchanged)
            patch.setattr("landscape.planning.plan.StoppingCriterion", lambda _: None)
            return job(*arguments)

    return plainly


@pytest.mark.slow
def test_the_default_map_by_tables_by_loops_and_refined(plainly, monkeypatch):
    plain = plainly(ls.basins, ls.sinusoid(), AXES | {"a": AXES["a"][::4]}, MOMENTUM)
    maps = [ls.basins(ls.sinusoid(), AXES, MOMENTUM, refine=flag) for flag in (False, True)]
    monkeypatch.setattr(Objective, "tabulated", unchanged)
    for fast in [*maps, ls.basins(ls.sinusoid(), AXES, MOMENTUM)]:
        assert_same_but_for_boundaries(fast.isel(a=slice(None, None, 4)), plain)


@pytest.mark.parametrize(
    "problem",
    [ls.sinusoid(), ls.curve("a*exp(-b*x/9) + k", X, 2 * np.exp(-X / 7) + Y / 9).bound(k=(0.1, 1))],
    ids=["tables", "loops"],
)
@pytest.mark.slow
def test_many_least_squares_starts(plainly, problem):
    axes = {"a": np.linspace(0.1, 2, 32), "b": np.linspace(0.05, 3, 128)}
    fast, plain = ls.basins(problem, axes, ls.Descent("lm")), plainly(ls.basins, problem, axes, ls.Descent("lm"))
    assert_same_but_for_boundaries(fast, plain)
    best = plain.basin.values == 0
    np.testing.assert_allclose(fast.final_loss.values[best], plain.final_loss.values[best], rtol=1e-9, atol=1e-24)


@pytest.fixture
def tiles_run(monkeypatch):
    """The first step of each stretch for which a tile of an optimiser's runs is advanced."""
    firsts, real = [], RunStepper.advance
    monkeypatch.setattr(RunStepper, "advance", lambda *given: firsts.append(given[3]) or real(*given))
    return firsts


def test_finished_runs_are_dropped_and_the_rest_repacked(tiles_run, on_the_cpu):
    b = np.tile([1.2, 2.5], 512) + np.linspace(0, 0.01, 1024)
    result = ls.basins(ls.sinusoid(), {"b": b}, ls.Descent("sgd", 0.01, momentum=0.9, steps=2000), block_size=1024)
    assert tiles_run.count(768) == tiles_run.count(0) / 2
    assert (result.steps == 2000).all()
    expected = heavy_ball([[1, value, 0, 0] for value in b[:4]], 0.01, 0.9, 2000)
    np.testing.assert_allclose(result.final_params[:4], expected, atol=2e-5)


def test_a_run_that_stops_to_the_last_bit_costs_no_more(tiles_run):
    ends = ls.descend(surface(lambda u, v: (u - 2) ** 2 + (v - 3) ** 2), {}, ls.Descent("sgd", 0.1, steps=2 * 10**9))
    assert max(tiles_run) < 1000
    assert (ends.steps, *ends.final_params) == pytest.approx((2 * 10**9, 2, 3))


def test_a_line_search_that_has_come_to_rest_takes_no_more_steps(tiles_run):
    ends = ls.descend(ls.open_problem("himmelblau"), {"x": [2], "y": [1]}, ls.Descent("lbfgs", steps=1000))
    assert max(tiles_run) < 100
    assert (ends.steps.item(), *ends.final_params.values.ravel()) == pytest.approx((1000, 3, 2))


def test_a_cycle_and_a_slow_slide_are_not_taken_for_rest():
    cycle = ls.descend(surface(lambda u, v: u * u + v * v), {}, ls.Descent("sgd", 1.0, steps=1001))
    assert cycle.final_params.values.tolist() == [-1, -1]
    slide = ls.basins(ls.open_problem("saddle"), {"x": [0.5], "y": [1e-16]}, ls.Descent("sgd", 0.01, steps=6000))
    assert slide.final_params.values.ravel() == pytest.approx([0, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "form"), [("adam", SpectralTables), ("lbfgs", WholeBatch), ("polyak_sgd", WholeBatch)]
)
def test_an_optimiser_that_reads_the_loss_gets_the_plain_one(name, form):
    plan = make_plan(specify_runs(ls.sinusoid(), as_axes({"b": [1.2]}), ls.Descent(name)))
    assert type(plan.descender.evaluator.objective.form) is form
