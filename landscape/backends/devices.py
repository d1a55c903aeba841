"""The back end and the device on which a block runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import Backend
from landscape.backends.xla import XlaAccelerator, XlaCpu
from landscape.runtime import chosen_device, current_device, on_cpu

BACKENDS: tuple[Backend, Backend] = (XlaCpu(), XlaAccelerator())


def current_backend() -> Backend:
    """For this thread's device."""
    return BACKENDS[not on_cpu()]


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
        with self._lock:
            if key not in self._made:
                self._made[key] = current_backend().put(make(), dtype)
            return self._made[key]
