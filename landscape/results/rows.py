"""Results as flat tables, for CSV."""

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError
from landscape.results import schema
from landscape.results.kinds import kind_of

_MAX_COLUMNS = 16_000  # about what a spreadsheet holds


def as_table(result: xr.Dataset) -> pd.DataFrame:
    table = kind_of(result).part("table")(result)
    if "missing" in table:
        for name in table.columns.intersection(["basin", "steps"]):
            table[name] = table[name].astype("Int64").mask(table["missing"])
    if kind_of(result).per_point and (descents := schema.descents(result)):
        scalings = {name: descent["scaling"] for name, descent in descents.items()}
        table["scaling"] = table["optimizer"].map(scalings) if "optimizer" in table else next(iter(scalings.values()))
    for name in table.columns.intersection(["optimizer", "parameter", "series"]):
        table[name] = table[name].map(lambda cell: _as_text(cell) if isinstance(cell, str) else cell)
    return table.rename(columns=_as_text)


def _as_text(heading: str) -> str:
    """Stop a spreadsheet from taking a user's name for something for a formula."""
    return f"'{heading}" if heading.startswith(("=", "+", "-", "@", "\t", "\r")) else heading


def of_variables(result: xr.Dataset) -> pd.DataFrame:
    return result.drop_dims("probe", errors="ignore").to_dataframe().reset_index()


def of_boundaries(result: xr.Dataset) -> pd.DataFrame:
    """One row for each boundary or, with seeds, for each share."""
    if "share" in result:
        return of_runs(result)
    names = ["low", "high", "crossing", "basin_below", "basin_above", "status_below", "status_above"]
    return table_of([(name, result[name]) for name in names], result["low"])


def of_runs(result: xr.Dataset) -> pd.DataFrame:
    """One row for each run, recorded step, or share of seeds."""
    axes = [name for name in schema.settings(result)["axes"] if name in result.coords]
    if "share" in result:
        names = [axes[0], "outcome", "share", "share_low", "share_high"]
        return table_of([(name, result[name]) for name in names], result["share"])
    names = ["optimizer", *axes, "step", *_losses(""), "status", "outcome", "basin", "computed", "missing", "steps"]
    names += ["steps_to_converge", "gradients_to_converge", "steps_to_target", "start_loss", *_losses("final_")]
    names += ["final_sharpness", *schema.metric_names(result), *_losses("path_")]
    columns = [(name, result[name]) for name in names if name in result.variables]
    columns += [column for prefix in ("profile", "final", "path") for column in by_parameter(result, prefix)]
    if result.sizes.get("minimum"):
        losses = [name for name in _losses("minimum_") if name in result]
        reached = result[[*losses, "minimum_params"]].reindex(minimum=[-1, *result["minimum"].values])
        reached = reached.sel(minimum=result["basin"])
        columns += [(name, reached[name]) for name in losses] + by_parameter(reached, "minimum")
    return table_of(columns, result["path_loss"] if "path_loss" in result else schema.per_run(result))


def _losses(prefix: str) -> list[str]:
    return [prefix + part for part in ("loss", "data_loss", "penalty")]


def by_parameter(result: xr.Dataset, prefix: str) -> list[tuple[str, xr.DataArray]]:
    if (params := result.get(f"{prefix}_params")) is None:
        return []
    if (count := params.sizes["parameter"]) > _MAX_COLUMNS:
        raise InputError(
            f"{params.name} has {count:,} parameters, and CSV takes {_MAX_COLUMNS:,}. Drop it, or write .nc."
        )
    return [(f"{prefix}_{name}", params.sel(parameter=name)) for name in result["parameter"].values]


def table_of(columns: list[tuple[str, xr.DataArray]], rows: xr.DataArray) -> pd.DataFrame:
    table = {}
    for name, column in columns:
        values = column.variable.set_dims(rows.sizes).values.ravel()
        while name in table:  # a parameter called `loss` must not replace `final_loss`
            name += "_"
        if "flag_meanings" in column.attrs:
            values = np.array([*column.attrs["flag_meanings"].split(), "missing"], object)[values]
        table[name] = values
    return pd.DataFrame(table)
