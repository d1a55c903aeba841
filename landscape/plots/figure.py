"""Choosing the picture that suits a result."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import InputError, listing
from landscape.plots import basins, losses
from landscape.plots.style import add_captions, outcome_of
from landscape.results import schema


def plot(result: xr.Dataset, ax: Axes | None = None, *, surface: bool = False) -> Figure:
    """Draw a result of `grid`, `descend`, `basins` or `boundary`, and return the figure.

    With two axes, the first runs up the page and the second across, as in the result's arrays. Further axes
    are folded into those: select from the result to see one slice. `surface` draws a loss in three dimensions.
    """
    schema.check(result)
    _check_surface(result, surface, ax)
    if ax is None:
        from matplotlib import pyplot  # only here, since importing it picks a backend

        panels = _fresh_panels(pyplot.figure(), result, surface)
    else:
        panels = [ax]
    _draw(panels, result, surface)
    return panels[0].get_figure(root=True)  # type: ignore[return-value]


def write_figure(result: xr.Dataset, path: Path, surface: bool) -> None:
    _check_surface(result, surface, None)
    figure = Figure()
    _draw(_fresh_panels(figure, result, surface), result, surface)
    figure.savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.15)


def _shown(result: xr.Dataset) -> tuple[list[str], list[str]]:
    """The axes that are drawn, horizontal first, and the others."""
    names = schema.axis_names(result)
    varying = [name for name in names if np.ptp(result[name].values)]
    drawn = [name for name in varying if name != "seed"][:2] or varying or names[:1]
    if not drawn:
        raise InputError("The result has no axis to draw along.")
    return drawn[::-1], [name for name in varying if name not in drawn]


def _check_surface(result: xr.Dataset, surface: bool, ax: Axes | None) -> None:
    if surface and ("basin" in result or "start" in result.dims or len(_shown(result)[0]) != 2):
        raise InputError("A 3-D surface needs a grid of losses over two axes.")
    if surface and ax is not None and ax.name != "3d":
        raise InputError("A 3-D surface needs axes that were made with projection='3d'.")


def _fresh_panels(figure: Figure, result: xr.Dataset, surface: bool) -> list[Axes]:
    """The main panel, then any close-ups."""
    close_ups = len(basins.narrow_bands(result))
    height = 7 if close_ups else 6 if len(_shown(result)[0]) == 2 else 4.8
    figure.set_size_inches(10.5 if "basin" in result else 8, height)
    figure.set_layout_engine("constrained")
    if not close_ups:
        return [figure.add_subplot(projection="3d" if surface else None)]
    cells = figure.add_gridspec(2, close_ups)
    return [figure.add_subplot(cells[0, :]), *(figure.add_subplot(cells[1, place]) for place in range(close_ups))]


def _draw(panels: list[Axes], result: xr.Dataset, surface: bool) -> None:
    drawn, others = _shown(result)
    if "basin" in result:
        title, note = _draw_outcomes(panels, result, drawn, others)
    else:
        title, note = _draw_losses(panels[0], result, drawn, others, surface)
    add_captions(panels[0], result, title, note)


def _arranged(values: xr.DataArray, drawn: list[str]) -> xr.DataArray:
    """Ascending along the drawn axes, vertical first, with all the rest flattened into a last one, `rest`."""
    if "start" in values.dims:
        return values.expand_dims("rest", axis=-1)
    ordered = values.sortby(drawn).transpose(*drawn[::-1], ...)
    flattened = ordered.values.reshape(*ordered.shape[: len(drawn)], -1)
    return xr.DataArray(flattened, {name: ordered[name].values for name in drawn}, (*drawn[::-1], "rest"))


def _draw_losses(ax: Axes, result: xr.Dataset, drawn: list[str], others: list[str], surface: bool) -> tuple[str, str]:
    loss = _arranged(schema.per_run(result), drawn).reduce(np.fmin.reduce, "rest")
    is_grid = result.attrs["kind"] == "grid"
    label = "loss" if is_grid else "final loss"
    if surface:
        losses.draw_surface(ax, loss, drawn, label)
    elif len(drawn) == 2:
        losses.draw_contours(ax, result, loss, drawn, label)
    else:
        losses.draw_curve(ax, result, loss, drawn[0], label)
    note = f"lowest over {listing(others)}" if others and "start" not in result.dims else ""
    return "The loss landscape" if is_grid else "The loss at which each run ends", note


def _draw_outcomes(panels: list[Axes], result: xr.Dataset, drawn: list[str], others: list[str]) -> tuple[str, str]:
    ax, *close_ups = panels
    outcome, folded = _arranged(outcome_of(result), drawn), [] if "start" in result.dims else others
    if len(drawn) == 1 and folded == ["seed"]:
        basins.draw_shares(ax, result, outcome.rename(rest="seed"), drawn[0], close_ups)
        return "How often each start reaches each minimum", ""
    commonest = outcome.isel(rest=0).copy(data=_commonest(outcome.values))
    if len(drawn) == 2:
        basins.draw_map(ax, result, commonest, drawn)
    else:
        basins.draw_strip(ax, result, commonest, drawn[0])
    title = "Where the outcome changes" if schema.has_boundaries(result) else "Which minimum each start reaches"
    return title, f"the commonest outcome over {listing(folded)}" if folded else ""


def _commonest(outcome: np.ndarray) -> np.ndarray:
    """The mode along the last axis."""
    ordered, places = np.sort(outcome, axis=-1), np.arange(outcome.shape[-1])
    is_first = np.diff(ordered, axis=-1, prepend=ordered[..., :1] - 1) != 0
    run_length = places - np.maximum.accumulate(np.where(is_first, places, 0), axis=-1)
    return np.take_along_axis(ordered, run_length.argmax(axis=-1)[..., None], axis=-1)[..., 0]
