"""What all figures share: colours, axis scales, titles and small print."""

import textwrap
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.transforms import offset_copy

from landscape.errors import listing
from landscape.results import schema, scores, summary
from landscape.results.status import LABELS, MISSING, Status, outcomes

# Colour-blind-safe colours of Okabe and Ito and of Paul Tol. The best basin alone is warm and bright.
BEST = "#F5A400"
_BEST_HERE = "#7FC8A9"  # for a first minimum that is not known to be the best
_NAMED = ("#0072B2", "#88CCEE", "#117733", "#AA4499", "#44AA99", "#332288", "#CC6677", "#999933", "#882255")
_OTHERS = ("#C3D5E8", "#A9C0DB", "#D6E2F0")
_GREYS: dict[int, str] = {
    Status.RUNAWAY: "#C4C4C4",
    Status.FLAT: "#E6E6E6",
    Status.OSCILLATING: "#8E8E8E",
    Status.SADDLE: "#6C6C6C",
    Status.UNRESOLVED: "#4A4A4A",
    Status.DIVERGED: "#1C1C1C",
    MISSING: "#FFF5F0",
    Status.STALLED: "#B3A595",
}
INK = "#222222"
FAINT_INK = "#555555"
HALO = [withStroke(linewidth=2.5, foreground="white")]
GREYS = np.array([to_rgb(_GREYS[status]) for status in sorted(_GREYS, reverse=True)])
"""In reverse, so that at the end of a table of colours a negative outcome indexes its own."""
_MAX_TICKED_VALUES = 9
_SETTINGS = ("learning_rate", "batch_size")


def plain(text: str) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def key(colour: object, text: str) -> Patch:
    return Patch(facecolor=colour, label=plain(text))  # type: ignore[arg-type]


def is_best_of_all(result: xr.Dataset) -> bool:
    """A close-up cannot know what lies outside it, unless its atlas does."""
    if not scores.has_the_best(result):
        return False
    return bool(result["minimum_colour"][0] == 0) if "minimum_colour" in result else not schema.is_close_up(result)


def lasting_colours(numbers: np.ndarray) -> np.ndarray:
    """A colour for each of an atlas's numbers. After the named colours, two paler rounds of them take turns."""
    turn, place = np.divmod(numbers - 1, len(_NAMED))
    white = np.where(turn > 0, 0.7 - 0.25 * (turn % 2), 0)[:, None]
    colours = np.array([to_rgb(colour) for colour in _NAMED])[place] * (1 - white) + white
    return np.where(numbers[:, None] == 0, to_rgb(BEST), colours)


