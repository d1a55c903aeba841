"""The parameters along one run, from a result or from the user's own checkpoints."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import psutil
import xarray as xr

from landscape.errors import InputError
from landscape.problems.problem import Problem
from landscape.results import schema

_COPIES = 4  # of the path, which its principal components take


class Recording(NamedTuple):
    steps: np.ndarray
    points: np.ndarray
    """By step and parameter."""
    is_timed: bool
    """False if the steps only count the checkpoints."""


def recording_of(problem: Problem, path: Any) -> Recording:
    if isinstance(path, xr.Dataset):
        return _from_result(problem, path)
    is_timed = isinstance(path, Mapping)
    if is_timed and all(isinstance(step, Integral) for step in path):
        steps = sorted(path)
    elif isinstance(path, Sequence) or (not is_timed and np.ndim(path)):
        steps = list(range(len(path)))
    else:
        raise InputError("A path is a result with path_params, a list of checkpoints, or a dict of them by step.")
    if not steps:
        raise InputError("The path has no checkpoints.")
    _check_room(len(steps), problem)
    points = np.stack([problem.flattened(path[step], f"path[{step}]") for step in steps])
    return Recording(np.array(steps), points, is_timed)


def _from_result(problem: Problem, result: xr.Dataset) -> Recording:
    schema.check_whole(result)
    if "path_params" not in result:
        raise InputError("This result holds no path. Make it with record_every.")
    path = result["path_params"]
    if (runs := path.size // path.sizes["step"] // path.sizes["parameter"]) != 1:
        raise InputError(f"This result holds {runs:,} runs. Pick one with result.sel.")
    if path.sizes["parameter"] != problem.layout.size:
        raise InputError(
            f"The path has {path.sizes['parameter']:,} parameters, and the problem has {problem.layout.size:,}. "
            "For training from a slice, give the whole problem."
        )
    _check_room(path.sizes["step"], problem)
    points = path.transpose(..., "step", "parameter").values.reshape(-1, problem.layout.size).astype(float)
    finite = np.logical_and.accumulate(np.isfinite(points).all(axis=1))  # a run that blew up, as far as it got
    return Recording(result["step"].values[finite], points[finite], is_timed=True)


def _check_room(checkpoints: int, problem: Problem) -> None:
    if (needed := 8 * _COPIES * checkpoints * problem.layout.size) > (free := psutil.virtual_memory().available):
        raise InputError(
            f"A path of {checkpoints:,} checkpoints of {problem.layout.size:,} parameters needs "
            f"{needed / 1e9:,.1f} GB, with {free / 1e9:.1f} GB free. Keep fewer."
        )
