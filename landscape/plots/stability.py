"""The edge of stability, on a figure over the learning rate or the momentum."""

import numpy as np
import xarray as xr
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from landscape.results import schema, scores, summary
from landscape.results.stability import has_stability_limit, is_nesterov, stability_limit

_STYLE = {"color": "#D7191C", "linewidth": 1.6, "path_effects": [withStroke(linewidth=3.6, foreground="white")]}


def mark_stability_limit(ax: Axes, result: xr.Dataset, names: list[str]) -> list[Artist]:
    """Where descent at a steady rate stops being able to hold the best minimum. Returns the legend's key."""
    [descent] = schema.descents(result).values()
    own = summary.settings_of(result, descent)
    tuned = {name.removeprefix("optimizer."): name for name in schema.tuned_axes(result)}
    varied = {argument: tuned[argument] for argument in ("learning_rate", "momentum") if argument in tuned}
    own |= {argument: result[name].values.flat[0] for argument, name in varied.items()}
    hidden = [name for name in varied.values() if name not in names and np.ptp(result[name].values)]
    steady = has_stability_limit(descent) and not descent["schedule"] and not isinstance(own.get("learning_rate"), str)
    if not steady or hidden or not set(varied.values()) & set(names):
        return []
    if not result.sizes["minimum"] or scores.changing_constants(result) or result["minimum_sharpness"][0] <= 0:
        return []

    limits = ax.get_xlim(), ax.get_ylim()
    x, y = (
        np.geomspace(*span, 600) if scale == "log" else np.linspace(*span, 600)
        for scale, span in zip((ax.get_xscale(), ax.get_yscale()), limits, strict=True)
    )
    mesh = dict(zip(names, np.meshgrid(x, y), strict=False))
    own |= {argument: mesh[name] for argument, name in varied.items() if name in mesh}
    sharpness, nesterov = result["minimum_sharpness"].values[0], is_nesterov(descent)
    excess = own["learning_rate"] - stability_limit(sharpness, np.maximum(own["momentum"], 0), nesterov)
    if not excess.min() < 0 < excess.max():
        return []
    [pieces] = contour_generator(x, y, excess, line_type="ChunkCombinedNan").lines(0)[0]
    ax.plot(*np.asarray(pieces).T, **_STYLE, scalex=False, scaley=False)  # type: ignore[arg-type]
    formula = "2(1 + ρ)/((1 + 2ρ)λ)" if nesterov else "2(1 + ρ)/λ"
    noisy = "full-batch " if own.get("batch_size", 1) else ""
    label = f"{noisy}stability limit of minimum 0:\n{formula}, λ = {sharpness:.4g}"
    return [Line2D([], [], label=label, **_STYLE)]  # type: ignore[arg-type]
