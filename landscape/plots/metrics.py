"""A loss or another number of each point, as a curve or a map, alone or with the rest of a result's metrics."""

import math

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import listing
from landscape.plots import losses
from landscape.plots.folding import arranged, lowest, median, shown_axes
from landscape.plots.slices import mark_barrier, mark_slice
from landscape.plots.style import add_captions, lay_out, plain
from landscape.results import schema, summary
from landscape.results.kinds import kind_of


def drawable(result: xr.Dataset) -> list[str]:
    """The variables that `colour` can name."""
    return [name for name in kind_of(result).numbers if name in result] + schema.metric_names(result)


def draw_alone(ax: Axes, result: xr.Dataset, name: str, surface: bool, by_median: bool = False) -> None:
    """Over further axes it shows the median or, for a loss unless told otherwise, the lowest."""
    note = _draw(ax, result, name, surface, by_median)
    if not schema.descents(result):
        title = summary.grid_title(result) if name == "loss" else f"A slice of the {_in_words(name)}"
    else:
        title = "The loss at which each run ends" if name == "final_loss" else f"Each run's {_in_words(name)}"
    add_captions(ax, title, [*summary.describe(result), note])


def draw_all(figure: Figure, result: xr.Dataset) -> None:
    names = drawable(result)
    across = 2 if len(names) == 4 else min(len(names), 3)
    down, notes = math.ceil(len(names) / across), []
    figure.set_layout_engine("constrained")  # before any colour bar takes its room
    for place, name in enumerate(names):
        ax = figure.add_subplot(down, across, place + 1)
        notes.append(_draw(ax, result, name, surface=False))
        ax.set_title(plain(_in_words(name)), loc="left", fontsize=10.5, weight="bold")
    size = (5.2 * across, (4.2 if len(shown_axes(result)[0]) == 2 else 3.4) * down)
    lay_out(figure, size, summary.grid_title(result), [*summary.describe(result), *dict.fromkeys(notes)])


def _in_words(name: str) -> str:
    return name.replace("_", " ")


def _draw(ax: Axes, result: xr.Dataset, name: str, surface: bool, by_median: bool = False) -> str:
    """Returns a note on the axes that are not shown."""
    drawn, others = shown_axes(result)
    is_loss = name == schema.per_run(result).name
    label = "final " * (name == "final_loss") + summary.loss_name(result) if is_loss else plain(_in_words(name))
    if is_lowest := is_loss and not by_median:
        values = lowest(result[name], drawn)
    else:
        values = median(arranged(result[name], drawn))
    if surface:
        losses.draw_surface(ax, values, drawn, label)
    else:
        if len(drawn) == 2:
            losses.draw_contours(ax, result, values, drawn, label, name == "loss")
        else:
            losses.draw_curve(ax, result, values, drawn[0], label, is_loss)
        mark_slice(ax, result, drawn)
        if name == "loss":
            mark_barrier(ax, result, values)
        losses.add_key(ax, is_map=len(drawn) == 2)
    return (
        f"{'lowest' if is_lowest else 'median'} over {listing(others)}" if others and "start" not in result.dims else ""
    )
