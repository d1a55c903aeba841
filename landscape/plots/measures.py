"""Runs coloured by a number: what it cost them to converge, or how sharp their minimum is."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from landscape.errors import InputError, worded
from landscape.plots.basins import paint, paint_strip, thinned
from landscape.plots.folding import REST
from landscape.plots.style import GREYS, INK, key, label_axes
from landscape.results import scores
from landscape.results.status import LABELS

MEASURES = {
    "steps": "steps to converge",
    "gradients": "full-batch gradients to converge",
    "sharpness": "sharpness of the minimum reached",
}
_COLOURS = colormaps["viridis_r"]
_MEASURED, _LATE, _WORSE = range(3)
_TABLE = np.vstack([[to_rgb(colour) for colour in ("white", "#F6DDB4", "#E3A6B8")], GREYS])
_MAX_CELLS_NUMBERED = 100


@dataclass(frozen=True)
class Shading:
    """A cost is shown only for the best minimum, or a quick way to a wrong answer would look good."""

    label: str
    values: xr.DataArray
    outcome: xr.DataArray
    """Whether each run has a value, and if not, why."""
    norm: LogNorm

    @staticmethod
    def of(result: xr.Dataset, measure: str) -> Shading:
        if measure == "sharpness":
            values, worse = scores.of_minimum(result, "minimum_sharpness"), xr.zeros_like(result["basin"], bool)
        elif f"{measure}_to_converge" in result:
            values, worse = result[f"{measure}_to_converge"], ~scores.reaches_best(result)
        else:
            within = worded("within=1e-4", "--within 1e-4")
            raise InputError(f"This result has no {measure} to converge. Make it again with {within}.")
        kind = np.select([result["status"] > 0, worse, values.isnull()], [-result["status"], _WORSE, _LATE], _MEASURED)
        values = values.fillna(np.inf).where(~worse & (result["status"] == 0))
        shown = values.values[(kind == _MEASURED) & (values.values > 0)]
        low, high = (shown.min(), shown.max()) if shown.size else (1, 1)
        norm = LogNorm(min(low, high / 1.5), max(high, low * 1.5), clip=True)
        return Shading(MEASURES[measure], values, result["basin"].copy(data=kind), norm)

    def entries(self, shown: np.ndarray, with_shares: bool = True) -> list[Artist]:
        names = {_LATE: "best minimum, but not converged\nwithin its steps", _WORSE: "a worse minimum"}
        names |= {-status: label for status, label in enumerate(LABELS) if status}
        return [key(_TABLE[kind], text) for kind, text in names.items() if kind in shown]

    def draw(
        self, ax: Axes, result: xr.Dataset, outcome: xr.DataArray, values: xr.DataArray, names: list[str]
    ) -> np.ndarray:
        """`values` has a last dimension, `REST`, over which the median is shown. Returns the outcomes as drawn."""
        median = values.where(outcome == _MEASURED, 1).median(REST).where(outcome == _MEASURED)
        outcome = outcome.where(median != np.inf, _LATE)
        label_axes(ax, result, names)
        if len(names) == 1:
            outcome, median = outcome.sortby(names[0]), median.sortby(names[0])
            ax.set(ylabel=self.label, yscale="log", ylim=(self.norm.vmin / 1.3, self.norm.vmax * 1.3))  # type: ignore[operator]
            ax.plot(median[names[0]], median.clip(min=self.norm.vmin), color="#0072B2", marker="o", markersize=4)
            paint_strip(ax, outcome, _TABLE, names[0])
            plain_numbers(ax, self.norm)
            return outcome.values
        outcome, median = thinned(outcome), thinned(median)
        shades = _COLOURS(self.norm(median.fillna(1).clip(self.norm.vmin, self.norm.vmax).values.ravel()))[:, :3]
        colours = np.where(
            np.isfinite(median.values)[..., None], shades.reshape(*median.shape, 3), _TABLE[outcome.values]
        )
        paint(ax, outcome, colours, names)
        if outcome.ndim == 2 and outcome.size <= _MAX_CELLS_NUMBERED and outcome.shape[1] <= 12:
            for row, column in np.argwhere(np.isfinite(median.values)):
                value, ink = median.values[row, column], "white" if colours[row, column].mean() < 0.45 else INK
                place = (median[names[0]].values[column], median[names[1]].values[row])
                ax.text(
                    *place,
                    f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
                    color=ink,
                    ha="center",
                    va="center",
                    zorder=5,
                    bbox={"facecolor": colours[row, column], "linewidth": 0, "pad": 1},
                    fontsize=9,
                )
        return outcome.values

    def add_colour_bar(self, panels: list[Axes]) -> None:
        bar = panels[0].figure.colorbar(ScalarMappable(self.norm, _COLOURS), ax=panels, label=self.label, pad=0.02)
        plain_numbers(bar.ax, self.norm)


def plain_numbers(ax: Axes, norm: LogNorm) -> None:
    span = norm.vmax / norm.vmin  # type: ignore[operator]
    ax.yaxis.set_major_locator(
        LogLocator(subs=(1,) if span > 1000 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 4, 5, 7))
    )
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
