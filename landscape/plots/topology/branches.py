"""A bifurcation diagram, with the shares of the starts stacked beneath it."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from landscape.plots.style import (
    GREYS,
    INK,
    add_captions,
    add_legend,
    is_logarithmic,
    key,
    lasting_colours,
    lay_out,
    plain,
)
from landscape.results import schema, summary
from landscape.results.status import Status
from landscape.results.topology.branches import along, small_print, whole

_MAX_NAMED = 10
_NO_GAP = 1e-4  # units
_MARKS = {
    "fold": ("a minimum appears or vanishes", {"marker": "o", "mfc": "white", "ms": 6}),
    "switch": ("another becomes the best", {"marker": "*", "mfc": INK, "ms": 10}),
    "limit": ("the optimiser's limit for holding it", {"marker": "s", "mfc": "#D7191C", "ms": 6}),
}


def draw_alone(ax: Axes, tracks: xr.Dataset) -> None:
    tracks = whole(tracks)
    _draw_branches(ax, tracks, _telling_parameter(tracks))
    ax.set_xlabel(_label(tracks))
    add_captions(ax, _title(tracks), small_print(tracks))
    add_legend(ax, _entries(tracks))


def draw_overview(figure: Figure, tracks: xr.Dataset) -> None:
    tracks = whole(tracks)
    lay_out(figure, (11, 8), _title(tracks), small_print(tracks))
    page = figure.add_gridspec(1, 2, width_ratios=[1, 0.001])
    above, middle, below = np.asarray(page[0].subgridspec(3, 1, height_ratios=[1.7, 1, 1]).subplots(sharex=True))
    _draw_branches(above, tracks, _telling_parameter(tracks))
    _draw_branches(middle, tracks, None)
    failures = _draw_shares(below, tracks)
    side = figure.add_subplot(page[1])
    side.set_axis_off()
    add_legend(side, _entries(tracks) + failures)


def _label(tracks: xr.Dataset) -> str:
    name = along(tracks)
    return plain(name if name in tracks["parameter"].values else name.replace("_", " "))


def _title(tracks: xr.Dataset) -> str:
    return f"How the minima and their basins change with {_label(tracks)}"


def _telling_parameter(tracks: xr.Dataset) -> str:
    """The one that keeps the branches furthest apart or, for a lone branch, that moves the most."""
    free = [name for name in tracks["parameter"].values.tolist() if name not in summary.fixed_parameters(tracks)]
    params = tracks["branch_params"].sel(parameter=free).values[:, :_MAX_NAMED]
    nearest = np.fmin.reduce(np.diff(np.sort(params, axis=1), axis=1), axis=1, initial=np.inf)
    moved = np.fmax.reduce(np.abs(np.diff(params, axis=0)), axis=(0, 1), initial=0)
    units = schema.first_descent(tracks)["units"]
    gaps = np.divide(np.where(np.isfinite(nearest), nearest, moved), [units[name] for name in free])
    return free[int(np.log(gaps + _NO_GAP).sum(axis=0).argmax())]


def _draw_branches(ax: Axes, tracks: xr.Dataset, parameter: str | None) -> None:
    """One of their parameters, or else their loss."""
    heights = tracks["curve_loss"] if parameter is None else tracks["curve_params"].sel(parameter=parameter)
    curves = dict(
        zip(tracks["branch"].values.tolist(), zip(tracks["curve_at"].values, heights.values, strict=True), strict=True)
    )
    for (number, curve), colour in zip(curves.items(), lasting_colours(tracks["branch"].values), strict=True):
        ax.plot(*curve, color=colour, linewidth=2.2 if number < _MAX_NAMED else 1, zorder=2 + (not number))
    for event, owner in {"fold": "fold_branch", "switch": "switch_to", "limit": "limit_branch"}.items():
        pairs = zip(tracks[f"{event}_at"].values, tracks[owner].values, strict=True)
        places = np.reshape([(at, np.interp(at, *curves[number])) for at, number in pairs if number in curves], (-1, 2))
        ax.plot(*places.T, linestyle="", mec=INK, zorder=4, **_MARKS[event][1])  # type: ignore[arg-type]
    values = tracks[along(tracks)].values
    ax.set(ylabel=plain(parameter or summary.loss_name(tracks)), xscale="log" if is_logarithmic(values) else "linear")
    if np.ptp(values):
        ax.set_xlim(values[0], values[-1])
    ax.grid(alpha=0.25)


def _draw_shares(ax: Axes, tracks: xr.Dataset) -> list[Artist]:
    """Returns the legend's keys for runs that found no minimum."""
    failures = tracks["failure_share"].isel(failure=tracks["failure_share"].values.any(axis=0))
    names = failures["failure"].values.tolist()
    greys = GREYS[[-Status[name.upper()] for name in names]]
    shares = np.hstack([tracks["branch_share"].fillna(0).values, failures.values])
    colours = np.vstack([lasting_colours(tracks["branch"].values), greys])
    ax.stackplot(tracks[along(tracks)].values, shares.T, colors=colours, linewidth=0)
    ax.set(xlabel=_label(tracks), ylabel="share of the starts", ylim=(0, 1))
    return [key(grey, name) for grey, name in zip(greys, names, strict=True)]


def _entries(tracks: xr.Dataset) -> list[Artist]:
    numbers = tracks["branch"].values[:_MAX_NAMED]
    entries: list[Artist] = [
        key(colour, f"branch {number}: from {at[0]:.5g} to {at[-1]:.5g}")
        for number, colour, at in zip(numbers, lasting_colours(numbers), tracks["curve_at"].values, strict=False)
    ]
    marks = [mark for event, mark in _MARKS.items() if tracks.sizes[event]]
    return entries + [Line2D([], [], linestyle="", mec=INK, label=text, **style) for text, style in marks]  # type: ignore[arg-type]
