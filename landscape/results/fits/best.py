"""The best fit of one series: in words, as JSON and as rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import listing
from landscape.results import findings, records, reports, schema, summary
from landscape.results.columns import columns

CRITERIA = ("chi_squared", "degrees_of_freedom", "aic", "bic")
_MAX_PARTS = 2  # of an interval, that are written out
_SUMS = {"squares": "χ²", "poisson": "deviance"}


def summary_of_fit(result: xr.Dataset) -> list[str]:
    made = [summary.describe_problem(result), summary.describe_columns(result), _describe_search(result)]
    sections = [
        findings.failure(result) or findings.doubt(result),
        "\n".join(filter(None, made)),
        findings.warning(result),
    ]
    if result.sizes["minimum"]:
        remarks = findings.remarks(result.isel(minimum=0))
        notes = [f"This minimum is {remarks}." * bool(remarks), *_middles(result), *_odd_intervals(result)]
        notes += findings.cautions(result)
        sections += [_parameters(result), "\n".join(filter(None, [_describe_goodness(result), *notes]))]
    sections += [reports.listed_minima(result)] * (result.sizes["minimum"] > 1)
    sections.append("" if findings.warning(result) else summary.describe_lowest(result))
    return "\n\n".join(filter(None, sections)).split("\n")


def _describe_search(result: xr.Dataset) -> str:
    if (search := schema.settings(result).get("search")) is None:
        start = summary.assignments(schema.settings(result)["problem"]["start"].items())
        return f"no search: only the way down from {start}"
    return "\n".join(
        [
            *summary.describe_search(result)[:-1],
            f"searched with {search['guesses']:,} guesses and {search['runs']:,} runs",
        ]
    )


def _parameters(result: xr.Dataset) -> str:
    values, digits = summary.without_noise(result)[1][0], summary.digits_of(result, 7)[0]
    table = {
        "": result["parameter"].values.tolist(),
        "best fit": [f"{v:.{n}g}" for v, n in zip(values, digits, strict=True)],
    }
    if "minimum_errors" in result:
        table["standard error"] = list(map(findings.error_text, result["minimum_errors"].values[0]))
    if "interval_parts" in result:
        heading = f"{schema.settings(result)['fit']['confidence'] * 100:g}% interval"
        table[heading] = list(map(_interval_text, result["interval_parts"].values))
    fixed = schema.settings(result)["problem"]["fixed"]
    rows = [[*row, "fixed" * (row[0] in fixed)] for row in zip(*table.values(), strict=True)]
    return columns([[*table, ""], *rows])


def _interval_text(parts: np.ndarray) -> str:
    texts, parts = [], parts[~np.isnan(parts[:, 0])]
    for low, high in parts if len(parts) <= _MAX_PARTS else [(parts[0, 0], parts[-1, 1])]:
        with np.errstate(all="ignore"):
            digits = int(np.clip(np.nan_to_num(np.log10(max(abs(low), abs(high)) / (high - low))) + 4, 4, 15))
        texts.append(" to ".join("no end" if np.isinf(end) else f"{end:.{digits}g}" for end in (low, high)))
    return (
        ", or ".join(texts).replace("no end to no end", "any value")
        + f", in {len(parts)} parts" * (len(parts) > _MAX_PARTS)
        or "–"
    )


def _odd_intervals(result: xr.Dataset) -> list[str]:
    if "interval_parts" not in result:
        return []
    parts, names = result["interval_parts"].values, result["parameter"].values
    bounds = schema.settings(result)["problem"].get("bounds", {})
    kinds = {
        "has separate parts, one for each minimum that fits well enough": (~np.isnan(parts[:, :, 0])).sum(axis=1) > 1,
        "has no end on a side: the data sets no limit there": np.isinf(parts).any(axis=(1, 2)),
        "ends at a bound": np.array(
            [
                np.isin(own, [b for b in bounds.get(n, []) if b is not None]).any()
                for n, own in zip(names, parts, strict=True)
            ]
        ),
    }
    return [f"The interval of {listing(names[which])} {text}." for text, which in kinds.items() if which.any()]


def _middles(result: xr.Dataset) -> list[str]:
    record, lines = schema.settings(result)["fit"], []
    for name, found in record.get("at_middle", {}).items():
        with np.errstate(all="ignore"):
            digits = int(np.clip(np.nan_to_num(np.log10(abs(found["value"]) / np.float64(found["error"]))) + 4, 4, 15))
        value = f"{found['value']:.{digits}g} ± {found['error']:.3g}"
        what = (
            f"{name} = {value}, by whole periods"
            if found["kind"] == "time"
            else f"the angle that {name} sets is {value}"
        )
        lines.append(f"Near the middle of the data, at x = {record['middle']:.9g}, {what}.")
    return lines


def _describe_goodness(result: xr.Dataset) -> str:
    text = f"Loss {summary.without_noise(result)[0][0]:.8g}"
    if "chi_squared" not in result:
        return f"{text}."
    total, freedom, aic, bic = (result[name].item() for name in CRITERIA)
    settings = schema.settings(result)
    called = _SUMS.get(loss := settings["problem"].get("loss", {}).get("name", "squares"), "its sum")
    text += f"; {called} {total:.8g} on {freedom:,} degrees of freedom" + f"; AIC {aic:.6g}, BIC {bic:.6g}" * bool(
        np.isfinite(aic)
    )
    is_given = settings["fit"]["absolute_sigma"] or loss == "poisson"
    return f"{text}.\nThe errors take the noise {'as it is given' if is_given else 'from the residuals'}."


def record_of_fit(result: xr.Dataset) -> dict[str, Any]:
    settings, names = schema.settings(result), result["parameter"].values.tolist()
    record = {"minima": records.of_minima(result), "in_doubt": bool(findings.doubt(result))}
    record |= {key: settings.get("report", {}).get(key) for key in ("runaway", "dominant")}
    if "covariance" in result:
        rows = result["covariance"].values.tolist()
        record["covariance"] = {name: dict(zip(names, row, strict=True)) for name, row in zip(names, rows, strict=True)}
        record |= {name: result[name].item() for name in CRITERIA} | {"at_middle": settings["fit"].get("at_middle", {})}
    if "interval_parts" in result:
        parts = result["interval_parts"].values
        record["intervals"] = {n: own[~np.isnan(own[:, 0])].tolist() for n, own in zip(names, parts, strict=True)}
    return record


def table_of_fit(result: xr.Dataset) -> pd.DataFrame:
    """One row for each parameter."""
    best = result.isel(minimum=0) if result.sizes["minimum"] else result.reindex(minimum=[0]).isel(minimum=0)
    names = {
        "value": "minimum_params",
        "standard_error": "minimum_errors",
        "low": "interval_low",
        "high": "interval_high",
    }
    table = {"parameter": best["parameter"].values} | {
        key: best[name].values for key, name in names.items() if name in best
    }
    return pd.DataFrame(table)
