"""Results, as the page wants them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex
from scipy import ndimage

import landscape as ls
from landscape.errors import InputError
from landscape.explorer.subject import Sheet
from landscape.explorer.view import MAX_CELLS, View
from landscape.planning.precision import ROUNDINGS_APART, roundings_apart
from landscape.plots.losses import COLOURS, loss_norm
from landscape.plots.measures import MEASURES, Shading
from landscape.plots.style import GREYS, Palette, lasting_colours
from landscape.results import schema, scores, summary
from landscape.results.records import dumped
from landscape.results.status import Status

_LEVELS = 32
_SCALE = [to_hex(colour) for colour in colormaps[COLOURS](np.linspace(0, 1, _LEVELS))]
_NO_LEVEL = "#dddddd"
_MAX_IN_LEGEND = 12
SHADES = {"start": "loss at the start", "end": "loss where the run ends", **MEASURES}


def packed(record: dict[str, Any], arrays: Mapping[str, Any] | None = None) -> bytes:
    """Four bytes for the length of some JSON, the JSON, and the arrays that it lists, each at a multiple of 8 bytes."""
    flat = {name: np.ascontiguousarray(array) for name, array in (arrays or {}).items()}
    header = dumped(
        record | {"arrays": [[name, array.dtype.name, array.size] for name, array in flat.items()]}
    ).encode()
    parts: list[bytes | memoryview] = [
        len(header).to_bytes(4, "little") + header,
        *(array.reshape(-1).view(np.uint8).data for array in flat.values()),
    ]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % 8)))


def picture(sheet: Sheet, view: View, result: xr.Dataset) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Both panels of one stage, and all that the page says about them."""
    shown, settings = _in_view(result, view), schema.settings(result)
    palette, descent = Palette.of(shown), schema.first_descent(result)
    computed = shown["computed"].values if "computed" in shown else np.ones(shown["basin"].shape, bool)
    paint = palette.outcome.values
    arrays = {
        "up": shown[view.up.name].values.astype(float),
        "across": shown[view.across.name].values.astype(float),
        "paint": (paint % len(palette.table)).astype(np.int32),
        "basin": shown["basin"].values.astype(np.int32),
        "status": shown["status"].values.astype(np.uint8),
        "computed": computed.astype(np.uint8),
        "final_loss": shown["final_loss"].values,
    }
    if sheet.chart:
        arrays["start_loss"] = sheet.chart.start_losses(shown).values
    if view.counts_steps and "steps_to_converge" in shown:
        arrays["cost"] = shown[f"{view.shade}_to_converge"].values
    arrays["level"], scale = _levels(view, shown, arrays)
    arrays["late"] = summary.not_yet_arrived(shown).values.astype(np.uint8)
    remarks = summary.describe_arrivals(shown, int(arrays["late"].sum())), summary.describe_lowest(result)
    record = {
        "colours": _hex(palette.table),
        "scale": scale,
        "legend": _legend(palette, paint),
        "minima": _minima(shown),
        "ranked": bool(palette.constants or scores.changing_constants(shown)),
        "starts": _starts(settings),
        "description": [*summary.describe(result.drop_vars("computed", errors="ignore")), *filter(None, remarks)],
        "automatic": descent["scaling"] == "automatic",
        "precision": descent["precision"],
        "warning": _precision_warning(sheet, descent["precision"]),
        "note": sheet.note,
        "command": sheet.command,
    }
    return record, arrays


