import shutil

import jax
import models
import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr
from models import TEST, accuracy, direct, flat, optax_loop

import landscape as ls
from landscape.results.schema import settings

NET = models.plain()
PLANE = ls.random_plane(NET)
AXES = {"u": [-0.5, 0, 0.5], "v": [0, 0.3]}
SGD = ls.Descent("sgd", 0.1, momentum=0.9, steps=40)
TRAINED, STALLED, DIVERGED = ls.Outcome


@pytest.mark.parametrize("make", models.MAKERS)
@pytest.mark.further(after=1)
def test_training_from_a_point_of_a_slice_is_a_plain_optax_loop(make):
    problem = make()
    plane, descent = ls.random_plane(problem), ls.Descent("sgd", 0.1, momentum=0.9, steps=23, batch_size=10, seed=4)
    run = ls.train(plane, AXES, descent, keep_params=True).sel(u=0.5, v=0.3)
    is_state = problem.with_params(~problem.is_free * 1.0).params
    optimizer = optax.selective_transform(
        optax.sgd(0.1, 0.9), freeze_mask=jax.tree.map(lambda leaf: bool(leaf.all()), is_state)
    )
    start, *_, end = optax_loop(problem, plane.params_at(0.5, 0.3), optimizer, ls.batches(37, 10, 23, seed=4))
    tolerance = 1e-10 if problem.precision == "float64" else 1e-4
    np.testing.assert_allclose(run.final_params, flat(end), atol=tolerance)
    np.testing.assert_allclose(
        [run.start_loss, run.final_loss], [direct(problem, at) for at in (start, end)], rtol=tolerance
    )
    moved = run.final_params.values != flat(start)
    assert not moved[~problem.is_free].any()
    assert moved[problem.is_free].mean() > 0.8  # the biases too, which the slice leaves alone
    assert run.steps == 23


@pytest.mark.further
def test_axes_of_settings_with_paths_metrics_and_sharpness():
    axes = {"learning_rate": [0.01, 0.05], "batch_size": [8, 37], "p[0].b[1]": [0.7]}
    options = {"record_every": 7, "metrics": {"test_accuracy": (accuracy, TEST)}, "sharpness": True, "seeds": 2}
    result = ls.train(NET, axes, ls.Descent("adamw", steps=20, schedule="cosine"), **options)
    assert result.step.values.tolist() == [0, 7, 14, 20]
    for rate, size, seed in ((0.01, 8, 1), (0.05, 8, 0), (0.05, 37, 1)):
        run = result.sel(learning_rate=rate, batch_size=size, seed=seed).squeeze()
        optimizer = optax.adamw(optax.cosine_decay_schedule(rate, 20))
        path = optax_loop(NET, NET.start_at({"p[0].b[1]": 0.7}).params, optimizer, ls.batches(37, size, 20, seed))
        np.testing.assert_allclose(run.path_params, [flat(path[step]) for step in run.step.values], atol=1e-6)
        np.testing.assert_allclose(run.path_loss, [direct(NET, path[step]) for step in run.step.values], rtol=1e-5)
        assert run.test_accuracy == pytest.approx(direct(NET, path[-1], accuracy, TEST))
        hessian = models.dense_hessian(NET.with_params(path[-1]))
        assert run.final_sharpness == pytest.approx(np.linalg.eigvalsh(hessian)[-1], rel=1e-4)


