"""How well each optimiser, or each of its settings, did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError, listing
from landscape.results import schema
from landscape.results.shares import wilson_interval

_RELATIVE_TIE = 1e-7  # for a loss that is small against the scale, as a curve's is
_ABSOLUTE_TIE = 1e-10  # of the scale, for losses near zero
_ROUNDING = 1e-13  # of a loss with a large constant in it


def changing_constants(result: xr.Dataset) -> list[str]:
    """The axes along which the loss itself changes, and its minima with it."""
    fixed = schema.settings(result)["problem"]["fixed"]
    return [
        name for name in schema.axis_names(result) if schema.parameter_of(name) in fixed and np.ptp(result[name].values)
    ]


def of_minimum(result: xr.Dataset, variable: str) -> xr.DataArray:
    """For each run, a variable of the minimum that it reached, or NaN."""
    return result["basin"].copy(data=np.append(result[variable].values, np.nan)[result["basin"].values])


def ranks(result: xr.Dataset) -> xr.DataArray:
    """The place of each run's basin among those that were found at the same values of the constants, or −1."""
    basin = result["basin"]
    places = _by_constants(result, basin.where(basin >= 0)).rank(method="dense").fillna(0) - 1
    return basin.copy(data=places.to_numpy(int).reshape(basin.shape))


def reaches_best(result: xr.Dataset) -> xr.DataArray:
    """Whether each run reached a minimum that is as low as any loss known for its constants."""
    loss = of_minimum(result, "minimum_loss")
    if changing_constants(result) or "settled_loss" in result:
        known = xr.ufuncs.fmin(loss, result.get("settled_loss", result["final_loss"]))
        return is_as_good(result, loss, _by_constants(result, known).transform("min").to_numpy().reshape(loss.shape))
    return is_as_good(result, loss, lowest_known(result))


def lowest_known(result: xr.Dataset) -> float:
    """From any run, whether or not it could hold the minimum that it found."""
    elsewhere = schema.settings(result).get("lowest", {}).get("loss", np.inf)
    return float(min(result["minimum_loss"].values.min(initial=np.inf), elsewhere))


def has_the_best(result: xr.Dataset) -> bool:
    """Whether minimum 0 is the best that is known."""
    return bool(result.sizes["minimum"] and is_as_good(result, result["minimum_loss"][0], lowest_known(result)))


def tie_at(loss: Any, scale: float) -> Any:
    """Losses that differ by less than this are equal, but for rounding."""
    return _RELATIVE_TIE * np.minimum(np.abs(loss), 0.1 * scale) + _ABSOLUTE_TIE * scale + _ROUNDING * np.abs(loss)


def is_as_good(result: xr.Dataset, loss: xr.DataArray, lowest: Any) -> xr.DataArray:
    return loss <= lowest + tie_at(lowest, schema.first_descent(result)["loss_scale"])


def _flat(result: xr.Dataset, values: xr.DataArray) -> np.ndarray:
    return values.variable.set_dims(result["basin"].sizes).values.ravel()


def _keys(result: xr.Dataset, names: list[str]) -> list[pd.Series]:
    keys = [pd.Series(_flat(result, result[name]), name=name) for name in names]
    return keys or [pd.Series(np.zeros(result["basin"].size, np.int8))]


def _by_constants(result: xr.Dataset, values: xr.DataArray) -> Any:
    return pd.Series(_flat(result, values)).groupby(_keys(result, changing_constants(result)))


def scores(result: xr.Dataset, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """How well each optimiser, or each of its settings, did.

    Args:
        result: Labelled runs.
        by: The axes to group by, in place of the optimisers and their settings.

    Returns:
        A DataFrame with a row for each group. `share` is of the runs that reach the best minimum or its equal, with a
        95% interval for samples or seeds. `steps` and `gradients` are medians over those runs: infinite if half had not
        converged when they were stopped, and NaN if there are none. `sharpness` is the median over runs in any minimum,
        and `final_loss` over all.

    >>> import landscape as ls
    >>> result = ls.basins(ls.sinusoid(), {"b": [0.5, 1.2, 2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> scores(result, by="b").share.tolist()
    [0.0, 1.0, 0.0]
    """
    schema.check_whole(result)
    if "basin" not in result:
        raise InputError("Scores need labelled runs, as from basins or compare.")
    rivals = ["optimizer"] if "optimizer" in result.dims else []
    keys = rivals + schema.tuned_axes(result) if by is None else [by] if isinstance(by, str) else list(by)
    if unknown := set(keys) - {*rivals, *schema.axis_names(result)}:
        raise InputError(f"There is no axis {min(unknown)!r}. There are {listing(rivals + schema.axis_names(result))}.")

    best = reaches_best(result)
    columns, final = {"share": best}, result["final_loss"].fillna(np.inf).where(result.get("computed", True))
    for cost in ("steps", "gradients") if "steps_to_converge" in result else ():
        columns[cost] = result[f"{cost}_to_converge"].fillna(np.inf).where(best)
    columns |= {"sharpness": of_minimum(result, "minimum_sharpness"), "final_loss": final}
    runs = pd.DataFrame({name: _flat(result, column) for name, column in columns.items()})
    groups = runs.groupby(_keys(result, keys), sort=False)
    table = groups.median().assign(share=groups["share"].mean())
    table.insert(0, "runs", groups.size())
    if {"start", "seed"} & set(result["basin"].dims) - set(keys):
        low, high = wilson_interval(table["share"].to_numpy(), table["runs"].to_numpy())
        table.insert(2, "share_low", low)
        table.insert(3, "share_high", high)
    return table


def score_cells(table: pd.DataFrame) -> list[list[str]]:
    """Scores as text, under a row of headings."""

    def cost(value: float) -> str:
        return (
            "–"
            if np.isnan(value)
            else "not converged"
            if np.isinf(value)
            else f"{value:,.{0 if value >= 100 or not value % 1 else 1}f}"
        )

    rows = table.reset_index()
    columns = {
        name: [value if isinstance(value, str) else f"{value:.4g}" for value in rows[name]]
        for name in table.index.names
        if name
    }
    shares = [f"{share:.1%}" for share in rows["share"]]
    if "share_low" in rows and rows["runs"].max() > 1:
        shares = [
            f"{s} ({low:.1%} to {high:.1%})"
            for s, low, high in zip(shares, rows["share_low"], rows["share_high"], strict=True)
        ]
    if rows["runs"].max() == 1:
        columns["reaches the best"] = ["yes" if share else "no" for share in rows["share"]]
    else:
        columns["reach the best"] = shares
    columns |= {f"median {name}": list(map(cost, rows[name])) for name in ("steps", "gradients") if name in rows}
    columns["median sharpness"] = ["–" if np.isnan(value) else f"{value:.4g}" for value in rows["sharpness"]]
    headings = [name.removeprefix("median " if rows["runs"].max() == 1 else "") for name in columns]
    return [headings, *map(list, zip(*columns.values(), strict=True))]
