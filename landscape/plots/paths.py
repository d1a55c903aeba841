"""The figure of a result of `path`: the tracks, the loss and the parameters against the step, and the fits."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from landscape.plots.style import add_captions, add_legend, lay_out, plain, wrapped
from landscape.plots.tracks import Tracks, add_lines, draw_tracks
from landscape.results import schema, summary

_MAX_PARAMETERS = 8
_MAX_EVEN_STEPS = 200


def draw_alone(ax: Axes, result: xr.Dataset) -> None:
    tracks = Tracks.of(result)
    draw_tracks(ax, tracks)
    if not tracks.is_swarm:
        ax.legend(handles=tracks.entries(), fontsize=8, framealpha=0.9)
    add_captions(ax, _title(tracks), tracks.small_print())


def draw_overview(figure: Figure, result: xr.Dataset) -> None:
    tracks = Tracks.of(result)
    names, note = _shown_parameters(tracks)
    across = min(len(names), 4)
    fit_rows = fit_grid(tracks)[0] if "curve_y" in result else 0
    heights = [4.4, 1.9 * math.ceil(len(names) / across), *([0.5 + 1.7 * fit_rows] if fit_rows else [])]
    lay_out(figure, (12.5, sum(heights)), _title(tracks), [*tracks.small_print(), note])
    page = figure.add_gridspec(1, 2, width_ratios=[1, 0.001])
    rows = page[0].subgridspec(len(heights), 1, height_ratios=heights)

    top = rows[0].subgridspec(1, 2, width_ratios=[1.35, 1])
    draw_tracks(figure.add_subplot(top[0]), tracks)
    ax = figure.add_subplot(top[1])
    add_lines(ax, tracks, set_up_losses(ax, tracks))
    cells = rows[1].subgridspec(math.ceil(len(names) / across), across)
    for place, name in enumerate(names):
        ax = figure.add_subplot(cells[divmod(place, across)])
        add_lines(ax, tracks, _set_up_history(ax, tracks, tracks.of_parameter(name), name))
    if fit_rows:
        draw_fits(figure, rows[2], tracks, with_first=True)
    side = figure.add_subplot(page[1])
    side.set_axis_off()
    keys = [
        Line2D([], [], color="#A0A0A0", marker=".", linestyle="", label="data"),
        Line2D([], [], color="#777777", linestyle=":", label="the fit at the start"),
        Line2D([], [], color="#777777", label="the fit at the end"),
    ]
    add_legend(side, tracks.entries() + (keys if fit_rows else []))


def _title(tracks: Tracks) -> str:
    return "The path of the run" if len(tracks.loss) == 1 else f"The paths of {len(tracks.loss):,} runs"


def _shown_parameters(tracks: Tracks) -> tuple[list[str], str]:
    fixed = summary.fixed_parameters(tracks.result)
    free = [name for name in tracks.result["parameter"].values.tolist() if name not in fixed]
    if len(free) <= _MAX_PARAMETERS:
        return free, ""
    units = next(iter(schema.descents(tracks.result).values()))["units"]
    moved = {name: np.nanmax(np.abs(v - v[:, :1])) / units[name] for name in free for v in [tracks.of_parameter(name)]}
    furthest = sorted(free, key=lambda name: -moved[name])[:_MAX_PARAMETERS]
    return [name for name in free if name in furthest], f"shown: the {_MAX_PARAMETERS} parameters that moved furthest"


def set_up_losses(ax: Axes, tracks: Tracks) -> np.ndarray:
    """Axes for the loss against the step. Returns the points of each run's line."""
    places = _set_up_history(ax, tracks, tracks.loss, summary.loss_name(tracks.result))
    values = _in_view(tracks, tracks.loss)
    if len(values) and values.min() >= 0 and values.max() > 30 * values.min():
        # Below this there is only rounding, which would take up most of the panel.
        floor = max(values.min(), 1e-12 * values.max())
        ax.set(yscale="log", ylim=(floor / 2, values.max() * 2))
        places[:, :, 1] = np.maximum(places[:, :, 1], floor / 100)
    return places


