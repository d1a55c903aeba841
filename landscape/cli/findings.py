"""A result's report in words: the best fit, how sure it is, and how hard it is to find."""

import numpy as np
import xarray as xr

from landscape.cli.layout import columns
from landscape.errors import listing
from landscape.results import schema, summary

_MOST_PARAMETERS = 40


def warning(result: xr.Dataset) -> str:
    if not (runaway := schema.settings(result).get("report", {}).get("runaway")):
        return ""
    rest = " The minima below all fit worse." if result.sizes["minimum"] else ""
    return (
        f"There is no finite best fit. In a runaway, the loss keeps falling, to {runaway['loss']:.6g} or below, as "
        f"parameters grow without end\n({summary.assignments(runaway['params'].items())}). "
        f"The model may lack a term, such as a trend, or have one too many.{rest}"
    )


def remarks(minimum: xr.Dataset) -> str:
    """What is special about one minimum."""
    names, parts = minimum["parameter"].values, []
    if minimum["minimum_degenerate"]:
        loose = (
            f": {listing(names[minimum['minimum_loose'].values])} cannot be told apart"
            if "minimum_loose" in minimum
            else ""
        )
        parts.append(f"one of a family{loose}")
    if "minimum_at_bound" in minimum and minimum["minimum_at_bound"].any():
        parts.append(f"on the bound of {listing(names[minimum['minimum_at_bound'].values])}")
    if minimum.get("minimum_alias_of", -1) >= 0:
        parts.append(f"an alias of {minimum['minimum_alias_of'].item()}")
    return "; ".join(parts)


def best_fit(result: xr.Dataset) -> str:
    settings = schema.settings(result)
    if "report" not in settings or not result.sizes["minimum"]:
        return ""
    names, values = result["parameter"].values, summary.without_noise(result)[1][0]
    table = {"": list(names), "minimum 0": [f"{value:.9g}" for value in values]}
    if "minimum_errors" in result:
        table["standard error"] = [_error(error) for error in result["minimum_errors"].values[0]]
    if "safe_low" in result:
        table["safe starts"] = list(map(_interval, result["safe_low"].values, result["safe_high"].values))
    free = [index for index, name in enumerate(names) if name not in settings["problem"]["fixed"]][:_MOST_PARAMETERS]
    lines = [columns([list(table), *([column[index] for column in table.values()] for index in free)])]
    if "safe_low" in result and result["safe_low"].notnull().any():
        lines.append("A safe start reaches minimum 0 with this optimiser, if the other parameters start on it.")
    elif "safe_low" in result:
        lines.append("This optimiser cannot hold minimum 0, so no start is safe.")
    if any(scan["nyquist"] for scan in settings.get("search", {}).get("frequencies", {}).values()):
        lines.append("The points are evenly spaced, so each frequency has aliases above Nyquist that fit as well.")
    return "\n".join([*lines, _restarts(result, settings)])


def _error(error: float) -> str:
    return "–" if np.isnan(error) else "undetermined" if np.isinf(error) else f"{error:.3g}"


def _interval(low: float, high: float) -> str:
    if np.isnan(low):
        return "–"
    if np.isinf(low) or np.isinf(high):
        return (
            "any tried"
            if np.isinf(low) and np.isinf(high)
            else f"above {low:.5g}"
            if np.isinf(high)
            else f"below {high:.5g}"
        )
    digits = int(np.clip(np.log10(max(abs(low), abs(high), 1e-300) / max(high - low, 1e-300)) + 5, 5, 15))
    return f"{low:.{digits}g} to {high:.{digits}g}"


def _restarts(result: xr.Dataset, settings: dict) -> str:
    report, source = settings["report"], "the searched range" if "search" in settings else "these starts"
    if report["restarts"] is None:
        return f"No random start from {source} reached minimum 0, so restarts cannot be relied on to find it."
    chance = f"a {report['chance']:.0%} chance of reaching minimum 0"
    return f"Restarts: {report['restarts']:,} at random from {source} give {chance}."
