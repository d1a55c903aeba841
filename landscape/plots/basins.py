"""Outcomes as a map, a strip, or shares along a line. Each drawing returns the legend's keys for its own marks."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from landscape.plots.losses import marker_area
from landscape.plots.style import HALO, INK, Palette, cell_edges, is_best_of_all, label_axes
from landscape.results import schema
from landscape.results.shares import CONFIDENCE, tally, wilson_interval

_MAX_BOUNDARIES_LABELLED = 8
_MAX_CELLS_A_SIDE = 2000
_BAND = "#FFF3D6"


def draw_map(ax: Axes, palette: Palette, outcome: xr.DataArray, names: list[str]) -> list[Artist]:
    """`names` are the horizontal axis and the vertical one."""
    label_axes(ax, palette.result, names)
    outcome = thinned(outcome)
    paint(ax, outcome, palette.table[outcome.values], names)
    if outcome.ndim == 2:
        x, y = (cell_edges(outcome[name].values) for name in names)
        _outline(ax, x, y, np.where(np.isin(outcome, palette.named) | (outcome < 0), outcome, len(palette.table)))
    return _mark_minima(ax, palette, names)


def thinned(cells: xr.DataArray) -> xr.DataArray:
    """More cells than pixels are thinned, never averaged: a blend of two labels would be a third."""
    if cells.ndim == 1:
        return cells
    return cells.thin({name: -(-size // _MAX_CELLS_A_SIDE) for name, size in cells.sizes.items()})


def paint(ax: Axes, cells: xr.DataArray, colours: np.ndarray, names: list[str]) -> None:
    """A colour for each cell of a map, or for each dot of a table of starts."""
    x, y = (cells[name].values for name in names)
    if cells.ndim == 1:
        edge = {"edgecolors": INK, "linewidths": 0.4} if cells.size <= 1000 else {"linewidths": 0}
        order = np.argsort(cells.values == 0, kind="stable")  # the best basin on top
        ax.scatter(x[order], y[order], c=colours[order], s=marker_area(cells.size), rasterized=True, **edge)
    else:
        ax.pcolormesh(cell_edges(x), cell_edges(y), colours, rasterized=True)


def paint_strip(ax: Axes, outcome: xr.DataArray, table: np.ndarray, name: str) -> np.ndarray:
    """Colour the panel's whole height by the outcome along an ascending line. Returns where that changes."""
    edges, values = cell_edges(outcome[name].values), outcome.values
    changes = np.flatnonzero(np.diff(values)) + 1
    stretches = np.concatenate([[0], changes, [len(values)]])
    colours = table[values[stretches[:-1]]][None]
    ax.pcolormesh(edges[stretches], [0, 1], colours, transform=ax.get_xaxis_transform(), rasterized=True)
    ax.set_xlim(edges[0], edges[-1])
    return edges[changes]


def draw_strip(ax: Axes, palette: Palette, outcome: xr.DataArray, name: str) -> list[Artist]:
    """Each start's outcome as a colour."""
    label_axes(ax, palette.result, [name])
    changes = paint_strip(ax, outcome.sortby(name), palette.table, name)
    ax.set(yticks=[], ylim=(0, 1))
    if schema.has_boundaries(palette.result):
        _mark_boundaries(ax, palette.result)
    elif len(changes) < 60:
        ax.vlines(changes, 0, 1, color=INK, linewidth=0.6)
    return _mark_minima(ax, palette, [name])


def draw_shares(ax: Axes, palette: Palette, outcome: xr.DataArray, name: str, close_ups: list[Axes]) -> list[Artist]:
    """Each outcome's share of the seeds. `close_ups` are panels for the `narrow_bands`, if there is room for them."""
    result, outcome = palette.result, outcome.sortby(name).transpose(name, "seed")
    line, seeds = outcome[name].values, outcome.sizes["seed"]
    kinds, share = tally(outcome.values)
    for panel in (ax, *close_ups):
        for kind, column in zip(kinds, share.T, strict=True):
            colour, order = palette.table[kind], 3 + (kind == 0)
            panel.fill_between(line, *wilson_interval(column, seeds), color=colour, alpha=0.3, linewidth=0)
            panel.plot(line, column, color=colour, linewidth=2, marker=".", markersize=5, zorder=order)
        for low, high in _bands(result):
            panel.axvspan(low, high, facecolor=_BAND, zorder=0)
        label_axes(panel, result, [name])
        panel.set_ylim(-0.03, 1.03)
    for panel in (ax, *close_ups[:1]):
        panel.set_ylabel(f"share of {seeds:,} seeds")
    for panel, (low, high) in zip(close_ups, narrow_bands(result), strict=False):
        panel.set_xlim(low - 0.6 * (high - low), high + 0.6 * (high - low))
        panel.set_title(f"chance decides from {low:.6g} to {high:.6g}", fontsize=9)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.xaxis.set_major_formatter(ScalarFormatter())
    ax.margins(x=0.01)
    keys: list[Artist] = [Patch(color="#888888", alpha=0.3, linewidth=0, label=f"shading: {CONFIDENCE:.0%} interval")]
    if _bands(result):
        keys.append(Patch(facecolor=_BAND, label="band where chance decides"))
        _mark_boundaries(ax, result)
    return keys


