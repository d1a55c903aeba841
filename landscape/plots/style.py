"""What all figures share: colours, axis scales, titles and small print."""

import textwrap
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from landscape.results import summary
from landscape.results.status import Status, outcomes

# Colour-blind-safe colours of Okabe and Ito and of Paul Tol. The best basin alone is warm and bright.
BEST = "#F5A400"
_NAMED = ("#0072B2", "#88CCEE", "#117733", "#AA4499", "#44AA99", "#332288", "#CC6677", "#999933", "#882255")
_OTHERS = ("#C3D5E8", "#A9C0DB", "#D6E2F0")
_GREYS = {
    Status.RUNAWAY: "#C4C4C4",
    Status.FLAT: "#E6E6E6",
    Status.OSCILLATING: "#8E8E8E",
    Status.SADDLE: "#6C6C6C",
    Status.UNRESOLVED: "#4A4A4A",
    Status.DIVERGED: "#1C1C1C",
}
INK = "#222222"


def plain(text: str) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def outcome_of(result: xr.Dataset) -> xr.DataArray:
    return result["basin"].copy(data=outcomes(result["basin"].values, result["status"].values))


@dataclass(frozen=True)
class Palette:
    """A colour for each outcome. Where there are many minima, the best and the largest get their own."""

    result: xr.Dataset
    named: list[int]
    table: np.ndarray
    """Rows for the minima, then for the statuses in reverse, so that a negative outcome indexes its grey."""

    @staticmethod
    def of(result: xr.Dataset) -> "Palette":
        count = result.sizes["minimum"]
        best = list(range(min(count, len(_NAMED) + 1 if count <= len(_NAMED) + 1 else 5)))
        largest = [int(index) for index in np.argsort(-result["minimum_share"].values, kind="stable")[:20]]
        named = sorted(list(dict.fromkeys(best + largest))[: len(_NAMED) + 1])
        colours = np.array([to_rgb(colour) for colour in _OTHERS])[np.arange(count) % len(_OTHERS)]
        colours[named] = np.array([to_rgb(colour) for colour in (BEST, *_NAMED)])[: len(named)]
        greys = [to_rgb(_GREYS[status]) for status in reversed(Status) if status in _GREYS]
        return Palette(result, named, np.vstack([colours, greys]))

    def entries(self, shown: np.ndarray, with_shares: bool = True) -> list[Patch]:
        """Legend entries for the outcomes that a figure shows."""
        kinds, counts = np.unique(shown, return_counts=True)
        share = dict(zip(kinds.tolist(), (counts / shown.size).tolist(), strict=True))

        def entry(colour: object, text: str, part: float, detail: str = "") -> Patch:
            amount = f"  ({part:.1%})" if part >= 0.001 else "  (under 0.1%)"
            return Patch(facecolor=colour, label=plain(text + amount * with_shares + detail))  # type: ignore[arg-type]

        entries = [entry(self.table[k], self._title(k), share[k], self._where(k)) for k in self.named if k in share]
        if rest := [kind for kind in share if kind >= 0 and kind not in self.named]:
            entries.append(entry(_OTHERS[0], f"{len(rest):,} other minima", sum(share[kind] for kind in rest)))
        return entries + [entry(self.table[-s], s.label, share[-s]) for s in Status if s and -s in share]

    def _title(self, index: int) -> str:
        family = ", a family" if self.result["minimum_degenerate"][index] else ""
        return f"{index}{' (best)' * (not index)}: loss {summary.without_noise(self.result)[0][index]:.6g}{family}"

    def _where(self, index: int) -> str:
        params = summary.without_noise(self.result)[1][index]
        text = summary.assignments(zip(self.result["parameter"].values, params, strict=True), most=4)
        return "\n" + "\n".join(textwrap.wrap(text.replace(" = ", "="), 48))


def add_legend(ax: Axes, handles: list) -> None:
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1.01), frameon=False, fontsize=8.5)


def is_logarithmic(values: np.ndarray) -> bool:
    """Whether the values are spread more evenly in their logarithms, over a wide range."""
    values = np.unique(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    linear, logarithmic = (np.diff(v).max() / np.ptp(v) for v in (values, np.log(values)))
    return bool(logarithmic < linear)


def label_axes(ax: Axes, result: xr.Dataset, names: list[str]) -> None:
    """Name and scale the horizontal axis and, if there are two names, the vertical one."""
    parameters = result["parameter"].values.tolist() if "parameter" in result else []
    fixed = summary.fixed_parameters(result)
    for letter, name in zip("xy", names, strict=False):
        text = f"starting {name}" if name in parameters and name not in fixed else name
        scale = "log" if is_logarithmic(result[name].values) else "linear"
        ax.set(**{f"{letter}label": plain(text), f"{letter}scale": scale})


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


def add_captions(ax: Axes, result: xr.Dataset, title: str, note: str = "") -> None:
    """A title above, and below it in small print all that the picture depends on."""
    problem, *settings = summary.describe(result)
    small_print = [line for text in (problem, *settings, note) for line in textwrap.wrap(text, 112)[:3]]
    ax.set_title(plain("\n".join(small_print)), loc="left", fontsize=8, color="#555555")
    lift = 10 + 9.8 * len(small_print)
    place = {"xycoords": "axes fraction", "xytext": (0, lift), "textcoords": "offset points"}
    ax.annotate(plain(title), (0, 1), fontsize=12.5, weight="bold", color=INK, **place)  # type: ignore[arg-type]
