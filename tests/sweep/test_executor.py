import _thread
import threading
from concurrent.futures import CancelledError

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import MOMENTUM, X, Y

import landscape as ls
from landscape.backends.native import backend as native
from landscape.backends.native import program
from landscape.backends.native.lowering import lower
from landscape.kernels.objective import Objective
from landscape.sweep.axes import as_axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.supervision import checkpoint


def test_a_grid_matches_numpy_in_any_blocks():
    axes = {"b": np.linspace(0, 3, 41), "d": [0.0, 0.5], "a": np.linspace(-2, 2, 7)}
    b, d, a = (values[..., None] for values in np.meshgrid(*axes.values(), indexing="ij"))
    result = ls.grid(ls.sinusoid(), axes, block_size=37, threads=3)
    assert result.loss.dims == ("b", "d", "a")
    np.testing.assert_allclose(result.loss, np.mean((a * np.sin(b * X) + d - Y) ** 2, axis=-1), atol=1e-14)


@pytest.mark.parametrize("options", [{"block_size": 37, "threads": 3}, {"block_size": 10**6, "threads": 1}])
def test_nothing_depends_on_blocks_or_threads(small_map, options):
    axes = {name: small_map[name].values for name in "ab"}
    xr.testing.assert_identical(ls.basins(ls.sinusoid(), axes, MOMENTUM, **options), small_map)


@pytest.mark.parametrize("descent", [MOMENTUM, None, ls.Descent("sgd", 0.003, batch_size=5, steps=500)])
def test_nothing_depends_on_the_order_of_starts(descent):
    rng = np.random.default_rng(0)
    starts = pd.DataFrame({"a": rng.uniform(0.1, 2, 300), "b": rng.uniform(0, 3, 300), "seed": rng.integers(0, 5, 300)})
    order = rng.permutation(300)
    shuffled = ls.basins(ls.sinusoid(), starts.iloc[order], descent, block_size=70)
    xr.testing.assert_equal(shuffled, ls.basins(ls.sinusoid(), starts, descent).isel(start=order))


@pytest.mark.parametrize("rates", [(0.01, 0.02), (None, None)])
@pytest.mark.further(after=1)
def test_new_data_and_hyperparameters_compile_nothing(rates, monkeypatch):
    def run(y, rate, momentum, steps, count, seed):
        problem, axes = ls.curve("p*sin(q*x + r)", X, y).start_at(r=seed), {"q": np.linspace(0.8, 1.2, count)}
        descent = ls.Descent("sgd", rate, momentum=momentum, steps=steps, batch_size=20, seed=seed)
        ls.grid(problem, axes)
        ls.basins(problem, axes, descent)

    compiled = []
    monkeypatch.setattr(program, "lower", lambda *given: compiled.append(given) or lower(*given))
    native._compiled.cache_clear()

    def listen(event, duration, **details):
        compiled.extend([details] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        jax.clear_caches()
        run(Y, rates[0], 0.5, 100, 50, 0)
        first = len(compiled)
        run(2 * np.cos(X), rates[1], 0, 170, 90, 1)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert first > 0
    assert compiled[first:] == []


def test_a_run_that_blows_up_disturbs_no_other():
    rates, b = np.array([0.01, 0.02, 5.0, 1e30]), np.linspace(0.6, 2, 20)
    descent = ls.Descent(steps=500, precision="float32")
    mixed = ls.basins(ls.sinusoid(), {"b": b, "learning_rate": rates}, descent)
    calm = ls.basins(ls.sinusoid(), {"b": b, "learning_rate": rates[:2]}, descent)
    assert (mixed.status[:, 2:] == ls.Status.DIVERGED).all()
    assert (mixed.basin[:, 2:] == -1).all()
    assert (mixed.steps[:, 2:] < 500).all()
    for name in ("final_params", "basin", "status"):
        np.testing.assert_array_equal(mixed[name][:, :2], calm[name])


def test_an_overflow_in_float32_alone_is_no_divergence():
    x = np.linspace(-100, 100, 21)
    problem = ls.curve("1/(1 + exp(-k*x)) + d", x, 1 / (1 + np.exp(-x)) + 0.5)
    result = ls.descend(problem, {"k": [1.0]}, ls.Descent("sgd", 0.2, steps=100))
    np.testing.assert_allclose(result.final_params, [[0.5, 1]], atol=1e-3)
    # From here float32 is chosen, since it overflows only on the way.
    auto, narrow, wide = (
        ls.descend(problem, {"k": [0.3]}, ls.Descent("adam", 0.2, steps=300, precision=precision))
        for precision in ("auto", "float32", "float64")
    )
    assert '"precision": "float32"' in auto.settings
    assert narrow.final_params.isnull().any()
    np.testing.assert_allclose(auto.final_params, wide.final_params, atol=1e-3, equal_nan=False)


def test_accelerators_take_the_plain_path_and_agree(small_map, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert Evaluator.of(ls.sinusoid(), 1).objective == Objective.of(ls.sinusoid())
    plain = ls.basins(ls.sinusoid(), {"a": small_map.a.values[3:4], "b": small_map.b.values[::2]}, MOMENTUM)
    tuned = small_map.isel(a=[3], b=slice(None, None, 2))
    np.testing.assert_allclose(plain.final_params, tuned.final_params, atol=1e-3)
    np.testing.assert_array_equal(plain.status, tuned.status)


def test_an_interrupt_stops_the_workers(interruptible):
    cancelled, started = threading.Event(), []

    def job(index):
        started.append(index)
        _thread.interrupt_main()
        try:
            for _ in range(3000):
                checkpoint()
                cancelled.wait(0.01)
        except CancelledError:
            cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        list(Work(job, 1, 1, "").blocks(as_axes({"a": np.arange(3)}), Execution(1, 1)))
    assert cancelled.wait(30)
    assert len(started) == 1


def test_progress_goes_to_standard_error(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    ls.grid(ls.sinusoid(), {"b": [1, 2]}, progress=True)
    printed = capsys.readouterr()
    assert "Evaluating" in printed.err
    assert not printed.out


@pytest.mark.parametrize("job", [ls.grid, ls.descend, ls.basins])
def test_a_sweep_too_large_for_memory_is_refused(job):
    with pytest.raises(ls.InputError, match="too large for memory"):
        job(ls.sinusoid(), {name: np.linspace(0, 1, 100_000) for name in "abcd"})
