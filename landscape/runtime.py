"""The device that this thread computes on, and the one thread that may use an accelerator."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import jax

from landscape.errors import InputError, listing

_SETTINGS: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
    jax.default_prng_impl,
    jax.threefry_partitionable,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
    jax.debug_nans,
    jax.debug_infs,
    jax.log_compiles,
)
BACKENDS = ("auto", "native", "xla")
asked_backend = ContextVar("backend", default="auto")
_OWNER = "landscape-card"
_owners: dict[Any, ThreadPoolExecutor] = {}


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Choose what compiles the kernels of the jobs that are run within it.

    Args:
        name: `native`, which refuses what it cannot compile; `xla`, which is JAX's own compiler; or `auto`, the
            default, which takes the native one wherever it can on a CPU.

    Returns:
        A context manager.

    >>> import json
    >>> import landscape as ls
    >>> with backend("xla"):
    ...     ends = ls.descend(ls.sinusoid(), {"b": [1.2]}, ls.Descent(learning_rate=0.01))
    >>> json.loads(ends.attrs["settings"])["descent"]["backend"]
    'xla'
    """
    if name not in BACKENDS:
        raise InputError(f"The back end is one of {listing(BACKENDS)}, not {name!r}.")
    token = asked_backend.set(name)
    try:
        yield
    finally:
        asked_backend.reset(token)


def chosen_device() -> Any:
    """The one that `jax.default_device` names, or None."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def current_device() -> Any:
    return chosen_device() or jax.local_devices()[0]


def on_cpu() -> bool:
    """Also where there is an accelerator, if a CPU has been chosen."""
    return (chosen.platform if (chosen := chosen_device()) else jax.default_backend()) == "cpu"


def matmul_precision() -> str:
    """Left to itself, a GPU keeps three digits of a float32 matrix product or convolution."""
    return jax.default_matmul_precision.value or "highest"


def with_these_settings[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """The function, for another thread to run under this one's JAX settings, which each thread has for itself."""
    values, asked = [(setting, setting.value) for setting in _SETTINGS], asked_backend.get()

    def carried(*arguments: Any) -> Result:
        with ExitStack() as stack:
            stack.enter_context(backend(asked))
            for setting, value in values:
                if setting.value != value:
                    stack.enter_context(setting(value))
            return function(*arguments)

    return carried


def on_owner[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, in the one thread that may use this accelerator. With several, XLA can return garbage."""
    if on_cpu() or threading.current_thread().name.startswith(_OWNER):
        return function(*arguments)
    owner = _owners.setdefault(current_device(), ThreadPoolExecutor(1, thread_name_prefix=_OWNER))
    return owner.submit(with_these_settings(function), *arguments).result()
