"""A result's settings in words, shared by figures and by the terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import listing
from landscape.results import schema, scores
from landscape.results.settings import DescentSettings
from landscape.results.stability import is_nesterov
from landscape.results.status import Status

_MAX_STARTS_TOLD = 12  # the first few of a network's weights say nothing
_NO_LOSS = 1e-22  # of the scale: the square of a residual's rounding
_NO_EFFECT = 1e-12  # of the loss's scale, if the parameter were set to zero
_NO_VALUE = 1e-10  # units
_SIXTH_DIGIT = 5e-7  # of the loss


def assignments(pairs: Iterable[tuple[str, float]], digits: Any = 4, most: int = 6) -> str:
    """
    >>> assignments({"a": 1.0, "b": 0.571242}.items())
    'a = 1, b = 0.5712'
    """
    given = list(pairs)
    counts = np.broadcast_to(digits, len(given))
    return listing([f"{name} = {value:.{count}g}" for (name, value), count in zip(given, counts, strict=True)], most)


def describe_problem(result: xr.Dataset) -> str:
    problem = schema.settings(result)["problem"]
    text = problem["name"]
    if "points" in problem:
        count = f"{(problem['points'] or 0) // 2:,} complex" if "complex" in problem else f"{problem['points']:,}"
        text += f" fitted to {problem['y']} against {problem['x']} ({count} points)"
    if loss := problem.get("loss"):
        text += f", with the {loss['name']} loss"
        text += (
            f" at {'an estimated' if loss['estimated'] else 'a'} scale of {loss['scale']:.4g}"
            if "scale" in loss
            else ""
        )
    if record := problem.get("slice"):
        text += f" ({record['parameters']:,} parameters), on {record['text']}"
    if "penalty" in problem:
        text += f", plus the penalty {problem['penalty']}"
    spans = [
        " ≤ ".join(f"{part:g}" if isinstance(part, float) else part for part in (low, name, high) if part is not None)
        for name, (low, high) in problem.get("bounds", {}).items()
    ]
    return "; ".join([text, *([listing(spans)] if spans else []), *problem.get("notes", [])])


def describe_columns(result: xr.Dataset) -> str:
    """Which of a table's columns stands for what."""
    if not (columns := schema.settings(result)["problem"].get("columns")):
        return ""
    if not (columns := [pair for pair in columns if not pair[0].startswith("[")])[1:]:
        return ""
    roles = [f"{role} is {column!r}" for role, column in sorted(columns, key=lambda pair: pair[0] != "x")]
    count = 1 + schema.settings(result)["problem"]["weighted"]
    inputs = [role for role, _ in columns[count:]]
    which = f"{listing(inputs)} {'are columns' if len(inputs) > 1 else 'is the only column'}"
    return f"columns: {', '.join(roles)}; in the formula, {which}, and any other name is a parameter"


def describe_search(result: xr.Dataset) -> list[str]:
    """Where the starts came from."""
    if (search := schema.settings(result).get("search")) is None:
        return []
    lines, sample = [], search["sample"]
    for name, scan in search["frequencies"].items():
        low, high = scan["low"], scan["high"]
        at_nyquist = ", the Nyquist frequency" if scan["nyquist"] and high < 1.01 * scan["nyquist"] else ""
        periods = f"periods from {2 * np.pi / high:.4g}" + (
            f" to {2 * np.pi / low:.4g}" if low > 1e-9 * high else " up"
        )
        span = f"from {low * (low > 1e-9 * high):.4g} to {high:.4g}{at_nyquist}"
        lines.append(f"{name} scanned at {scan['count']:,} angular frequencies {span} ({periods})")
    spans = [f"{name} from {low:.3g} to {high:.3g}" for name, (low, high) in search["ranges"].items()]
    if sample["kind"] == "scan":
        text = (
            "each is a start"
            if sample["runs"] == sample["of"]
            else f"the {sample['runs']:,} in the deepest wells are starts"
        )
    else:
        text = f"{sample['runs']:,} random starts" + (f", with {listing(spans)}" if spans else "")
    return [*lines, text + (f"; {listing(search['solved'])} solved for at each" if search["solved"] else "")]