def _in_view(result: xr.Dataset, view: View) -> xr.Dataset:
    """A saved map may be wider than the view, or finer than any screen."""
    parts = {}
    for span in view.spans:
        values = result[span.name].values
        first = max(int(np.searchsorted(values, span.low, "right")) - 1, 0)
        last = min(int(np.searchsorted(values, span.high)) + 1, len(values))
        if span.high < values[0] or span.low > values[-1]:
            first = last = 0
        parts[span.name] = slice(first, last, max(1, -(-(last - first) // MAX_CELLS)))
    return result.isel(parts)


def _hex(colours: np.ndarray) -> list[str]:
    return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in np.round(255 * colours).astype(int).tolist()]


def _levels(view: View, shown: xr.Dataset, arrays: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
    """The landscape's colour in each cell, and its colour bar."""
    norm: Normalize
    if view.shade in MEASURES:
        shading = Shading.of(shown, view.shade)
        values, norm = shading.values.values, shading.norm
    else:
        if view.shade == "start" and "start_loss" not in arrays:
            raise InputError("A saved map does not hold the loss at its starts.")
        values = arrays["start_loss"] if view.shade == "start" else _final_losses(shown, arrays["computed"])
        norm = loss_norm(xr.DataArray(values))
    finite = np.isfinite(values)
    level = np.full(values.shape, _LEVELS, np.uint8)
    if finite.any():
        level[finite] = np.clip(np.asarray(norm(np.maximum(values[finite], norm.vmin))) * _LEVELS, 0, _LEVELS - 1)
    ticks = np.asarray(norm.inverse(np.linspace(0, 1, 3))).tolist() if finite.any() else []
    colours = _SCALE[:: -1 if view.shade in MEASURES else 1]
    return level, {"title": SHADES[view.shade], "colours": [*colours, _NO_LEVEL], "ticks": ticks}


def _final_losses(shown: xr.Dataset, computed: np.ndarray) -> np.ndarray:
    """A cell that was filled in takes that of the nearest run."""
    losses = shown["final_loss"].where(shown["status"] != Status.DIVERGED).values
    if computed.all() or not computed.any():
        return losses
    return losses[tuple(ndimage.distance_transform_edt(computed == 0, return_distances=False, return_indices=True))]


def _legend(palette: Palette, paint: np.ndarray) -> list[dict[str, Any]]:
    """The minima in view that are best or largest, the rest together, and the ways of reaching none."""
    share = np.bincount((paint % len(palette.table)).ravel(), minlength=len(palette.table)) / max(paint.size, 1)
    present, colours = np.flatnonzero(share[: -len(GREYS)]), _hex(palette.table)
    largest = present[np.argsort(-share[present], kind="stable")]
    listed = sorted(list(dict.fromkeys([*present[: _MAX_IN_LEGEND // 2], *largest]))[:_MAX_IN_LEGEND])
    entries = [
        {"colour": colours[kind], "share": share[kind], "minimum": int(kind)}
        | ({"title": palette.title(kind), "detail": palette.where(kind).strip()} if palette.constants else {})
        for kind in listed
    ]
    if len(rest := np.setdiff1d(present, listed)):
        entries.append({"colour": "", "share": share[rest].sum(), "title": f"{len(rest):,} other minima", "detail": ""})
    return entries + [
        {"colour": colours[-status], "share": share[-status], "title": status.label, "detail": status.meaning}
        | {"lost": True}
        for status in Status
        if status and share[-status]
    ]


def _minima(result: xr.Dataset) -> dict[str, Any]:
    losses, params = summary.without_noise(result)
    return {
        "names": result["parameter"].values.tolist(),
        "fixed": summary.fixed_parameters(result),
        "loss": losses.tolist(),
        "params": params.tolist(),
        "degenerate": result["minimum_degenerate"].values.tolist(),
        "kink": result["minimum_sharpness"].isnull().values.tolist(),
        "digits": summary.digits_of(result).tolist(),
    }


def _starts(settings: Mapping[str, Any]) -> dict[str, float | None]:
    """The starts as they were run, which an automatic descent may have taken from the data."""
    return {**settings["problem"]["start"], **dict.fromkeys(settings["centred_phases"])}


def _precision_warning(sheet: Sheet, precision: str) -> str:
    plan = sheet.chart and sheet.chart.plan
    if sheet.note or not plan or (apart := roundings_apart(plan, precision, plan.reference_axes)) >= ROUNDINGS_APART:
        return ""
    return (
        f"Precision is running out: neighbouring cells are {apart:.2g} rounding steps of {precision} apart, "
        "so the finest detail is rounding."
    )


def measures(view: View, result: xr.Dataset) -> dict[str, Any]:
    """Those that this view allows."""
    record: dict[str, Any] = {}
    shown = _in_view(result, view)
    with suppress(InputError):
        record["entropy"], record["boundary_entropy"] = ls.basin_entropy(shown)
        fit = ls.uncertainty_exponent(shown)
        record |= {name: fit[name].item() for name in ("exponent", "error", "dimension")}
    return record


def run(result: xr.Dataset) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    status = Status(result["status"].item())
    record = {"status": int(status), "minima": _minima(result), "basin": result["basin"].item()}
    record["late"] = bool(summary.not_yet_arrived(result))
    if status or "minimum_colour" in result:
        [record["colour"]] = _hex(GREYS[[-status]] if status else lasting_colours(result["minimum_colour"].values))
    names = ("step", "frame_step", "path_params", "path_loss", "data_x", "data_y", "curve_x", "curve_y")
    return record, {name: result[name].values.astype(float) for name in names if name in result.variables}
