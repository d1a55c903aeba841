"""Taking up the minima of an earlier result."""

from dataclasses import replace

import numpy as np
import xarray as xr

from landscape.errors import InputError, listing
from landscape.jobs.inputs import checked_axes
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.labeller import Labeller
from landscape.optimisers.descent import Descent
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import specify_runs
from landscape.problems.problem import Problem
from landscape.results import schema
from landscape.results.kinds import kind_of
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.starts import points_at

_STARTS = 192
_FLOWS = 256  # about how many are followed at a time
_SAME_LOSS = 1e-6  # of the loss, or of its scale
_ALIKE_UNITS = 30  # the ratio of the parameters' units, up to which distances are taken as the user wrote them


def check_belongs(problem: Problem, result: xr.Dataset) -> None:
    """Refuse anything but labelled runs of this problem, at its own constants."""
    checked_axes(problem, {})
    schema.check_whole(result)
    if "minimum_params" not in result or "minimum" not in result.dims:
        raise InputError(f"This needs the minima of labelled runs, as from basins, and not {kind_of(result).noun}.")
    names, fixed = result["parameter"].values.tolist(), ~problem.is_free
    if names != list(problem.layout.names):
        raise _of_another(f"Its parameters are {listing(names)}, and this one's are {listing(problem.layout.names)}.")
    params, losses = result["minimum_params"].values, result["minimum_loss"].values
    for index in np.flatnonzero(fixed & (params != problem.vector).any(axis=0)):
        values = params[:, index]
        if np.ptp(values):
            raise InputError(
                f"The result's minima are for several values of {names[index]}, and saddles join those of one. "
                "Map one value, or follow them with continuation."
            )
        raise _of_another(f"It has {names[index]} = {values[0]:g}, and this one fixes it at {problem.vector[index]:g}.")
    ours = Evaluator.of(problem, 1).losses(params)
    scale = schema.first_descent(result)["loss_scale"]
    for index in np.flatnonzero(~(np.abs(ours - losses) <= _SAME_LOSS * (np.abs(losses) + scale))):
        raise _of_another(f"Its minimum {index} has loss {losses[index]:.8g}, where this one has {ours[index]:.8g}.")


def _of_another(evidence: str) -> InputError:
    return InputError(f"The result is of another problem. {evidence}")


def sampled_starts(problem: Problem, result: xr.Dataset) -> np.ndarray:
    """Points that span the result's starts, with the problem's own values of all that is fixed."""
    varied = [
        name for name in schema.settings(result)["axes"] if name in result.coords and name in problem.layout.index
    ]
    values = {name: np.atleast_1d(result[name].values) for name in varied if not problem.is_held(name)}
    is_table = bool(values) and all(result[name].dims == ("start",) for name in values)
    starts = points_at(problem, Axes(values, is_table).sample(_STARTS), _STARTS)
    if not values:
        starts = np.vstack([starts[:1], result["minimum_params"].values[:_STARTS]])
    return np.unique(np.clip(starts, *problem.limits), axis=0)


def flow_labeller(problem: Problem, starts: np.ndarray, best_fit: np.ndarray | None = None) -> Labeller:
    """For the gradient flow itself, and no optimiser. Scales are measured at the starts, or at a search's best fit."""
    columns = {schema.axis_for(name): starts[:, i] for i, name in enumerate(problem.layout.names) if problem.is_free[i]}
    spec = specify_runs(replace(problem, unset=frozenset()), Axes(columns, paired=True), Descent())
    plan = make_plan(spec, runs=_FLOWS, best_fit=best_fit)
    if (unit := plan.scales.unit).max() < _ALIKE_UNITS * unit.min():
        plan = replace(plan, scales=plan.scales._replace(metric=np.ones_like(unit)))
    return Labeller.of(replace(plan, picks_rate=False))


def searched_fit(result: xr.Dataset) -> np.ndarray | None:
    """The best fit, if the result is a search's. Its starts are of every magnitude, and say little of the scales."""
    return (
        result["minimum_params"].values[0] if "search" in schema.settings(result) and result.sizes["minimum"] else None
    )


def settled(labeller: Labeller, result: xr.Dataset) -> CriticalPoint:
    """The result's minima, certified afresh. One so shallow that other scales lose it is kept as it was given."""
    plan, losses = labeller.plan, result["minimum_loss"].values
    rest = labeller.certifier.certify(points := plan.centring.to_centred(result["minimum_params"].values))
    falls = rest.loss < losses - _SAME_LOSS * (np.abs(losses) + plan.scales.loss)
    if len(falls) and falls.all():
        raise _of_another(f"From its minimum 0, this one's loss falls to {rest.loss[0]:.8g}.")
    rest.point[falls], rest.loss[falls] = points[falls], losses[falls]
    return rest
