"""Where blocks run, and how much fits there."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import psutil
from numpy.typing import DTypeLike

from landscape.runtime import chosen_device, current_device, on_cpu, on_owner

_CPU_TILE = (256, 2**18)  # it should stay in a core's cache
_CPU_BLOCK = (16384, 80_000_000)
_CPU_BATCH = 2**26
_CPU_SMALL_NETWORK = 2**15
_ACCELERATOR_LANES = (256, 4096, 16384, 65536)  # each size is compiled afresh
_BYTES_PER_NUMBER = 512  # a float64, and the many temporaries that its derivatives keep


def usual_threads() -> int:
    """One for each core or device. An accelerator gets four, since results take longer to sort than to make."""
    if not on_cpu():
        return 4 * jax.local_device_count()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores, jax.local_device_count())


def tile_limits(runs: float = math.inf) -> tuple[int, int]:
    """The most of a sweep's runs in a tile, and the most numbers of data and parameters that they may hold."""
    if on_cpu():
        return _CPU_TILE
    lanes = next((lanes for lanes in _ACCELERATOR_LANES if lanes >= runs), _ACCELERATOR_LANES[-1])
    return lanes, _smallest_memory() // _BYTES_PER_NUMBER


def lanes_for(weights: int, numbers: int, convolves: bool, fewest: int) -> int:
    """How many points of a network go side by side, when each makes so many numbers.

    On a CPU that pays only for small dense layers, which get at least the `fewest`. A convolution with a kernel for
    each lane is several times slower.
    """
    most, room = tile_limits()
    if on_cpu():
        if convolves or weights > _CPU_SMALL_NETWORK or 2 * fewest * numbers > _CPU_BATCH:
            return 1
        room = fewest * max(room // 4, numbers)
    return 2 ** int(np.log2(np.clip(room / max(numbers, 1), 1, most)))


def batch_limit() -> int:
    """The most numbers that a network may make of one batch, in all its layers together."""
    return _CPU_BATCH if on_cpu() else _smallest_memory() // 64


def block_limits() -> tuple[int, int]:
    """The most runs in a block, and the most bytes. Its results are sorted on the host, where they must also fit."""
    if on_cpu():
        return _CPU_BLOCK
    return 16 * _ACCELERATOR_LANES[-1], min(_smallest_memory(), psutil.virtual_memory().total // usual_threads()) // 16


def _smallest_memory() -> int:
    return min((device.memory_stats() or {}).get("bytes_limit", 2**32) for device in jax.local_devices())


def put(tree: Any) -> Any:
    """A copy on this thread's device."""
    return jax.device_put(tree) if on_cpu() else on_owner(lambda: jax.block_until_ready(jax.device_put(tree)))


class Devices:
    """The local devices or, if the caller has set a default one, that alone."""

    def __init__(self) -> None:
        chosen = chosen_device()
        self._jobs = dict.fromkeys([chosen] if chosen else jax.local_devices(), 0)
        self._lock = threading.Lock()

    @contextmanager
    def least_busy(self) -> Iterator[None]:
        with self._lock:
            device = min(self._jobs, key=self._jobs.__getitem__)
            self._jobs[device] += 1
        try:
            # Naming JAX's own first choice would compile everything a second time.
            with jax.default_device(None if device == jax.local_devices()[0] else device):
                yield
        finally:
            with self._lock:
                self._jobs[device] -= 1


class Copies:
    """Arrays that are made once for each precision and device, and stay there."""

    def __init__(self) -> None:
        self._made, self._lock = dict[tuple[np.dtype, Any], Any](), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own."""
        return Copies, ()

    def get(self, dtype: DTypeLike, make: Callable[[], Any]) -> Any:
        key = (np.dtype(dtype), current_device())
        with self._lock, jax.enable_x64(key[0] == np.float64):
            if key not in self._made:
                self._made[key] = put(make())
            return self._made[key]
