"""The best fit over the data, its residuals, and the data folded by its period."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.gridspec import SubplotSpec

from landscape.plots.style import BEST, INK, is_best_of_all, plain, wrapped
from landscape.results import schema, scores

_MAX_TURNS_DRAWN = 150


def draw_fit(figure: SubFigure, place: SubplotSpec, result: xr.Dataset) -> None:
    problem, folds = schema.settings(result)["problem"], "data_trend" in result
    y, fit = result["data_y"].values, result["data_fit"].values
    dots: dict[str, Any] = {"marker": ".", "linestyle": "", "color": "#444444", "markersize": 6 if len(y) < 100 else 3}
    cells = place.subgridspec(2, 1 + folds, height_ratios=[2.2, 1], width_ratios=[1.7, 1][: 1 + folds])
    ax = figure.add_subplot(cells[0, 0])
    below = figure.add_subplot(cells[1, 0], sharex=ax)

    x = result["data_x"].values if "data_x" in result else fit
    ax.plot(x, y, label="data", zorder=3 if len(y) < 200 else 1, **dots)
    if "data_x" not in result:
        ax.plot(np.sort(fit), np.sort(fit), color=BEST, label="a perfect fit")
    elif "minimum_period" in result and np.ptp(x) > _MAX_TURNS_DRAWN * result["minimum_period"].values[0].min():
        ax.plot(
            x, fit, ".", color=BEST, markersize=4, label="minimum 0, at the data's points"
        )  # a line would be a smear
    else:
        ax.plot(result["curve_x"], result["curve_y"], color=BEST, linewidth=1.6, label="minimum 0", scaley=False)
        ax.update_datalim(np.column_stack([x, np.clip(fit, y.min() - np.ptp(y), y.max() + np.ptp(y))]))
    ax.set_ylabel(_label(problem["y"]))
    ax.tick_params(labelbottom=False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=8.5, borderaxespad=0.1)
    runaway = schema.settings(result)["report"]["runaway"]
    other = "in this view" if scores.has_the_best(result) else "other runs fit better"
    ax.set_title(
        "The best fit"
        if is_best_of_all(result) and not runaway
        else f"The best minimum ({'a runaway fits better' if runaway else other})",
        loc="left",
        fontsize=10.5,
        weight="bold",
    )
    below.axhline(0, color=BEST, linewidth=1.2)
    below.plot(x, y - fit, **dots)
    below.set(xlabel=plain(problem["x"]) if "data_x" in result else "the fit", ylabel="residual")
    if folds:
        _draw_folded(figure.add_subplot(cells[:, 1]), result, problem["y"], dots)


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
    ax.set_title(f"Folded by its period, {period:.7g}", loc="left", fontsize=10.5, weight="bold")


def _label(text: str) -> str:
    return plain("\n".join(wrapped([text], 30)))
