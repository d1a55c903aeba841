"""A result's settings in words, shared by figures and by the terminal."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from landscape.errors import listing
from landscape.results import schema


def assignments(pairs: Iterable[tuple[str, float]], digits: int = 4, most: int = 6) -> str:
    """
    >>> assignments({"a": 1.0, "b": 0.571242}.items())
    'a = 1, b = 0.5712'
    """
    return listing([f"{name} = {value:.{digits}g}" for name, value in pairs], most)


def describe_problem(result: xr.Dataset) -> str:
    problem = schema.settings(result)["problem"]
    if "points" not in problem:
        return problem["name"]
    return f"{problem['name']} fitted to {problem['y']} against {problem['x']} ({problem['points']:,} points)"


def describe_start(result: xr.Dataset) -> str:
    """The parameters that are on no axis."""
    settings = schema.settings(result)
    problem, centred = settings["problem"], settings.get("centred_phases", [])
    values = {name: value for name, value in problem["start"].items() if name not in settings["axes"]}
    selected = [name for name in settings["axes"] if name in result.coords and not result[name].ndim]
    values |= {name: result[name].item() for name in selected}
    if result.attrs["kind"] == "grid":
        return f"slice at {assignments(values.items())}" if values else ""
    free = [(name, value) for name, value in values.items() if name not in (*problem["fixed"], *centred)]
    fixed = [(name, value) for name, value in values.items() if name in problem["fixed"]]
    parts = [
        f"starting from {assignments(free)}" if free else "",
        f"{listing(centred)} starting from zero phase in the middle of the data" if centred else "",
        f"{assignments(fixed)} fixed" if fixed else "",
    ]
    return "; ".join(filter(None, parts))


def describe_descent(result: xr.Dataset) -> str:
    """Whose run it is: the user's own optimiser, or one that was scaled for them."""
    settings = schema.settings(result)
    if (descent := settings.get("descent")) is None:
        return ""
    parts = [descent["optimizer"]]
    for name, value in descent["arguments"].items():
        parts.append(f"{name.replace('_', ' ')} {f'{value:.4g}' if isinstance(value, float) else value}")
    if descent["schedule"]:
        parts.append(f"{descent['schedule']} schedule")
    if "batch_size" not in settings["axes"]:
        parts.append(f"batches of {descent['batch_size']}" if descent["batch_size"] else "full batch")
    if descent["batch_size"] and "seed" not in settings["axes"]:
        parts.append(f"seed {descent['seed']}")
    fewest, most = descent["steps"]
    parts.append(f"{most:,} steps" if fewest == most else f"{fewest:,} to {most:,} steps")
    whose = "centred and scaled automatically" if descent["scaling"] == "automatic" else "on the raw parameters"
    return f"{', '.join(parts)}; {whose}"


def describe(result: xr.Dataset) -> list[str]:
    return list(filter(None, [describe_problem(result), describe_start(result), describe_descent(result)]))


def fixed_parameters(result: xr.Dataset) -> list[str]:
    return schema.settings(result)["problem"]["fixed"]


def without_noise(result: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The minima's losses and parameters for reading, with 0 where the only digits are those of rounding."""
    losses, params = result["minimum_loss"].values, result["minimum_params"].values
    descent = schema.settings(result)["descent"]
    unit = np.array([descent["units"].get(name, 0.0) for name in result["parameter"].values])
    losses = np.where(np.abs(losses) > 1e-22 * descent["loss_scale"], losses, 0)
    return losses, np.where(np.abs(params) > 1e-10 * unit, params, 0)
