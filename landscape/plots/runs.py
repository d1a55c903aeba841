"""Labelled runs: one optimiser's panel, or several side by side above their scores."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from landscape.errors import listing
from landscape.plots import basins
from landscape.plots.folding import REST, arranged, commonest, shown_axes
from landscape.plots.measures import Shading
from landscape.plots.stability import mark_stability_limit
from landscape.plots.style import (
    FAINT_INK,
    Palette,
    add_captions,
    add_legend,
    add_legend_below,
    lay_out,
    plain,
    wrapped,
)
from landscape.results import schema, summary
from landscape.results.scores import score_cells, scores


class _Drawn(NamedTuple):
    title: str
    notes: list[str]
    shown: np.ndarray
    keys: list[Artist]
    with_shares: bool = False


def draw_runs(panels: list[Axes], result: xr.Dataset, colour: str) -> None:
    """On a main panel and any close-ups."""
    if "sampled" in result:  # the other starts of a search are its findings, and would only stretch the axes
        result = result.isel(start=result["sampled"].values | ~result["sampled"].values.any())
    colouring = _colouring(result, colour)
    drawn = _draw(panels, result, colouring, {})
    add_captions(panels[0], drawn.title, summary.describe(result) + drawn.notes)
    entries = [*colouring.entries(drawn.shown, drawn.with_shares), *drawn.keys]
    if isinstance(colouring, Shading) and len(shown_axes(result)[0]) == 2:
        colouring.add_colour_bar(panels[:1])
        add_legend_below(panels[0], entries)
    elif entries:
        add_legend(panels[0], entries)


def draw_comparison(figure: Figure, result: xr.Dataset, colour: str) -> None:
    descents, colouring, is_map = schema.descents(result), _colouring(result, colour), len(shown_axes(result)[0]) == 2
    across = (2 if len(descents) == 4 else min(len(descents), 3)) if is_map else 1
    down, width = math.ceil(len(descents) / across), 4.0 if is_map else 8.0
    cells = score_cells(scores(result, "optimizer"))
    heights = [max(3.7 if is_map else 1.9, 4.6 / down)] * down + [0.24 * (len(cells) + 1.5)]
    outer = figure.add_gridspec(2, 1, height_ratios=[sum(heights[:-1]), heights[-1]])
    places = outer[0].subgridspec(down, across + 1, width_ratios=[1] * across + [0.001])

    panels, parts = [], []
    for place, (name, descent) in enumerate(descents.items()):
        ax = figure.add_subplot(places[divmod(place, across)])
        parts.append(_draw([ax], result.sel(optimizer=name), colouring, {"optimizer": name}))
        lines = wrapped([summary.describe_descent(result, descent)], int(15 * width))
        ax.set_title(plain("\n".join(lines)), loc="left", fontsize=7.5, color=FAINT_INK)
        heading = wrapped([name], int(10 * width))
        offset = {"xycoords": "axes fraction", "xytext": (0, 9 + 9.2 * len(lines)), "textcoords": "offset points"}
        ax.annotate(plain("\n".join(heading)), (0, 1), fontsize=10.5, weight="bold", **offset)  # type: ignore[arg-type]
        panels.append(ax)
    if isinstance(colouring, Shading) and is_map:
        colouring.add_colour_bar(panels)

    keys = {key.get_label(): key for part in parts for key in part.keys}
    shown = np.concatenate([part.shown.ravel() for part in parts])
    side = figure.add_subplot(places[:, -1])
    side.set_axis_off()
    add_legend(side, [*colouring.entries(shown, with_shares=False), *keys.values()])
    _add_table(figure.add_subplot(outer[1]), cells)
    notes = [*parts[0].notes, summary.describe_convergence(result)]
    small_print = summary.describe(result, with_descents=False) + list(dict.fromkeys(notes))
    lay_out(figure, (max(width * across + 3, 10), sum(heights)), f"{parts[0].title}, by optimiser", small_print)


def _colouring(result: xr.Dataset, colour: str) -> Palette | Shading:
    return Palette.of(result) if colour == "outcome" else Shading.of(result, colour)


def _draw(panels: list[Axes], result: xr.Dataset, colouring: Palette | Shading, chosen: dict[str, str]) -> _Drawn:
    (ax, *close_ups), (names, others) = panels, shown_axes(result)
    outcome, folded = arranged(colouring.outcome.sel(chosen), names), [] if "start" in result.dims else others
    notes = (
        [f"also varied from dot to dot: {listing(others)}"] if others and not folded and "sampled" not in result else []
    )
    usual = commonest(outcome)
    if isinstance(colouring, Shading):
        shown = colouring.draw(ax, result, usual, arranged(colouring.values.sel(chosen), names), names)
        notes += [f"the median, or the commonest outcome, over {listing(folded)}"] if folded else []
        notes += [summary.describe_convergence(result)] if "converge" in colouring.label else []
        drawn = _Drawn(colouring.label.capitalize(), notes, shown, [])
    elif len(names) == 1 and folded == ["seed"]:
        keys = basins.draw_shares(ax, colouring, outcome.rename({REST: "seed"}), names[0], close_ups)
        drawn = _Drawn("How often each start reaches each minimum", notes, outcome.values, keys)
    else:
        is_map, has_boundaries = len(names) == 2, schema.has_boundaries(result)
        keys = (
            basins.draw_map(ax, colouring, usual, names)
            if is_map
            else basins.draw_strip(ax, colouring, usual, names[0])
        )
        subject = "setting" if set(names) <= set(schema.tuned_axes(result)) else "start"
        title = "Where the outcome changes" if has_boundaries else f"Which minimum each {subject} reaches"
        notes += [f"the commonest outcome over {listing(folded)}"] if folded else []
        drawn = _Drawn(title, notes, usual.values, keys, with_shares=not has_boundaries and _is_whole(result))
    return drawn._replace(keys=drawn.keys + mark_stability_limit(ax, result, names))


def _is_whole(result: xr.Dataset) -> bool:
    """Whether shares of these runs are shares of all starts."""
    sample = schema.settings(result).get("search", {}).get("sample")
    return sample is None or sample["runs"] == sample["of"]


def _add_table(ax: Axes, cells: list[list[str]]) -> None:
    ax.set_axis_off()
    widths = np.array([max(map(len, column)) + 3 for column in zip(*cells, strict=True)])
    texts = [[plain(cell) for cell in row] for row in cells]
    table = ax.table(texts, colWidths=list(widths / widths.sum()), cellLoc="right", bbox=Bbox.unit(), edges="B")
    table.auto_set_font_size(False)
    table.set_fontsize(9)
    for (row, column), cell in table.get_celld().items():
        cell.set(edgecolor="#BBBBBB" if row else FAINT_INK, linewidth=0.6)
        cell.set_text_props(weight="normal" if row else "bold", ha="right" if column else "left")
        cell.PAD = 0.02
