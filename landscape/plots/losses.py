"""The loss as a curve, a contour map or a surface."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.ticker import FuncFormatter

from landscape.plots.style import BEST, INK, cell_edges, is_logarithmic, label_axes, plain
from landscape.results import schema

COLOURS = "viridis"
_LEVELS = 24


def draw_curve(ax: Axes, result: xr.Dataset, loss: xr.DataArray, name: str, label: str, marks_lowest: bool) -> None:
    loss = loss.sortby(name)
    values = finite(loss)
    ax.plot(loss[name], values, color="#0072B2", marker="o" if loss.size < 30 else "")
    label_axes(ax, result, [name])
    ax.set_ylabel(label)
    scale_losses(ax, values)
    ax.grid(alpha=0.25)
    if values.count() and marks_lowest:
        _mark_lowest(ax, loss[name].values[values.argmin()], values.min(), values)


def scale_losses(ax: Axes, values: np.ma.MaskedArray) -> None:
    """Make the vertical axis logarithmic where a few losses dwarf the rest."""
    if values.count() and values.max() > 1e3 * (typical := np.quantile(np.abs(values.compressed()), 0.25)) > 0:
        if values.min() > 0:
            ax.set_yscale("log")
        else:
            ax.set_yscale("symlog", linthresh=typical)


def draw_contours(
    ax: Axes, result: xr.Dataset, loss: xr.DataArray, names: list[str], label: str, marks_lowest: bool
) -> None:
    """`names` are the horizontal axis and the vertical one."""
    values, norm = finite(loss), loss_norm(loss)
    x, y = (loss[name].values for name in names)
    label_axes(ax, result, names)
    ax.set_facecolor("#DDDDDD")  # where the loss is not finite
    if loss.ndim == 1:
        drawn = ax.scatter(x, y, c=values, norm=norm, cmap=COLOURS, s=marker_area(loss.size), linewidths=0)
    else:
        drawn = ax.pcolormesh(cell_edges(x), cell_edges(y), values, norm=norm, cmap=COLOURS, rasterized=True)  # type: ignore[assignment]
        if not schema.descents(result):  # the ends of runs jump from cell to cell
            add_contours(ax, x, y, values, norm, "white")
    add_colour_bar(ax, drawn, norm, label)
    if values.count() and marks_lowest:
        place = np.unravel_index(values.argmin(), values.shape)
        _mark_lowest(ax, x[place[-1]], y[place[0]], values)


def add_contours(
    ax: Axes, x: np.ndarray, y: np.ndarray, values: np.ma.MaskedArray, norm: Normalize, colour: str
) -> None:
    if min(values.shape) > 4 and values.count() and values.min() < values.max():
        levels = np.unique(norm.inverse(np.linspace(0, 1, _LEVELS + 1)[1:-1]))
        ax.contour(x, y, values, levels, colors=colour, linewidths=0.4, alpha=0.6, linestyles="solid")


def draw_surface(ax: Axes, loss: xr.DataArray, names: list[str], label: str) -> None:
    """On three-dimensional axes, which have no logarithmic scales, so the values are transformed instead."""
    grids = []
    for letter, name in zip("xy", names, strict=True):
        logarithmic = is_logarithmic(loss[name].values)
        grids.append(np.log10(loss[name].values) if logarithmic else loss[name].values)
        ax.set(**{f"{letter}label": plain(f"log₁₀ {name}" if logarithmic else name)})
    norm = loss_norm(loss)
    height = np.ma.filled(norm(finite(loss)), np.nan)
    ax.plot_surface(*np.meshgrid(*grids), height, cmap=COLOURS, rcount=150, ccount=150, rasterized=True)  # type: ignore[attr-defined]
    ticks = _round_ticks(norm)
    ax.set(zlabel=label, zticks=norm(ticks), zticklabels=[f"{value:g}" for value in ticks])
    ax.view_init(elev=38, azim=-62)  # type: ignore[attr-defined]


def marker_area(count: int) -> float:
    return float(np.clip(60_000 / count, 1, 60))


def finite(loss: xr.DataArray) -> np.ma.MaskedArray:
    return np.ma.masked_where(~(np.abs(loss.values) < 1e150), loss.values)


def loss_norm(loss: xr.DataArray) -> Normalize:
    """Linear over the lower losses and logarithmic above, so that steep walls do not wash out the wells."""
    values = finite(loss).compressed()
    if not values.size or not np.ptp(values):
        level = float(values[0]) if values.size else 0.0
        return Normalize(level - 0.5 * (abs(level) or 1), level + 0.5 * (abs(level) or 1))
    low, typical, upper, high = np.quantile(values, [0, 0.25, 0.75, 1])
    width = max(abs(typical), typical - low, 0.05 * (upper - low), 1e-12 * (high - low))
    return AsinhNorm(width, low, high) if high - low > 5 * width else Normalize(low, high)


def _round_ticks(norm: Normalize) -> np.ndarray:
    """Values evenly spread along the scale, each with no more digits than it needs."""
    values = np.asarray(norm.inverse(np.linspace(0, 1, 6)))
    places = 10.0 ** np.floor(np.log10(np.minimum(np.gradient(values), np.diff(values, prepend=-np.inf)) / 2))
    ticks = np.round(values / places) * places + 0.0
    return ticks[(ticks >= values[0] - 1e-6 * places) & (ticks <= values[-1])]


def add_colour_bar(ax: Axes, drawn: object, norm: Normalize, label: str) -> Axes:
    ticks = _round_ticks(norm) if isinstance(norm, AsinhNorm) else None
    bar = ax.figure.colorbar(drawn, ax=ax, label=label, ticks=ticks, pad=0.02)  # type: ignore[arg-type]
    if ticks is not None:
        bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bar.minorticks_off()
    return bar.ax


def add_key(ax: Axes, is_map: bool) -> None:
    """The legend of whatever has been marked."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper right" if is_map else "best", fontsize=8.5, framealpha=0.9)


def _mark_lowest(ax: Axes, x: float, y: float, values: np.ma.MaskedArray) -> None:
    loss = values.min() if abs(values.min()) > 1e-25 * np.median(np.abs(values.compressed())) else 0  # or only rounding
    ax.plot(x, y, "*", color=BEST, mec=INK, ms=14, label=f"lowest on this grid: {loss:.5g}", clip_on=False, zorder=5)
