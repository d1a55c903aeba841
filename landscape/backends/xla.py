"""XLA as a back end: on a CPU, and on an accelerator."""

import os
import threading
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import jax
import jaxlib.version
import numpy as np
import psutil
from numpy.typing import DTypeLike

from landscape.backends.backend import FEW_RUNS_TILE, InAxes, Kernel, Workload
from landscape.backends.lapack import STACKS_CAN_HANG, call_unstacked
from landscape.kernels.descend import begin
from landscape.kernels.newton import minimise_each
from landscape.kernels.response import respond
from landscape.kernels.settle import settle
from landscape.kernels.subgradient import walk
from landscape.runtime import matmul_precision, on_cpu, on_owner

Options = tuple[tuple[str, Any], ...]
_JAXLIB = jaxlib.version.__version_info__
_building = threading.Lock()

_MANY_ROWS = 1000  # with more, a tile's work outweighs the cost of starting it
_MANY_FLOWS = 2**15  # enough to fill wide tiles
_CPU_TILE, _CPU_TILE_NUMBERS = 256, 2**18  # it should stay in a core's cache
_CPU_BLOCK = (16384, 80_000_000)  # runs and bytes: about a second's work
_CPU_BATCH = 2**26  # numbers: a few hundred megabytes
_CPU_SMALL_NETWORK = 2**15  # weights, of which several copies fit in a core's cache
# In jaxlib 0.10, this pass can give a wrong sum of a matrix product's squares.
_GUARDED = {"xla_disable_hlo_passes": "dot-library-rewriter"} if _JAXLIB < (0, 12) else {}
# These kernels usually take longer to compile than to run. The older code generator needs half the time.
_BRIEF = (begin, minimise_each, respond, settle, walk)
_QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False} if _JAXLIB < (0, 11) else {}
# XLA would split even a microsecond's loop between threads, though each core has a tile of its own.
# It would also hand a sum of four numbers to a library.
_UNSPLIT = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"}
# With 512-bit vectors, JAX 0.10's arctangent returns wrong values. So only the commonest operations get them.
_SAFE_WHEN_WIDE = {"number", "name", "add", "subtract", "multiply", "divide", "negative", "power", "sqrt", "abs"}
_SAFE_WHEN_WIDE |= {"sin", "cos", "exp", "log", "tanh", "sigmoid"}

_ACCELERATOR_LANES = (256, 4096, 16384, 65536)  # each size is compiled afresh
_MAX_FLOWS = 2**14  # few are left after the first call, and the padding travels to the device and back
_BYTES_PER_NUMBER = 512  # a float64, and the many temporaries that its derivatives keep
# On a GPU, XLA would race several kernels and keep the winner, so that two processes could round differently.
_REPEATABLE = {"xla_gpu_deterministic_ops": True}


class XlaCpu:
    name = "XLA on a CPU"
    runs_row_sums = True
    seconds_per_call = 0.1

    def compile(self, kernel: Kernel, static: Hashable, dtype: DTypeLike, *in_axes: InAxes) -> Callable[..., Any]:
        options: dict[str, Any] = _GUARDED | (_QUICK_TO_COMPILE if kernel in _BRIEF else {})
        if (operations := getattr(static, "scalar_operations", None)) is not None:
            options |= _UNSPLIT | ({"xla_cpu_prefer_vector_width": 512} if operations <= _SAFE_WHEN_WIDE else {})
        return _compiled(kernel, static, dtype, in_axes, options)

    def put(self, tree: Any, dtype: DTypeLike) -> Any:
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return jax.device_put(tree)

    def lanes(self, load: Workload) -> int:
        return _for_few_runs(
            load, self._scalar_lanes(load) if load.is_scalar else _fitting(_CPU_TILE_NUMBERS / load.numbers, _CPU_TILE)
        )

    def _scalar_lanes(self, load: Workload) -> int:
        """A wide tile repays the cost of starting each loop, most of all for a few rows, but needs runs to fill it."""
        if load.task == "loss":
            return 2048 if load.rows <= _MANY_ROWS else _CPU_TILE
        if load.task == "flow":
            return 64 if load.rows > _MANY_ROWS else 1024 if load.runs >= _MANY_FLOWS else _CPU_TILE
        sizes = (512,) if load.task == "uneven descent" else (8192 if 0 < load.batch_size < 10 else 4096, 1024)
        return next((size for size in sizes if 4 * size <= load.runs_alike), _CPU_TILE)

    def straggler_lanes(self, rows: int) -> int:
        return _CPU_TILE if rows <= _MANY_ROWS else FEW_RUNS_TILE

    def narrow_lanes(self, rows: int) -> int | None:
        return _fitting(2048 / rows, 16)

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

    name = "XLA on an accelerator"
    runs_row_sums = False
    seconds_per_call = 0.4  # with the wait for other threads' calls

    def compile(self, kernel: Kernel, static: Hashable, dtype: DTypeLike, *in_axes: InAxes) -> Callable[..., Any]:
        return partial(on_owner, _fetched, _compiled(kernel, static, dtype, in_axes, _REPEATABLE))

    def put(self, tree: Any, dtype: DTypeLike) -> Any:
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return on_owner(lambda: jax.block_until_ready(jax.device_put(tree)))

    def lanes(self, load: Workload) -> int:
        most = next((lanes for lanes in _ACCELERATOR_LANES if lanes >= load.runs), _ACCELERATOR_LANES[-1])
        most = min(most, _MAX_FLOWS) if load.task == "flow" else most
        return _for_few_runs(load, most if load.is_scalar else _fitting(_room() / load.numbers, most))

    def straggler_lanes(self, rows: int) -> int:
        return _ACCELERATOR_LANES[1]

    def narrow_lanes(self, rows: int) -> int | None:
        return None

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


def _fetched(function: Callable[..., Any], *arguments: Any) -> Any:
    results = function(*arguments)
    jax.device_get(results)  # an array keeps its copy on the host, so later reads leave the device alone
    return results


def _compiled(
    kernel: Kernel, static: Hashable, dtype: DTypeLike, in_axes: tuple[InAxes, ...], options: dict[str, Any]
) -> Callable[..., Any]:
    with _building:  # two threads that built it at once would each compile their own
        jitted = _jitted(kernel, in_axes, tuple(options.items()))
    # A scalar form's sums in float32 are packed into 64-bit numbers.
    needs_x64 = np.dtype(dtype) == np.float64 or getattr(static, "scalar_operations", None) is not None

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(needs_x64):
            return jitted(static, *arguments)

    return call


@cache
def _jitted(kernel: Kernel, in_axes: tuple[InAxes, ...], options: Options) -> Kernel:
    def over_tile(static: Hashable, *arguments: Any) -> Any:
        function: Kernel = partial(kernel, static)
        for axes in in_axes:
            function = jax.vmap(function, axes)
        with jax.default_matmul_precision(matmul_precision()):
            return call_unstacked(function, *arguments) if STACKS_CAN_HANG and on_cpu() else function(*arguments)

    over_tile.__name__ = kernel.__name__
    return jax.jit(over_tile, static_argnums=0, compiler_options=dict(options))
