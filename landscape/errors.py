"""The one exception for input that the user can put right."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the way out."""


def listing(names: Sequence[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def brief(error: BaseException) -> str:
    """Another library's exception, in one line."""
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"
