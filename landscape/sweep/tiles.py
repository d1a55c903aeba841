"""Kernels for one point, vmapped over tiles of a fixed shape.

A fixed shape is compiled once, and gives each run the same arithmetic whatever its neighbours.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jaxlib.version
import numpy as np

from landscape.backends.lapack import STACKS_CAN_HANG, call_unstacked
from landscape.kernels.descend import begin
from landscape.kernels.newton import minimise_each
from landscape.kernels.objective import Objective
from landscape.kernels.response import Subject, respond
from landscape.kernels.settle import settle
from landscape.kernels.subgradient import walk
from landscape.runtime import matmul_precision, on_cpu, on_owner
from landscape.sweep.executor import checkpoint

Kernel = Callable[..., Any]
InAxes = tuple[tuple[int | None, ...], ...]
Options = tuple[tuple[str, Any], ...]

_SECONDS_PER_CALL = 0.1
_SECONDS_WITH_WAITING = 0.4  # for the calls of an accelerator's other threads
# On a GPU, XLA would race several kernels and keep the winner, so that two processes could round differently.
_REPEATABLE = (("xla_gpu_deterministic_ops", True),)
# In jaxlib 0.10, this pass can give a wrong sum of a matrix product's squares.
_GUARDED = (("xla_disable_hlo_passes", "dot-library-rewriter"),) if jaxlib.version.__version_info__ < (0, 12) else ()
# These kernels usually take longer to compile than to run. The older code generator needs half the time.
_BRIEF = (begin, minimise_each, respond, settle, walk)
_QUICK_TO_COMPILE = (("xla_cpu_use_fusion_emitters", False),) if jaxlib.version.__version_info__ < (0, 11) else ()
_building = threading.Lock()


def tiled(kernel: Kernel, objective: Objective | Subject, *in_axes: tuple[int | None, ...]) -> Kernel:
    """`kernel(static, ...)`, vmapped once for each `in_axes`, innermost first, and compiled."""
    return _for_this_device(kernel, in_axes, objective.compiler_options)


def tiled_on(kernel: Kernel) -> Kernel:
    """`kernel(static, ...)`, compiled as it stands."""
    return _for_this_device(kernel, (), ())


def _for_this_device(kernel: Kernel, in_axes: InAxes, cpu_options: Options) -> Kernel:
    with _building:  # two threads that built it at once would each compile their own
        if on_cpu():
            quick = _QUICK_TO_COMPILE if kernel in _BRIEF else ()
            return _tiled(kernel, in_axes, tuple(dict((*_GUARDED, *quick, *cpu_options)).items()))
        return partial(on_owner, _fetched, _tiled(kernel, in_axes, _REPEATABLE))


def _fetched(function: Kernel, *arguments: Any) -> Any:
    results = function(*arguments)
    jax.device_get(results)  # an array keeps its copy on the host, so later reads leave the device alone
    return results


@cache
def _tiled(kernel: Kernel, in_axes: InAxes, options: Options) -> Kernel:
    def over_tile(static: Hashable, *arguments: Any) -> Any:
        function: Kernel = partial(kernel, static)
        for axes in in_axes:
            function = jax.vmap(function, axes)
        with jax.default_matmul_precision(matmul_precision()):
            return call_unstacked(function, *arguments) if STACKS_CAN_HANG and on_cpu() else function(*arguments)

    over_tile.__name__ = kernel.__name__
    return jax.jit(over_tile, static_argnums=0, compiler_options=dict(options))


def over_runs(kernel: Kernel, objective: Objective | Subject, runs: Any, shared: Any, tile: int) -> Any:
    """Apply `kernel(objective, run, shared)` to each row of the NumPy arrays in `runs`. There must be at least one."""
    function = tiled(kernel, objective, (0, None))
    count = len(jax.tree.leaves(runs)[0])
    padded = rows_of(runs, np.minimum(np.arange(count + -count % tile), count - 1)) if count % tile else runs
    parts = []
    for first in range(0, count, tile):
        checkpoint()
        parts.append(jax.tree.map(np.asarray, function(objective, rows_of(padded, slice(first, first + tile)), shared)))
    return joined(parts, count)


def joined(parts: list[Any], count: int) -> Any:
    """Tiles laid end to end, without the last one's padding."""
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


def rows_of(tree: Any, index: np.ndarray | slice | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def set_rows(tree: Any, index: np.ndarray, rows: Any) -> None:
    jax.tree.map(lambda leaf, new: leaf.__setitem__(index, new), tree, rows)


class Pace:
    """How many steps fit in one compiled call. A call cannot be interrupted, so it has to be short."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    @contextmanager
    def timing(self, steps: int, calls: int = 1) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds = _SECONDS_PER_CALL if on_cpu() else _SECONDS_WITH_WAITING
        fitting = int(seconds * steps * calls / max(time.perf_counter() - began, 1e-6))
        # A call that was cut short is mostly overhead, and says little about a full one.
        self.steps = max(fitting, 1 if steps >= self.steps else min(self.steps, 4 * fitting + 1))
