"""How each kind of result is drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import InputError, listing
from landscape.plots import basins, curves, estimates, fit, metrics, paths, runs, training
from landscape.plots.folding import shown_axes
from landscape.plots.measures import MEASURES
from landscape.plots.reducing import reduced
from landscape.plots.scenes import Scene, no_scene, scene_of_grid, scene_of_paths
from landscape.plots.topology import branches, edges, saddles
from landscape.results import schema
from landscape.results.kinds import kind_of


class View(NamedTuple):
    """What the user asked a figure to show."""

    surface: bool
    colour: str


@dataclass(frozen=True)
class Drawing:
    """The figure of one kind of result."""

    panel: Callable[[Axes, xr.Dataset, View], None]
    """Draws within one axes."""
    page: Callable[[Figure, xr.Dataset, View], None] | None = None
    """Fills an empty figure, where that is more than one panel."""
    scene: Callable[[xr.Dataset, str | None], Scene] = no_scene
    has_surface: bool = False
    has_measures: bool = False
    """Whether its runs can be coloured by their steps, gradients or sharpness."""


def plot(result: xr.Dataset, ax: Axes | None = None, *, surface: bool = False, colour: str = "outcome") -> Figure:
    """Draw a result.

    With two axes, the first runs up the page and the second across, as in the result's arrays. Further axes are folded
    into those: select from the result to see one slice.

    Args:
        result: Of any job.
        ax: Where to draw, in place of a new figure. A result of `path` then draws only its paths on the landscape.
        surface: Draws a loss in three dimensions.
        colour: For labelled runs, their "outcome", the "steps" or "gradients" to converge, or "sharpness". It can also
            name a metric, or a number of `train` such as "final_loss". Otherwise each metric of a grid gets a panel.

    Returns:
        The matplotlib figure.

    >>> import landscape as ls
    >>> plot(ls.grid(ls.sinusoid(), {"a": [0, 1]}), ax := Figure().add_subplot()) is ax.figure
    True
    """
    schema.check(result)
    _check(result := reduced(result), ax, view := View(surface, colour))
    if ax is None:
        from matplotlib import pyplot  # only here, since importing it picks a backend

        return _filled(pyplot.figure(), result, view)
    _drawing(result).panel(ax, result, view)
    return ax.get_figure(root=True)  # type: ignore[return-value]


def write_figure(
    result: xr.Dataset, file: Path | BinaryIO, suffix: str, surface: bool = False, colour: str = "outcome"
) -> None:
    _check(result := reduced(result), None, view := View(surface, colour))
    _filled(Figure(), result, view).savefig(file, format=suffix[1:], dpi=150, bbox_inches="tight", pad_inches=0.15)


def _drawing(result: xr.Dataset) -> Drawing:
    return kind_of(result).part("figure")


def _check(result: xr.Dataset, ax: Axes | None, view: View) -> None:
    drawing, numbers = _drawing(result), metrics.drawable(result)
    if view.surface and (not drawing.has_surface or "start" in result.dims or not _has_two_axes(result)):
        raise InputError("A 3-D surface needs a grid of losses over two axes.")
    if view.surface and ax is not None and ax.name != "3d":
        raise InputError("A 3-D surface needs axes that were made with projection='3d'.")
    choices = ["outcome", *(numbers if len(numbers) > 1 else MEASURES)]
    if view.colour not in (*choices, *numbers):
        raise InputError(f"There is no colouring {view.colour!r}. Choose from {listing(choices)}.")
    if view.colour not in ("outcome", *numbers) and not drawing.has_measures:
        raise InputError(f"Colouring by {view.colour} needs a map, as from basins or compare.")


def _filled(figure: Figure, result: xr.Dataset, view: View) -> Figure:
    if (drawing := _drawing(result)).page:
        drawing.page(figure, result, view)
    else:
        drawing.panel(_sized(figure, 7.5, 5.2).add_subplot(), result, view)
    return figure


def _sized(figure: Figure, width: float, height: float) -> Figure:
    figure.set_size_inches(width, height)
    figure.set_layout_engine("constrained")
    return figure


def _has_two_axes(result: xr.Dataset) -> bool:
    return len(shown_axes(result)[0]) == 2


def _number_panel(ax: Axes, result: xr.Dataset, view: View, by_median: bool = False) -> None:
    name = str(schema.per_run(result).name) if view.colour == "outcome" else view.colour
    metrics.draw_alone(ax, result, name, view.surface, by_median)


def _number_page(figure: Figure, result: xr.Dataset, view: View, size: tuple[float, float] | None = None) -> None:
    _sized(figure, *(size or (8, 6 if _has_two_axes(result) else 4.8)))
    _drawing(result).panel(figure.add_subplot(projection="3d" if view.surface else None), result, view)


def _grid_page(figure: Figure, result: xr.Dataset, view: View) -> None:
    if schema.metric_names(result) and view == _USUAL:
        metrics.draw_all(figure, result)
    else:
        _number_page(figure, result, view)


def _training_panel(ax: Axes, result: xr.Dataset, view: View) -> None:
    if view == _USUAL:
        training.draw_outcomes(ax, result)
    else:
        _number_panel(ax, result, view, by_median=True)


def _training_page(figure: Figure, result: xr.Dataset, view: View) -> None:
    has_two_bars = view.colour == "outcome" and _has_two_axes(result)
    _number_page(figure, result, view, (8.8, 7) if has_two_bars else None)


def _map_panel(ax: Axes, result: xr.Dataset, view: View) -> None:
    if "optimizer" in result.dims:
        raise InputError("One panel holds one optimiser's map. Pick it with result.sel(optimizer=...).")
    runs.draw_runs([ax], result, view.colour)


def _map_page(figure: Figure, result: xr.Dataset, view: View) -> None:
    if "optimizer" in result.dims:
        runs.draw_comparison(figure, result, view.colour)
    elif "data_fit" in result:
        cells = _sized(figure, 11.5, 10).add_gridspec(2, 1, height_ratios=[1.35, 1])
        above, below = figure.add_subfigure(cells[0]), figure.add_subfigure(cells[1])
        _map_panel(above.add_subplot(), result, view)
        fit.draw_fit(below, below.add_gridspec(1, 1)[0], result)
    else:
        runs.draw_runs(_map_and_close_ups(figure, result, view.colour == "outcome"), result, view.colour)


def _map_and_close_ups(figure: Figure, result: xr.Dataset, by_outcome: bool) -> list[Axes]:
    close_ups, is_map = len(basins.narrow_bands(result)) * by_outcome, _has_two_axes(result)
    _sized(figure, 10.5 if by_outcome or not is_map else 8, 7 if close_ups else 6 if is_map else 4.8)
    if not close_ups:
        return [figure.add_subplot()]
    cells = figure.add_gridspec(2, close_ups)
    return [figure.add_subplot(cells[0, :]), *(figure.add_subplot(cells[1, place]) for place in range(close_ups))]


def _with_one_view(draw: Callable[[Any, xr.Dataset], None]) -> Callable[[Any, xr.Dataset, View], None]:
    return lambda canvas, result, _: draw(canvas, result)


_USUAL = View(surface=False, colour="outcome")
GRID = Drawing(_number_panel, _grid_page, scene_of_grid, has_surface=True)
ENDS = Drawing(_number_panel, _number_page, has_surface=True)
TRAINING = Drawing(_training_panel, _training_page, has_surface=True)
MAP = Drawing(_map_panel, _map_page, has_measures=True)
PATHS = Drawing(_with_one_view(paths.draw_alone), _with_one_view(paths.draw_overview), scene_of_paths)
EDGES = Drawing(_with_one_view(edges.draw_edges), partial(_number_page, size=(10.5, 6)))
SADDLES = Drawing(_with_one_view(saddles.draw_alone), _with_one_view(saddles.draw_overview))
WAY = Drawing(_with_one_view(saddles.draw_way))
CONTINUATION = Drawing(_with_one_view(branches.draw_alone), _with_one_view(branches.draw_overview))
FIT = Drawing(_with_one_view(estimates.draw_best_alone), _with_one_view(estimates.draw_best))
SERIES = Drawing(_with_one_view(estimates.draw_series_alone), _with_one_view(estimates.draw_series))
UNCERTAINTY = Drawing(_with_one_view(curves.draw_uncertainty))
SPECTRUM = Drawing(_with_one_view(curves.draw_spectrum))
SHARPNESS = Drawing(_with_one_view(curves.draw_sharpness))
