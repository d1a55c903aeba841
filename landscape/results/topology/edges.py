"""The edges of basins along a second axis, as text, as JSON and as rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.results import records, reports, rows, schema
from landscape.results.columns import columns
from landscape.results.status import Status, outcome_name, outcomes

_MAX_ROWS = 80
_SIDES = ("below", "above")
_VARIABLES = (
    "low",
    "high",
    "crossing",
    "crossing_count",
    *(f"{p}_{side}" for p in ("basin", "status") for side in _SIDES),
)


def axes_of(edges: xr.Dataset) -> list[str]:
    """The second axis, and the line's."""
    return schema.settings(edges)["axes"][:2]


def table_of_edges(edges: xr.Dataset) -> pd.DataFrame:
    """One row for each edge at each value."""
    table = rows.table_of([(name, edges[name]) for name in (axes_of(edges)[0], *_VARIABLES)], edges["crossing"])
    return table[table["crossing"].notna()]


def side_of(table: pd.DataFrame, side: str) -> np.ndarray:
    """The outcome on one side of each row's edge."""
    status = np.array([Status[label.upper()] for label in table[f"status_{side}"]], int)
    return outcomes(table[f"basin_{side}"].to_numpy(), status)


def record_of_edges(edges: xr.Dataset) -> dict[str, Any]:
    name = axes_of(edges)[0]
    boundaries = table_of_edges(edges).rename(columns={name: "at"}).to_dict("records")
    return {"along": name, "boundaries": boundaries, "minima": records.of_minima(edges)}


def summary_of_edges(edges: xr.Dataset) -> list[str]:
    table, name, seeded = table_of_edges(edges), axes_of(edges)[0], "seed" in edges.dims
    lines = [[name, *(["even odds at", "chance from", "to"] if seeded else ["boundary", "low", "high"]), *_SIDES, ""]]
    places = table[[name, "crossing", "low", "high"]].to_numpy(float)[:_MAX_ROWS]
    for row, count, *sides in zip(
        places, table["crossing_count"], *(side_of(table, side) for side in _SIDES), strict=False
    ):
        band = f"a fractal band, of {count:,} crossings or more" * (count > 1)
        lines.append([*(f"{value:.{6 if seeded else 8}g}" for value in row), *map(outcome_name, sides), band])
    found = columns(lines) + reports.and_more(len(table) - _MAX_ROWS)
    return reports.of_ends(
        edges, reports.listed_minima(edges), found if len(table) else "The outcome does not change on any line."
    )
