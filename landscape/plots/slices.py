"""What a slice knows of itself, on its figures: its solutions, its path and its barrier."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from landscape.plots.style import FAINT_INK, HALO, INK, plain
from landscape.results import schema
from landscape.results.barrier import highest_over_chord

_RED = "#D7191C"


def mark_slice(ax: Axes, result: xr.Dataset, names: list[str]) -> list[Artist]:
    """`names` are the horizontal axis and any vertical one. Returns the legend's keys."""
    record = schema.slice_record(result)
    own = ["u", "v"][: len(next(iter(record.get("marks", {}).values()), []))]
    if sorted(names) != own:
        return []
    order, keys = [own.index(name) for name in names], list[Artist]()
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if "path" in record:
        x, y = np.array(record["path"])[:, order].T
        ax.plot(x, y, ".-", color="white", linewidth=3.2, markersize=7)
        keys += ax.plot(x, y, ".-", color=_RED, linewidth=1.5, markersize=4, label="the path, projected")
    for name, place in record["marks"].items():
        at = [place[axis] for axis in order]
        if all(low <= value <= high for value, (low, high) in zip(at, limits.values(), strict=False)):
            _mark(ax, name, at)
    ax.set(**limits)
    return keys


def _mark(ax: Axes, name: str, at: list[float]) -> None:
    label = {"textcoords": "offset points", "fontsize": 8.5, "path_effects": HALO, "zorder": 7}
    if len(at) == 2:
        ax.plot(*at, "o", color="white", mec=INK, ms=5.5, zorder=6)
        ax.annotate(plain(name), (at[0], at[1]), xytext=(0, -14), ha="center", **label)  # type: ignore[arg-type]
    else:
        ax.axvline(at[0], color=FAINT_INK, linewidth=0.8, linestyle=":")
        ax.annotate(plain(name), (at[0], 0.6), xycoords=ax.get_xaxis_transform(), xytext=(3, 0), rotation=90, **label)  # type: ignore[arg-type]


def mark_barrier(ax: Axes, result: xr.Dataset, loss: xr.DataArray) -> None:
    """On a grid along a line, if it holds both solutions."""
    if len(schema.slice_record(result).get("marks", {}).get("solution 2", [])) != 1 or "u" not in loss.coords:
        return
    loss = loss.sortby("u")
    between = loss[np.abs(loss["u"].values - 0.5) <= 0.5 + 1e-9]
    u, losses = between["u"].values, between.values
    if len(u) < 3 or not np.allclose(u[[0, -1]], [0, 1], atol=1e-9) or not np.isfinite(losses).all():
        return
    height, at, top = highest_over_chord(u, losses)
    ax.plot(u[[0, -1]], losses[[0, -1]], "--", color=FAINT_INK, linewidth=1)
    ax.plot([at, at], [top - height, top], color=_RED, linewidth=2, label=f"barrier on this grid: {height:.4g}")