def _set_up_history(ax: Axes, tracks: Tracks, values: np.ndarray, label: str) -> np.ndarray:
    last = max(tracks.steps[-1], 1)
    if last > _MAX_EVEN_STEPS:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ticks = 10 ** np.arange(int(np.log10(last)) + 1)
        ax.set_xticks([0, *ticks[1:][::-1][:: 1 + len(ticks) // 6]])
        ax.xaxis.set_major_formatter(FuncFormatter(lambda step, _: _short(step)))
    ax.set(xlim=(0, last), xlabel="step", ylabel=plain(label), ylim=_limits(_in_view(tracks, values)))
    ax.yaxis.set_major_locator(MaxNLocator(5))
    ax.grid(alpha=0.25)
    return np.stack(np.broadcast_arrays(tracks.steps, values), axis=-1)


def _short(step: float) -> str:
    return f"{step / 1e6:g}M" if step >= 1e6 else f"{step / 1e3:g}k" if step >= 1e3 else f"{step:g}"


def _in_view(tracks: Tracks, values: np.ndarray) -> np.ndarray:
    """The values that a panel must hold. Runs that blow up, and a swarm's few strays, may leave it."""
    size = np.abs(values[:, 0][np.isfinite(values[:, 0])]).max(initial=0) or 1.0
    kept = np.isfinite(values) & ~(tracks.diverged[:, None] & (np.abs(values) > 10 * size))
    if tracks.is_swarm:
        reach = np.where(kept, np.abs(values), 0).max(axis=1)
        kept[reach > 2 * np.quantile(reach, 0.98), 1:] = False
    return values[kept]


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    margin = max(0.06 * (high - low), 1e-6 * abs(high)) or 1.0
    return low - margin, high + margin


def fitted_curves(result: xr.Dataset) -> np.ndarray:
    """By run, frame and point."""
    curves = result["curve_y"].values.reshape(-1, *result["curve_y"].shape[-2:])
    return np.where(np.abs(curves) < 1e100, curves, np.nan)


def fit_grid(tracks: Tracks) -> tuple[int, int]:
    runs = len(tracks.loss)
    across = 2 if runs == 4 else min(runs, 3)
    return math.ceil(runs / across), across


def draw_fits(figure: Figure, place: SubplotSpec, tracks: Tracks, with_first: bool = False) -> list[Line2D]:
    """A panel for each run, with the data and the line of its last fit. All have the same limits."""
    result, (down, across) = tracks.result, fit_grid(tracks)
    problem, curves, y = schema.settings(result)["problem"], fitted_curves(result), result["data_y"].values
    reach = 1.5 * (np.ptp(y) or abs(y[0]) or 1)
    limits = _limits(np.append(y, np.clip(curves[np.isfinite(curves)], y.min() - reach, y.max() + reach)))
    cells, lines = place.subgridspec(down, across), []
    for run, caption in enumerate(tracks.captions()):
        ax = figure.add_subplot(cells[divmod(run, across)])
        ax.plot(result["data_x"], y, ".", color="#A0A0A0", markersize=7 if len(y) < 300 else 3)
        if with_first:
            ax.plot(result["curve_x"], curves[run, 0], color=tracks.colours[run], linestyle=":", linewidth=0.9)
        lines += ax.plot(result["curve_x"], curves[run, -1], color=tracks.colours[run], linewidth=1.6)
        ax.set(ylim=limits, xlim=_limits(result["curve_x"].values))
        ax.set_title(plain("\n".join(wrapped([caption], 144 // across))), loc="left", fontsize=9)
        ax.set_xlabel(plain(problem["x"]) if run + across >= len(curves) else "")
        ax.set_ylabel("" if run % across else plain("\n".join(wrapped([problem["y"]], 22))))
    return lines