def loss_name(result: xr.Dataset) -> str:
    return "loss with the penalty" if "penalty" in schema.settings(result)["problem"] else "loss"


def grid_title(result: xr.Dataset) -> str:
    settings = schema.settings(result)
    if settings.get("profiled"):
        return f"A profile of the loss, minimised over {listing(settings['profiled'], 4)}"
    hidden = set(settings["problem"]["start"]) - {
        *map(schema.parameter_of, schema.axis_names(result)),
        *settings["problem"]["fixed"],
    }
    return "A slice of the loss" if hidden or schema.slice_record(result) else "The loss landscape"


def describe_section(held: Mapping[str, float], profiled: list[str]) -> str:
    """What a picture of the loss does with the parameters that it does not show."""
    at = f" at {assignments(held.items())}" if held else ""
    return f"profile: the lowest loss over {listing(profiled, 6)}{at}" if profiled else at and f"slice{at}"


def describe_start(result: xr.Dataset) -> str:
    """The parameters that are on no axis."""
    settings = schema.settings(result)
    problem, centred = settings["problem"], settings.get("centred_phases", [])
    profiled = settings.get("profiled", [])
    values = {
        name: value
        for name, value in problem["start"].items()
        if name not in (*map(schema.parameter_of, settings["axes"]), *profiled)
    }
    values |= {name: value for name, value in _selected(result).items() if name in problem["start"]}
    if not schema.descents(result):
        return describe_section(values, profiled)
    if "started" in settings and len(values) > _MAX_STARTS_TOLD:
        return ""
    free = [(name, value) for name, value in values.items() if name not in (*problem["fixed"], *centred)]
    fixed = [(name, value) for name, value in values.items() if name in problem["fixed"]]
    parts = [
        f"starting from {assignments(free)}" if free else "",
        f"{listing(centred)} starting from zero phase in the middle of the data" if centred else "",
        f"{assignments(fixed)} fixed" if fixed else "",
    ]
    return "; ".join(filter(None, parts))


def describe_sampling(result: xr.Dataset) -> str:
    if (sampling := schema.settings(result).get("sampling")) is None or "start" not in result.dims:
        return ""
    method = {"random": "random", "sobol": "Sobol"}[sampling["method"]]
    return (
        f"{result.sizes['start']:,} {method} samples of {listing(schema.axis_names(result))} (seed {sampling['seed']})"
    )


def _selected(result: xr.Dataset) -> dict[str, float]:
    """The axes of which one value has been picked out."""
    return {n: result[n].item() for n in schema.settings(result)["axes"] if n in result.coords and not result[n].ndim}


def settings_of(result: xr.Dataset, descent: DescentSettings) -> dict[str, Any]:
    """An optimiser's arguments, batch size and seed, but for those that vary within this result."""
    names, parameters = schema.settings(result)["axes"], schema.parameter_axes(result)
    own = {**descent["arguments"], "batch_size": descent["batch_size"], "seed": descent["seed"]}
    own = {name: value for name, value in own.items() if name not in names or name in parameters}
    return own | {name.removeprefix("optimizer."): v for name, v in _selected(result).items() if name not in parameters}


def describe_descent(result: xr.Dataset, descent: DescentSettings) -> str:
    """Whose run it is: the user's own optimiser, or one that was scaled for them."""
    parts, own = [descent["optimizer"]], settings_of(result, descent)
    batch_size, seed = own.pop("batch_size", -1), own.pop("seed", None)
    if is_nesterov(descent) and own.get("momentum") == 0:
        parts = ["nesterov, which with no momentum is plain descent"]
    for name, value in own.items():
        parts.append(f"{name.replace('_', ' ')} {f'{value:.4g}' if isinstance(value, float) else value}")
    if descent["schedule"]:
        parts.append(f"{descent['schedule']} schedule")
    if batch_size != -1:
        parts.append(f"batches of {batch_size}" if batch_size else "full batch")
    if (batch_size or descent.get("noisy")) and seed is not None:
        parts.append(f"seed {seed}")
    fewest, most = descent["steps"]
    parts.append(f"{most:,} steps" if fewest == most else f"{fewest:,} to {most:,} steps")
    whose = "centred and scaled automatically" if descent["scaling"] == "automatic" else "on the raw parameters"
    return f"{', '.join(parts)}; {whose}"


