"""Results that are one curve: a spectrum, sharpness along a path, and the fit of an uncertainty exponent."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from landscape.plots.losses import finite, scale_losses
from landscape.plots.style import BEST, FAINT_INK, add_captions, add_legend_below
from landscape.results import schema, summary

_BLUE = "#0072B2"


def draw_spectrum(ax: Axes, result: xr.Dataset) -> None:
    values, density, error = (result[name].values for name in ("eigenvalue", "density", "density_error"))
    settings = schema.settings(result)
    lone = 1 / (settings["free"] * settings["width"] * np.sqrt(2 * np.pi))
    ax.fill_between(values, density - error, density + error, color=_BLUE, alpha=0.3, lw=0, label="one standard error")
    ax.plot(values, density, color=_BLUE, linewidth=1.3, label="estimate")
    ax.axhline(lone, color=FAINT_INK, linestyle=":", linewidth=1, label="the height of a lone eigenvalue")
    ax.set(xlabel="eigenvalue", ylabel="density", yscale="log", ylim=(lone / 30, 3 * max(density.max(), lone)))
    ax.margins(x=0)
    ax.grid(alpha=0.25)
    ax.legend(fontsize=8.5)
    _caption(ax, summary.describe_spectrum(result))


def draw_sharpness(ax: Axes, result: xr.Dataset) -> None:
    steps, sharpness = result["step"].values, finite(result["sharpness"])
    keys = ax.plot(steps, sharpness, color=_BLUE, marker="." if len(steps) <= 100 else "", label="sharpness")
    if "limit" in result:
        # A rate that decays to nothing would take the limit off to infinity.
        limit = result["limit"].where(
            result["limit"] <= 3 * max(result["limit"].min().item(), sharpness.filled(0).max())
        )
        keys += ax.plot(steps, finite(limit), "--", color="#D7191C", label="stability limit")
    ax.set(xlabel="step" if schema.settings(result)["is_timed"] else "checkpoint", ylabel="largest eigenvalue")
    scale_losses(ax, sharpness)
    ax.grid(alpha=0.25)
    beside, loss = ax.twinx(), finite(result["loss"])
    keys += beside.plot(steps, loss, color=FAINT_INK, linewidth=1, label="loss, on the right")
    beside.set(ylabel="loss", yscale="log" if loss.count() and loss.min() > 0 else "linear")
    add_legend_below(ax, list(keys))
    _caption(ax, summary.describe_sharpness(result))


def draw_uncertainty(ax: Axes, fit: xr.Dataset) -> None:
    distance, share = fit["distance"].values, fit["uncertain"].values
    ax.set(xlabel="change of start, in cells", ylabel="share of starts whose outcome changes")
    ax.set_xscale("log", base=2)
    ax.set_xlim(distance[0] / 1.3, distance[-1] * 1.3)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.grid(alpha=0.25)
    fitted = (distance >= fit["fitted_from"].item()) & (distance <= fit["fitted_to"].item())
    ax.plot(distance[fitted], share[fitted], "o", color=_BLUE, label="measured and fitted", zorder=3)
    if not fitted.all():
        ax.plot(distance[~fitted], share[~fitted], "o", color=_BLUE, mfc="white", label="left out of the fit")
    if np.isfinite(exponent := fit["exponent"].item()):
        ends = distance[fitted][[0, -1]]
        line = fit["factor"].item() * ends**exponent
        ax.plot(ends, line, color=BEST, linewidth=2.5, label=f"slope {exponent:.2f}")
        ax.plot(ends, line[0] * ends / ends[0], "--", color=FAINT_INK, linewidth=1, label="a smooth boundary: slope 1")
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.legend(fontsize=8.5, loc="lower right")
    _caption(ax, summary.describe_exponent(fit))


def _caption(ax: Axes, lines: list[str]) -> None:
    add_captions(ax, lines[0], lines[1:])
