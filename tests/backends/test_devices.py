import os
import subprocess
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
import xarray as xr
from jax._src.array import ArrayImpl

import landscape as ls
from landscape.backends import xla
from landscape.backends.devices import current_backend
from landscape.results.schema import settings
from landscape.sweep.evaluator import Evaluator

ON_THREE_DEVICES = """
import sys, jax, numpy as np, landscape as ls
from landscape.sweep.stepping import RunStepper as Stepper
used, copies, real = set(), set(), Stepper.advance

def advance(stepper, *given):
    state, reached = real(stepper, *given)
    table = stepper.setting.data.coefficients
    assert state.run.finite_steps.devices() == table.devices()
    used.update(device.id for device in table.devices()), copies.add(id(table))
    return state, reached

Stepper.advance = advance
xla = ls.backend("xla")
xla.__enter__()
axes = {"a": np.linspace(0.1, 2, 8), "b": np.linspace(0.05, 3, 60)}
descent = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)
ls.save(ls.basins(ls.sinusoid(), axes, descent, block_size=40), sys.argv[1])
print(sorted(used), len(copies))
used.clear()
with jax.default_device(jax.devices()[2]):
    ls.descend(ls.sinusoid(), axes, descent, block_size=40)
print(sorted(used))
"""


@pytest.mark.slow
def test_blocks_spread_over_the_devices_with_one_copy_of_the_data_each(small_map, tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", ON_THREE_DEVICES, tmp_path / "map.nc"]
    assert subprocess.check_output(command, env=environment, text=True) == "[0, 1, 2] 3\n[2]\n"
    xr.testing.assert_equal(ls.load(tmp_path / "map.nc")[["basin", "status"]], small_map[["basin", "status"]])


def test_an_accelerators_tiles_are_not_much_larger_than_the_sweep(monkeypatch):
    def tile(runs):
        return Evaluator.of(ls.sinusoid(), runs).on("xla").tabulated(np.ones((1, 4))).tile()

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert all(min(runs, tile(10**9)) <= tile(runs) <= 16 * runs for runs in (33, 256, 257, 5000, 10**6))
    with jax.default_device("cpu"):
        assert tile(10**6) == 256


def test_a_few_runs_leave_the_accelerator_for_the_cpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    few, many = (
        ls.descend(ls.open_problem("saddle"), {"x": np.linspace(1, 2, runs)}, ls.Descent("sgd", 0.1, steps=3))
        for runs in (4, 2000)
    )
    assert [settings(result)["descent"]["backend"] for result in (few, many)] == ["native", "xla"]
    np.testing.assert_allclose(few.final_params[[0, -1]], many.final_params[[0, -1]], rtol=1e-6)


@pytest.mark.parametrize("job", [ls.descend, ls.basins])
def test_state_stays_on_an_accelerator_and_its_copies_do_not_grow_with_the_steps(job, monkeypatch):
    def run(steps):
        return job(
            ls.sinusoid(),
            {"b": np.linspace(0.7, 1.3, 40)},
            ls.Descent("sgd", 0.001, momentum=0.9, steps=steps),
            threads=1,
        )

    def counted(transfer, tree):
        copies.append(sum(leaf.size for leaf in jax.tree.leaves(tree)))
        return transfer(tree)

    def read_by_stealth(array):
        assert threading.current_thread().name.startswith("landscape-card")
        return value.fget(array)

    with ls.backend("xla"):
        expected, copies, counts, value = run(40_000), [], [], ArrayImpl._value
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        monkeypatch.setattr(xla.XlaAccelerator, "seconds_per_call", 1e6)  # or a busy machine would make more calls
        monkeypatch.setattr(ArrayImpl, "_value", property(read_by_stealth))
        for name in ("device_put", "device_get"):
            monkeypatch.setattr(jax, name, partial(counted, getattr(jax, name)))
        for steps in (4_000, 40_000):
            copies.clear()
            found = run(steps)
            counts.append([size for size in copies if size > 1])  # beside one flag from each call
    assert counts[0] == counts[1]
    assert len(counts[0]) < (20 if job is ls.descend else 60)
    assert len(copies) < len(counts[1]) + 60  # the finished runs took no more calls
    xr.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_accelerator_is_used_by_one_thread(monkeypatch):
    inside, crowds, threads, compiled = [], set(), set(), xla._jitted

    def watched(function, *arguments):
        inside.append(function), threads.add(threading.get_ident())
        time.sleep(0.002)
        result = function(*arguments)
        crowds.add(len(inside)), inside.pop()
        return result

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(xla, "_jitted", lambda *given: partial(watched, compiled(*given)))
    for transfer in ("device_put", "device_get"):
        monkeypatch.setattr(jax, transfer, partial(watched, getattr(jax, transfer)))
    noisy = ls.Descent(partial(optax.noisy_sgd, key=0), 0.01, batch_size=50, steps=20)  # its state holds a key
    job = partial(ls.basins, ls.sinusoid(), {"b": np.linspace(0.8, 1.2, 24)}, noisy)
    with ls.backend("xla"):
        xr.testing.assert_identical(job(block_size=2), job(threads=1))
    assert len(threads) == 1
    assert threading.get_ident() not in threads
    assert crowds == {1}


@pytest.mark.parametrize(("chosen", "expected"), [(None, "HIGHEST"), ("high", "HIGH")])
def test_matrix_products_keep_every_digit_unless_the_user_says_otherwise(chosen, expected, on_the_cpu):
    product = xla._jitted(lambda _, matrix: matrix @ matrix, None, (), ())
    with jax.default_matmul_precision(chosen):
        assert f"precision = [{expected}, {expected}]" in product.lower(np.eye(3, dtype=np.float32)).as_text()


def test_tiles_and_blocks_follow_the_smallest_memory(monkeypatch):
    def sizes(*memories):
        devices = [SimpleNamespace(memory_stats=lambda n=n: {"bytes_limit": n}) for n in memories]
        monkeypatch.setattr(jax, "local_devices", lambda: devices)
        return Evaluator.of(
            ls.curve("a*exp(b*x)", range(1000), range(1000)), 10**6
        ).tile(), current_backend().block_limits()[1]

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    tile, block = sizes(2**28)
    assert sizes(2**30) == (4 * tile, 4 * block)
    assert sizes(2**30, 2**28) == (tile, block)


def test_the_callers_settings_reach_the_thread_that_owns_an_accelerator(monkeypatch):
    seen = []

    def schedule(step):
        seen.append((threading.current_thread().name, jax.default_matmul_precision.value))
        return 0.01 * 0.999**step

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with jax.default_matmul_precision("highest"), ls.backend("xla"):
        ls.descend(ls.open_problem("saddle"), {"x": [1, 2]}, ls.Descent("adam", schedule, steps=3))
    [(thread, precision)] = set(seen)
    assert (thread.startswith("landscape-card"), precision) == (True, "highest")
