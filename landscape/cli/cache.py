"""Compiled code is kept between commands, so that a second one does not wait for it."""

import os
from contextlib import suppress

from platformdirs import user_cache_path

_MOST_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """Call this before JAX is imported. Any setting of the user's own stands."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):  # with nowhere to write, commands are only slower
            folder = user_cache_path("landscape", appauthor=False)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write there can run code
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
