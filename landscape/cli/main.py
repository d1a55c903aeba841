"""The entry point: every complaint is one line and exit status 2."""

import codecs
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from landscape.cli.cache import keep_compiled_code
from landscape.cli.commands import app
from landscape.errors import InputError, on_the_command_line

INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # importing and tracing make many, and hardly any are garbage
_SPELLINGS = str.maketrans({"≤": "<=", "−": "-", "–": "-", "…": "...", "×": "x", "·": "*", "²": "^2", "±": "+-"})


def run(arguments: Sequence[str], is_alone: bool = False) -> int:
    """Run one command, and return its exit status. One that `is_alone` in its process may start a helper."""
    try:
        with on_the_command_line():
            return app(list(arguments), prog_name="landscape", standalone_mode=False, obj=is_alone) or 0
    except InputError as error:
        message = str(error)
    except typer.TyperException as error:
        message = f"{error.format_message()} See --help."
    except MemoryError:
        message = "The sweep is too large for memory. Use fewer points."
    print("landscape:", *message.split(), file=sys.stderr)
    return 2


def main() -> None:
    sys.unraisablehook = _stop_if_interrupted
    codecs.register_error("spell", _spelt)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="spell")  # type: ignore[union-attr]
    # Runs overflow as a matter of course, and their statuses say so.
    warnings.filterwarnings("ignore", "(overflow|underflow|invalid value|divide by zero) encountered", RuntimeWarning)
    keep_compiled_code()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:], is_alone=True)
    if status == INTERRUPTED:
        _stop()
    gc.freeze()  # or Python would search all that was imported for garbage, on its way out
    sys.exit(status)


def _spelt(error: Any) -> tuple[str, int]:
    """What stands for characters that the output's encoding lacks."""
    text = error.object[error.start : error.end].translate(_SPELLINGS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _stop() -> None:
    print("landscape: stopped.", file=sys.stderr, flush=True)
    os._exit(INTERRUPTED)  # a normal exit would wait for any thread that is still compiling


def _stop_if_interrupted(report: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that arrives inside a garbage-collection callback, and JAX installs one."""
    if report.exc_type is KeyboardInterrupt:
        _stop()
    sys.__unraisablehook__(report)
