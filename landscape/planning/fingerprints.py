"""All that a sweep's values depend on, in words, so that a store can tell whether it is the same sweep."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from landscape.planning.plan import Plan
from landscape.problems.curves import is_curve, misfit_of, tree_of
from landscape.problems.planes import Plane
from landscape.problems.problem import Problem
from landscape.problems.programs import digest
from landscape.results.schema import axis_for
from landscape.sweep.axes import Axes
from landscape.sweep.metrics import Metric

_MAX_STARTS_NAMED = 50


def problem_fingerprint(kind: str, problem: Problem, axes: Axes) -> dict[str, str]:
    """In the order in which differences are reported: a cause comes before its effects."""
    marks = {"the job": kind} | {f"the version of {name}": version(name) for name in ("jax-landscape", "jax", "optax")}
    marks["the data"] = f"{problem.points or 'no'} rows with digest {digest(*jax.tree.leaves(problem.data))}"
    marks["the penalty"] = problem.penalty.text if problem.penalty else "none"
    marks["the model"] = _model(problem)
    if is_curve(problem) and not (misfit := misfit_of(problem.loss)).is_squares:
        marks["the loss"] = repr(misfit)
    marks["the list of axes"] = ", ".join(axes.values) + " (a table)" * axes.paired
    marks |= _axes(axes, "the axis")
    marks["the list of fixed parameters"] = ", ".join(sorted(problem.fixed)) or "empty"
    marks |= {f"the bound on {name}": f"{low!r} to {high!r}" for name, (low, high) in problem.bounds.items()}
    starts = {name: value for name, value in problem.start.items() if axis_for(name) not in axes.values}
    if len(starts) > _MAX_STARTS_NAMED:
        return marks | {"the start": f"values with digest {digest(np.array(list(starts.values())))}"}
    return marks | {f"the start of {name}": repr(value + 0.0) for name, value in starts.items()}


def plan_fingerprint(kind: str, plan: Plan) -> dict[str, str]:
    descent = plan.descent
    marks = {"the optimiser": descent.name, "the learning rate": "automatic" if plan.automatic else "given"}
    plain: dict[str, Any] = {
        name: value for name, value in descent.arguments.items() if isinstance(value, bool | int | float | str | None)
    }
    marks |= {name: repr(float(value) if descent.is_real_number(name) else value) for name, value in plain.items()}
    if not descent.is_stock:
        marks["the optimiser's code or schedule"] = f"code with digest {plan.behaviour.spec.code}"
    marks |= {name: str(getattr(descent, name)) for name in ("steps", "batch_size", "seed", "schedule")}
    marks |= {
        "within": str(plan.within),
        "the list of centred phases": ", ".join(plan.centred_phases) or "empty",
    }
    marks |= _axes(plan.reference_axes, "the range for scaling") if plan.reference_axes else {}
    of_problem = problem_fingerprint(kind, plan.problem, plan.axes)
    starts = {name: of_problem.pop(name) for name in list(of_problem) if name.startswith("the start")}
    return (
        of_problem
        | marks
        | starts
        | {"the precision": plan.descender.dtype.name, "the back end": plan.descender.evaluator.backend.name}
    )


def metrics_fingerprint(metrics: Mapping[str, Metric], dtype: np.dtype, batch_size: int | None) -> dict[str, str]:
    marks = {"the precision": dtype.name, "the batches of the metrics": str(batch_size or "automatic")}
    for name, (function, data) in metrics.items():
        assert function is not None
        marks[f"the metric {name}"] = f"code and data with digest {digest(function.digest, *jax.tree.leaves(data))}"
    return marks


def _axes(axes: Axes, title: str) -> dict[str, str]:
    return {
        f"{title} {name}": f"{len(values):,} values from {values[0]:g} to {values[-1]:g} with digest {digest(values)}"
        for name, values in axes.values.items()
    }


def _model(problem: Problem) -> str:
    names = ", ".join(problem.layout.names)
    if tree := tree_of(problem.loss):
        return f"a formula with digest {digest(repr(tree), names)}"
    loss = problem.captured
    if isinstance(loss, Plane):
        penalty = loss.whole.penalty.text if loss.whole.penalty else ""
        return f"a slice with digest {digest(_model(loss.whole), penalty, loss.basis, loss.whole.vector)}"
    return f"a function with digest {digest(getattr(loss, 'model', loss).digest, names)}"