def _bands(result: xr.Dataset) -> list[tuple[float, float]]:
    if not schema.has_boundaries(result) or "seed" not in result.dims:
        return []
    return list(zip(result["low"].values, result["high"].values, strict=True))


def narrow_bands(result: xr.Dataset) -> list[tuple[float, float]]:
    """The bands of chance that get close-ups: those under a tenth of the line, if there are at most three."""
    narrow = [(low, high) for low, high in _bands(result) if 10 * (high - low) < np.ptp(_line_of(result))]
    return narrow if len(narrow) <= 3 else []


def _line_of(result: xr.Dataset) -> np.ndarray:
    return result[result["basin"].dims[0]].values


def _outline(ax: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray) -> None:
    """Lines along the edges between cells of different outcomes, unless they would hide the cells."""
    row, column = np.nonzero(np.diff(labels, axis=1))
    upright = np.stack([x[column + 1], y[row], x[column + 1], y[row + 1]], axis=1)
    row, column = np.nonzero(np.diff(labels, axis=0))
    level = np.stack([x[column], y[row + 1], x[column + 1], y[row + 1]], axis=1)
    if len(upright) < 25 * labels.shape[0] and len(level) < 25 * labels.shape[1] and labels.shape[1] <= 600:
        segments = np.concatenate([upright, level]).reshape(-1, 2, 2)
        ax.add_collection(LineCollection(list(segments), colors=INK, linewidths=0.4, rasterized=True), autolim=False)


def _mark_minima(ax: Axes, palette: Palette, names: list[str]) -> list[Artist]:
    """Number the minima that lie within the picture, where its axes are parameters."""
    result, names = palette.result, list(map(schema.parameter_of, names))
    if palette.constants or not set(names) <= set(result["parameter"].values):
        return []
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    marked: list[np.ndarray] = []
    for index in palette.named:
        x, y = (*result["minimum_params"].sel(parameter=names).values[index], 0.5)[:2]
        if left <= x <= right and bottom <= y <= top:
            style = (
                {"marker": "o", "ms": 7}
                if index or not is_best_of_all(result)
                else {"marker": "*", "ms": 16, "zorder": 4}
            )
            ax.plot(x, y, color=palette.table[index], mec=INK, path_effects=HALO, clip_on=False, **style)  # type: ignore[arg-type]
            place = ax.transAxes.inverted().transform(ax.transData.transform((x, y)))
            crowded = any(np.abs(place - other).max() < 0.035 for other in marked)
            rise = -12 if crowded or place[1] > 0.95 else 5
            offset = {"xytext": (-7 if crowded else 7, rise), "ha": "right" if crowded else "left"}
            ax.annotate(str(index), (x, y), textcoords="offset points", fontsize=9, path_effects=HALO, **offset)  # type: ignore[arg-type]
            marked.append(place)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    key = Line2D([], [], marker="o", color="white", mec=INK, linestyle="", label="where each minimum lies")
    return [key] if marked else []


def _mark_boundaries(ax: Axes, result: xr.Dataset) -> None:
    crossings, widths = result["crossing"].values, (result["high"] - result["low"]).values
    if len(crossings) < 60:
        ax.vlines(crossings, 0, 1, transform=ax.get_xaxis_transform(), color=INK, linewidth=0.8)
    if len(crossings) > _MAX_BOUNDARIES_LABELLED:
        return
    for place, (crossing, width) in enumerate(zip(crossings, widths, strict=True)):
        digits = int(np.clip(np.log10(max(abs(crossing), width) / width) + 2, 3, 6))
        ax.annotate(
            f"{crossing:.{digits}g}",
            (crossing, 0.88 - 0.09 * (place % 4)),
            xycoords=ax.get_xaxis_transform(),
            ha="center",
            fontsize=9,
            zorder=6,
            bbox={"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0.5},
        )