@dataclass(frozen=True)
class Palette:
    """A colour for each outcome. Where there are many minima, the best and the largest get their own."""

    result: xr.Dataset
    named: list[int]
    table: np.ndarray
    """Rows for the minima, and then the greys."""
    constants: list[str]
    """Where these move the minima into too many to name, colours go by each one's rank at its own constants."""
    outcome: xr.DataArray

    @staticmethod
    def of(result: xr.Dataset) -> Palette:
        constants = scores.changing_constants(result) if result.sizes["minimum"] > len(_NAMED) + 1 else []
        if (
            set(schema.axis_names(result)) <= set(constants)
            or "start" in result.dims
            or "followed" in schema.settings(result)
        ):
            constants = []  # a run that is alone at its constants has nothing to be ranked against
        none = xr.DataArray(np.zeros(0, int))  # a result of saddles has no runs
        basin = scores.ranks(result) if constants else result.get("basin", none)
        share = np.bincount(basin.values[basin >= 0]) if constants else result["minimum_share"].values
        # Minima that were found after the map leave its colours as they were.
        total, share = len(share), share[: schema.settings(result).get("saddles", {}).get("given")]
        count = len(share)
        best = list(range(min(count, len(_NAMED) + 1 if count <= len(_NAMED) + 1 else 5)))
        largest = [int(index) for index in np.argsort(-share, kind="stable")[:20]]
        named = sorted(list(dict.fromkeys(best + largest))[: len(_NAMED) + 1])
        if "search" in schema.settings(result):  # the runners-up matter, and not the widest
            named = list(range(min(count, 6)))
        named += range(count, min(total, len(_NAMED) + 1)) if len(named) == count else []
        colours = np.array([to_rgb(colour) for colour in _OTHERS])[np.arange(total) % len(_OTHERS)]
        colours[named] = np.array([to_rgb(colour) for colour in (BEST, *_NAMED)])[: len(named)]
        if not constants and count and not (scores.changing_constants(result) or is_best_of_all(result)):
            colours[0] = to_rgb(_BEST_HERE)
        if "minimum_colour" in result and not constants:
            colours = lasting_colours(result["minimum_colour"].values)
        outcome = basin.copy(data=outcomes(basin.values, result.get("status", none).values))
        return Palette(result, named, np.vstack([colours, GREYS]), constants, outcome)

    def entries(self, shown: np.ndarray, with_shares: bool = True) -> list[Patch]:
        """Legend entries for the outcomes that a figure shows."""
        kinds, counts = np.unique(shown, return_counts=True)
        share = dict(zip(kinds.tolist(), (counts / shown.size).tolist(), strict=True))

        def entry(colour: object, text: str, part: float, detail: str = "") -> Patch:
            amount = f"  ({part:.1%})" if part >= 0.001 else "  (under 0.1%)"
            return key(colour, text + amount * with_shares + detail)

        entries = [entry(self.table[k], self.title(k), share[k], self.where(k)) for k in self.named if k in share]
        if rest := [kind for kind in share if kind >= 0 and kind not in self.named]:
            text = "other minima" if self.constants else f"{len(rest):,} other minima"
            entries.append(entry(_OTHERS[0], text, sum(share[kind] for kind in rest)))
        return entries + [entry(self.table[-s], name, share[-s]) for s, name in enumerate(LABELS) if s and -s in share]

    def title(self, index: int) -> str:
        if self.constants:
            place = f"number {index + 1} by loss" if index else "the lowest minimum found"
            return f"{place} at its {listing(self.constants)}"
        family = ", a family" if self.result["minimum_degenerate"][index] else ""
        kink = ", on a kink" if "minimum_kink" in self.result and self.result["minimum_kink"][index] else ""
        losses, best = summary.without_noise(self.result)[0], ""
        if not index and not np.isclose(losses[1:2], losses[0], rtol=1e-10, atol=0).any():
            in_view = " (best in this view only)" * scores.has_the_best(self.result)
            # A search would look beyond the axes of a map of the user's data.
            settings = schema.settings(self.result)
            could_be_searched = "columns" in settings["problem"] and "search" not in settings
            is_sure = is_best_of_all(self.result) and ("minimum_colour" in self.result or not could_be_searched)
            best = " (best)" if is_sure else in_view or " (not the best)"
        return f"{index}{best}: loss {losses[index]:.6g}{family}{kink}"

    def where(self, index: int) -> str:
        if self.constants:
            return self._ranges(index)
        params = summary.without_noise(self.result)[1][index]
        names, moving = (
            self.result["parameter"].values,
            map(schema.parameter_of, scores.changing_constants(self.result)),
        )
        shown = {name: params[names == name].item() for name in moving}
        shown |= {n: v for n, v in zip(names, params, strict=True) if n not in summary.fixed_parameters(self.result)}
        digits = dict(zip(names, summary.digits_of(self.result)[index], strict=True))
        text = ", ".join(f"{name}={value:.{digits[name]}g}" for name, value in shown.items())
        return "\n" + textwrap.fill(text, 52, max_lines=2, placeholder=" …", break_on_hyphens=False)

    def _ranges(self, rank: int) -> str:
        params = summary.without_noise(self.result)[1][np.unique(self.result["basin"].values[self.outcome == rank])]
        spans = [
            f"{name}={column.min():.3g} to {column.max():.3g}"
            for name, column in zip(self.result["parameter"].values, params.T, strict=True)
            if name not in summary.fixed_parameters(self.result)
        ]
        return "\n" + ",\n".join(", ".join(spans[first : first + 2]) for first in range(0, min(len(spans), 4), 2))


def add_legend(ax: Axes, handles: list) -> None:
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1.01), frameon=False, fontsize=8.5)


def add_legend_below(ax: Axes, entries: list, columns: int = 3) -> None:
    if entries:
        below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-0.5)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        ax.legend(handles=entries, ncols=min(len(entries), columns), frameon=False, fontsize=8.5, **place)  # type: ignore[call-overload]


