"""From what was typed to a problem, axes and an optimiser."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import landscape as ls
from landscape.axes import WHOLE_NUMBER_AXES, axis_values, check_memory
from landscape.errors import InputError

DEFAULT_COUNT = 128


@contextmanager
def _blaming(flag: str, text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{flag} {text}: {error}") from None


def _split(text: str, taken: dict[str, Any]) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.rpartition("="))
    if not (name and equals and value):
        raise InputError("Write a name, an equals sign and a value.")
    if name in taken:
        raise InputError(f"{name} is given twice.")
    return name, value


def _number(text: str) -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"{text!r} is not a number.") from None
    if not math.isfinite(value):
        raise InputError(f"{text} is not finite.")
    return value


def with_values(problem: "ls.Problem", sets: list[str] | None, fixes: list[str] | None) -> "ls.Problem":
    seen: dict[str, float] = {}
    for flag, texts in {"--set": sets, "--fix": fixes}.items():
        for text in texts or []:
            with _blaming(flag, text):
                name, value = _split(text, seen)
                seen[name] = _number(value)
                problem = (problem.fix if flag == "--fix" else problem.start_at)({name: seen[name]})
    return problem


def axes_from(texts: list[str] | None, given: list[str], count: int | None = DEFAULT_COUNT) -> dict[str, np.ndarray]:
    """`given` are the --set and --fix options. With no `count`, a range that has none is left as its two ends."""
    axes: dict[str, np.ndarray] = {}
    valued = {text.rpartition("=")[0].strip() for text in given}
    for text in texts or []:
        with _blaming("--vary", text):
            name, spec = _split(text, axes)
            if name in valued:
                raise InputError(f"{name} is also given one value, by --set, --fix or an option of its own.")
            values = _range(name, spec, count) if ":" in spec else [_number(part) for part in spec.split(",")]
            axes[name] = axis_values(name, values)
    return axes


def _range(name: str, spec: str, default_count: int | None) -> np.ndarray:
    parts = spec.split(":")
    logarithmic = parts[-1].strip() == "log"
    numbers = [_number(part) for part in parts[: -1 if logarithmic else None]]
    if len(numbers) not in (2, 3):
        raise InputError("Write a range as LOW:HIGH, LOW:HIGH:N or LOW:HIGH:N:log.")
    low, high, count = (*numbers, default_count or (1024 if logarithmic else 2))[:3]
    if count < 1 or count % 1:
        raise InputError(f"The range is empty: N must be a whole number from 1, not {count:g}.")
    if low > high or (low == high and count > 1):
        raise InputError(f"The range is empty: {low:g} is not below {high:g}.")
    if not math.isfinite(high - low):
        raise InputError("The range is too wide to be finite.")
    if logarithmic and low <= 0:
        raise InputError("A log range must lie above 0.")
    check_memory(int(count), 32)
    values = (np.geomspace if logarithmic else np.linspace)(low, high, int(count))
    return np.unique(values.round()) if name in WHOLE_NUMBER_AXES else values


def optimizer_arguments(texts: list[str] | None, **named: Any) -> dict[str, Any]:
    """The keywords for `Descent`: those with options of their own, and those from --arg."""
    arguments = {name: value for name, value in named.items() if value is not None}
    for text in texts or []:
        with _blaming("--arg", text):
            name, value = _split(text, arguments)
            words = {"true": True, "false": False}
            if value.lower() in words:
                arguments[name] = words[value.lower()]
            elif value.isidentifier():
                arguments[name] = value
            else:
                arguments[name] = int(value) if value.isdecimal() else _number(value)
    return arguments
