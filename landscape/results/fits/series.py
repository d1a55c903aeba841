"""The fits of many series: in words, as JSON and as rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import listing
from landscape.results import findings, records, reports, rows, schema, summary
from landscape.results.columns import columns
from landscape.results.fits.best import CRITERIA
from landscape.results.status import Status

_MAX_LISTED = 20


def with_series(result: xr.Dataset) -> xr.Dataset:
    """Also where one has been selected."""
    return result if "series" in result.dims else result.expand_dims("series")


def small_print(result: xr.Dataset) -> list[str]:
    record, count = schema.settings(result)["fit"], result["series"].size
    start = summary.assignments(schema.settings(result)["problem"]["start"].items())
    how = "searched for its best fit" if record["searched"] else f"fitted from {start}"
    return [summary.describe_problem(result), f"{count:,} series, each {how}"]


def summary_of_series(result: xr.Dataset) -> list[str]:
    result, record = with_series(result), schema.settings(result)["fit"]
    labels, status, doubt = (result[name].values for name in ("series", "status", "in_doubt"))
    first = [f"The search is in doubt for {listing(labels[doubt], 6)}: a better fit may exist.", ""] * bool(doubt.any())
    names = result["parameter"].values[: reports.MAX_PARAMETERS]
    table = [[record["series"], "loss", *(text for name in names for text in (name, "±")), ""]]
    for k in range(min(len(labels), _MAX_LISTED)):
        pairs = zip(names, result["minimum_params"].values[k], result["minimum_errors"].values[k], strict=False)
        figures = [text for _, value, error in pairs for text in (f"{value:.7g}", findings.error_text(error))]
        remark = Status(status[k]).label if status[k] != Status.MINIMUM else "in doubt" * bool(doubt[k])
        table.append([str(labels[k]), f"{result['minimum_loss'].values[k]:.6g}", *figures, remark])
    notes = [f"{np.count_nonzero(status == Status.MINIMUM):,} of the {len(labels):,} series reached a minimum."]
    if len(others := labels[status != Status.MINIMUM]):
        notes.append(f"No minimum is certain for {listing(others, 6)}.")
    notes += [f"There are too few rows to fit {record.get('too_short')}."] * ("too_short" in record)
    return [
        *first,
        *small_print(result),
        "",
        *(columns(table) + reports.and_more(len(labels) - _MAX_LISTED)).split("\n"),
        "",
        *notes,
    ]


def record_of_series(result: xr.Dataset) -> dict[str, Any]:
    variables = {key: f"minimum_{key}" for key in ("loss", "params", "errors")}
    variables |= {key: key for key in ("series", "points", *CRITERIA, "in_doubt")}
    found = records.rows_of(result := with_series(result), variables, result.sizes["series"])
    return {
        "series": [
            row | {"status": Status(code).label} for row, code in zip(found, result["status"].values, strict=True)
        ]
    }


def table_of_series(result: xr.Dataset) -> pd.DataFrame:
    result = with_series(result)
    table = [(name, result[name]) for name in ("series", "status", "in_doubt", "points")]
    table += [("loss", result["minimum_loss"]), *((name, result[name]) for name in CRITERIA)]
    for name in result["parameter"].values:
        own = result.sel(parameter=name)
        table += [(name, own["minimum_params"]), (f"{name}_error", own["minimum_errors"])]
    return rows.table_of(table, result["minimum_loss"])
