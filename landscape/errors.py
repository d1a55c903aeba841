"""The one exception for input that the user can put right, and the wording of its messages."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Real


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the way out."""


def listing(names: Collection[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    shown = ", ".join(map(str, islice(names, most)))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def whole_number(name: str, value: object, least: int = 1, most: int = 2**53) -> int:
    if not isinstance(value, Real) or not least <= float(value) <= most or value % 1:
        limit = f" to {most:,}" if most < 2**53 else ""
        raise InputError(f"{name} must be a whole number from {least}{limit}, not {value!r}.")
    return int(float(value))


def brief(error: BaseException) -> str:
    """Another library's exception, in one line."""
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"


_on_the_command_line = ContextVar("on_the_command_line", default=False)


@contextmanager
def on_the_command_line() -> Iterator[None]:
    """Within this, messages name a command's flags and not a function's arguments."""
    token = _on_the_command_line.set(True)
    try:
        yield
    finally:
        _on_the_command_line.reset(token)


def worded(python: str, command: str) -> str:
    """A part of a message, in the words of the interface that was called."""
    return command if _on_the_command_line.get() else python


def option(name: str) -> str:
    """An argument that has a flag of the same name."""
    return worded(name, f"--{name}")
