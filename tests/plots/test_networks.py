"""The figures and files of slices, curvature and training."""

import json
from functools import cache

import models
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.image import imread
from models import TEST, accuracy
from support import Lazy, check_drawn

import landscape as ls
from landscape.cli.main import run
from landscape.plots.style import GREYS

NET = models.plain()
AXES = {"v": np.linspace(-2, 2, 5), "u": np.linspace(-3, 3, 7)}
METRICS = {"test_loss": (NET.loss, TEST), "accuracy": accuracy}
PLANE, SGD = ls.random_plane(NET), ls.Descent("sgd", 0.1, steps=40)
OTHERS, RATES = [models.plain(seed) for seed in (1, 2)], {"learning_rate": np.geomspace(1e-3, 1e4, 8)}
path = cache(lambda: ls.train(NET, {}, SGD, record_every=8))
JOBS = {
    "metrics": lambda: ls.grid(PLANE, AXES, metrics=METRICS, batch_size=16),
    "line": lambda: ls.grid(ls.line_between(NET, NET, OTHERS[0]), metrics=METRICS),
    "three": lambda: ls.grid(ls.plane_through(NET, NET, *OTHERS)),
    "principal": lambda: ls.grid(ls.principal_plane(NET, path())),
    "hessian": lambda: ls.grid(ls.hessian_plane(NET), AXES),
    "spectrum": lambda: ls.spectral_density(NET, 3, 20),
    "along": lambda: ls.sharpness_along(NET, path()),
    "training": lambda: ls.train(PLANE, AXES, SGD, metrics=METRICS, target=0.8),
    "rates": lambda: ls.train(NET, RATES, ls.Descent(steps=40), record_every=20),
    "seeds": lambda: ls.train(PLANE, RATES | {"u": [0, 1]}, ls.Descent(steps=40, batch_size=20), seeds=3),
    "dots": lambda: ls.train(PLANE, ls.sample({"u": (-1, 1), "v": (-1, 1)}, 16), SGD),
    "all diverged": lambda: ls.train(PLANE, AXES, ls.Descent("sgd", 1e200, steps=40), sharpness=True),
}


@pytest.fixture(scope="module")
def results():
    return Lazy(JOBS)


def drawn(result, **options):
    ls.plot(result, ax := Figure().add_subplot(), **options)
    return ax


@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.further(after=2)
def test_each_result_is_saved_in_every_form_and_reads_back(results, kind, tmp_path, capsys):
    result = results[kind]
    ls.save(result, saved := tmp_path / "result.nc")
    outputs = [f"--output={tmp_path}/again.{suffix}" for suffix in ("npz", "csv", "png")]
    assert run(["export", str(saved), *outputs, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["settings"] == json.loads(result.attrs["settings"])
    assert run(["export", str(saved)]) == 0
    assert "loss" in capsys.readouterr().out
    xr.testing.assert_identical(ls.load(tmp_path / "again.npz"), result)
    assert imread(tmp_path / "again.png").ndim == 3
    check_drawn(result)


def test_tables_hold_metrics_and_name_outcomes(results, tmp_path):
    for kind, names in {
        "metrics": ["loss", *METRICS],
        "training": ["start_loss", "steps_to_target", *METRICS],
        "along": ["limit"],
        "spectrum": ["density"],
    }.items():
        ls.save(results[kind], tmp_path / f"{kind}.csv")
        for name in names:
            np.testing.assert_allclose(pd.read_csv(tmp_path / f"{kind}.csv")[name], results[kind][name].values.ravel())
    outcomes = pd.read_csv(tmp_path / "training.csv")
    assert outcomes.outcome.tolist() == np.where(outcomes.final_loss <= 0.8, "trained", "stalled").tolist()
    assert outcomes.outcome.nunique() == 2


@pytest.mark.parametrize(
    ("kind", "name"), [("metrics", "accuracy"), ("training", "test_loss"), ("training", "final_loss")]
)
def test_any_metric_can_be_the_colour(results, kind, name):
    np.testing.assert_array_equal(drawn(results[kind], colour=name).collections[0].get_array(), results[kind][name])
    with pytest.raises(ls.InputError, match=f"no colouring 'steps'.*{name}"):
        drawn(results[kind], colour="steps")


def test_a_principal_plane_shows_its_path_and_its_variance_either_way_round(results):
    record = json.loads(results["principal"].attrs["settings"])["problem"]["slice"]
    turned = json.loads(results["principal"].attrs["settings"]) | {"axes": ["u", "v"]}
    for result, order in (
        (results["principal"], 1),
        (results["principal"].assign_attrs(settings=json.dumps(turned)), -1),
    ):
        ax = drawn(result)
        [path] = [line for line in ax.lines if "path" in line.get_label()]
        np.testing.assert_array_equal(path.get_xydata()[:, ::order], record["path"])
        assert f"{record['variance'][0]:.1%}" in (ax.get_xlabel(), ax.get_ylabel())[::order][0]


def test_a_line_shows_its_barrier_only_if_it_holds_both_solutions():
    line = ls.line_between(ls.Problem(lambda x, _: 3 * (x**2 - 1) ** 2, 0.0), -1, 1)
    whole, part = (
        drawn(ls.grid(line, axes)).get_legend_handles_labels()[1] for axes in (None, {"u": np.linspace(0.2, 1)})
    )
    assert "barrier on this grid: 3" in whole
    assert not any("barrier" in label for label in part)


def test_a_training_map_gives_each_outcome_its_own_hue(results):
    result = results["seeds"].isel(seed=0)
    colours, outcome = drawn(result).collections[0].get_array(), result.outcome.values
    assert set(outcome.ravel()) >= {ls.Outcome.STALLED, ls.Outcome.DIVERGED}
    np.testing.assert_array_equal(colours[..., 2] > colours[..., 0], outcome == ls.Outcome.STALLED)
    np.testing.assert_array_equal((colours == GREYS[-ls.Status.DIVERGED]).all(axis=-1), outcome == ls.Outcome.DIVERGED)


@pytest.mark.parametrize("kind", ["training", "spectrum"])
@pytest.mark.parametrize("job", [ls.scores, ls.shares, ls.robustness, ls.basin_entropy])
def test_jobs_for_basins_refuse_these_results(results, kind, job):
    with pytest.raises(ls.InputError):
        job(results[kind])
