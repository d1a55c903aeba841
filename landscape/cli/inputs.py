"""From what was typed to start values and axes."""

import math
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

import landscape as ls
from landscape.errors import InputError
from landscape.results.schema import axis_for
from landscape.sweep.axes import axis_values, check_memory, even_values

DEFAULT_COUNT = 128
ALONG_COUNT = 21


@contextmanager
def blaming(flag: str, text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{flag} {text}: {error}") from None


def split(text: str, taken: dict[str, Any]) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.rpartition("="))
    if not (name and equals and value):
        raise InputError("Write a name, an equals sign and a value.")
    if name in taken:
        raise InputError(f"{name} is given twice.")
    return name, value


def number(text: str) -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        raise InputError(f"{text!r} is not a number.") from None
    if not math.isfinite(value):
        raise InputError(f"{text} is not finite.")
    return value


def with_values(problem: ls.Problem, sets: list[str] | None, fixes: list[str] | None, varied: list[str]) -> ls.Problem:
    """A parameter that is `varied` gets its values from its axis, and so is fixed by its name alone."""
    seen: dict[str, float] = {}
    for flag, texts in {"--set": sets, "--fix": fixes}.items():
        for text in texts or []:
            with blaming(flag, text):
                if flag == "--fix" and text.strip() in varied:
                    problem = replace(problem, fixed=problem.fixed | {text.strip()})
                    continue
                name, value = split(text, seen)
                seen[name] = number(value)
                problem = (problem.fix if flag == "--fix" else problem.start_at)({name: seen[name]})
    return problem


def with_bounds(problem: ls.Problem, texts: list[str] | None) -> ls.Problem:
    for text in texts or []:
        with blaming("--bound", text):
            name, spec = split(text, dict(problem.bounds))
            if spec.count(":") != 1:
                raise InputError("Write the bounds as LOW:HIGH, LOW: or :HIGH.")
            low, high = (None if end.strip().lstrip("+-") in ("", "inf") else number(end) for end in spec.split(":"))
            problem = problem.bound({name: (low, high)})
    return problem


def axes_from(
    texts: list[str] | None,
    given: list[str],
    count: int | None,
    sampled: bool,
    flag: str = "--vary",
    parameters: Container[str] = (),
) -> dict[str, Any]:
    """`given` are the --set and --fix options.

    A range with no count of its own gets `count` values, or its two ends. If it is to be `sampled`, it stays a range.
    """
    axes: dict[str, Any] = {}
    valued = {text.rpartition("=")[0].strip() for text in given}
    for text in texts or []:
        with blaming(flag, text):
            name, spec = split(text, axes)
            if name in valued:
                raise InputError(f"{name} is also given one value, by --set, --fix or an option of its own.")
            name = axis_for(name) if name in parameters else name
            values = _range(name, spec, count) if ":" in spec else [number(part) for part in spec.split(",")]
            axes[name], parts = axis_values(name, values), [part.strip() for part in spec.split(":")]
            if sampled and len(parts) > 1 and parts[2:] in ([], ["log"]):
                axes[name] = (number(parts[0]), number(parts[1]), *parts[2:])
    return axes


def _range(name: str, spec: str, default_count: int | None) -> np.ndarray:
    parts = spec.split(":")
    logarithmic = parts[-1].strip() == "log"
    numbers = [number(part) for part in parts[: -1 if logarithmic else None]]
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
    return even_values(name, low, high, int(count), logarithmic)


def two_minima(text: str) -> tuple[int, int]:
    with blaming("--between", text):
        if not (numbers := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", text)):
            raise InputError("Write the numbers of two minima, as in 3,0.")
    return int(numbers[1]), int(numbers[2])


def plane_from(texts: list[str] | None) -> dict[str, tuple[float, float] | None]:
    plane: dict[str, tuple[float, float] | None] = {}
    for text in texts or []:
        with blaming("--plane", text):
            if "=" not in text:
                plane |= dict.fromkeys(name.strip() for name in re.split(r",(?![^[]*\])", text))
                continue
            name, spec = split(text, plane)
            if spec.count(":") != 1:
                raise InputError("Write the range as LOW:HIGH.")
            low, high = _range(name, spec, None)
            plane[name] = (low, high)
    return plane