def describe_convergence(result: xr.Dataset) -> str:
    within = schema.first_descent(result)["within"]
    return f"converged: loss − minimum < {within:g} × (first loss − minimum), and stays there for as many steps again"


def describe_refining(result: xr.Dataset) -> str:
    if "computed" not in result:
        return ""
    return f"refined: {result['computed'].values.mean():.1%} of the cells were run, and the rest filled in"


def describe_uncertainty(fit: xr.Dataset) -> tuple[str, str]:
    """An uncertainty exponent's finding, and how it was reached."""
    exponent, error, dimension = (fit[name].item() for name in ("exponent", "error", "dimension"))
    size = " × ".join(f"{length:,}" for length in schema.settings(fit)["shape"])
    method = f"changes of {fit['fitted_from'].item()} to {fit['fitted_to'].item()} cells, on a map of {size}"
    if np.isnan(exponent):
        return "No uncertainty exponent", f"no start has another outcome after some of the {method}"
    finding = f"Uncertainty exponent {exponent:z.3f} ± {error:.3f}, and boundary dimension {dimension:.3f}"
    return finding, f"fitted to {method}"


def describe_outcomes(result: xr.Dataset) -> list[str]:
    """What each outcome of training means here."""
    target = schema.settings(result)["target"]
    return [f"final loss at most {target:.3g}", f"final loss above {target:.3g}", "the loss blew up"]


def describe_exponent(fit: xr.Dataset) -> list[str]:
    """The finding, and then its small print. The next two do likewise."""
    return [*describe_uncertainty(fit), *schema.settings(fit)["source"]]


def describe_sharpness(result: xr.Dataset) -> list[str]:
    return [
        "Sharpness along the path",
        _hessians_problem(result),
        *filter(None, [schema.settings(result)["optimizer"]]),
    ]


def describe_spectrum(result: xr.Dataset) -> list[str]:
    return [
        f"The Hessian's eigenvalues run from {result['node'].min():.4g} to {result['node'].max():.4g}",
        _hessians_problem(result),
        f"{result.sizes['probe']:,} random probes of {result.sizes['order']:,} Lanczos steps, smoothed over "
        f"{schema.settings(result)['width']:.3g}; "
        f"trace {result['trace'].item():.4g} ± {result['trace_error'].item():.2g}",
    ]


def _hessians_problem(result: xr.Dataset) -> str:
    return f"{describe_problem(result)}; {schema.settings(result)['free']:,} free parameters"


def describe(result: xr.Dataset, with_descents: bool = True) -> list[str]:
    lines = [
        describe_problem(result),
        describe_columns(result),
        describe_sampling(result),
        *describe_search(result),
        describe_start(result),
    ]
    lines += [describe_refining(result), schema.what_is_missing(result)]
    if schema.slice_record(result) and schema.descents(result) and "started" not in schema.settings(result):
        lines.append("the runs keep to the slice, so a minimum here need not be one of the whole problem")
    if size := schema.settings(result).get("batch_size"):
        lines.append(f"means over batches of {size:,} rows")
    if strides := schema.settings(result).get("reduced"):
        lines.append(f"one point in each {' × '.join(map(str, strides))} is drawn")
    for name, descent in schema.descents(result).items() if with_descents else ():
        text = describe_descent(result, descent)
        lines.append(text if name.split(",")[0] in ("", descent["optimizer"]) else f"{name}: {text}")
    return list(filter(None, lines))


def run_names(result: xr.Dataset) -> list[str]:
    """What sets each run apart from the others, in the order of the flattened result."""
    sizes = result["basin"].sizes
    varying = [
        name for name in ("optimizer", *schema.axis_names(result)) if name in result.coords and result[name].ndim
    ]
    columns = {name: result[name].variable.set_dims(sizes).values.ravel().tolist() for name in varying}
    texts = [
        [value if name == "optimizer" else f"{name.replace('_', ' ')} = {value:.6g}" for value in column]
        for name, column in columns.items()
        if len(set(column)) > 1 or len(columns) == 1
    ]
    return [", ".join(parts) for parts in zip(*texts, strict=True)] or [""] * result["basin"].size


