"""Recorded runs on the landscape beneath them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.lines import Line2D

from landscape.errors import listing
from landscape.plots import losses
from landscape.plots.style import HALO, INK, Palette, cell_edges, plain, wrapped
from landscape.results import schema, summary
from landscape.results.status import Status

_RUN_COLOURS = np.vstack(
    [
        to_rgba_array(["#0072B2", "#D55E00", "#009E73", "#AA4499", "#E69F00", "#332288"]),
        to_rgba_array(["#56B4E9", "#882255", "#999933", "#117733", "#CC6677", "#000000"]),
    ]
)[:, :3]
# Pale, so that paths of any colour show on it. Low is dark, as in the other figures.
_GROUND = ListedColormap(colormaps["bone"](np.linspace(0.62, 1, 128)))
_MAX_TRAILS = 600


@dataclass(frozen=True)
class Tracks:
    """A result of `path`, with one row for each run."""

    result: xr.Dataset
    steps: np.ndarray
    params: np.ndarray
    loss: np.ndarray
    colours: np.ndarray
    palette: Palette

    @staticmethod
    def of(result: xr.Dataset) -> Tracks:
        steps, palette = result["step"].values, Palette.of(result)
        params = result["path_params"].values.reshape(-1, len(steps), result.sizes["parameter"])
        loss = result["path_loss"].values.reshape(-1, len(steps))
        few = len(loss) <= schema.FEW_RUNS
        colours = _RUN_COLOURS[: len(loss)] if few else palette.table[palette.outcome.values.ravel()]
        params, loss = (np.where(np.abs(values) < 1e100, values, np.nan) for values in (params, loss))
        tracks = Tracks(result, steps, params, loss, colours, palette)
        gone = tracks._off_the_picture & tracks.diverged[:, None]
        # The swings of a run that blows up would paint over every panel, so it is shown only until it leaves.
        after = np.pad(np.logical_or.accumulate(gone, axis=1), ((0, 0), (2, 0)))[:, :-2]
        params[after], loss[after] = np.nan, np.nan
        return tracks

    @property
    def _off_the_picture(self) -> np.ndarray:
        plane = schema.settings(self.result)["backdrop"]["plane"]
        off = np.zeros(self.loss.shape, bool)
        for name, dimension in zip(plane, self.result["backdrop"].dims, strict=True):
            low, high = self.result[dimension].values[[0, -1]]
            off |= (self.of_parameter(name) < low) | (self.of_parameter(name) > high)
        return off

    @property
    def is_swarm(self) -> bool:
        return len(self.loss) > schema.FEW_RUNS

    @property
    def drawn_runs(self) -> np.ndarray:
        """Those that get a line. More would only hide each other."""
        return np.sort(np.random.default_rng(0).permutation(len(self.loss))[:_MAX_TRAILS])

    @property
    def diverged(self) -> np.ndarray:
        return self.result["status"].values.ravel() == Status.DIVERGED

    def of_parameter(self, name: str) -> np.ndarray:
        return self.params[:, :, self.result["parameter"].values.tolist().index(name)]

    @property
    def places(self) -> np.ndarray:
        """By run, step, and horizontal then vertical position. Over one parameter, the height is the loss."""
        columns = [self.of_parameter(name) for name in schema.settings(self.result)["backdrop"]["plane"][::-1]]
        return np.stack([*columns, self.loss][:2], axis=-1)

    def captions(self) -> list[str]:
        """Each run's name and what became of it."""
        minima = summary.without_noise(self.result)[0]
        outcomes = [
            f"minimum {basin}, loss {minima[basin]:.4g}" if basin >= 0 else Status(status).label
            for basin, status in zip(self.result["basin"].values.flat, self.result["status"].values.flat, strict=True)
        ]
        names = summary.run_names(self.result)
        return [f"{name or 'the run'} → {outcome}" for name, outcome in zip(names, outcomes, strict=True)]

    def entries(self, with_marks: bool = True) -> list[Artist]:
        if self.is_swarm:
            return list(self.palette.entries(self.palette.outcome.values))
        keys: list[Artist] = [
            Line2D([], [], color=colour, linewidth=2, label=plain("\n".join(wrapped([text], 34))))
            for colour, text in zip(self.colours, self.captions(), strict=True)
        ]
        marks = {"start": {"marker": "o", "mfc": "white"}, "end": {"marker": "D", "ms": 5}} if with_marks else {}
        return keys + [Line2D([], [], color=INK, linestyle="", label=text, **style) for text, style in marks.items()]  # type: ignore[arg-type]

    def small_print(self) -> list[str]:
        return [*summary.describe(self.result), describe_ground(self.result)]


def describe_ground(result: xr.Dataset) -> str:
    backdrop = schema.settings(result)["backdrop"]
    section = summary.describe_section(backdrop["through"], backdrop["profiled"])
    if backdrop["centred_phases"]:
        section += f", with {listing(backdrop['centred_phases'])} measured in the middle of the data"
    return section and f"beneath the paths, a {section}"


def draw_ground(ax: Axes, result: xr.Dataset) -> None:
    """The landscape. It fixes the panel's limits."""
    backdrop, plane = result["backdrop"], schema.settings(result)["backdrop"]["plane"]
    values, x = losses.finite(backdrop), backdrop["backdrop_across"].values
    label = summary.loss_name(result)
    ax.set(xlabel=plain(plane[-1]), xlim=(x[0], x[-1]))
    if len(plane) == 1:
        ax.plot(x, values, color="#888888", linewidth=1.2)
        ax.set_ylabel(label)
        losses.scale_losses(ax, values)
        ax.set_ylim(ax.get_ylim())
        return
    y, norm = backdrop["backdrop_up"].values, losses.loss_norm(backdrop)
    mesh = ax.pcolormesh(cell_edges(x), cell_edges(y), values, norm=norm, cmap=_GROUND, rasterized=True)
    losses.add_contours(ax, x, y, values, norm, "#5B6770")
    losses.add_colour_bar(ax, mesh, norm, "").set_title("loss", fontsize=9)
    ax.set(ylabel=plain(plane[0]), xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))


def add_lines(ax: Axes, tracks: Tracks, places: np.ndarray) -> LineCollection:
    """One line for each of the drawn runs."""
    runs = tracks.drawn_runs
    style: dict[str, Any] = {"linewidths": 0.6, "alpha": 0.7} if tracks.is_swarm else {"linewidths": 1.4}
    lines = LineCollection(list(places[runs]), colors=tracks.colours[runs], rasterized=tracks.is_swarm, **style)
    ax.add_collection(lines, autolim=False)
    return lines


def draw_tracks(ax: Axes, tracks: Tracks) -> None:
    draw_ground(ax, tracks.result)
    places = tracks.places
    add_lines(ax, tracks, places)
    if tracks.is_swarm:
        add_dots(ax, tracks, places[:, 0], s=min(losses.marker_area(len(places)) / 4, 9), linewidths=0)
        add_dots(ax, tracks, places[:, -1], s=14, edgecolors=INK, linewidths=0.4)
    else:
        add_dots(ax, tracks, places[:, 0], facecolors="white", edgecolors=tracks.colours, s=36, linewidths=1.5)
        add_dots(ax, tracks, places[:, -1], marker="D", s=30, edgecolors=INK, linewidths=0.6, path_effects=HALO)


def add_dots(ax: Axes, tracks: Tracks, places: np.ndarray, **style: Any) -> PathCollection:
    """One dot for each run."""
    style.setdefault("facecolors", tracks.colours)
    return ax.scatter(places[:, 0], places[:, 1], zorder=3, rasterized=tracks.is_swarm, **style)