def test_outcomes_and_steps_in_closed_form():
    """Each step multiplies the loss by (1 − 2·rate)²."""
    bowl, rates = ls.Problem(lambda x, _: (x - 2) ** 2, 0.0), np.array([0.001, 0.05, 0.5, 1.01, 1.1, 1e30])
    result = ls.train(bowl, {"learning_rate": rates}, ls.Descent(steps=30), metrics={"one": lambda *_: 1.0})
    assert result.outcome.values.tolist() == [STALLED, TRAINED, TRAINED, STALLED, DIVERGED, DIVERGED]
    assert result.outcome.flag_meanings == "trained stalled diverged"
    assert settings(result)["target"] == pytest.approx(0.4)
    np.testing.assert_allclose(result.final_loss[:5], 4 * (1 - 2 * rates[:5]) ** 60)
    np.testing.assert_array_equal(result.steps_to_target, [np.nan, 11, 1, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(result.one, [1, 1, 1, 1, np.nan, np.nan])
    assert result.steps.values.tolist() == [30] * 5 + [11]
    assert not {"basin", "status", "minimum_loss", "final_params"} & set(result)
    assert ls.train(bowl, descent=ls.Descent("sgd", 0.001, steps=30), target=3.9).outcome == TRAINED


def test_the_default_target_allows_for_a_fit_that_cannot_be_perfect():
    def target(start, axes):
        noisy = ls.Problem(lambda x, _: (x - 2) ** 2 + 1, start)
        return settings(ls.train(noisy, axes, ls.Descent("sgd", 0.1, steps=1)))["target"]

    assert target(2.0, {}) == target(2.0, {"p": [-50, 9]}) == pytest.approx(1.4)
    assert target(0.1, {}) == target(30.0, {}) == pytest.approx(0.5)


def test_a_loss_that_falls_without_end_has_not_trained():
    hill = ls.Problem(lambda x, _: 1 - x**2, 0.1)
    assert ls.train(hill, descent=ls.Descent("sgd", 0.4, steps=100)).outcome == DIVERGED


def test_a_rate_for_each_layer():
    def by_layer(first, rest):
        return optax.partition({0: optax.sgd(first), 1: optax.sgd(rest)}, [0, 1, 1])

    result = ls.train(NET, {"first": [0.01, 0.3], "rest": [0.1]}, ls.Descent(by_layer, steps=10), keep_params=True)
    end = optax_loop(NET, NET.params, by_layer(0.3, 0.1), ls.batches(37, 37, 10))[-1]
    np.testing.assert_allclose(result.final_params[1, 0], flat(end), atol=1e-12)


def test_a_deep_zoom_is_run_in_float64():
    plane = ls.random_plane(models.plain(dtype=np.float32))
    wide, narrow = (ls.train(plane, {"u": 0.5 + np.arange(4) * gap}, SGD) for gap in (0.1, 1e-9))
    assert [settings(result)["descent"]["precision"] for result in (wide, narrow)] == ["float32", "float64"]
    assert len(np.unique(narrow.final_loss)) == 4


def test_blocks_threads_and_tables_change_nothing():
    result = ls.train(PLANE, AXES, SGD)
    xr.testing.assert_identical(result, ls.train(PLANE, AXES, SGD, block_size=1, threads=1))
    table = ls.train(PLANE, pd.DataFrame({"u": [0.5, -0.5], "v": [0.3, 0]}), SGD)
    np.testing.assert_allclose(table.final_loss, result.final_loss.values[[2, 0], [1, 0]], rtol=1e-9)


def test_a_store_can_be_taken_up_again(tmp_path):
    def sweep(**options):
        return ls.train(PLANE, AXES, SGD, metrics={"accuracy": accuracy}, record_every=20, block_size=2, **options)

    xr.testing.assert_identical(sweep(store=tmp_path).load(), expected := sweep())
    shutil.rmtree(tmp_path / "outcome" / "c" / "0")
    with pytest.warns(UserWarning, match="unfinished"):
        partial = ls.load(tmp_path)
    ls.save(partial, table := tmp_path.with_suffix(".csv"))
    ls.save(partial, tmp_path.with_suffix(".png"))
    assert (pd.read_csv(table).outcome == "missing").sum() == 3 * partial.missing.sum() > 0
    xr.testing.assert_identical(sweep(store=tmp_path).load(), expected)
    with pytest.raises(ls.InputError, match="the target"):
        sweep(store=tmp_path, target=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ls.train(PLANE, AXES), "give it a learning rate"),
        (lambda: ls.train(PLANE, AXES, optax.sgd(0.1)), "ls.Descent"),
        (lambda: ls.train(NET, AXES, SGD), "no parameter 'u'"),
        (lambda: ls.train(PLANE, AXES, SGD, target="low"), "must be a number"),
        (lambda: ls.train(PLANE, AXES, SGD, record_every=0), "record_every must be"),
        (lambda: ls.train(PLANE.with_penalty("u"), AXES, SGD), "leaves the slice"),
        (lambda: ls.train(ls.random_plane(NET).fix(u=0), AXES, SGD, seeds=3), "batch size"),
        (lambda: ls.train(ls.Problem(lambda x, _: x**2 - 1, 0.0), descent=SGD), "Give target"),
        (lambda: ls.train(PLANE, dict.fromkeys("uv", np.arange(10**5)), SGD, keep_params=True), "too large for memory"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ls.InputError, match=cause):
        call()
