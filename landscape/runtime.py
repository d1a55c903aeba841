"""The device that this thread computes on, and the one thread that may use an accelerator."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")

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
_OWNER = "landscape-card"
_owners: dict[Any, ThreadPoolExecutor] = {}


def chosen_device() -> Any:
    """The one that `jax.default_device` names, or None."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def current_device() -> Any:
    return chosen_device() or jax.local_devices()[0]


def on_cpu() -> bool:
    """Also where there is an accelerator, if a CPU has been chosen."""
    return (chosen.platform if (chosen := chosen_device()) else jax.default_backend()) == "cpu"


def matmul_precision() -> str:
    """Left to itself, a GPU keeps three digits of a float32 matrix product or convolution."""
    return jax.default_matmul_precision.value or "highest"


def with_these_settings(function: Callable[..., Result]) -> Callable[..., Result]:
    """The function, for another thread to run under this one's JAX settings, which each thread has for itself."""
    values = [(setting, setting.value) for setting in _SETTINGS]

    def carried(*arguments: Any) -> Result:
        with ExitStack() as stack:
            for setting, value in values:
                if setting.value != value:
                    stack.enter_context(setting(value))
            return function(*arguments)

    return carried


def on_owner(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, in the one thread that may use this accelerator. With several, XLA can return garbage."""
    if on_cpu() or threading.current_thread().name.startswith(_OWNER):
        return function(*arguments)
    owner = _owners.setdefault(current_device(), ThreadPoolExecutor(1, thread_name_prefix=_OWNER))
    return owner.submit(with_these_settings(function), *arguments).result()
