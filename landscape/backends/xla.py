"""XLA as a back end: on a CPU, and on an accelerator."""

import os
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import psutil
from numpy.typing import DTypeLike

from landscape.backends.backend import FEW_RUNS_TILE, MAX_COMPILED, InAxes, Kernel, Workload
from landscape.runtime import matmul_precision, on_owner

Options = tuple[tuple[str, Any], ...]
_building = threading.Lock()

_NARROW_TILE, _NARROW_TILE_ROWS = 16, 2048  # since a tile waits for its slowest run
_CPU_TILE, _CPU_TILE_NUMBERS = 256, 2**18  # it should stay in a core's cache
_CPU_BLOCK = (16384, 80_000_000)  # runs and bytes: about a second's work
_CPU_BATCH = 2**26  # numbers: a few hundred megabytes
_CPU_SMALL_NETWORK = 2**15  # weights, of which several copies fit in a core's cache

_ACCELERATOR_LANES = (256, 4096, 16384, 65536)  # each size is compiled afresh
_MAX_FLOWS = 2**14  # few are left after the first call, and the padding travels to the device and back
_BYTES_PER_NUMBER = 512  # a float64, and the many temporaries that its derivatives keep
# On a GPU, XLA would race several kernels and keep the winner, so that two processes could round differently.
_REPEATABLE = {"xla_gpu_deterministic_ops": True}


class XlaCpu:
    name = "xla"
    pads_tiles = True
    repacks = True
    seconds_per_call = 0.1

    def compile(
        self,
        kernel: Kernel,
        static: Hashable,
        dtype: DTypeLike,
        *in_axes: InAxes,
        stays: bool = False,
        alone: bool = False,
    ) -> Callable[..., Any]:
        return _compiled(kernel, static, dtype, in_axes, {})

    def fetch(self, tree: Any) -> Any:
        return jax.tree.map(np.asarray, tree)

    def all(self, flags: Any) -> bool:
        return bool(np.asarray(flags).all())

    def put(self, tree: Any, dtype: DTypeLike, any_rows: bool = False) -> Any:
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return jax.device_put(tree)

    def lanes(self, load: Workload) -> int:
        if load.has_solver:  # none then waits for another, and a small loop is compiled whole
            return 1
        if load.task == "uneven descent":
            return _fitting(_NARROW_TILE_ROWS / load.rows, _NARROW_TILE)
        return _for_few_runs(load, _fitting(_CPU_TILE_NUMBERS / load.numbers, _CPU_TILE))

    def network_lanes(self, weights: int, numbers: int, convolves: bool, fewest: int) -> int:
        """Lanes pay only for small dense layers. A convolution with a kernel for each is several times slower."""
        if convolves or weights > _CPU_SMALL_NETWORK or 2 * fewest * numbers > _CPU_BATCH:
            return 1
        return _fitting(fewest * max(_CPU_TILE_NUMBERS // 4, numbers) / max(numbers, 1), _CPU_TILE)

    def batch_limit(self) -> int:
        return _CPU_BATCH

    def block_limits(self) -> tuple[int, int]:
        return _CPU_BLOCK

    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(cores, jax.local_device_count())


class XlaAccelerator:
    """Every call and copy goes through the one thread that owns the device."""

    name = "xla"
    pads_tiles = True
    repacks = False  # a step takes about as long however few of a tile's runs take it
    seconds_per_call = 0.4  # with the wait for other threads' calls

    def compile(
        self,
        kernel: Kernel,
        static: Hashable,
        dtype: DTypeLike,
        *in_axes: InAxes,
        stays: bool = False,
        alone: bool = False,
    ) -> Callable[..., Any]:
        function, finish = (
            _compiled(kernel, static, dtype, in_axes, _REPEATABLE),
            jax.block_until_ready if stays else jax.device_get,
        )
        return partial(on_owner, lambda *arguments: finish(function(*arguments)))

    def fetch(self, tree: Any) -> Any:
        return on_owner(jax.device_get, tree)

    def all(self, flags: Any) -> bool:
        return bool(on_owner(lambda: jax.device_get(flags.all())))

    def put(self, tree: Any, dtype: DTypeLike, any_rows: bool = False) -> Any:
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return on_owner(lambda: jax.block_until_ready(jax.device_put(tree)))

    def lanes(self, load: Workload) -> int:
        most = next((lanes for lanes in _ACCELERATOR_LANES if lanes >= load.runs), _ACCELERATOR_LANES[-1])
        most = min(most, _MAX_FLOWS) if load.task == "flow" else most
        return _for_few_runs(load, _fitting(_room() / load.numbers, most))

    def network_lanes(self, weights: int, numbers: int, convolves: bool, fewest: int) -> int:
        return _fitting(_room() / max(numbers, 1), _ACCELERATOR_LANES[-1])

    def batch_limit(self) -> int:
        return _smallest_memory() // 64

    def block_limits(self) -> tuple[int, int]:
        """A block's results are sorted on the host, where they must also fit."""
        return 16 * _ACCELERATOR_LANES[-1], min(
            _smallest_memory(), psutil.virtual_memory().total // self.threads()
        ) // 16

    def threads(self) -> int:
        """Four for each device, since results take longer to sort than to make."""
        return 4 * jax.local_device_count()


def _fitting(room: float, most: int) -> int:
    """A power of two, so that few shapes are compiled."""
    return 2 ** int(np.log2(np.clip(room, 1, most)))


def _for_few_runs(load: Workload, lanes: int) -> int:
    return min(lanes, FEW_RUNS_TILE) if load.runs <= FEW_RUNS_TILE else lanes


def _smallest_memory() -> int:
    return min((device.memory_stats() or {}).get("bytes_limit", 2**32) for device in jax.local_devices())


def _room() -> int:
    return _smallest_memory() // _BYTES_PER_NUMBER


def _compiled(
    kernel: Kernel, static: Hashable, dtype: DTypeLike, in_axes: tuple[InAxes, ...], options: dict[str, Any]
) -> Callable[..., Any]:
    with _building:  # two threads that built it at once would each compile their own
        jitted = _jitted(kernel, static, in_axes, tuple(options.items()))

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return jitted(*arguments)

    return call


@lru_cache(maxsize=MAX_COMPILED)
def _jitted(kernel: Kernel, static: Hashable, in_axes: tuple[InAxes, ...], options: Options) -> Kernel:
    """Its compiled code is freed with it."""

    def over_tile(*arguments: Any) -> Any:
        function: Kernel = partial(kernel, static)
        for axes in in_axes:
            function = jax.vmap(function, axes)
        with jax.default_matmul_precision(matmul_precision()):
            return function(*arguments)

    over_tile.__name__ = kernel.__name__
    return jax.jit(over_tile, compiler_options=dict(options))
