"""Saddles, passes and ways as text, as JSON and as rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import listing, option
from landscape.results import findings, records, reports, rows, schema, scores, summary
from landscape.results.columns import columns
from landscape.results.topology import passes

_MAX_ROWS = 20
_MAX_STOPS = 8  # minima, that are named on a way


def describe_search(links: xr.Dataset) -> str:
    search, count = schema.settings(links)["saddles"], links.sizes["minimum"]
    new = f", {count - search['given']:,} of them new" * (count > search["given"])
    return (
        f"{search['searches']:,} searches, round {int(links['minimum_searched'].sum()):,} of the {count:,} minima{new}"
    )


def caveats(links: xr.Dataset) -> list[str]:
    """What the search leaves open."""
    search, lines = (
        schema.settings(links)["saddles"],
        ["This is a search and not a proof: a lower pass may have been missed."],
    )
    if len(groups := passes.islands(links["pass_saddle"].values)) > 1:
        apart = sorted(number for group in groups if best_of(links) not in group for number in group)
        lines.append(f"Still unconnected to minimum {best_of(links)}: {listing(apart)}.")
    if left := int((~links["minimum_searched"]).sum()):
        lines.append(f"{left:,} minima were not searched round, since {option('limit')} is {search['limit']:,}.")
    if "on_kink" in search:
        lines.append(
            f"Searches stopped on kinks, from a loss of {search['on_kink']:.8g} up. A pass on a kink has no Hessian to "
            "certify it, and is not counted."
        )
    if "on_ridge" in search:
        lines.append(
            f"Searches met whole curves of stationary points, from a loss of {search['on_ridge']:.8g} up, as where an "
            "amplitude is zero. Those are not isolated saddles, and are not counted."
        )
    return lines


def best_of(links: xr.Dataset) -> int:
    """Minimum 0, unless one that is new is clearly lower."""
    losses = links["minimum_loss"].values
    return (
        int(losses.argmin())
        if losses.min() < losses[0] - scores.tie_at(losses[0], schema.first_descent(links)["loss_scale"])
        else 0
    )


def _to_the_best(links: xr.Dataset, most: int | None = None) -> list[dict[str, Any]]:
    best, highest, joins = best_of(links), links["pass_saddle"].values, links["saddle_joins"].values
    heights, losses, found = links["pass_loss"].values[:, best], links["minimum_loss"].values, []
    for start in np.flatnonzero(highest[:, best] >= 0)[:most].tolist():
        way = passes.crossings(highest, joins, start, best)
        found.append(
            {"from": start, "to": best, "loss": heights[start].item(), "barrier": (heights - losses)[start].item()}
            | {
                "saddles": [saddle for saddle, _ in way],
                "minima": [start, *(int(joins[s, 1 - side]) for s, side in way)],
            }
        )
    return found


def _heading(result: xr.Dataset) -> str:
    problem = schema.settings(result)["problem"]
    fixed = [(name, value) for name, value in problem["start"].items() if name in problem["fixed"]]
    return summary.describe_problem(result) + (f"; {summary.assignments(fixed)}" if fixed else "")


def small_print(result: xr.Dataset) -> list[str]:
    return [_heading(result), describe_search(result)]


def summary_of_saddles(links: xr.Dataset) -> list[str]:
    if not links.sizes["minimum"]:
        sections = [findings.failure(links), _heading(links), "No minimum was found, so there is no pass between two."]
        return "\n\n".join(filter(None, [*sections, _saddles(links) if links.sizes["saddle"] else ""])).split("\n")
    sections = ["\n".join(small_print(links)), reports.listed_minima(links), _saddles(links), _passes(links)]
    return "\n\n".join(filter(None, [*sections, "\n".join(caveats(links))])).split("\n")


def _saddles(links: xr.Dataset) -> str:
    if not (count := links.sizes["saddle"]):
        return "No saddle was found."
    names, params = links["parameter"].values[: reports.MAX_PARAMETERS], summary.rounded_off(links, "saddle_params")
    table = [["saddle", "loss", "joins", *names]]
    for index, (loss, joins) in enumerate(
        zip(links["saddle_loss"].values[:_MAX_ROWS], links["saddle_joins"].values, strict=False)
    ):
        sides = " and ".join(
            str(side) if side >= 0 else "none" for side in sorted(joins, key=lambda side: (side < 0, side))
        )
        table.append([str(index), f"{loss:.8g}", sides, *(f"{value:.7g}" for value in params[index, : len(names)])])
    return columns(table) + reports.and_more(count - _MAX_ROWS)


def _passes(links: xr.Dataset) -> str:
    if links.sizes["minimum"] == 1:
        return "There is only one minimum, and so no pass between two."
    table = [["minimum", "pass", "barrier", "the way"]]
    for way in _to_the_best(links, reports.MAX_MINIMA - 1):
        stops = way["minima"] if len(way["minima"]) <= _MAX_STOPS else [*way["minima"][:3], "…", *way["minima"][-3:]]
        table.append([str(way["from"]), f"{way['loss']:.8g}", f"{way['barrier']:.6g}", " > ".join(map(str, stops))])
    more = int((links["pass_saddle"].values[best_of(links)] >= 0).sum()) - len(table) + 1
    return f"The lowest passes to minimum {best_of(links)}:\n{columns(table)}{reports.and_more(more)}" * (
        len(table) > 1
    )


def record_of_saddles(links: xr.Dataset) -> dict[str, Any]:
    variables = {key: f"saddle_{key}" for key in ("loss", "params")}
    saddles = records.rows_of(links, variables, links.sizes["saddle"])
    return {
        "minima": records.of_minima(links),
        "saddles": [
            row | {"joins": joins} for row, joins in zip(saddles, links["saddle_joins"].values.tolist(), strict=True)
        ],
        "passes": _to_the_best(links) if links.sizes["minimum"] else [],
        "connected": passes.islands(links["pass_saddle"].values),
    }


def table_of_saddles(links: xr.Dataset) -> pd.DataFrame:
    """One row for each saddle."""
    joins = [(f"joins_{side}", links["saddle_joins"].isel(side=side)) for side in range(2)]
    named = [(name, links[name]) for name in ("saddle", "saddle_loss")]
    return rows.table_of([*named, *joins, *rows.by_parameter(links, "saddle")], links["saddle_loss"])


def describe_way(way: xr.Dataset) -> str:
    stops, losses = way["way_minima"].values, way["way_loss"].values
    barrier = losses.max() - way["minimum_loss"].values[stops[0]]
    return f"From minimum {stops[0]} to {stops[-1]}: a pass at {losses.max():.8g}, and a barrier of {barrier:.6g}"


def summary_of_way(way: xr.Dataset) -> list[str]:
    visited, crossed = (listing(way[name].values.tolist(), 30) for name in ("way_minima", "way_saddles"))
    return [*small_print(way), "", describe_way(way), f"It visits the minima {visited}, over the saddles {crossed}."]


def record_of_way(way: xr.Dataset) -> dict[str, Any]:
    points = records.rows_of(way, {key: f"way_{key}" for key in ("distance", "loss", "params")}, way.sizes["way_step"])
    stops = {key: way[f"way_{key}"].values.tolist() for key in ("minima", "saddles")}
    return {"minima": records.of_minima(way), "way": stops | {"loss": way["way_loss"].max().item(), "points": points}}


def table_of_way(way: xr.Dataset) -> pd.DataFrame:
    named = [(name, way[name]) for name in ("way_distance", "way_loss")]
    return rows.table_of([*named, *rows.by_parameter(way, "way")], way["way_loss"])
