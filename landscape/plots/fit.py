"""The best fit over the data, its residuals, and the data folded by its period."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.gridspec import SubplotSpec

from landscape.plots.style import BEST, INK, is_best_of_all, plain, wrapped
from landscape.results import schema, scores

_MAX_TURNS_DRAWN = 150
_MAX_GROUPS_NAMED = 10
_CROWDED = 0.03  # of its greatest value, below which half of x lies
_TITLE: dict[str, Any] = {"loc": "left", "fontsize": 10.5, "weight": "bold"}


def draw_fit(figure: FigureBase, place: SubplotSpec, result: xr.Dataset, titled: bool = True) -> None:
    problem, folds = schema.settings(result)["problem"], "data_trend" in result
    cells = place.subgridspec(2, 1 + folds, height_ratios=[2.2, 1], width_ratios=[1.7, 1][: 1 + folds])
    draw_curve(ax := figure.add_subplot(cells[0, 0]), result, above=True)
    ax.tick_params(labelbottom=False)
    runaway = schema.settings(result)["report"]["runaway"]
    other = "in this view" if scores.has_the_best(result) else "other runs fit better"
    if not is_best_of_all(result) or runaway:
        ax.set_title(f"The best minimum ({'a runaway fits better' if runaway else other})", **_TITLE)
    elif titled:
        ax.set_title("The best fit", **_TITLE)
    below = figure.add_subplot(cells[1, 0], sharex=ax)
    below.axhline(0, color=BEST, linewidth=1.2)
    x, misses = result.get("data_x", result["data_fit"]).values, (result["data_y"] - result["data_fit"]).values
    for _, rows, dots in _groups(result):
        below.plot(x[rows], misses[rows], **dots)
    below.set(xlabel=x_label(result), ylabel="residual")
    if folds:
        _draw_folded(figure.add_subplot(cells[:, 1]), result, problem["y"], _groups(result)[0][2])


def draw_curve(ax: Axes, result: xr.Dataset, above: bool = False) -> None:
    """The data and the fit. The legend may go `above` the panel."""
    y, fit, groups = result["data_y"].values, result["data_fit"].values, _groups(result)
    x = result["data_x"].values if "data_x" in result else fit
    for name, rows, dots in groups:
        ax.plot(
            x[rows],
            y[rows],
            label=plain(name) * (len(groups) <= _MAX_GROUPS_NAMED),
            zorder=3 if len(y) < 200 else 1,
            **dots,
        )
    if "data_x" not in result:
        ax.plot(np.sort(fit), np.sort(fit), color=BEST, label="a perfect fit")
    elif "minimum_period" in result and np.ptp(x) > _MAX_TURNS_DRAWN * result["minimum_period"].values[0].min():
        ax.plot(x, fit, ".", color=BEST, markersize=4, label="minimum 0, at the data's points")  # a line would smear
    elif "curve_y" in result:
        ax.plot(result["curve_x"], result["curve_y"], color=BEST, linewidth=1.6, label="minimum 0", scaley=False)
        ax.update_datalim(np.column_stack([x, np.clip(fit, y.min() - np.ptp(y), y.max() + np.ptp(y))]))
    else:
        for _, rows, dots in groups:
            ax.plot(x[rows], fit[rows], color=dots["color"], linewidth=1.2)
    if "data_x" in result and x.min() > 0 and np.median(x) < _CROWDED * x.max():
        ax.set_xscale("log")
    ax.set_ylabel(_label(schema.settings(result)["problem"]["y"]))
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 6, "borderaxespad": 0.1}
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=8.5, **place if above else {})


def x_label(result: xr.Dataset) -> str:
    problem = schema.settings(result)["problem"]
    name = (
        dict(problem.get("columns", [])).get("x", "x")
        if ", " in problem["x"] and "data_group" in result
        else problem["x"]
    )
    return plain(name) if "data_x" in result else "the fit"


def _groups(result: xr.Dataset) -> list[tuple[str, Any, dict[str, Any]]]:
    """Each one's name, rows and style."""
    dots = {"marker": ".", "linestyle": "", "color": "#444444", "markersize": 6 if result["data_y"].size < 100 else 3}
    if "data_group" not in result:
        return [("data", slice(None), dots)]
    names = list(dict.fromkeys(group := result["data_group"].values))
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(names)))
    return [(str(name), group == name, dots | {"color": colour}) for name, colour in zip(names, colours, strict=True)]


def _draw_folded(ax: Axes, result: xr.Dataset, name: str, dots: dict[str, Any]) -> None:
    period, (x, y, fit, trend) = (
        result["minimum_period"].values[0, 0],
        (result[f"data_{key}"].values for key in ("x", "y", "fit", "trend")),
    )
    has_trend = np.ptp(trend) > 1e-6 * np.ptp(fit)
    phase, level = (x - x[0]) / period % 1, trend * has_trend
    order = np.argsort(phase)
    ax.plot(phase, y - level, **dots)
    # Where the wave's size changes along x, or few phases are sampled, a line through the fit would mislead.
    smooth = (
        np.abs(np.diff((fit - level)[order])).sum() < 6 * np.ptp(fit - level) and np.diff(phase[order]).max() < 0.15
    )
    ax.plot(phase[order], (fit - level)[order], "-" if smooth else ".", color=BEST, linewidth=2, mec=INK, mew=0)
    ax.set(xlabel="phase, in turns", ylabel=_label(f"{name}, less its trend" if has_trend else name), xlim=(0, 1))
    ax.set_title(f"Folded by its period, {period:.7g}", **_TITLE)


def _label(text: str) -> str:
    return plain("\n".join(wrapped([text], 30)))
