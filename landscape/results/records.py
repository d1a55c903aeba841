"""Results as JSON, for programs."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr

from landscape.results import schema, summary
from landscape.results.boxes import is_out_of_core, lowest_cell, pieces
from landscape.results.kinds import kind_of
from landscape.results.scores import scores
from landscape.results.shares import shares
from landscape.results.status import LABELS, Outcome, Status

_LOSSES = ("loss", "data_loss", "penalty")


def as_json(result: xr.Dataset) -> str:
    return dumped(kind_of(result).part("record")(result) | {"settings": schema.settings(result)})


def of_curve(result: xr.Dataset) -> dict[str, Any]:
    return {kind_of(result).name: of_variables(result)}


def of_grid(result: xr.Dataset) -> dict[str, Any]:
    return {"lowest": lowest_point(result)}


def of_ends(_: xr.Dataset) -> dict[str, Any]:
    return {}


def of_training(result: xr.Dataset) -> dict[str, Any]:
    return {"outcome": outcome_counts(result)}


def of_paths(result: xr.Dataset) -> dict[str, Any]:
    return _of_labels(result) | {"runs": run_records(result)}


def of_map(result: xr.Dataset) -> dict[str, Any]:
    record = _of_labels(result)
    if report := schema.settings(result).get("report"):
        record |= {"restarts": report["restarts"], "runaway": report["runaway"], "dominant": report.get("dominant")}
    if search := schema.settings(result).get("search"):
        record["in_doubt"] = search.get("doubt", False)
    if "safe_low" in result:
        ends = result[[name for name in ("safe_low", "safe_high", "tried_low", "tried_high") if name in result]]
        table = ends.reset_coords(drop=True).to_dataframe().dropna()
        record["safe_starts"] = table.rename(columns=lambda name: name.removeprefix("safe_")).to_dict("index")
    if has_scores(result):
        record["scores"] = scores(result).reset_index().to_dict("records")
    if (by_seed := share_table(result)) is not None:
        record["shares"] = _shares(by_seed)
    return record


def of_boundaries(result: xr.Dataset) -> dict[str, Any]:
    boundaries = [
        {name: result[name].values[index].item() for name in ("low", "high", "crossing")}
        | {f"basin_{side}": result[f"basin_{side}"].values[index].item() for side in ("below", "above")}
        | {f"status_{side}": Status(result[f"status_{side}"].values[index]).label for side in ("below", "above")}
        for index in range(result.sizes["boundary"])
    ]
    return {"boundaries": boundaries} | of_map(result)


def of_minima(result: xr.Dataset) -> list[dict[str, Any]]:
    keys: tuple[str, ...] = (*_LOSSES, "share", "share_low", "share_high", "sharpness", "degenerate", "params")
    keys += ("errors", "loose", "at_bound", "period", "alias_of", "kink", "tied", "searched")
    return rows_of(result, {key: f"minimum_{key}" for key in keys}, result.sizes["minimum"])


def _of_labels(result: xr.Dataset) -> dict[str, Any]:
    return {
        "minima": of_minima(result),
        "status": {status.label: count for status, count in status_counts(result).items()},
        "not_yet_arrived": count_not_arrived(result),
    }


def count_not_arrived(result: xr.Dataset) -> int:
    return sum(int(summary.not_yet_arrived(piece).sum()) for piece in pieces(result))


def of_variables(fit: xr.Dataset) -> dict[str, Any]:
    return {str(name): variable.values.tolist() for name, variable in fit.variables.items()}


def has_scores(result: xr.Dataset) -> bool:
    return "steps_to_converge" in result and _can_be_tabulated(result)


def _can_be_tabulated(result: xr.Dataset) -> bool:
    return "missing" not in result and not is_out_of_core(result)


def lowest_point(result: xr.Dataset) -> dict[str, Any]:
    if (best := lowest_cell(result)) is None:
        return {"loss": math.nan, "params": {}}
    [point] = rows_of(best, {key: key for key in _LOSSES} | {"params": "profile_params"}, 1)
    return {"params": {name: best[name].item() for name in schema.axis_names(result)}} | point


def status_counts(result: xr.Dataset) -> dict[Status, int]:
    counts = np.sum(
        [np.bincount(piece["status"].values.ravel(), minlength=len(LABELS)) for piece in pieces(result)], axis=0
    )
    return {status: int(counts[status]) for status in Status}


def outcome_counts(result: xr.Dataset) -> dict[str, int]:
    counts = sum((piece["outcome"].values.reshape(-1, 1) == list(Outcome)).sum(axis=0) for piece in pieces(result))
    return dict(zip((item.label for item in Outcome), np.asarray(counts).tolist(), strict=True))


def share_table(result: xr.Dataset) -> xr.Dataset | None:
    is_line = "seed" in result.dims and result["basin"].ndim == 2 and "optimizer" not in result.dims
    return shares(result) if is_line and _can_be_tabulated(result) else None


def rows_of(result: xr.Dataset, variables: dict[str, str], count: int) -> list[dict[str, Any]]:
    """Those of the variables that the result has, each under its key, with parameters by name."""
    columns = {}
    for key, name in variables.items():
        if name in result and (by_name := {"parameter", "wave"} & set(result[name].dims)):
            names = result[by_name.pop()].values.tolist()
            columns[key] = [
                dict(zip(names, row, strict=True)) for row in result[name].values.reshape(count, len(names)).tolist()
            ]
        elif name in result:
            columns[key] = result[name].values.ravel().tolist()
    return [{key: column[index] for key, column in columns.items()} for index in range(count)]


def run_records(result: xr.Dataset) -> list[dict[str, Any]]:
    basin = result["basin"]
    variables = {key: key for key in ("basin", "steps", "steps_to_converge", "gradients_to_converge")}
    rows = rows_of(result, variables | {key: f"final_{key}" for key in (*_LOSSES, "params")}, basin.size)
    axes = {str(name): basin[name].variable.set_dims(basin.sizes).values.ravel().tolist() for name in basin.coords}
    return [
        {"start": {name: column[index] for name, column in axes.items()}, "status": Status(status).label} | row
        for index, (status, row) in enumerate(zip(result["status"].values.flat, rows, strict=True))
    ]


def _shares(table: xr.Dataset) -> list[dict[str, Any]]:
    name = str(table["share"].dims[0])
    return [
        {
            "start": {name: value},
            "outcomes": {
                outcome: {key.removeprefix("share_"): table[key].values[row, column].item() for key in map(str, table)}
                for column, outcome in enumerate(table["outcome"].values.tolist())
            },
        }
        for row, value in enumerate(table[name].values.tolist())
    ]


def dumped(record: dict[str, Any]) -> str:
    """As JSON, which has no NaN or infinity: those become null."""
    return json.dumps(_finite(record))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
