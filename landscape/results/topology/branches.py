"""A continuation as text, as JSON and as rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.results import records, reports, rows, schema, summary
from landscape.results.columns import columns
from landscape.results.status import Ending

_MAX_ROWS = 30
_HOW = {Ending.FOLD: "", Ending.RUNAWAY: ", at infinity", Ending.LOST: "? It could be followed no further"}


def along(tracks: xr.Dataset) -> str:
    return schema.settings(tracks)["continuation"]["along"]


def whole(tracks: xr.Dataset) -> xr.Dataset:
    """With both of its dimensions, even if one value or one branch was picked out, and ascending."""
    for name in (name for name in ("branch", along(tracks)) if name not in tracks.dims):
        prefixes = ("branch_", "curve_" if name == "branch" else "failure_")
        held = {key: item.expand_dims(name) for key, item in tracks.data_vars.items() if str(key).startswith(prefixes)}
        tracks = tracks.drop_vars([name, *held]).assign(held)
    return tracks.sortby(along(tracks)).transpose(along(tracks), "branch", ...)


def small_print(tracks: xr.Dataset) -> list[str]:
    settings, name = schema.settings(tracks), along(tracks)
    starts = "a search" if settings["continuation"]["is_search"] else "a map"
    span = f"from {tracks[name].min():.6g} to {tracks[name].max():.6g}"
    return [*summary.describe(tracks), f"{starts} at each of {tracks[name].size:,} values of {name}, {span}"]


def summary_of_continuation(tracks: xr.Dataset) -> list[str]:
    tracks = whole(tracks)
    found = (
        [_branches(tracks), _events(tracks)] if tracks.sizes["branch"] else ["No run reached a minimum at any value."]
    )
    return "\n\n".join(["\n".join(small_print(tracks)), *found]).split("\n")


def _free(tracks: xr.Dataset) -> list[str]:
    names = tracks["parameter"].values.tolist()
    return [name for name in names if name not in summary.fixed_parameters(tracks)][: reports.MAX_PARAMETERS]


def _branches(tracks: xr.Dataset) -> str:
    name, free, spans = along(tracks), _free(tracks), tracks["curve_at"].values[:, [0, -1]]
    tracks = tracks.assign(curve_params=tracks["curve_params"].copy(data=summary.rounded_off(tracks, "curve_params")))
    firsts, losses = (
        tracks["curve_params"].sel(parameter=free).values[:, 0],
        summary.rounded_off(tracks, "curve_loss")[:, 0],
    )
    shares = tracks["branch_share"].fillna(0).max(name).values
    table = [["branch", f"from {name}", "to", "largest share", "first loss", *(f"first {key}" for key in free)]]
    for row, number in enumerate(tracks["branch"].values[: reports.MAX_MINIMA]):
        figures = [f"{value:.8g}" for value in spans[row]] + [reports.percent(shares[row]), f"{losses[row]:.8g}"]
        table.append([str(number), *figures, *(f"{value:.7g}" for value in firsts[row])])
    return columns(table) + reports.and_more(len(spans) - reports.MAX_MINIMA)


def _events(tracks: xr.Dataset) -> str:
    record, free, events = _events_of(tracks), _free(tracks), []
    for fold in record["folds"]:
        where = summary.assignments([(key, fold["params"][key]) for key in free], 6)
        how = _HOW[Ending[fold["kind"].upper()]]
        events.append(
            (fold["at"], f"branch {fold['branch']} {'vanishes' if fold['vanishes'] else 'appears'}{how} ({where})")
        )
    events += [
        (item["at"], f"branch {item['to']} becomes the best, in place of {item['from']}") for item in record["switches"]
    ]
    for limit in record["limits"]:
        hold = "can no longer hold" if limit["held_below"] else "begins to hold"
        events.append((limit["at"], f"the optimiser {hold} branch {limit['branch']}"))
    places = columns([[along(tracks)], *([f"{at:.8g}"] for at, _ in sorted(events)[:_MAX_ROWS])]).split("\n")
    texts = ["as it rises", *(text for _, text in sorted(events))]
    lines = "\n".join(f"{place}  {text}" for place, text in zip(places, texts, strict=False))
    settings = schema.settings(tracks)
    is_unknown = not settings["continuation"]["has_limits"] and settings["descent"]["scaling"] == "none"
    unknown = (
        "\nNo stability limit is known for these runs, so only the shares show where they lose a minimum." * is_unknown
    )
    quiet = "No branch appears, vanishes or becomes the best in this range."
    return (lines + reports.and_more(len(events) - _MAX_ROWS) if events else quiet) + unknown


def _events_of(tracks: xr.Dataset) -> dict[str, list[dict[str, Any]]]:
    def listed(dimension: str, *keys: str) -> list[dict[str, Any]]:
        return records.rows_of(tracks, {key: f"{dimension}_{key}" for key in keys}, tracks.sizes[dimension])

    folds = listed("fold", "at", "branch", "vanishes", "kind", "loss", "params")
    return {
        "folds": [fold | {"kind": Ending(fold["kind"]).label} for fold in folds],
        "switches": listed("switch", "at", "from", "to"),
        "limits": listed("limit", "at", "branch", "held_below"),
    }


def record_of_continuation(tracks: xr.Dataset) -> dict[str, Any]:
    tracks, variables = whole(tracks), {key: f"branch_{key}" for key in ("loss", "share", "params")}
    branches = []
    for number in tracks["branch"].values.tolist():
        branch = tracks.sel(branch=number)
        points = records.rows_of(branch, variables | {"at": along(tracks)}, tracks.sizes[along(tracks)])
        low, high = branch["curve_at"].values[[0, -1]].tolist()
        branches.append({"from": low, "to": high, "points": [point for point in points if not np.isnan(point["loss"])]})
    return {"along": along(tracks), "values": tracks[along(tracks)].values.tolist(), "branches": branches} | _events_of(
        tracks
    )


def table_of_continuation(tracks: xr.Dataset) -> pd.DataFrame:
    """One row for each branch at each value where it exists."""
    tracks = whole(tracks)
    named = [(name, tracks[name]) for name in (along(tracks), "branch", "branch_loss", "branch_share")]
    table = rows.table_of([*named, *rows.by_parameter(tracks, "branch")], tracks["branch_loss"])
    return table[table["branch_loss"].notna()]
