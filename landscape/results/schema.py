"""What every result carries: its kind, its format version and the settings that made it."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any

import xarray as xr

from landscape.errors import InputError

FORMAT_VERSION = 1

# An axis becomes a coordinate of the result, so it cannot share a name with these.
RESERVED_NAMES = frozenset(
    {"loss", "final_params", "final_loss", "steps", "status", "basin", "parameter", "start", "step", "scaling"}
    | {"path_params", "path_loss", "minimum", "minimum_params", "minimum_loss", "minimum_share"}
    | {"minimum_sharpness", "minimum_degenerate", "boundary", "crossing", "basin_below"}
    | {"basin_above", "status_below", "status_above", "outcome", "share", "share_low", "share_high"}
)


def stamped(result: xr.Dataset, kind: str, settings: dict[str, Any]) -> xr.Dataset:
    """The result with its provenance attached."""
    attributes = {"kind": kind, "settings": json.dumps(settings), "versions": _versions()}
    return result.assign_attrs(format_version=FORMAT_VERSION, **attributes)


@cache
def _versions() -> str:
    return json.dumps({name: version(name) for name in ("jax-landscape", "jax", "optax", "numpy", "xarray")})


def check(result: object, source: str = "This") -> None:
    """Refuse anything but a result that this release understands."""
    if not isinstance(result, xr.Dataset) or not {"format_version", "kind", "settings"} <= result.attrs.keys():
        raise InputError(f"{source} is not a landscape result: it lacks the attributes that say how it was made.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {result.attrs['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade jax-landscape."
        )


def settings(result: xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["settings"])


def axis_names(result: xr.Dataset) -> list[str]:
    """The axes that still vary in this result, which may be a selection from a larger one."""
    return [name for name in settings(result)["axes"] if name in result.coords and result[name].ndim]


def has_boundaries(result: xr.Dataset) -> bool:
    return "crossing" in result


def per_run(result: xr.Dataset) -> xr.DataArray:
    """A variable with one value for each point of the sweep."""
    return result["loss" if result.attrs["kind"] == "grid" else "final_loss"]