def is_logarithmic(values: np.ndarray) -> bool:
    """Whether the values are spread more evenly in their logarithms, over a wide range."""
    values = np.unique(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    linear, logarithmic = (np.diff(v).max() / np.ptp(v) for v in (values, np.log(values)))
    return bool(logarithmic < linear)


def label_axes(ax: Axes, result: xr.Dataset, names: list[str]) -> None:
    """Name and scale the horizontal axis and, if there are two names, the vertical one."""
    is_run = bool(schema.descents(result))
    started = set(schema.parameter_names(result)) - set(summary.fixed_parameters(result)) if is_run else set()
    for letter, name in zip("xy", names, strict=False):
        values = np.unique(result[name].values)
        text = (
            f"starting {schema.parameter_of(name)}"
            if schema.parameter_of(name) in started
            else name.replace("_", " ")
            if name in _SETTINGS
            else name
        )
        text += _along(schema.slice_record(result), name)
        ax.set(**{f"{letter}label": plain(text), f"{letter}scale": "log" if is_logarithmic(values) else "linear"})
        if "sampled" in result and not is_logarithmic(values):
            _scale_for_signed_magnitudes(ax, letter, values)
        if is_run and len(values) <= _MAX_TICKED_VALUES and _well_apart(values):
            axis = getattr(ax, f"{letter}axis")
            axis.set_ticks(values, [f"{value:.4g}" for value in values])
            axis.set_ticks([], minor=True)


def _along(record: dict, name: str) -> str:
    """What a slice's direction is."""
    if name not in ("u", "v"):
        return ""
    place = int(name == "v")
    if "variance" in record:
        return f": component {place + 1}, with {record['variance'][place]:.1%} of the variance"
    return (
        f": eigenvector {place + 1}, with eigenvalue {record['eigenvalues'][place]:.4g}"
        if "eigenvalues" in record
        else ""
    )


def _scale_for_signed_magnitudes(ax: Axes, letter: str, values: np.ndarray) -> None:
    typical, largest = np.quantile(np.abs(values), [0.15, 1])
    if largest > 100 * typical > 0:
        threshold = 10 ** np.floor(np.log10(max(typical, 1e-12 * largest)))
        getattr(ax, f"set_{letter}scale")("symlog", linthresh=threshold)
        powers = threshold * 10 ** np.arange(0, np.log10(largest / threshold) + 1)
        powers = powers[1 :: 1 + len(powers) // 5]
        ticks = np.concatenate([-powers, [0], powers])
        getattr(ax, f"{letter}axis").set_ticks(ticks[(ticks >= values[0]) & (ticks <= values[-1])])


def _well_apart(values: np.ndarray) -> bool:
    places = np.log(values) if is_logarithmic(values) else values
    return len({f"{value:.4g}" for value in values}) == len(values) and (np.diff(places) > np.ptp(places) / 16).all()


def cell_edges(centres: np.ndarray) -> np.ndarray:
    """The edges of cells around ascending values."""
    if is_logarithmic(centres):
        return np.exp(_linear_edges(np.log(centres)))
    return _linear_edges(centres.astype(float))


def _linear_edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.05, 0.05]) * (abs(centres[0]) or 1)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def wrapped(texts: list[str], width: int) -> list[str]:
    return [line for text in texts for line in textwrap.wrap(text, width, max_lines=3, placeholder=" …")]


def add_captions(ax: Axes, title: str, small_print: list[str]) -> None:
    """A title above a lone panel, and below it in small print all that the picture depends on."""
    width = ax.get_position(original=True).width * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
    lines = wrapped(small_print, int(np.clip(17 * width, 40, 112)))
    ax.set_title(plain("\n".join(lines)), loc="left", fontsize=8, color=FAINT_INK)
    place = {"xycoords": "axes fraction", "xytext": (0, 10 + 9.8 * len(lines)), "textcoords": "offset points"}
    ax.annotate(plain(title), (0, 1), fontsize=12.5, weight="bold", color=INK, **place)  # type: ignore[arg-type]


def lay_out(figure: Figure, size: tuple[float, float], title: str, small_print: list[str]) -> None:
    """Size a figure of several panels, in inches, and add room above them for the captions."""
    lines = wrapped(small_print, int(15 * size[0]))
    height = size[1] + 0.45 + 0.14 * len(lines)
    figure.set_size_inches(size[0], height)
    figure.set_layout_engine("constrained", rect=(0.005, 0.005, 0.99, size[1] / height - 0.005))
    figure.text(0.015, 1 - 0.1 / height, plain(title), va="top", fontsize=12.5, weight="bold", color=INK)
    figure.text(0.015, 1 - 0.36 / height, plain("\n".join(lines)), va="top", fontsize=8, color=FAINT_INK)
