"""The figures of `fit`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.plots.fit import draw_curve, draw_fit, x_label
from landscape.plots.style import BEST, INK, add_captions, lay_out, plain
from landscape.results import findings, schema, summary
from landscape.results.fits.series import small_print, with_series
from landscape.results.status import Status

_MAX_PANELS = 12
_MAX_NAMED = 24  # series, along an axis


def _captions(result: xr.Dataset) -> list[str]:
    lines = [findings.failure(result) or findings.doubt(result), summary.describe_problem(result)]
    if result.sizes["minimum"]:
        names, values = result["parameter"].values, summary.without_noise(result)[1][0]
        errors = result["minimum_errors"].values[0] if "minimum_errors" in result else np.nan * values
        parts = [
            f"{name} = {value:.{digits}g}" + f" ± {error:.2g}" * bool(np.isfinite(error))
            for name, value, digits, error in zip(names, values, summary.digits_of(result)[0], errors, strict=True)
        ]
        lines.append(", ".join(parts[:_MAX_PANELS]) + ", …" * (len(parts) > _MAX_PANELS))
    return list(filter(None, lines))


def draw_best_alone(ax: Axes, result: xr.Dataset) -> None:
    if "data_fit" in result:
        draw_curve(ax, result)
        ax.set_xlabel(x_label(result))
    else:
        ax.plot(result["minimum"], result["minimum_loss"], "o", color=BEST, mec=INK)
        ax.set(xlabel="minimum", ylabel=summary.loss_name(result), xticks=result["minimum"].values[:_MAX_NAMED])
    add_captions(ax, "The best fit", _captions(result))


def draw_best(figure: Figure, result: xr.Dataset) -> None:
    if "data_fit" not in result:
        figure.set_layout_engine("constrained")
        return draw_best_alone(figure.add_subplot(), result)
    lay_out(figure, (10, 5.2), "The best fit", _captions(result))
    return draw_fit(figure, figure.add_gridspec(1, 1)[0], result, titled=False)


def draw_series_alone(ax: Axes, result: xr.Dataset) -> None:
    _draw_along(ax, result := with_series(result), "loss", result["minimum_loss"].values, None)
    ax.set_xlabel(plain(schema.settings(result)["fit"]["series"]))
    add_captions(ax, "The fit of each series", small_print(result))


def draw_series(figure: Figure, result: xr.Dataset) -> None:
    result, fixed = with_series(result), schema.settings(result)["problem"]["fixed"]
    names = [name for name in result["parameter"].values if name not in fixed][: _MAX_PANELS - 1]
    across = 1 + (len(names) > 2)
    down = -(-(len(names) + 1) // across)
    notes = ["bars are one standard error; a cross marks a fit that is in doubt, or no minimum"]
    lay_out(figure, (5 + 3 * across, 0.6 + 1.7 * down), "The fit of each series", small_print(result) + notes)
    for place, name in enumerate([*names, None]):
        ax = figure.add_subplot(down, across, place + 1)
        if name is None:
            _draw_along(ax, result, "loss", result["minimum_loss"].values, None)
        else:
            _draw_along(
                ax, result, name, *(result[f"minimum_{key}"].sel(parameter=name).values for key in ("params", "errors"))
            )
        ax.set_xlabel(plain(schema.settings(result)["fit"]["series"]) * (place > len(names) - across))


def _draw_along(ax: Axes, result: xr.Dataset, name: str, values: np.ndarray, errors: np.ndarray | None) -> None:
    labels, is_sure = result["series"].values, (result["status"].values == Status.MINIMUM) & ~result["in_doubt"].values
    places = labels if labels.dtype.kind in "iuf" else np.arange(len(labels))
    bars = None if errors is None else np.nan_to_num(errors[is_sure])
    size = 5 if len(labels) <= 100 else 2.5
    ax.errorbar(places[is_sure], values[is_sure], bars, fmt="o", color=INK, ms=size, elinewidth=0.8, ecolor="#888888")
    ax.plot(places[~is_sure], values[~is_sure], "x", color="#D55E00", scaley=not is_sure.any())
    if places is not labels:
        shown = places[:: -(-len(labels) // _MAX_NAMED)]
        ax.set_xticks(shown, [plain(str(labels[k])) for k in shown], rotation=90 * (len(shown) > 6), fontsize=8)
    if labels.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    ax.set_ylabel(plain(name))
