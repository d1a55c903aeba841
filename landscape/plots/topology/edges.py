"""The edges of basins as curves over a second axis."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from landscape.plots.basins import paint
from landscape.plots.folding import arranged, commonest
from landscape.plots.runs import draw_runs
from landscape.plots.style import INK, Palette, add_captions, add_legend, cell_edges, label_axes
from landscape.results import summary
from landscape.results.topology.edges import axes_of, side_of, table_of_edges

_BAND = {"facecolor": (1, 1, 1, 0.55), "edgecolor": INK, "hatch": "////", "linewidth": 0}
_LEAPS = np.array([0, 0.01, 0.5])  # of the line, that an edge may move, by how many of its sides stay the same


def draw_edges(ax: Axes, edges: xr.Dataset) -> None:
    second, line = axes_of(edges)
    if second not in edges.dims:
        draw_runs([ax], edges.isel(boundary=edges["crossing"].notnull().values), "outcome")
        return
    palette, table = Palette.of(edges), table_of_edges(edges)
    outcome = commonest(arranged(palette.outcome, [line, second]))
    label_axes(ax, edges, [line, second])
    paint(ax, outcome, palette.table[outcome.values], [line, second])

    values, (at, crossing) = outcome[second].values, table[[second, "crossing"]].to_numpy(float).T
    row, walls = np.searchsorted(values, at), cell_edges(values)
    is_band = (table["crossing_count"].to_numpy() > 1) | ("seed" in edges.dims)
    for place, low, high in zip(row[is_band], table["low"][is_band], table["high"][is_band], strict=True):
        ax.add_patch(Rectangle((low, walls[place]), high - low, walls[place + 1] - walls[place], **_BAND))  # type: ignore[arg-type]
    sharp = table["crossing_count"].to_numpy() == 1
    sides, points = np.array([side_of(table, "below"), side_of(table, "above")]), np.column_stack([crossing, at])
    links = []
    for edge in np.flatnonzero(sharp):  # on to the nearest edge of the same basins, at the next value
        gaps, shared = np.abs(crossing - crossing[edge]), (sides == sides[:, [edge]]).sum(axis=0)
        is_next = sharp & (row == row[edge] + 1) & (gaps < _LEAPS[shared] * np.ptp(edges[line].values))
        links += [points[[edge, np.where(is_next, gaps, np.inf).argmin()]]] * bool(is_next.any())
    ax.add_collection(LineCollection(links, colors=INK, linewidths=1.2), autolim=False)
    ax.plot(*points[sharp].T, ".", color=INK, markersize=4, scalex=False, scaley=False)

    keys: list[Artist] = [Line2D([], [], color=INK, marker=".", label="an edge")] * bool(sharp.any())
    band = "band where chance decides" if "seed" in edges.dims else "band where the edge is fractal"
    keys += [Patch(label=band, **_BAND)] * bool(is_band.any())  # type: ignore[arg-type]
    add_captions(ax, "How the edges of the basins move", summary.describe(edges))
    add_legend(ax, [*palette.entries(outcome.values, with_shares=False), *keys])
