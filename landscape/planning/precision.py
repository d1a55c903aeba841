"""The one place that chooses between float32 and float64."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError
from landscape.optimisers.descent import check_precision
from landscape.planning.run_spec import PROBE_SIZE, RunSpec
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.stepping import Runs

ROUNDINGS_APART = 64  # the fewest between cells at which rounding does not show in a boundary
_MAX_CELLS_SEEN = 1024  # finer axes than a picture can show need not be told apart
_EPSILON = float(np.finfo(np.float32).eps)
_DATA_ERROR = 1e-4  # of a column's spread
_GRADIENT_ERROR = 1e-3  # which moves a boundary by less than a map's cell
_MIN_UPDATE = 30  # roundings of its parameter
_SOUND_SHARE = 0.9  # of the starts. The rest may lie where the loss explodes


class Precision(NamedTuple):
    dtype: np.dtype
    may_widen: bool
    """Whether float64 takes over wherever float32 would change the answer."""


FLOAT64 = Precision(np.dtype(float), may_widen=False)


class Probe(NamedTuple):
    """A sample of a sweep's starts, in centred parameters."""

    starts: np.ndarray
    gradients: tuple[np.ndarray, np.ndarray] | None
    """In float64 and in float32. None if the precision is settled without them."""


def weights_precision(problem: Problem, asked: str) -> Precision:
    """Unless one is asked for, that of the parameters as they were given, if the data can bear it."""
    check_precision(asked)
    if asked == "float32":
        check_integers_fit(problem.data)
    if asked != "auto":
        return Precision(np.dtype(asked), may_widen=False)
    is_single = (
        problem.precision == "float32" and not jax.config.read("jax_enable_x64") and _data_survives(problem.data)
    )
    return Precision(np.dtype(np.float32 if is_single else float), may_widen=True)


def grid_precision(problem: Problem, asked: str, is_profile: bool) -> np.dtype:
    """Only a slice is left in its network's own precision."""
    is_ours = asked == "auto" and (is_profile or not isinstance(problem, Slice))
    return FLOAT64.dtype if is_ours else weights_precision(problem, asked).dtype


def training_precision(spec: RunSpec) -> Precision:
    """That of the weights, unless the axes are too fine for it."""
    precision = weights_precision(spec.problem, spec.descent.precision)
    if precision.may_widen and roundings_apart(spec, precision.dtype) < ROUNDINGS_APART:
        spec.problem.check_loss(dtype=float)
        return FLOAT64
    return precision


def probe_rounding(spec: RunSpec, evaluator: Evaluator, starts: np.ndarray, reference_axes: Axes | None) -> Probe:
    may_be_single = (
        spec.descent.precision == "auto"
        and not spec.family.is_monotone  # near a minimum, float32 leaves the loss no digits to compare
        and not jax.config.read("jax_enable_x64")
        and _data_survives(evaluator.data)
        and roundings_apart(spec, np.float32, reference_axes) >= ROUNDINGS_APART
    )
    return Probe(
        starts, (evaluator.gradients(starts), evaluator.gradients(starts, np.float32)) if may_be_single else None
    )


def descent_precision(spec: RunSpec, probe: Probe, sampled: Runs, scale: np.ndarray, loss_scale: float) -> Precision:
    """float32, if the probe's gradients and first updates survive it."""
    if spec.descent.precision != "auto":
        return weights_precision(spec.problem, spec.descent.precision)
    if probe.gradients is None:
        return FLOAT64
    exact, rounded = (gradients * scale / loss_scale for gradients in probe.gradients)
    rates = sampled.arguments.get("learning_rate", np.full(PROBE_SIZE, spec.peak_rate))[: len(exact), None]
    updates = rates * (exact if spec.family.follows_flow else np.sign(exact))
    survives = _gradients_survive(exact, rounded) and _updates_survive(probe.starts / scale, updates)
    return Precision(np.dtype(np.float32), may_widen=True) if survives else FLOAT64


def roundings_apart(spec: RunSpec, dtype: DTypeLike, reference_axes: Axes | None = None) -> float:
    """How many rounding steps of `dtype` lie between neighbouring cells, along the axis where they are fewest."""
    steps, parameters = [math.inf], spec.problem.layout.index
    for name, values in spec.axes.values.items():
        if np.ptp(values) and (name in parameters or name not in WHOLE_NUMBER_AXES):
            # A start near zero is rounded as coarsely as the others by its first step.
            usual = reference_axes.values[name] if reference_axes and name in parameters else values
            gap = np.ptp(values) / min(len(values) - 1, _MAX_CELLS_SEEN)
            steps.append(gap / max(np.abs(values).max(), np.abs(usual).max()) / np.finfo(dtype).eps)
    return float(min(steps))


def _data_survives(data: Any) -> bool:
    """False where rounding is not small against the spread of a column, as with Julian dates, or integers wrap."""
    if not _integers_fit(data):
        return False
    columns = [leaf for leaf in jax.tree.leaves(data) if leaf.dtype.kind == "f" and leaf.size > 1]
    return all(_EPSILON * np.abs(column).max() <= _DATA_ERROR * np.ptp(column) for column in columns if np.ptp(column))


def _integers_fit(data: Any) -> bool:
    wide = [leaf for leaf in jax.tree.leaves(data) if leaf.dtype.kind in "iu" and leaf.dtype.itemsize > 4]
    return all((leaf.astype(f"{leaf.dtype.kind}4") == leaf).all() for leaf in wide)


def check_integers_fit(data: Any) -> None:
    if not _integers_fit(data):
        raise InputError(
            "The data holds integers that need 64 bits, and would wrap in float32. Leave the precision out."
        )


def _gradients_survive(exact: np.ndarray, rounded: np.ndarray) -> bool:
    """False unless nine in ten of the gradients, one to a row, are right to a part in a thousand."""
    usable = np.isfinite(exact).all(axis=1)
    if not usable.any():
        return True
    with np.errstate(all="ignore"):
        length = np.abs(exact[usable]).max(axis=1)
        error = np.abs(rounded[usable] - exact[usable]).max(axis=1)
        return bool(np.mean(error <= _GRADIENT_ERROR * (length + np.median(length))) >= _SOUND_SHARE)


def _updates_survive(positions: np.ndarray, updates: np.ndarray) -> bool:
    """False where most first updates of some parameter would be largely lost in rounding it."""
    lost = (updates != 0) & (np.abs(updates) < _MIN_UPDATE * _EPSILON * np.abs(positions))
    return bool((lost.mean(axis=0) <= 0.5).all())
