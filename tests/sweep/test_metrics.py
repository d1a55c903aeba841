import jax
import jax.numpy as jnp
import models
import numpy as np
import pytest
import xarray as xr
from models import TEST, TRAIN, accuracy, direct, loss

import landscape as ls
from landscape.backends import xla

AXES = {"u": np.linspace(-1, 1, 3), "v": np.linspace(-1, 1, 4)}
METRICS = {"accuracy": accuracy, "test_loss": (loss, TEST), "test accuracy": (accuracy, TEST)}
NET = models.plain()
PLANE = ls.random_plane(NET)


@pytest.fixture
def little_room(monkeypatch, on_the_cpu):
    monkeypatch.setattr(xla, "_CPU_BATCH", 1500)


@pytest.mark.parametrize("batch_size", [None, 1, 10, 36, 37, 1000])
@pytest.mark.further(after=1)
def test_metrics_in_batches_equal_those_on_all_the_data(batch_size):
    result = ls.grid(PLANE, AXES, metrics=METRICS, batch_size=batch_size)
    cases = {"loss": (loss, TRAIN), "accuracy": (accuracy, TRAIN)} | {
        "test_loss": (loss, TEST),
        "test accuracy": (accuracy, TEST),
    }
    for name, case in cases.items():
        expected = [[direct(NET, PLANE.params_at(u, v), *case) for v in AXES["v"]] for u in AXES["u"]]
        np.testing.assert_allclose(result[name], expected, rtol=1e-6 if "accuracy" in name else 1e-12)


def test_any_problem_takes_metrics_and_batches():
    problem, axes = ls.sinusoid().with_penalty("w*a^2", w=0.1), {"a": [0.5, 2], "b": [1, 1.5]}
    result = ls.grid(problem, axes, metrics={"product": lambda p, _: p["a"] * p["b"]}, batch_size=7)
    xr.testing.assert_allclose(result.drop_vars("product"), ls.grid(problem, axes), rtol=1e-12)
    np.testing.assert_allclose(result["product"], np.outer(*axes.values()))


def test_large_data_is_cut_unasked(little_room):
    rows = []

    def watched(params, batch):
        jax.debug.callback(lambda labels: rows.append(len(labels)), batch[1])
        return loss(params, batch)

    result = ls.grid(ls.random_plane(ls.Problem(watched, NET.params, TRAIN)), AXES)
    assert 0 < max(rows) < 37
    assert result.loss[0, 0] == pytest.approx(direct(NET, PLANE.params_at(-1, -1)), rel=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda p, batch: loss(p, batch) * len(batch[1]),
        lambda p, batch: loss(p, batch) * len(batch[1]) * 1e-12,
        lambda p, batch: jnp.sqrt(loss(p, batch)),
        lambda p, batch: loss(p, (batch[0] - batch[0].mean(axis=0), batch[1])),
        lambda p, batch: loss(p, (batch[0], TRAIN[1])),
    ],
    ids=["a sum", "a tiny sum", "a root", "batch statistics", "labels of its own"],
)
@pytest.mark.further(after=1)
def test_a_loss_that_batches_would_change_is_taken_whole(function, little_room):
    problem = ls.Problem(function, NET.params, TRAIN)
    assert ls.grid(ls.random_plane(problem), {"u": [0]}).loss == pytest.approx(
        direct(problem, NET.params), rel=1e-12, abs=0
    )
    assert ls.sharpness(problem) == pytest.approx(
        np.linalg.eigvalsh(models.dense_hessian(problem))[-1], rel=1e-6, abs=0
    )


def test_a_slice_follows_the_precision_of_its_weights_unless_told():
    single = ls.random_plane(models.plain(dtype=np.float32))
    exact, rounded = (ls.grid(single, AXES, precision=precision).loss.values for precision in ("float64", "auto"))
    assert 1e-9 < np.abs(rounded / exact - 1).max() < 1e-5
    dates = ls.Problem(lambda w, t: ((w * (t - 2.46e6)) ** 2).mean(), jnp.ones(1), 2.46e6 + np.linspace(0, 1, 8))
    assert ls.grid(ls.random_plane(dates), {"u": [0]}).loss == pytest.approx(np.mean(np.linspace(0, 1, 8) ** 2))


def test_another_slice_of_the_same_network_compiles_nothing(monkeypatch):
    used, real = [], xla._jitted
    monkeypatch.setattr(xla, "_jitted", lambda *given: used.append(real(*given)) or used[-1])
    ls.grid(PLANE, AXES, metrics=METRICS)
    before = used[-1]._cache_size()
    ls.grid(ls.random_plane(models.plain(3), seed=5), AXES, metrics=METRICS)
    assert (used[-1].__name__, used[-1]._cache_size()) == ("measure", before)
    assert before > 0


def test_a_store_holds_the_metrics_and_knows_its_slice(tmp_path):
    def sweep(plane=PLANE, metrics=METRICS, **options):
        return ls.grid(plane, AXES, metrics=metrics, **options)

    xr.testing.assert_identical(sweep(store=tmp_path, block_size=5).load(), sweep(threads=1))
    xr.testing.assert_identical(sweep(store=tmp_path).load(), sweep())
    for change, cause in (
        ({"plane": ls.random_plane(NET, seed=1)}, "the model"),
        ({"metrics": METRICS | {"test_loss": (loss, TRAIN)}}, "the metric test_loss"),
        ({"batch_size": 5}, "the batches"),
        ({"precision": "float32"}, "other settings"),
    ):
        with pytest.raises(ls.InputError, match=cause):
            sweep(store=tmp_path, **change)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": [accuracy]}, "dict by name"),
        ({"metrics": {"Loss": loss}}, "cannot be called 'Loss'"),
        ({"metrics": {"u": loss}}, "cannot be called 'u'"),
        ({"metrics": {"path_length": loss}}, "cannot be called 'path_length'"),
        ({"metrics": {"a/b": loss}}, "letters, digits"),
        ({"metrics": {"test": TEST}}, "must be a function"),
        ({"metrics": {"each": lambda p, batch: batch[1]}}, "one real number"),
        ({"metrics": {"broken": lambda p, batch: p["nothing"]}}, "cannot trace the metric broken"),
        ({"metrics": {"test": (loss, (TEST[0] * np.nan, TEST[1]))}}, "data of test.* is NaN"),
        ({"metrics": {"right": lambda p, b: accuracy(p, b) * len(b[1])}, "batch_size": 8}, "right grows with the rows"),
        ({"metrics": {"own": lambda p, b: loss(p, (b[0], TRAIN[1]))}, "batch_size": 8}, "not on a batch"),
        ({"metrics": {"size": (lambda p, _: p[0]["w"].sum(), (np.ones(2), np.ones(3)))}, "batch_size": 1}, "one row"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"precision": "half"}, "no precision 'half'"),
        ({"metrics": METRICS, "profile": True}, "A profile is of the loss alone"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.grid(PLANE, AXES, **options)
