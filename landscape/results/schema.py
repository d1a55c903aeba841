"""What every result carries: its kind, its format version and the settings that made it."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.results.kinds import Kind, kind_of, with_flags
from landscape.results.settings import DescentSettings, Settings

FORMAT_VERSION = 2
WITHIN = 1e-4
"""By default, a run has converged when this share of its way down is left."""
ARRIVED = 1e-3
"""A run has arrived once it is within this share of the loss's scale of its minimum."""
FEW_RUNS = 12
"""Up to this many paths are shown one by one, with their fits. More are a swarm."""
BACKDROP_DIMENSIONS = ("backdrop_up", "backdrop_across")

# An axis becomes a coordinate of the result, so it cannot share a name with these.
RESERVED_NAMES = frozenset(
    {"loss", "final_params", "final_loss", "steps", "status", "basin", "parameter", "start", "step", "scaling"}
    | {"path_params", "path_loss", "minimum", "minimum_params", "minimum_loss", "minimum_share"}
    | {"minimum_sharpness", "minimum_degenerate", "boundary", "crossing", "basin_below"}
    | {"basin_above", "status_below", "status_above", "outcome", "share", "share_low", "share_high"}
    | {prefix + part for prefix in ("", "final_", "path_", "minimum_") for part in ("data_loss", "penalty")}
    | {"minimum_share_low", "minimum_share_high", "profile_params", "steps_to_converge", "gradients_to_converge"}
    | {"optimizer", "backdrop", *BACKDROP_DIMENSIONS, "frame_step"}
    | {prefix + part for prefix in ("data_", "curve_") for part in ("x", "y", "point")}
    | {"data_fit", "data_group", "data_trend", "sampled", "computed", "missing", "safe_low", "safe_high", "wave"}
    | {f"minimum_{part}" for part in ("errors", "loose", "at_bound", "period", "alias_of", "colour", "kink", "tied")}
    | {"start_loss", "steps_to_target", "final_sharpness", "settled_loss", "tried_low", "tried_high"}
)
_PARAMETER = "param."


def axis_for(parameter: str) -> str:
    """The name of a parameter's axis: its own, unless results use that.

    >>> axis_for("b"), axis_for("steps")
    ('b', 'param.steps')
    """
    return _PARAMETER + parameter if parameter in (*RESERVED_NAMES, "seed", "batch_size") else parameter


def parameter_of(axis: str) -> str:
    return bare if axis_for(bare := axis.removeprefix(_PARAMETER)) == axis else axis


def further_dimensions(variable: str) -> tuple[str, ...]:
    """Those that a variable of the runs has beyond the axes."""
    return ("step",) * variable.startswith("path_") + ("parameter",) * variable.endswith("_params")


def stamped(result: xr.Dataset, kind: Kind, settings: Settings) -> xr.Dataset:
    """The result with its provenance attached, and with its codes explained."""
    attributes = {"kind": kind.name, "settings": json.dumps(settings), "versions": _versions()}
    return with_flags(result.assign_attrs(format_version=FORMAT_VERSION, **attributes))


@cache
def _versions() -> str:
    return json.dumps({name: version(name) for name in ("jax-landscape", "jax", "optax", "numpy", "xarray")})


def check(result: object, source: str = "This") -> None:
    """Refuse anything but a result that this release understands."""
    if not isinstance(result, xr.Dataset) or not {"format_version", "kind", "settings"} <= result.attrs.keys():
        raise InputError(f"{source} is not a landscape result: it lacks the attributes that say how it was made.")
    check_version(result.attrs["format_version"], source)


def check_version(version: int, source: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade jax-landscape."
        )


def check_whole(result: xr.Dataset) -> None:
    """Refuse a result whose missing runs would bias what is made of it."""
    check(result)
    if missing := what_is_missing(result):
        raise InputError(f"This needs every run, and the result is {missing}. Run its sweep again to finish it.")


def what_is_missing(result: xr.Dataset) -> str:
    if (missing := settings(result).get("missing")) is None:
        return ""
    points, total = missing["points"], missing["of"]
    return f"unfinished: {points:,} of its {total:,} points ({100 * points / total:.3g}%) are missing"


def with_settings(result: xr.Dataset, more: Settings) -> xr.Dataset:
    return result.assign_attrs(settings=json.dumps(settings(result) | more))


def settings(result: xr.Dataset) -> Settings:
    return json.loads(result.attrs["settings"])


def axis_names(result: xr.Dataset) -> list[str]:
    """The axes that still vary in this result, which may be a selection from a larger one."""
    return [name for name in settings(result)["axes"] if name in result.coords and result[name].ndim]


def descents(result: xr.Dataset) -> dict[str, DescentSettings]:
    """The settings of each optimiser that is still in this result, by name. A lone one has no name."""
    recorded = settings(result)
    if "descents" not in recorded:
        return {"": recorded["descent"]} if "descent" in recorded else {}
    names = np.atleast_1d(result["optimizer"].values).tolist() if "optimizer" in result.coords else recorded["descents"]
    return {name: recorded["descents"][name] for name in names}


def first_descent(result: xr.Dataset) -> DescentSettings:
    """For what all the optimisers of a result share, such as the loss's scale."""
    return next(iter(descents(result).values()))


def is_close_up(result: xr.Dataset) -> bool:
    return any("scale_over" in descent for descent in descents(result).values())


def tuned_axes(result: xr.Dataset) -> list[str]:
    """The axes that are settings of the optimiser."""
    if not descents(result):
        return []
    return [name for name in axis_names(result) if name != "seed" and name not in parameter_axes(result)]


def parameter_names(result: xr.Dataset) -> list[str]:
    """Of a result of runs. Training lists only those on its axes, since a network may have millions."""
    return result["parameter"].values.tolist() if (started := settings(result).get("started")) is None else started


def parameter_axes(result: xr.Dataset) -> list[str]:
    """What each of those is called as an axis."""
    return list(map(axis_for, parameter_names(result)))


def slice_record(result: xr.Dataset) -> dict[str, Any]:
    """How the problem was cut from a larger one. It is empty for any other problem."""
    return settings(result).get("problem", {}).get("slice", {})


def metric_names(result: xr.Dataset) -> list[str]:
    return [name for name in settings(result).get("metrics", []) if name in result]


def has_boundaries(result: xr.Dataset) -> bool:
    return "crossing" in result


def per_run(result: xr.Dataset) -> xr.DataArray:
    """A variable with one value for each point of the sweep."""
    return result[kind_of(result).per_point]