def fixed_parameters(result: xr.Dataset) -> list[str]:
    return schema.settings(result)["problem"]["fixed"]


def without_noise(result: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The minima's losses and parameters for reading, with 0 where the only digits are those of rounding."""
    losses, params = result["minimum_loss"].values, result["minimum_params"].values
    descent = schema.first_descent(result)
    unit = np.array([descent["units"].get(name, 0.0) for name in result["parameter"].values])
    losses = np.where(np.abs(losses) > _NO_LOSS * descent["loss_scale"], losses, 0)
    # The units are those of the best fit. At another minimum, a far smaller number may matter.
    with np.errstate(over="ignore", invalid="ignore"):
        faint = result["minimum_sharpness"].values[:, None] * params**2 < _NO_EFFECT * descent["loss_scale"]
    return losses, np.where(faint & (np.abs(params) <= _NO_VALUE * unit), 0, params)


def rounded_off(result: xr.Dataset, name: str) -> np.ndarray:
    """Any variable of losses or of parameters, with 0 for those that are negligible in their units."""
    descent, values = schema.first_descent(result), result[name].values
    units = np.array([descent["units"].get(key, 0.0) for key in result["parameter"].values])
    least = _NO_VALUE * units if "parameter" in result[name].dims else _NO_LOSS * descent["loss_scale"]
    return np.where(np.abs(values) <= least, 0, values)


def digits_of(result: xr.Dataset, least: int = 4) -> np.ndarray:
    """By minimum and parameter: enough significant digits to give the minimum's loss to six of its own."""
    losses, params = without_noise(result)
    scale = schema.first_descent(result)["loss_scale"]
    allowed = _SIXTH_DIGIT * np.clip(np.abs(losses), 1e-3 * scale * (losses == 0), None)
    with np.errstate(all="ignore"):
        last_digit = np.sqrt(8 * allowed / result["minimum_sharpness"].values / params.shape[1])
        digits = np.floor(np.log10(np.abs(params))) + 1 - np.floor(np.log10(last_digit))[:, None]
    if "covariance" in result:
        digits = np.fmin(digits, _digits_by_errors(params, result["covariance"].values))
    on_kink = np.isnan(result["minimum_sharpness"].values)[:, None]
    return np.clip(np.where(on_kink, 8, np.nan_to_num(digits, nan=least)), least, 17).astype(int)


@np.errstate(all="ignore")
def _digits_by_errors(params: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Down to a thousandth of the error that each would have if the others were known."""
    errors = np.sqrt(np.diag(covariance))
    correlation = (covariance / errors / errors[:, None])[np.ix_(errors > 0, errors > 0)]
    least = np.linalg.eigvalsh(correlation).min(initial=1) if np.isfinite(correlation).all() else np.nan
    return np.ceil(np.log10(np.abs(params) / (errors * np.sqrt(least)))) + 4


def not_yet_arrived(result: xr.Dataset) -> xr.DataArray:
    """Whether each run is labelled with a minimum, and was still well above it when its steps ran out."""
    scale = schema.first_descent(result)["loss_scale"]
    return result["final_loss"] - scores.of_minimum(result, "minimum_loss") > schema.ARRIVED * scale


def describe_arrivals(result: xr.Dataset, count: int) -> str:
    """For so many runs that have `not_yet_arrived`."""
    jitter = any(item.get("noisy") or item["batch_size"] for item in schema.descents(result).values())
    jitter = jitter or bool(np.any(result.get("minimum_kink", False)))
    return bool(count) * (
        f"{count:,} labelled run{'s' * (count > 1)} had not yet arrived when the steps ran out"
        f"{', or only jittered about the minimum' * jitter}. A label says where a run gets to if it is left to run."
    )


def describe_lowest(result: xr.Dataset) -> str:
    """The lowest loss that is known, if no minimum in the table has it."""
    if (lowest := schema.settings(result).get("lowest")) is None or scores.has_the_best(result):
        return ""
    status = Status[lowest["status"].upper()]
    where = assignments(lowest["params"].items(), 9)
    rest = ", so minimum 0 is not the best fit" * bool(result.sizes["minimum"])
    return f"Runs that reached no minimum lead as low as {lowest['loss']:.6g} ({status.label}, at {where}){rest}."
