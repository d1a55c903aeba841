"""The disconnectivity graph, the saddles on the landscape, and the loss along a way."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from landscape.plots.style import FAINT_INK, HALO, INK, Palette, add_captions, add_legend, key, lay_out
from landscape.plots.tracks import describe_ground, draw_ground
from landscape.results import schema, summary
from landscape.results.topology import saddles as told
from landscape.results.topology.passes import mergers
from landscape.results.topology.way import lowest_way

_MAX_LEAVES = 48
_CROWDED = 0.02  # of the graph's height. Passes that span less are drawn by their depth under the highest
_TRUNK = "#777777"
_SADDLE = {"marker": "X", "color": INK, "mec": "white", "mew": 0.6, "ms": 8, "linestyle": ""}
_TITLE = "The passes between the minima"


def draw_alone(ax: Axes, links: xr.Dataset) -> None:
    _draw_graph(ax, links, Palette.of(links))
    add_captions(ax, _TITLE, told.small_print(links))


def draw_overview(figure: Figure, links: xr.Dataset) -> None:
    palette, way, has_ground = Palette.of(links), _likeliest_way(links), "backdrop" in links
    notes = told.caveats(links)[:2] if links.sizes["minimum"] else []
    notes += [describe_ground(links)] if has_ground else []
    lay_out(figure, (13.5 if has_ground else 10, 7.4 if way else 4.8), _TITLE, [*told.small_print(links), *notes])
    page = figure.add_gridspec(1, 2, width_ratios=[1, 0.001])
    cells = page[0].subgridspec(1 + bool(way), 1 + has_ground, height_ratios=[2, 1][: 1 + bool(way)])
    _draw_graph(figure.add_subplot(cells[0, 0]), links, palette)
    if has_ground:
        _draw_on_the_ground(figure.add_subplot(cells[0, 1]), links, palette)
    if way:
        _draw_profile(ax := figure.add_subplot(cells[1, :]), way, palette)
        ax.set_title(told.describe_way(way), loc="left", fontsize=10)
    side = figure.add_subplot(page[1])
    side.set_axis_off()
    entries: list[Artist] = [key(palette.table[k], palette.title(k) + palette.where(k)) for k in palette.named]
    add_legend(side, entries + [Line2D([], [], label="a saddle", **_SADDLE)] * bool(links.sizes["saddle"]))  # type: ignore[arg-type]


def draw_way(ax: Axes, way: xr.Dataset) -> None:
    _draw_profile(ax, way, Palette.of(way))
    add_captions(ax, "The loss along the lowest way", [told.describe_way(way), *told.small_print(way)])


def _likeliest_way(links: xr.Dataset) -> xr.Dataset | None:
    """To the best minimum, from the other that most starts reach."""
    if not links.sizes["minimum"] or not (is_joined := links["pass_saddle"].values[told.best_of(links)] >= 0).any():
        return None
    return lowest_way(links, int(np.where(is_joined, links["minimum_share"], -1).argmax()), told.best_of(links))


def _draw_graph(ax: Axes, links: xr.Dataset, palette: Palette) -> None:
    """Each minimum hangs from the level at which its well first joins another."""
    ax.set(ylabel=summary.loss_name(links), xticks=[], xlabel="minimum")
    if not (count := links.sizes["minimum"]):
        ax.text(0.5, 0.5, "no minimum was found", ha="center", transform=ax.transAxes)
        return
    losses, levels, joins = summary.without_noise(links)[0], links["saddle_loss"].values, links["saddle_joins"].values
    shown = np.union1d(np.argsort(losses, kind="stable")[: _MAX_LEAVES - len(palette.named)], palette.named).astype(int)
    leaves = {int(k): [int(k)] if k in shown else [] for k in range(count)}
    forks = []
    for saddle, first, second in mergers(count, joins):
        both = sorted(
            (leaves.pop(first[0]), leaves.pop(second[0])), key=lambda group: losses[group].min(initial=np.inf)
        )
        forks += [(levels[saddle], *both)] * all(both)
        # The deeper side stays in the middle.
        leaves[min(first[0], second[0])] = both[0] + both[1] if len(forks) % 2 else both[1] + both[0]
    order = [leaf for _, group in sorted(leaves.items()) for leaf in group]
    tops = {frozenset([leaf]): (float(place), losses[leaf]) for place, leaf in enumerate(order)}
    lines, colours = [], []
    for level, *groups in forks:
        ends = [tops.pop(frozenset(group)) for group in groups]
        for (place, height), group in zip(ends, groups, strict=True):
            lines.append([(place, height), (place, level)])
            colours.append(palette.table[group[0]] if len(group) == 1 else _TRUNK)
        lines.append([(place, level) for place, _ in ends])
        colours.append(_TRUNK)
        tops[frozenset(groups[0] + groups[1])] = ((ends[0][0] + ends[1][0]) / 2, level)
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1.8))
    ax.scatter(range(len(order)), losses[order], c=palette.table[order], edgecolors=INK, linewidths=0.6, zorder=3)
    heights = np.array([level for level, *_ in forks])
    _scale_for_crowded_passes(ax, losses[order].min(), heights)
    if len(tops) > 1 or not forks:  # no pass is known above these
        ax.set_ylim(*ax.get_ylim())
        places, roots = np.transpose(list(tops.values()))
        ax.vlines(places, roots, ax.get_ylim()[1], colors=_TRUNK, linestyles="dashed", linewidths=1.8)
    ticked = [place for place, leaf in enumerate(order) if len(order) <= 20 or leaf in palette.named]
    ax.set_xticks(ticked, [str(order[place]) for place in ticked], fontsize=8 if len(order) <= 20 else 6.5)
    ax.set_xlim(-0.7, len(order) - 0.3)
    ax.set_xlabel("minimum" + f" (the lowest {len(order)} of {count:,})" * (len(order) < count))
    ax.text(0.01, 0.01, "branches join at their lowest pass", transform=ax.transAxes, fontsize=8, color=FAINT_INK)


def _scale_for_crowded_passes(ax: Axes, lowest: float, heights: np.ndarray) -> None:
    if len(heights) < 2 or not 1e-9 < np.ptp(heights) / (heights.max() - lowest) < _CROWDED:
        return
    top, width = heights.max(), np.ptp(heights) / 4
    ax.set_yscale(
        "function", functions=(lambda loss: np.arcsinh((loss - top) / width), lambda y: top + width * np.sinh(y))
    )
    depths = 10.0 ** np.arange(np.ceil(np.log10(width)), np.log10(top - lowest))
    digits = int(np.ceil(np.log10(max(abs(top), abs(lowest)) / width))) + 1
    ticks = [top, *(top - depths), lowest]
    ax.set_yticks(ticks, [f"{tick:.{digits}g}" for tick in ticks])
    ax.set(ylim=(top - 1.6 * (top - lowest), top + width / 2), ylabel=f"{ax.get_ylabel()} (stretched near the top)")


def _draw_on_the_ground(ax: Axes, links: xr.Dataset, palette: Palette) -> None:
    draw_ground(ax, links)
    plane = schema.settings(links)["backdrop"]["plane"][::-1]

    def places(name: str) -> np.ndarray:
        """Over one parameter, the height is the loss."""
        params = links[f"{name}_params"].sel(parameter=plane).values
        return np.concatenate([params, links[f"{name}_loss"].values[..., None]], axis=-1)[..., :2]

    joins, is_few = links["saddle_joins"].values.ravel(), links.sizes["saddle"] <= 60
    colours = np.where((joins >= 0)[:, None], palette.table[joins], 0.55)
    flows = list(places("flow").reshape(len(joins), links.sizes["flow_step"], 2))
    ax.add_collection(LineCollection(flows, colors=colours, linewidths=2 if is_few else 1), autolim=False)
    ax.plot(*places("saddle").T, **_SADDLE | {"ms": 8 if is_few else 4})  # type: ignore[arg-type]
    minima = places("minimum")
    ax.scatter(
        minima[:, 0],
        minima[:, 1],
        c=palette.table[: len(minima)],
        s=50 if is_few else 16,
        edgecolors=INK,
        linewidths=0.7,
        zorder=4,
    )
    for number in palette.named:
        ax.annotate(
            str(number), minima[number], (6, 5), textcoords="offset points", fontsize=9, path_effects=HALO, zorder=5
        )


def _draw_profile(ax: Axes, way: xr.Dataset, palette: Palette) -> None:
    """Each stretch has the colour of the minimum that it runs down to."""
    stops = way["way_minima"].values
    legs = np.column_stack([way["way_distance"], way["way_loss"]]).reshape(len(stops) - 1, -1, 2)
    middle = legs.shape[1] // 2
    halves = [half for leg in legs for half in (leg[: middle + 1], leg[middle:])]
    ax.add_collection(LineCollection(halves, colors=palette.table[np.repeat(stops, 2)[1:-1]], linewidths=2))
    ax.plot(*legs[:, middle].T, **_SADDLE)  # type: ignore[arg-type]
    wells = np.vstack([legs[:, 0], legs[-1:, -1]])
    ax.scatter(wells[:, 0], wells[:, 1], c=palette.table[stops], s=50, edgecolors=INK, linewidths=0.7, zorder=4)
    for number, place in list(zip(stops, wells, strict=True))[:: 1 + len(stops) // 25]:
        ax.annotate(str(number), place, (0, 7), textcoords="offset points", fontsize=9, path_effects=HALO)
    ax.set(xlabel="distance along the gradient flow", ylabel=summary.loss_name(way))
    ax.margins(0.03, 0.1)
    ax.grid(alpha=0.25)
