"""The back end and the device on which a block runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import Backend, DeviceBackend, Unsupported
from landscape.backends.native.backend import Native
from landscape.backends.xla import XlaAccelerator, XlaCpu
from landscape.errors import InputError
from landscape.runtime import chosen_device, current_device, on_cpu

NATIVE, XLA = Native(), (XlaCpu(), XlaAccelerator())
_FEW_RUNS = 1024  # an accelerator takes as long over each step of these as a processor does


def current_backend() -> DeviceBackend:
    """XLA, for this thread's device."""
    return XLA[not on_cpu()]


def first_choice(asked: str, runs: int) -> Backend:
    """For a sweep of so many runs."""
    if asked == NATIVE.name and not NATIVE.is_available():
        raise InputError("The native back end needs Linux or macOS, on arm64 or on x86-64 with fused multiply-add.")
    is_quicker = asked == "auto" and (on_cpu() or runs <= _FEW_RUNS) and NATIVE.is_available()
    return NATIVE if asked == NATIVE.name or is_quicker else current_backend()


def on_backend[Result](asked: str, compute: Callable[[str], Result]) -> Result:
    """`compute(asked)` or, if that needs what the native back end lacks, `compute("xla")`."""
    try:
        return compute(asked)
    except Unsupported as reason:
        if asked == NATIVE.name:
            raise InputError(f"The native back end cannot compile {reason}. Leave the back end to be chosen.") from None
    return compute(current_backend().name)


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
    """Arrays that are made once for each back end, precision and device, and stay there."""

    def __init__(self) -> None:
        self._made, self._lock = dict[tuple[Any, ...], Any](), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own."""
        return Copies, ()

    def get(self, backend: Backend, dtype: DTypeLike, make: Callable[[], Any], any_rows: bool = False) -> Any:
        key = (backend.name, np.dtype(dtype), current_device())
        with self._lock:
            if key not in self._made:
                self._made[key] = backend.put(make(), dtype, any_rows)
            return self._made[key]
