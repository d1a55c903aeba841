"""The contract of a back end. With no accelerator, the CPU stands in for one."""

import jax
import numpy as np
import pytest

from landscape.backends.backend import Workload
from landscape.backends.devices import NATIVE, XLA


def power(exponent, row, factor):
    return {"value": factor * row**exponent, "sum": row.sum()}


@pytest.fixture(params=[NATIVE, *XLA], ids=lambda backend: type(backend).__name__)
def backend(request):
    return request.param


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_back_end_maps_a_kernel_over_a_tile_in_the_precision_that_is_asked(backend, dtype):
    tile = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(dtype)
    function = backend.compile(power, 3, dtype, (0, None), (0, 0))
    found = jax.tree.map(np.asarray, function(tile, np.array([1, 2], dtype)))
    assert found["value"].dtype == dtype
    np.testing.assert_allclose(found["value"], tile**3 * [[[1]], [[2]]], rtol=8 * np.finfo(dtype).eps)
    np.testing.assert_allclose(found["sum"], tile.sum(axis=2), atol=8 * np.finfo(dtype).eps)
    assert not jax.config.read("jax_enable_x64")


@pytest.mark.parametrize("task", ["loss", "flow", "descent", "uneven descent"])
def test_tiles_are_powers_of_two_that_shrink_with_the_sweep_and_as_the_data_grows(backend, task):
    loads = [(10**6, 100), (10**6, 10**7), (5, 100)]
    usual, heavy, tiny = (backend.lanes(Workload(task, runs, rows, 2 * rows)) for runs, rows in loads)
    assert all(lanes.bit_count() == 1 for lanes in (usual, heavy, tiny))
    assert heavy < usual
    assert tiny <= 32 or not backend.pads_tiles


@pytest.mark.parametrize("backend", XLA)
def test_limits_leave_room_for_work(backend):
    assert min(*backend.block_limits(), backend.batch_limit(), backend.threads()) >= 1
    assert backend.network_lanes(10**9, 10**12, True, 4) == 1 < backend.network_lanes(100, 1000, False, 4)
