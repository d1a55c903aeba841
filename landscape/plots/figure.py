"""Choosing the picture that suits a result."""

from pathlib import Path

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import InputError, listing
from landscape.plots import basins, curves, fit, metrics, paths, runs, training
from landscape.plots.folding import shown_axes
from landscape.plots.measures import MEASURES
from landscape.plots.reducing import reduced
from landscape.results import schema

_CURVES = {
    "uncertainty": curves.draw_uncertainty,
    "spectrum": curves.draw_spectrum,
    "sharpness": curves.draw_sharpness,
}


def plot(result: xr.Dataset, ax: Axes | None = None, *, surface: bool = False, colour: str = "outcome") -> Figure:
    """Draw any result, and return the figure.

    With two axes, the first runs up the page and the second across, as in the result's arrays. Further axes
    are folded into those: select from the result to see one slice. `surface` draws a loss in three dimensions.
    Labelled runs are coloured by their `outcome`, by the `steps` or `gradients` to converge, or by `sharpness`.
    `colour` can also name a metric, or a number of `train` such as `final_loss`. Otherwise each metric of a grid gets
    a panel. Given `ax`, a result of `path` draws only its paths on the landscape.
    """
    schema.check(result)
    _check(result := reduced(result), ax, surface, colour)
    if ax is None:
        from matplotlib import pyplot  # only here, since importing it picks a backend

        _fill(figure := pyplot.figure(), result, surface, colour)
        return figure
    if result.attrs["kind"] == "path":
        paths.draw_alone(ax, result)
    elif result.attrs["kind"] in _CURVES:
        _CURVES[result.attrs["kind"]](ax, result)
    else:
        _draw([ax], result, surface, colour)
    return ax.get_figure(root=True)  # type: ignore[return-value]


def write_figure(result: xr.Dataset, path: Path, surface: bool, colour: str) -> None:
    _check(result := reduced(result), None, surface, colour)
    _fill(figure := Figure(), result, surface, colour)
    figure.savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.15)


def _check(result: xr.Dataset, ax: Axes | None, surface: bool, colour: str) -> None:
    has_losses = result.attrs["kind"] in ("grid", "descent", "training")
    if surface and (not has_losses or "start" in result.dims or len(shown_axes(result)[0]) != 2):
        raise InputError("A 3-D surface needs a grid of losses over two axes.")
    if surface and ax is not None and ax.name != "3d":
        raise InputError("A 3-D surface needs axes that were made with projection='3d'.")
    numbers = metrics.drawable(result)
    choices = ["outcome", *(numbers if len(numbers) > 1 else MEASURES)]
    if colour not in (*choices, *numbers):
        raise InputError(f"There is no colouring {colour!r}. Choose from {listing(choices)}.")
    if colour not in ("outcome", *numbers) and ("basin" not in result or result.attrs["kind"] == "path"):
        raise InputError(f"Colouring by {colour} needs a map, as from basins or compare.")
    if ax is not None and result.attrs["kind"] == "comparison" and "optimizer" in result.dims:
        raise InputError("One panel holds one optimiser's map. Pick it with result.sel(optimizer=...).")


def _fill(figure: Figure, result: xr.Dataset, surface: bool, colour: str) -> None:
    if result.attrs["kind"] == "path":
        paths.draw_overview(figure, result)
    elif result.attrs["kind"] in _CURVES:
        figure.set_size_inches(7.5, 5.2)
        figure.set_layout_engine("constrained")
        _CURVES[result.attrs["kind"]](figure.add_subplot(), result)
    elif result.attrs["kind"] == "grid" and schema.metric_names(result) and colour == "outcome" and not surface:
        metrics.draw_all(figure, result)
    elif "optimizer" in result.dims:
        runs.draw_comparison(figure, result, colour)
    elif "data_fit" in result:
        figure.set_size_inches(11.5, 10)
        figure.set_layout_engine("constrained")
        above, below = map(figure.add_subfigure, figure.add_gridspec(2, 1, height_ratios=[1.35, 1]))  # type: ignore[call-overload]
        _draw([above.add_subplot()], result, surface, colour)
        fit.draw_fit(below, below.add_gridspec(1, 1)[0], result)
    else:
        _draw(_fresh_panels(figure, result, surface, colour), result, surface, colour)


def _fresh_panels(figure: Figure, result: xr.Dataset, surface: bool, colour: str) -> list[Axes]:
    """The main panel, then any close-ups."""
    close_ups, is_map = len(basins.narrow_bands(result)) * (colour == "outcome"), len(shown_axes(result)[0]) == 2
    legend_beside = "basin" in result and (colour == "outcome" or not is_map)
    two_bars = result.attrs["kind"] == "training" and colour == "outcome" and is_map
    figure.set_size_inches(
        10.5 if legend_beside else 8.8 if two_bars else 8, 7 if close_ups or two_bars else 6 if is_map else 4.8
    )
    figure.set_layout_engine("constrained")
    if not close_ups:
        return [figure.add_subplot(projection="3d" if surface else None)]
    cells = figure.add_gridspec(2, close_ups)
    return [figure.add_subplot(cells[0, :]), *(figure.add_subplot(cells[1, place]) for place in range(close_ups))]


def _draw(panels: list[Axes], result: xr.Dataset, surface: bool, colour: str) -> None:
    if "basin" in result:
        runs.draw_runs(panels, result, colour)
    elif result.attrs["kind"] == "training" and colour == "outcome" and not surface:
        training.draw_outcomes(panels[0], result)
    else:
        metrics.draw_alone(
            panels[0], result, str(schema.per_run(result).name) if colour == "outcome" else colour, surface
        )
