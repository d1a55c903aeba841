"""From a saved result back to its problem and optimiser, where that is safe and the problem is still the same."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import landscape as ls
from landscape.errors import InputError
from landscape.explorer.command import Command
from landscape.explorer.subject import Frozen, Live, Subject
from landscape.plots.reducing import reduced
from landscape.problems.sources import BUILT_IN
from landscape.results import schema, summary
from landscape.results.kinds import kind_of
from landscape.results.settings import DescentSettings
from landscape.results.status import Status
from landscape.sweep.axes import even_values

_POINTS_CHECKED = 16


def reopened(result: xr.Dataset, path: Path, given: Mapping[str, str], colour: str, threads: int | None) -> Subject:
    """`given` holds any arguments of `open_problem` with which the user overrides the recorded ones."""
    schema.check_whole(result)
    if not (kind := kind_of(result)).can_rerun:
        raise InputError(f"{path} holds {kind.noun}, and no map of basins. Draw it with export.")
    if "preferred_chunks" in schema.per_run(result).encoding:
        result = reduced(result).load()
    if "optimizer" in result.dims:
        result = result.isel(optimizer=0)
    settings, saved = schema.settings(result), _as_map(result)
    try:
        job = _job(result, *_source(path, settings["problem"], given))
        ranges = {name: np.unique(result[name]) for name in schema.axis_names(result)}
        if "search" in settings:
            ranges = {}
        for name, span in settings.get("descent", {}).get("scale_over", {}).items():
            ranges |= {name: even_values(name, **span)} if np.ptp(ranges.get(name, 0)) else {}
        options = {"within": _descent_record(result).get("within"), "threads": threads, "saved": saved}
        return Live.of(job, ranges, colour, known=result if "basin" in result else None, **options)
    except InputError as error:
        if given:
            raise
        if saved is None:
            raise InputError(f"{path} is not a basin map over two axes, so it has to be run again. {error}") from None
        return Frozen(saved, str(path), str(error), colour)


def _as_map(result: xr.Dataset) -> xr.Dataset | None:
    if not kind_of(result).is_map or "start" in result.dims:
        return None
    flat = result.squeeze([name for name in result["basin"].dims if result.sizes[name] == 1])
    names = list(flat["basin"].dims)
    return flat.drop_duplicates(names).sortby(names) if len(names) == 2 else None


def _source(path: Path, record: Mapping[str, Any], given: Mapping[str, str]) -> tuple[str, ls.Problem]:
    """A result may come from anyone, so the only file that it can name is a table beside it, or in this folder."""
    origin = {
        key: str(record["origin"][key])
        for key in ("x", "y", "sigma", "model", "loss", "scale")
        if key in record.get("origin", {})
    }
    source, name = given.get("source"), Path(str(record.get("origin", {}).get("source", ""))).name
    if source is None and (not name or name.endswith(".py") or name.rpartition(":")[0].endswith(".py")):
        example = name or "file.py:name"
        raise InputError(f"Its problem is Python code, which is run only if you name it: add --problem {example}.")
    if source is None:
        places = (
            [name] if name in BUILT_IN else [str(file) for file in (path.with_name(name), Path(name)) if file.is_file()]
        )
        if not places:
            raise InputError(f"Its data file, {name}, is not beside it or in this folder: add --problem FILE.")
        source = places[0]
    if source.rpartition(":")[0].endswith(".py"):
        origin = {}
    elif not name and "points" in record:  # a curve that was made in Python is named by its formula
        origin = {"model": record["name"]} | {
            "loss" if key == "name" else key: str(value)
            for key, value in record.get("loss", {}).items()
            if key != "estimated"
        }
    return source, ls.open_problem(source, **origin | {key: value for key, value in given.items() if key != "source"})


def _job(result: xr.Dataset, source: str, original: ls.Problem) -> Command:
    settings, problem = schema.settings(result), original
    record = settings["problem"]
    own = original.penalty.text if original.penalty else ""
    if penalty := record.get("penalty", "").removeprefix(own).removeprefix(" + "):
        problem = problem.with_penalty(penalty)
    unset = settings.get("centred_phases", [])
    if "search" in settings:  # the page begins at the best fit, and not at starts that nobody chose
        unset = [name for name, value in record["start"].items() if original.start.get(name) == value]
    picked = {
        name: result[name].item() for name in settings["axes"] if name in result.coords and result[name].size == 1
    }
    starts = {name: picked.get(name, value) for name, value in record["start"].items()}
    problem = problem.start_at(
        {name: value for name, value in starts.items() if name not in unset or name in record["fixed"]}
    )
    problem = replace(problem, fixed=frozenset(record["fixed"]))
    problem = problem.bound(
        {n: (low, high) for n, (low, high) in record.get("bounds", {}).items() if n not in problem.bounds}
    )
    if not _has_the_same_loss(result, problem):
        raise InputError(f"The loss of {source} is not the one in this result: its data or its model has changed.")
    return Command(source, original, problem, _descent(result), [penalty] if penalty else [])


def _descent_record(result: xr.Dataset) -> DescentSettings:
    return next(iter(schema.descents(result).values()), DescentSettings())


def _descent(result: xr.Dataset) -> ls.Descent:
    record = _descent_record(result)
    if not record or ("search" in schema.settings(result) and "learning_rate" not in record["arguments"]):
        return ls.Descent()
    own = summary.settings_of(result, record)
    if record["scaling"] == "automatic":
        own.pop("learning_rate", None)
    try:
        return ls.Descent(record["optimizer"], schedule=record["schedule"], **own, **record.get("asked", {}))
    except InputError:
        raise InputError("Its optimiser or schedule was made in Python, and cannot be built again from it.") from None


def _has_the_same_loss(result: xr.Dataset, problem: ls.Problem) -> bool:
    losses = schema.per_run(result)
    usable = np.isfinite(losses.values) & (result["status"].values != Status.DIVERGED if "status" in result else True)
    if not len(index := np.flatnonzero(usable)):
        return True
    index = index[np.linspace(0, len(index) - 1, _POINTS_CHECKED).astype(int)]
    if (params := result.get("final_params", result.get("profile_params"))) is not None:
        points = pd.DataFrame(params.values.reshape(losses.size, -1)[index], columns=params["parameter"].values)
    else:
        names = schema.axis_names(result)
        points = pd.DataFrame({n: result[n].variable.set_dims(losses.sizes).values.ravel()[index] for n in names})
    if not set(points) <= set(problem.layout.names):
        return False
    expected = losses.values.ravel()[index]
    unbounded = replace(problem, bounds={})  # a float32 end may round past a bound
    settings = schema.settings(result)
    options: dict[str, Any] = {
        "precision": settings.get("precision", "float64"),
        "batch_size": settings.get("batch_size"),
    }
    found = [ls.grid(unbounded.start_at(row), {}, **options).loss.item() for row in points.to_dict("records")]
    scale = _descent_record(result).get("loss_scale", np.abs(expected).max())
    tolerance = 1e-6 if options["precision"] == "float64" else 1e-4
    return bool(np.allclose(found, expected, rtol=tolerance, atol=tolerance * scale / 100))
