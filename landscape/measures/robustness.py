"""How much of a map each minimum holds, and how small a change of start loses it."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from landscape.measures.labelled_grid import labelled_grid
from landscape.results import schema
from landscape.results.shares import wilson_interval


def robustness(result: xr.Dataset) -> pd.DataFrame:
    """How much of a map each minimum holds, and how small a change of start loses it.

    Args:
        result: Of `basins`. A table of starts gets shares alone.

    Returns:
        A DataFrame with a row for each minimum that a start reaches. `share` has a 95% interval. `margin` is the length
        of the smallest change of start that leaves the basin, in the axes' own units, and `change_<axis>` is that
        change. It is measured `from_<axis>`: the minimum's own values if those are a start in its basin (`on_map`), and
        otherwise the start that is deepest in the basin. Where the `map_ends_first`, a smaller change beyond its edge
        may also leave.

    >>> import landscape as ls
    >>> wells = ls.Problem(lambda p, _: (p["u"] ** 2 - 1) ** 2 + p["u"] / 10, {"u": 0.0})
    >>> table = ls.robustness(ls.basins(wells, {"u": np.linspace(-3, 3, 601)}, ls.Descent("sgd", 0.005)))
    >>> table[["share", "from_u", "change_u"]].round(2).values.tolist()
    [[0.5, -1.01, 1.04], [0.5, 0.99, -0.97]]
    """
    schema.check_whole(result)
    if "start" in result.dims and "basin" in result:
        known = [name for name in ("loss", "share", "share_low", "share_high") if f"minimum_{name}" in result]
        return pd.DataFrame({name: result[f"minimum_{name}"].to_pandas() for name in known})
    outcome = labelled_grid(result)
    cells, names = outcome.values, list(map(str, outcome.dims))
    axes = [outcome[name].values for name in names]
    moving = set(names) <= set(result["parameter"].values)
    places = result["minimum_params"].sel(parameter=names).values if moving else None

    rows = {}
    for index, extent in enumerate(ndimage.find_objects(np.maximum(cells + 1, 0))):
        if extent is None:
            continue
        around = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in extent)
        inside, nearby = cells[around] == index, [values[part] for values, part in zip(axes, around, strict=True)]
        on_map = places is not None and _holds(inside, nearby, places[index])
        origin = places[index] if places is not None and on_map else _deepest(inside, nearby)
        change = _nearest_outside(inside, nearby, origin) - origin
        margin = float(np.linalg.norm(change))
        to_edge = min(np.abs(values[[0, -1]] - value).min() for values, value in zip(axes, origin, strict=True))
        share = inside.sum() / cells.size
        low, high = wilson_interval(share, cells.size)
        row = {"loss": result["minimum_loss"].values[index], "share": share, "share_low": low, "share_high": high}
        row |= {"margin": margin, "on_map": on_map, "map_ends_first": not margin <= to_edge}
        for prefix, vector in {"from": origin, "change": change}.items():
            row |= {f"{prefix}_{name}": value for name, value in zip(names, vector, strict=True)}
        rows[index] = row
    return pd.DataFrame.from_dict(rows, "index").rename_axis("minimum")


def _holds(inside: np.ndarray, axes: list[np.ndarray], point: np.ndarray) -> bool:
    """Whether the point lies among these cells, and nearest to one that is inside."""
    pairs = list(zip(axes, point, strict=True))
    within = all(values.min() <= value <= values.max() for values, value in pairs)
    return within and bool(inside[tuple(np.abs(values - value).argmin() for values, value in pairs)])


def _deepest(inside: np.ndarray, axes: list[np.ndarray]) -> np.ndarray:
    """The start that is the most cells away from any other outcome, and from the map's edge."""
    depth = ndimage.distance_transform_edt(np.pad(inside, 1))[(slice(1, -1),) * inside.ndim]
    return np.array(
        [values[at] for values, at in zip(axes, np.unravel_index(depth.argmax(), depth.shape), strict=True)]
    )


def _nearest_outside(inside: np.ndarray, axes: list[np.ndarray], origin: np.ndarray) -> np.ndarray:
    rim = np.nonzero(ndimage.binary_dilation(inside) & ~inside)
    starts = np.column_stack([values[at] for values, at in zip(axes, rim, strict=True)])
    return starts[np.linalg.norm(starts - origin, axis=1).argmin()] if len(starts) else np.full(len(axes), np.nan)
