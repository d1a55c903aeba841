"""Results as tables for people, and as JSON for programs."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr

from landscape.results import schema, summary
from landscape.results.shares import CONFIDENCE, shares
from landscape.results.status import Status, outcome_name, outcomes

_MOST_MINIMA = 15
_MOST_PARAMETERS = 8
_MOST_ROWS = 60


def report(result: xr.Dataset, as_json: bool) -> str:
    if as_json:
        return json.dumps(_finite(_record(result)))
    sections = ["\n".join([*summary.describe(result), _axes(result)])]
    if result.attrs["kind"] == "grid":
        lowest = _lowest(result)
        where = summary.assignments(lowest["params"].items(), digits=7, most=_MOST_PARAMETERS)
        sections.append(f"Lowest loss: {lowest['loss']:.8g}, at {where}" if where else "The loss is nowhere finite.")
    else:
        sections += [_minima(result), _statuses(result), _shares(result), _boundaries(result)]
    return "\n\n".join(filter(None, sections))


def _record(result: xr.Dataset) -> dict[str, Any]:
    record: dict[str, Any] = {}
    if result.attrs["kind"] == "grid":
        record["lowest"] = _lowest(result)
    if schema.has_boundaries(result):
        record["boundaries"] = [
            {name: result[name].values[index].item() for name in ("low", "high", "crossing")}
            | {f"basin_{side}": result[f"basin_{side}"].values[index].item() for side in ("below", "above")}
            | {f"status_{side}": Status(result[f"status_{side}"].values[index]).label for side in ("below", "above")}
            for index in range(result.sizes["boundary"])
        ]
    if "basin" in result:
        names = result["parameter"].values.tolist()
        columns = {
            key: result[f"minimum_{key}"].values.tolist() for key in ("loss", "share", "sharpness", "degenerate")
        }
        record["minima"] = [
            {key: column[index] for key, column in columns.items()} | {"params": dict(zip(names, row, strict=True))}
            for index, row in enumerate(result["minimum_params"].values.tolist())
        ]
        record["status"] = {status.label: count for status, count in _counts(result).items()}
    if (table := _share_table(result)) is not None:
        name = str(table["share"].dims[0])
        record["shares"] = [
            {
                "start": {name: value},
                "outcomes": {
                    outcome: {
                        key.removeprefix("share_"): table[key].values[row, column].item() for key in map(str, table)
                    }
                    for column, outcome in enumerate(table["outcome"].values.tolist())
                },
            }
            for row, value in enumerate(table[name].values.tolist())
        ]
    return record | {"settings": schema.settings(result)}


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _lowest(result: xr.Dataset) -> dict[str, Any]:
    loss = result["loss"].where(np.isfinite(result["loss"]))
    if loss.isnull().all():
        return {"loss": math.nan, "params": {}}
    best = loss.isel(loss.argmin(...))
    return {"loss": best.item(), "params": {name: best[name].item() for name in schema.axis_names(result)}}


def _axes(result: xr.Dataset) -> str:
    axes = [result[name] for name in schema.axis_names(result)]
    spans = [f"{axis.name} from {axis.min():.6g} to {axis.max():.6g} ({axis.size:,} values)" for axis in axes]
    return " × ".join(spans)


def _counts(result: xr.Dataset) -> dict[Status, int]:
    return dict(zip(Status, np.bincount(result["status"].values.ravel(), minlength=len(Status)).tolist(), strict=True))


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _minima(result: xr.Dataset) -> str:
    if not (count := result.sizes["minimum"]):
        return "No run reached a minimum."
    losses, params = summary.without_noise(result)
    rows = [["minimum", "loss", "share", *result["parameter"].values[:_MOST_PARAMETERS], "sharpness", ""]]
    for index in range(min(count, _MOST_MINIMA)):
        row = result.isel(minimum=index)
        figures = [f"{losses[index]:.8g}", f"{row['minimum_share'].item():.2%}"]
        figures += [
            *(f"{value:.7g}" for value in params[index, :_MOST_PARAMETERS]),
            f"{row['minimum_sharpness'].item():.5g}",
        ]
        rows.append([str(index), *figures, "one of a family" if row["minimum_degenerate"] else ""])
    more = f"\n… and {count - _MOST_MINIMA:,} more, which --json lists." if count > _MOST_MINIMA else ""
    return _columns(rows) + more


def _statuses(result: xr.Dataset) -> str:
    if schema.has_boundaries(result):  # its starts crowd at the boundaries, so counts of them would mislead
        return ""
    total, counts = result["status"].size, {status: n for status, n in _counts(result).items() if n}
    lines = _columns([[status.label, f"{count:,}", f"{count / total:.2%}"] for status, count in counts.items()])
    text = "\n".join(f"{line}  {status.meaning}" for line, status in zip(lines.split("\n"), counts, strict=True))
    elsewhere = result["final_loss"].values[np.isin(result["status"], (Status.RUNAWAY, Status.OSCILLATING))]
    if result.sizes["minimum"] and (lowest := elsewhere.min(initial=np.inf)) < result["minimum_loss"].values[0]:
        text += f"\nRuns that reached no minimum got as low as {lowest:.6g}, so minimum 0 is not the best fit."
    return text


def _share_table(result: xr.Dataset) -> xr.Dataset | None:
    return shares(result) if "seed" in result.dims and result["basin"].ndim == 2 else None


def _shares(result: xr.Dataset) -> str:
    if (table := _share_table(result)) is None:
        return ""
    name, share = table["share"].dims[0], table["share"].values
    chancy = np.flatnonzero(share.max(axis=1) < (0.9995 if len(share) > 20 else 2))
    rows = [[str(name), "commonest", "share", "", "next", "share", ""]]
    for row in chancy[:: -(-len(chancy) // _MOST_ROWS) or 1]:
        cells = []
        for column in np.argsort(-share[row], kind="stable")[: min(2, np.count_nonzero(share[row]))]:
            low, high = (table[key].values[row, column] for key in ("share_low", "share_high"))
            cells += [str(table["outcome"].values[column]), f"{share[row, column]:.3f}", f"({low:.3f} to {high:.3f})"]
        rows.append([f"{table[name].values[row]:.7g}", *cells, "", "", ""][:7])
    heading = f"Shares of {result.sizes['seed']:,} seeds, with {CONFIDENCE:.0%} intervals"
    return f"{heading}{', at starts where the seeds differ' * (len(share) > 20)}:\n{_columns(rows)}"


def _boundaries(result: xr.Dataset) -> str:
    if not schema.has_boundaries(result):
        return ""
    if not (count := result.sizes["boundary"]):
        return "The outcome does not change in this range."
    sides = [outcomes(result[f"basin_{side}"].values, result[f"status_{side}"].values) for side in ("below", "above")]
    seeded = "share" in result
    rows = [["even odds at", "chance from", "to"] if seeded else ["boundary", "low", "high"]]
    rows[0] += ["below", "above"]
    for index in range(min(count, _MOST_ROWS)):
        places = [f"{result[name].values[index]:.{6 if seeded else 8}g}" for name in ("crossing", "low", "high")]
        rows.append([*places, *(outcome_name(side[index]) for side in sides)])
    return _columns(rows) + (f"\n… and {count - _MOST_ROWS:,} more, which --json lists." if count > _MOST_ROWS else "")
