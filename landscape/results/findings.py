"""A result's report in words: the best fit, how sure it is, and how hard it is to find."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
import xarray as xr

from landscape.errors import listing
from landscape.results import schema, scores, summary
from landscape.results.columns import columns
from landscape.results.settings import Settings

NO_FIT = 1
"""The exit status of a search that found no minimum."""
_MAX_PARAMETERS = 40


def failure(result: xr.Dataset) -> str:
    settings = schema.settings(result)
    if not {"search", "fit"} & settings.keys() or result.sizes.get("minimum", 1):
        return ""
    how = "no start of the search reached a" if "search" in settings else "the start leads to no"
    return f"No fit was found: {how} minimum."


def doubt(result: xr.Dataset) -> str:
    if not (search := schema.settings(result).get("search", {})).get("doubt"):
        return ""
    what = "leaves more than noise, and it" if "points" in schema.settings(result)["problem"] else "minimum"
    return (
        f"The search is in doubt, and a better fit may exist: after {search['attempts']} attempts, its best {what} "
        "has not been confirmed. Check the model, or give starts or bounds."
    )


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
    if minimum.get("minimum_kink", False):
        parts.append("on a kink")
    if minimum.get("minimum_tied", False):
        parts.append("tied with 0")
    if minimum.get("minimum_alias_of", -1) >= 0:
        parts.append(f"an alias of {minimum['minimum_alias_of'].item()}")
    return "; ".join(parts)


def best_fit(result: xr.Dataset) -> str:
    settings = schema.settings(result)
    if "report" not in settings or not result.sizes["minimum"]:
        return ""
    names, values = result["parameter"].values, summary.without_noise(result)[1][0]
    digits = summary.digits_of(result, 9)[0]
    table = {"": list(names), "minimum 0": [f"{value:.{count}g}" for value, count in zip(values, digits, strict=True)]}
    if "minimum_errors" in result:
        table["standard error"] = [error_text(error) for error in result["minimum_errors"].values[0]]
    if "safe_low" in result:
        table["safe starts"] = [_interval(result.isel(parameter=index)) for index in range(len(names))]
    free = [index for index, name in enumerate(names) if name not in settings["problem"]["fixed"]][:_MAX_PARAMETERS]
    lines = [columns([list(table), *([column[index] for column in table.values()] for index in free)])]
    if "safe_low" in result and result["safe_low"].notnull().any():
        lines.append("A safe start reaches minimum 0 with this optimiser, if the other parameters start on it.")
        if any("*" in text for text in table["safe starts"]):
            lines.append("* The furthest start that was tried.")
    elif "safe_low" in result:
        lines.append("This optimiser cannot hold minimum 0, so no start is safe.")
    return "\n".join([*lines, *cautions(result), _restarts(result, settings)])


def cautions(result: xr.Dataset) -> list[str]:
    """Rivals that fit as well, and rows that outweigh the rest."""
    settings, lines = schema.settings(result), []
    if len(tied := np.flatnonzero(result.get("minimum_tied", False))):
        lines.append(f"The data cannot choose between minimum 0 and {listing(tied.tolist())}: they fit about as well.")
    if any(scan["nyquist"] for scan in settings.get("search", {}).get("frequencies", {}).values()):
        lines.append("The points are evenly spaced, so each frequency has aliases above Nyquist that fit as well.")
    report = settings.get("report", {})
    if rows := report.get("dominant"):
        lines.append(f"{rows['share']:.0%} of the loss comes from {rows['text']}. For outliers, try the cauchy loss.")
    if report.get("uneven"):
        lines.append("The noise changes with the size of the fit, so the errors are not to be trusted. Give a sigma.")
    if report.get("patterned"):
        lines.append("The residuals show a pattern. The model may lack something, and the errors take them for noise.")
    return lines


def error_text(error: float) -> str:
    return "–" if np.isnan(error) else "undetermined" if np.isinf(error) else f"{error:.3g}"


def _interval(parameter: xr.Dataset) -> str:
    safe = np.array([parameter[f"safe_{side}"].item() for side in ("low", "high")])
    if np.isnan(safe).any():
        return "–"
    ends = np.where(
        np.isinf(safe),
        [parameter.get(f"tried_{side}", end) for side, end in zip(("low", "high"), safe, strict=True)],
        safe,
    )
    finite = np.abs(ends[np.isfinite(ends)])
    digits = int(np.clip(np.log10(finite.max(initial=1e-300) / np.clip(np.ptp(ends), 1e-300, 1e300) + 1) + 5, 5, 15))
    # Rounded inwards, so that the ends as printed are safe too.
    rounded = (
        Context(digits, way).create_decimal_from_float(end)
        for end, way in zip(ends.tolist(), (ROUND_CEILING, ROUND_FLOOR), strict=True)
    )
    return " to ".join(
        f"{float(end):.{digits}g}{'*' * bool(np.isinf(own))}" for end, own in zip(rounded, safe, strict=True)
    )


def _restarts(result: xr.Dataset, settings: Settings) -> str:
    report, source = settings["report"], "the searched range" if "search" in settings else "these starts"
    if not scores.has_the_best(result):
        return "Minimum 0 is not the best that is known, and no start reached that."
    if report["restarts"] is None:
        return f"No random start from {source} reached minimum 0, so restarts cannot be relied on to find it."
    chance = f"a {report['chance']:.0%} chance of reaching minimum 0"
    return f"Restarts: {report['restarts']:,} at random from {source} give {chance}."
