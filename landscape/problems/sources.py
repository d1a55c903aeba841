"""A problem from what a user types: a built-in's name, a data file, or `file.py:name`."""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from landscape.errors import InputError, brief, listing, option
from landscape.formulas.expression import column_of, is_label
from landscape.formulas.parse import parse
from landscape.io.tables import Table, read_table
from landscape.problems.curves import SINUSOID, SINUSOID_START, curve, sinusoid
from landscape.problems.misfits import Poisson
from landscape.problems.problem import Description, Problem
from landscape.problems.surfaces import SURFACES

BUILT_IN: dict[str, Callable[[], Problem]] = {"sinusoid": sinusoid, **SURFACES}


def open_problem(
    source: str | Path = "sinusoid",
    *,
    x: str | None = None,
    y: str | None = None,
    sigma: str | None = None,
    model: str | None = None,
    loss: str | None = None,
    scale: float | str | None = None,
    each: str | None = None,
) -> Problem:
    """A problem from what the command line takes.

    Args:
        source: A built-in's name, `file.py:name` for a `Problem` in a Python file, or a table to fit. Rows that lack a
            value are dropped, and so is a row of totals.
        x, y, sigma: A table's columns, by name or by number from 1. One of two columns needs neither `x` nor `y`.
        model: A formula, and by default the sinusoid. It may name further columns.
        loss, scale: As for `curve`.
        each: A column that says which series a row belongs to.

    Returns:
        A `Problem`.

    >>> open_problem("rosenbrock").start
    {'x': -1.2, 'y': 1.0}
    """
    given = {"source": Path(source).name, "x": x, "y": y, "sigma": sigma, "model": model}
    given |= {"loss": loss, "scale": None if scale is None else str(scale), "each": each}
    origin = {name: str(value) for name, value in given.items() if value is not None}
    fitting: dict[str, Any] = {"model": model, "loss": loss, "scale": None if scale is None else float(scale)}
    chosen = {name: value for name, value in fitting.items() if value is not None}
    problem = _opened(str(source), {"x": x, "y": y, "sigma": sigma, "each": each}, chosen)
    return replace(problem, description=replace(problem.description, origin=origin))


def _opened(source: str, roles: dict[str, str | None], fitting: dict[str, Any]) -> Problem:
    """`roles` name a table's columns, and `fitting` holds any arguments for `curve`."""
    file, _, name = (source, "", "") if source.endswith(".py") else source.rpartition(":")
    if source not in BUILT_IN and not file.endswith(".py"):
        if not Path(source).exists():
            raise InputError(f"There is no file or built-in problem {source!r}. Built in: {listing(list(BUILT_IN))}.")
        return _from_table(Path(source), roles, fitting)
    if any(column is not None for column in roles.values()):
        raise InputError(
            f"{option('x')}, {option('y')}, {option('sigma')} and {option('each')} name the columns of a data file, "
            f"and {source} is not one."
        )
    if fitting and (source not in BUILT_IN or source in SURFACES):
        raise InputError(f"{option(next(iter(fitting)))} needs data to fit, and {source} brings its own loss.")
    problem = BUILT_IN[source]() if source in BUILT_IN else _from_python(Path(file), name)
    return replace(_fitted(*problem.data, **fitting), description=problem.description) if fitting else problem


def _fitted(x: Any, y: Any, model: str | None = None, **options: Any) -> Problem:
    if model is not None:
        return curve(model, x, y, **options)
    return replace(curve(SINUSOID, x, y, SINUSOID_START, **options), unset=frozenset(SINUSOID_START))


