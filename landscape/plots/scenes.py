"""What moves in an animation. All else is drawn once, so axes and colour scales cannot change between frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from landscape.errors import InputError, listing
from landscape.plots import losses, paths
from landscape.plots.folding import lowest
from landscape.plots.style import INK, add_legend, cell_edges, label_axes, lay_out, plain
from landscape.plots.tracks import Tracks, add_dots, add_lines, draw_ground
from landscape.results import schema, summary

MAX_FRAMES = 120
_CURSOR = "#D55E00"


class Scene(NamedTuple):
    figure: Figure
    frames: int
    show: Callable[[int], list[Artist]]
    """Move things to a frame, and return all that move."""


def no_scene(*_: object) -> Scene:
    raise InputError("An animation shows a grid along one of its axes, or a result of path step by step.")


def scene_of_paths(result: xr.Dataset, over: str | None) -> Scene:
    return _runs(Tracks.of(result)) if over is None else no_scene()


def scene_of_grid(result: xr.Dataset, over: str | None) -> Scene:
    names = [name for name in schema.axis_names(result) if name in result.dims and result.sizes[name] > 1]
    if len(names) < 2:
        raise InputError("An animated grid needs two or more axes: one to move along, and one to draw.")
    if over is not None and over not in names:
        raise InputError(f"There is no axis {over!r} to animate over. The axes are {listing(names)}.")
    return _slices(result, over or names[0], [name for name in names if name != (over or names[0])])


def _counter(figure: Figure) -> Text:
    return figure.text(0.985, 1 - 0.1 / figure.get_figheight(), "", ha="right", va="top", fontsize=12.5, color=INK)


def _slices(result: xr.Dataset, over: str, others: list[str]) -> Scene:
    drawn, figure, label = others[:2][::-1], Figure(), summary.loss_name(result)
    loss = lowest(result["loss"], [*drawn, over])
    chosen = np.unique(np.linspace(0, len(loss) - 1, MAX_FRAMES).round().astype(int))
    values, x = losses.finite(loss), loss[drawn[0]].values
    note = f"lowest over {listing(others[2:])}" if others[2:] else ""
    title = f"{summary.grid_title(result)}, as {over} moves"
    lay_out(
        figure,
        (10 if len(drawn) == 1 else 8.4, 3.9 if len(drawn) == 1 else 5.2),
        title,
        [*summary.describe(result), note],
    )
    counter = _counter(figure)

    if len(drawn) == 1:
        ax, overview = figure.subplots(1, 2, width_ratios=[1.25, 1])
        losses.draw_contours(overview, result, loss, [drawn[0], over], label, marks_lowest=True)
        losses.add_key(overview, is_map=True)
        cursor = overview.axhline(loss[over].values[0], color=_CURSOR, linewidth=2)
        ax.plot(x, values[chosen[:: -(-len(chosen) // 24)]].T, color="#E2E2E2", linewidth=0.7)
        ax.update_datalim([(x[0], values.min()), (x[0], values.max())] if values.count() else [])
        [curve] = ax.plot(x, values[0], color=_CURSOR, linewidth=2)
        label_axes(ax, result, drawn)
        losses.scale_losses(ax, values)
        ax.set(ylabel=label, xlim=(x[0], x[-1]), ylim=ax.get_ylim())

        def move(index: int) -> list[Artist]:
            curve.set_ydata(values[index])
            cursor.set_ydata([loss[over].values[index]] * 2)
            return [curve, cursor]
    else:
        ax, norm = figure.add_subplot(facecolor="#DDDDDD"), losses.loss_norm(loss)
        label_axes(ax, result, drawn)
        mesh = ax.pcolormesh(
            cell_edges(x), cell_edges(loss[drawn[1]].values), values[0], norm=norm, cmap=losses.COLOURS
        )
        losses.add_colour_bar(ax, mesh, norm, label)

        def move(index: int) -> list[Artist]:
            mesh.set_array(values[index])
            return [mesh]

    digits = int(np.clip(np.log10(np.abs(loss[over].values).max() / (np.ptp(loss[over].values) or 1) + 1) + 3, 3, 12))

    def show(frame: int) -> list[Artist]:
        counter.set_text(plain(f"{over} = {loss[over].values[chosen[frame]]:#.{digits}g}"))
        return [*move(chosen[frame]), counter]

    return Scene(figure, len(chosen), show)


def _runs(tracks: Tracks) -> Scene:
    result, figure = tracks.result, Figure()
    reached = np.searchsorted(tracks.steps, result["frame_step"].values, "right")
    has_fits = "curve_y" in result
    if tracks.is_swarm:
        lay_out(figure, (10.4, 5.4), f"{len(tracks.loss):,} starts flowing into their basins", tracks.small_print())
        ground, side = figure.subplots(1, 2, width_ratios=[1, 0.001])
        movers = [_swarm(ground, tracks)]
    else:
        heights = [3.6, *([0.4 + 1.6 * paths.fit_grid(tracks)[0]] if has_fits else [])]
        lay_out(
            figure, (11, sum(heights)), "The fit as it learns" if has_fits else "Step by step", tracks.small_print()
        )
        rows = figure.add_gridspec(len(heights), 1, height_ratios=heights)
        top = rows[0].subgridspec(1, 3, width_ratios=[1.4, 1, 0.001])
        ground, history, side = (figure.add_subplot(top[place]) for place in range(3))
        draw_ground(ground, tracks.result)
        movers = [
            _trails(ground, tracks, tracks.places),
            _trails(history, tracks, paths.set_up_losses(history, tracks)),
        ]
    side.set_axis_off()
    if not has_fits:  # each fit's own panel names its run
        add_legend(side, tracks.entries(with_marks=False))
    fits = (
        list(zip(paths.draw_fits(figure, rows[1], tracks), paths.fitted_curves(result), strict=True))
        if has_fits
        else []
    )
    counter = _counter(figure)

    def show(frame: int) -> list[Artist]:
        counter.set_text(f"step {result['frame_step'].values[frame]:,}")
        for line, curves in fits:
            line.set_ydata(curves[frame])
        return [*(artist for move in movers for artist in move(reached[frame])), *(line for line, _ in fits), counter]

    return Scene(figure, len(reached), show)


def _trails(ax: Axes, tracks: Tracks, places: np.ndarray) -> Callable[[int], list[Artist]]:
    lines = add_lines(ax, tracks, places)
    heads = add_dots(ax, tracks, places[:, 0], s=40, edgecolors="white", linewidths=0.8)

    def move(records: int) -> list[Artist]:
        lines.set_segments(list(places[:, :records]))
        heads.set_offsets(places[:, records - 1])
        return [lines, heads]

    return move


def _swarm(ax: Axes, tracks: Tracks) -> Callable[[int], list[Artist]]:
    draw_ground(ax, tracks.result)
    places, size = tracks.places, min(losses.marker_area(len(tracks.loss)) / 2, 20)
    dots = add_dots(ax, tracks, places[:, 0], s=size, edgecolors=INK, linewidths=0.3 * (size > 6))

    def move(records: int) -> list[Artist]:
        dots.set_offsets(places[:, records - 1])
        return [dots]

    return move
