"""Compiled code is kept between commands, so that a second one does not wait for it."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_MAX_BYTES = 500_000_000
_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_COMPLAINT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^']*)'")


def keep_compiled_code() -> None:
    """Call this before JAX is imported. Any setting of the user's own stands."""
    if _FOLDER not in os.environ:
        with suppress(OSError):  # with nowhere to write, commands are only slower
            folder = user_cache_path("landscape", appauthor=False)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write there can run code
            if os.access(folder, os.W_OK):
                os.environ[_FOLDER] = str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    show = warnings.showwarning

    def mend_or_show(message: Any, *where: Any) -> None:
        if complaint := _COMPLAINT.match(str(message)):
            _mend(Path(os.environ.get(_FOLDER, os.devnull)), complaint[2] if complaint[1] == "reading" else None)
        else:
            show(message, *where)

    warnings.filterwarnings("always", _COMPLAINT.pattern)
    warnings.showwarning = mend_or_show  # type: ignore[assignment]


def _mend(folder: Path, unreadable: str | None) -> None:
    """JAX never replaces an entry, and writes none while any lacks its time of use. It names only the kernel."""
    with suppress(OSError):
        for entry in folder.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            if unreadable and entry.name.startswith(f"{unreadable}-"):
                entry.unlink()
            elif not unreadable and not used.exists():
                used.write_bytes(bytes(8))