def _from_table(path: Path, named: dict[str, str | None], fitting: dict[str, Any]) -> Problem:
    table, model, x = read_table(path), fitting.get("model"), named["x"]
    places = {role: table.find(str(name)) for role, name in named.items() if name is not None}
    names = [] if model is None else list(dict.fromkeys(parse(model).names()))
    groups = {name: table.find(column_of(name)) for name in names if is_label(name)}
    names = [name for name in names if name not in groups]
    for role in ("x", "y") if model is None or "x" in names else ("y",):
        is_named = role not in places and [name.casefold() for name in table.names].count(role) == 1
        if is_named and table.find(role) not in places.values():
            places[role] = table.find(role)
    inputs = _named_inputs(table, names, places, x, bool(groups))
    roles = ["y"] if (inputs or groups) and "x" not in names else ["x", "y"]
    if "x" in places and "x" not in roles and places["x"] not in inputs.values():
        raise InputError(
            f"{option('x')} names {table.names[places['x']]!r}, but the formula uses only {listing(list(inputs))}."
        )
    missing = [role for role in roles if role not in places]
    spare = [
        column
        for column in (table.filled if len(table.names) > 2 else (0, 1))
        if column not in (*places.values(), *inputs.values(), *groups.values())
    ]
    if missing and table.misfit:
        raise InputError(
            f"{path}: {table.misfit}. Give {option('x')} and {option('y')} as column numbers, counted from 1."
        )
    if missing and len(spare) != len(missing):
        raise InputError(
            f"{path} has the columns {listing(table.names)}. Choose among them with {' and '.join(map(option, roles))}."
        )
    places |= zip(missing, spare, strict=False)
    if "x" in roles:
        inputs = {"x": places["x"]} | inputs

    others = {f" {role}": places[role] for role in ("y", "sigma", "each") if role in places}
    columns, notes = table.columns(others | inputs | groups)
    xs = {name: columns[name].numbers_or_days() for name in inputs}
    ys, sigmas = columns[" y"].numbers_or_complex(), columns[" sigma"].numbers() if "sigma" in places else None
    if sigmas is not None:
        columns[" sigma"].refuse(
            pd.Series(sigmas <= 0, columns[" y"].text.index), "cannot be a sigma, which must be above zero"
        )
    if fitting.get("loss") == Poisson.name:
        columns[" y"].refuse(pd.Series(ys.real < 0, columns[" y"].text.index), "is negative, and a count cannot be")
    values = {column_of(name): columns[name].text for name in groups} | {name: xs[name][0] for name in xs}
    each = (series := columns.pop(" each", None)) and series.text.rename(series.name)
    problem = _fitted(values, ys, sigma=sigmas, each=each, **fitting)
    labels = (", ".join(label for _, label in xs.values()) or "its groups", columns[" y"].name)
    return replace(problem, description=Description(labels, {role: item.name for role, item in columns.items()}, notes))


def _named_inputs(
    table: Table, names: list[str], places: dict[str, int], x: str | None, has_groups: bool
) -> dict[str, int]:
    """The formula's names that are exactly those of columns. One that has another role is a parameter all the same."""
    taken = {place for role, place in places.items() if role != "x" or "x" in names}
    if table.misfit or ("x" in names and len(table.filled) <= 2 + ("sigma" in places) + ("each" in places)):
        return {}
    found = {name: table.find(name) for name in names if name != "x" and name in (*table.names, x)}
    if names and "x" not in names and not found and not has_groups:
        alike = {name: column for name in names for column in table.names if name.casefold() == column.casefold()}
        for name, column in alike.items():
            raise InputError(f"The formula uses no column. For the column {column!r}, write {column} and not {name}.")
    return {name: place for name, place in found.items() if place not in taken}


def _from_python(path: Path, name: str) -> Problem:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    spec = importlib.util.spec_from_file_location(f"_landscape_problem_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, folder := str(path.resolve().parent))  # as `python file.py` would, for the file's own imports
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            # An import would trust its cached bytecode after an edit of the same length within the same second.
            exec(compile(path.read_bytes(), path.absolute(), "exec"), vars(module))
            found = getattr(module, name, None)
            found = found() if callable(found) else found
    except Exception as error:
        raise InputError(f"Loading {path}:{name} failed with {brief(error)}") from error
    finally:
        sys.path.remove(folder)
    if not isinstance(found, Problem):
        there = [key for key, value in vars(module).items() if isinstance(value, Problem)]
        raise InputError(
            f"{path} has no Problem called {name!r}. Write {path}:NAME. It has: {listing(there) or 'none'}."
        )
    return found
