"""Everything about a descent that is decided once for the whole sweep: whose run it is, the rate, the precision."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError, listing
from landscape.fitting.default_axes import with_starts_from_data
from landscape.formulas.centring import Centring, centred
from landscape.jobs.inputs import points_at, sweep_settings
from landscape.kernels import settle
from landscape.kernels.settle import Scales, rounding_at
from landscape.labels.certify import Certifier
from landscape.labels.features import Featurizer
from landscape.labels.profiler import ValleyProfiler
from landscape.optimisers.descent import (
    MAX_DEFAULT_STEPS,
    MAX_STEPS,
    NOISE_SEED,
    Descent,
    check_is_descent,
    default_steps,
)
from landscape.planning import precision
from landscape.planning.behaviour import COUNTS, Behaviour, behaviour_of
from landscape.planning.scales import measure_penalty, measure_scales
from landscape.problems.curves import LeastSquares, tree_of
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem
from landscape.results.schema import axis_for
from landscape.results.scores import tie_at
from landscape.results.status import Status
from landscape.runtime import on_owner
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes, Columns, range_of
from landscape.sweep.descender import Descender, Runs
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.stopping import StoppingCriterion

MAX_FREE_PARAMETERS = 200  # settling needs a dense Hessian at every step
_PROBE_STARTS = 64
_ARGUMENTS_TRIED = 4
_ADAPTIVE_RATE = 0.02  # in the parameters' own units
_AUTOMATIC_STEPS = 200
_LINE_SEARCH_STEPS = 100
_SHORT_FLOW = 60  # a line search is credited only with a minimum that is close by
_MANY_LM_RUNS = 4096  # enough to keep wide tiles full, and to repay their compilation
_REFINING_SHARE = 32  # a refined map runs about one cell in this many, in many small sweeps
_MAX_CELLS_SEEN = 1024  # finer axes than a picture can show need not be told apart
ROUNDINGS_APART = 64  # the fewest between cells at which rounding does not show in a boundary
PREFIX = "optimizer."


@dataclass(frozen=True, eq=False)
class Plan:
    problem: Problem
    axes: Axes
    descent: Descent
    automatic: bool
    """True if the user gave no learning rate, and so left the centring, the scaling and the rate to us."""
    centring: Centring
    evaluator: Evaluator
    """In centred parameters."""
    behaviour: Behaviour
    within: float | None = None
    """If convergence is to be timed, the share of the way down that may be left."""
    best_fit: np.ndarray | None = None
    """Where it is known, scales are measured there, since starts of every magnitude say little about them."""
    sharpest: float = 0.0
    """A curvature that an automatic rate must be able to hold, beyond those that the probe finds."""
    reference: "Plan | None" = None
    """A plan over other values of the same axes, whose scales and automatic rate this one takes for its own."""

    def runs(self, columns: Columns, count: int) -> Runs:
        return self.unstarted(columns, count)._replace(start=self._starts(columns, count))

    def unstarted(self, columns: Columns, count: int) -> Runs:
        """The runs without their starts, which for a network are too large to make all at once."""
        arguments = _real_arguments(self.descent, self._argument_axes, columns, count)
        size = np.broadcast_to(self._setting(columns, "batch_size"), count)
        size = np.where(size < (self.problem.points or 0), size, 0)
        seed = np.broadcast_to(self._setting(columns, "seed"), count)
        if self.picks_rate:
            calm = self._calm(size)
            arguments["learning_rate"] = self._automatic_rate * (calm if self.behaviour.follows_flow else np.sqrt(calm))
        if self.behaviour.is_noisy:
            arguments[NOISE_SEED] = (seed ^ seed >> 32).astype(np.uint32)
        steps = (
            self.default_steps(arguments, size) if self.descent.steps is None else np.full(count, self.descent.steps)
        )
        return Runs(np.empty((count, 0)), arguments, steps, size, np.where(size > 0, seed, 0))

    def default_steps(self, arguments: Columns, batch_size: np.ndarray) -> np.ndarray:
        count = len(batch_size)
        if self.behaviour.searches_lines:
            return np.full(count, _LINE_SEARCH_STEPS)
        if not self.behaviour.follows_flow:
            rates = arguments.get("learning_rate", np.full(count, self._peak_rate))
            return default_steps(rates, arguments.get("momentum", np.zeros(count)))
        filters = self.behaviour.filters(arguments, np.full(count, MAX_STEPS), COUNTS[COUNTS <= MAX_DEFAULT_STEPS])
        if self.automatic:
            rates = self._calm(batch_size) * 10 / _AUTOMATIC_STEPS
            return default_steps(rates, filters.momentum[:, 0], fewest=_AUTOMATIC_STEPS)
        peak = filters.learning_rate.max(axis=1) if self.behaviour.counts_steps else filters.learning_rate[:, 0]
        return default_steps(np.maximum(peak, 1e-300), filters.momentum[:, 0])

    def _calm(self, batch_size: np.ndarray) -> np.ndarray:
        """Small batches are noisy, and want smaller and more steps."""
        return np.where(batch_size > 0, np.clip(batch_size / (self.problem.points or 1), 0.02, 1), 1.0)

    def tie(self, loss: float) -> float:
        """By how much a loss must be lower than this one to count as better."""
        loss = loss if np.isfinite(loss) else 0.0
        return tie_at(loss, float(self.scales.loss)) + 10 * rounding_at(loss, self.scales)

    def runs_at(self, axes: Axes, index: np.ndarray) -> Runs:
        return self.runs(axes.at(index), len(index))

    def described(self, points: np.ndarray, prefix: str) -> dict[str, np.ndarray]:
        """A result's variables for these points of a run: their loss, its parts, and the user's own parameters."""
        return {f"{prefix}params": self.centring.to_raw(points)} | self.evaluator.loss_parts(points, prefix)

    @cached_property
    def scales(self) -> Scales:
        if self.reference:
            return self.reference.scales
        if (count := len(self.evaluator.objective.free)) > MAX_FREE_PARAMETERS:
            raise InputError(
                f"Labels and automatic rates take up to {MAX_FREE_PARAMETERS} free parameters, and there are "
                f"{count:,}. Fix some, or use descend with a learning rate."
            )
        points = self._probe_starts if self.best_fit is None else self.centring.to_centred(self.best_fit[None])
        return measure_scales(self.evaluator, points, rescale=self.automatic or self.descent.is_lm)

    @cached_property
    def certifier(self) -> Certifier:
        if self.reference and self.reference.evaluator is self.evaluator:
            return self.reference.certifier
        given = self.evaluator, self.scales, self._probe_starts
        return Certifier(
            *given, ValleyProfiler(*given), _SHORT_FLOW if self.behaviour.searches_lines else settle.MAX_STEPS
        )

    @cached_property
    def featurizer(self) -> Featurizer:
        if self.reference:
            return self.reference.featurizer
        penalty_scale = measure_penalty(self.evaluator, self._probe_starts)
        return Featurizer(self.evaluator, self.scales, self.problem.points, penalty_scale)

    @cached_property
    def descender(self) -> Descender:
        scale, loss_scale = np.ones(self.problem.layout.size), 1.0
        if self.automatic:
            scale[self.evaluator.objective.free], loss_scale = self.scales.unit, float(self.scales.loss)
        seeds = len(np.unique(self.axes.values["seed"])) if self._varies("seed") else 1
        dtype = np.dtype(np.float32 if self._float32_suffices(scale, loss_scale) else float)
        spec, points = self.behaviour.spec, self.problem.points or 0
        # Squared, since a block may hold a few runs of every kind.
        alike = self.evaluator.runs // len(set(zip(self.probe.steps, self.probe.batch_size, strict=True))) ** 2
        evaluator = self.evaluator.plain if self.behaviour.reads_loss else self.evaluator
        may_widen = self.descent.precision == "auto"
        return Descender(evaluator, spec, scale, loss_scale, dtype, points, alike, seeds, self._stillness(), may_widen)

    @cached_property
    def labelling_descender(self) -> Descender:
        """It lets a run go once only rounding still moves it."""
        unit = np.ones(self.problem.layout.size)
        unit[self.evaluator.objective.free] = self.scales.unit
        return replace(self.descender, stopping=self._stillness(unit / self.descender.scale))

    def _stillness(self, unit: np.ndarray | None = None) -> StoppingCriterion | None:
        """An adaptive optimiser can burst out of a rest, and a schedule of the user's own can raise the rate."""
        steady = not self.behaviour.counts_steps or (self.descent.schedule and self.descent.is_stock)
        return StoppingCriterion(unit, self.behaviour) if self.behaviour.follows_flow and steady else None

    @cached_property
    def probe(self) -> Runs:
        """A sample of the runs, which spans each axis. It has no starts."""
        return self.unstarted(self.axes.sample(_PROBE_STARTS), _PROBE_STARTS)

    @property
    def tile(self) -> int:
        return int(np.prod(self.descender.tile_shape(int(self.probe.batch_size[0]))))

    def settings(self, steps: np.ndarray, labelled: bool = True) -> dict[str, Any]:
        """The record of how runs of these numbers of steps were made."""
        descent, varied = self.descent, self._argument_axes.values()
        arguments = {name: _describe(value) for name, value in descent.arguments.items() if name not in varied}
        arguments.pop("nesterov" if descent.is_sgd else "", None)
        if self.picks_rate:
            arguments = {"learning_rate": float(self.probe.arguments["learning_rate"].max())} | arguments
        record: dict[str, Any] = {
            "optimizer": descent.name,
            "arguments": arguments,
            "schedule": descent.schedule,
            "steps": [int(steps.min()), int(steps.max())],
            "batch_size": descent.batch_size if self.probe.batch_size.any() else None,
            "seed": descent.seed,
            "precision": self.descender.dtype.name,
            "scaling": "automatic" if self.automatic else "none",
            "asked": {"steps": descent.steps, "precision": descent.precision},
        }
        if self.automatic or labelled:
            free = [self.problem.layout.names[index] for index in self.evaluator.objective.free]
            units = dict(zip(free, self.scales.unit.tolist(), strict=True))
            record |= {"units": units, "loss_scale": float(self.scales.loss), "centre": self.centring.centre}
        if self.behaviour.is_noisy:
            record["noisy"] = True
        if self.within:
            record["within"] = self.within
        if self.reference:
            record["scale_over"] = {name: range_of(values) for name, values in self.reference.axes.values.items()}
        return sweep_settings(self.problem, self.axes) | {"centred_phases": self._centred_phases, "descent": record}

    @property
    def picks_rate(self) -> bool:
        return self.automatic and not self.descent.is_lm

    def _varies(self, name: str) -> bool:
        return name in self.axes.values

    def _setting(self, columns: Columns, name: str) -> Any:
        return columns[name] if self._varies(name) else np.array(getattr(self.descent, name) or 0)

    @cached_property
    def _argument_axes(self) -> dict[str, str]:
        return argument_axes(self.problem, self.axes, self.descent)

    @cached_property
    def _centred_phases(self) -> list[str]:
        """Phases that nobody set start at zero in the middle of the data, which means the same at any frequency."""
        phases = [wave.phase for wave in self.centring.waves if wave.phase]
        return [name for name in phases if name in self.problem.unset and axis_for(name) not in self.axes.values]

    def _starts(self, columns: Columns, count: int) -> np.ndarray:
        starts = self.centring.to_centred(points_at(self.problem, columns, count))
        starts[:, [self.problem.index_of(name) for name in self._centred_phases if axis_for(name) not in columns]] = 0
        return starts

    @cached_property
    def _probe_starts(self) -> np.ndarray:
        return self._starts(self.axes.sample(_PROBE_STARTS), _PROBE_STARTS)

    @cached_property
    def _peak_rate(self) -> float:
        schedule = self.descent.arguments.get("learning_rate")
        if not callable(schedule):
            return 1.0  # the optimiser picks its own steps
        steps = [0, *np.geomspace(1, MAX_DEFAULT_STEPS, 16)]
        return on_owner(lambda: max(float(schedule(int(step))) for step in steps)) or 1.0

    @cached_property
    def _automatic_rate(self) -> float:
        """Half the stability limit at the sharpest of the probe's starts, and of the minima that they lead to."""
        if not self.behaviour.follows_flow:
            return 1.0 if self.behaviour.searches_lines else _ADAPTIVE_RATE
        return float(self.scales.loss / max((self.reference or self)._sharpest_probed, self.sharpest, self.scales.loss))

    @cached_property
    def _sharpest_probed(self) -> float:
        at_start = self.evaluator.settle(self._probe_starts, self.scales, most_steps=1).eigenvalues
        rest = self.certifier.certify(self._probe_starts)
        return max(np.abs(at_start).max(), np.nanmax(rest.sharpness[rest.status == Status.MINIMUM], initial=0))

    def roundings_apart(self, dtype: DTypeLike) -> float:
        """How many rounding steps of `dtype` lie between neighbouring cells, along the axis where they are fewest."""
        steps = [math.inf]
        for name, values in self.axes.values.items():
            if np.ptp(values) and (name in self.problem.layout.index or name not in WHOLE_NUMBER_AXES):
                # A start near zero is rounded as coarsely as the others by its first step.
                usual = (
                    self.reference.axes.values[name] if self.reference and name in self.problem.layout.index else values
                )
                gap = np.ptp(values) / min(len(values) - 1, _MAX_CELLS_SEEN)
                steps.append(gap / max(np.abs(values).max(), np.abs(usual).max()) / np.finfo(dtype).eps)
        return float(min(steps))

    def _float32_suffices(self, scale: np.ndarray, loss_scale: float) -> bool:
        if self.descent.precision != "auto":
            return self.problem.working_dtype(self.descent.precision) == np.float32
        # Near a minimum, float32 leaves the loss no digits to compare.
        if self.behaviour.searches_lines or jax.config.read("jax_enable_x64"):
            return False
        if not precision.data_survives(self.evaluator.data):
            return False
        if self.roundings_apart(np.float32) < ROUNDINGS_APART:
            return False
        starts = self._probe_starts[: max(2, 2**22 // len(scale))]
        exact, rounded = (self.evaluator.gradients(starts, dtype) * scale / loss_scale for dtype in (float, np.float32))
        rates = self.probe.arguments.get("learning_rate", np.full(_PROBE_STARTS, self._peak_rate))[: len(starts), None]
        updates = rates * (exact if self.behaviour.follows_flow else np.sign(exact))
        return precision.gradients_survive(exact, rounded) and precision.updates_survive(starts / scale, updates)


def make_plan(
    problem: Problem,
    axes: Axes,
    descent: Descent | None,
    within: float | None = None,
    *,
    ours: bool = False,
    refine: bool = False,
    reference: Plan | None = None,
    dtype: DTypeLike = float,
) -> Plan:
    """Check that the problem, the axes and the optimiser go together. The plan measures nothing until it is used.

    An optimiser that is `ours`, and not the user's choice, runs centred and scaled. The loss must work in `dtype`.
    """
    descent = Descent() if descent is None else descent
    check_is_descent(descent)
    if within is not None and not (isinstance(within, Real) and 0 < within < 1):
        raise InputError(f"within is a share of the way down, and must lie between 0 and 1, not {within!r}.")
    varied = argument_axes(problem, axes, descent)
    if len(problem.fixed) == problem.layout.size:
        raise InputError("Every parameter is fixed, so there is nothing to descend on.")
    batched = descent.batch_size is not None or "batch_size" in axes.values
    if batched and problem.points is None:
        raise InputError("Minibatches need data whose arrays all have one row for each point.")
    if descent.is_lm and not isinstance(problem.loss, LeastSquares):
        raise InputError("lm needs residuals, so it takes a curve and not a bare loss. Try lbfgs.")
    if descent.is_lm and batched:
        raise InputError("lm takes all the data at each step, so it cannot have a batch size.")
    if tree_of(problem.loss) is None:
        rows = int(axes.values["batch_size"].min()) if "batch_size" in axes.values else descent.batch_size
        problem.check_loss(rows, with_gradient=True, dtype=dtype)
    automatic = "learning_rate" in set(descent.argument_names) - {*descent.arguments, *varied.values()}
    arguments = _real_arguments(descent, varied, axes.sample(_ARGUMENTS_TRIED), _ARGUMENTS_TRIED)
    arguments |= {"learning_rate": np.geomspace(0.01, 1, _ARGUMENTS_TRIED)} if automatic else {}
    behaviour = behaviour_of(descent, problem.layout, arguments)
    if (varied or "batch_size" in axes.values) and not any(name in problem.layout.index for name in axes.values):
        problem = _off_the_answer(problem)
    if automatic := automatic or ours:
        problem = with_starts_from_data(problem)
    working, centring = centred(problem) if automatic else (problem, Centring())
    evaluator = Evaluator.of(working, max(axes.size // _REFINING_SHARE, min(axes.size, 256)) if refine else axes.size)
    if descent.is_lm and axes.size < _MANY_LM_RUNS:
        evaluator = evaluator.narrow
    elif evaluator.objective.harmonic:
        spans = [axes, reference.axes] if reference else [axes]
        starts = [points_at(problem, span.sample(_PROBE_STARTS), _PROBE_STARTS) for span in spans]
        around_all = evaluator.tabulated(np.vstack(starts))
        evaluator = around_all if around_all.cells else evaluator.tabulated(starts[0])
    if reference and reference.evaluator.is_like(evaluator):
        evaluator = reference.evaluator  # its tables are built
    return Plan(
        problem, axes, descent, automatic, centring, evaluator, behaviour, within and float(within), reference=reference
    )


def _off_the_answer(problem: Problem) -> Problem:
    """Settings cannot be compared from a start with no slope. So one that nobody chose is moved along its ranges."""
    if not problem.ranges or isinstance(problem, Slice):
        return problem
    spans = {name: high - low for name, (low, high) in problem.ranges.items() if name not in problem.fixed}
    moved = problem.start_at(
        {name: min(problem.start[name] + span / 10, problem.ranges[name][1]) for name, span in spans.items()}
    )
    here, there = np.abs(Evaluator.of(problem, 2).gradients(np.stack([problem.vector, moved.vector]))).max(axis=1)
    return moved if here < 1e-12 * there else problem


def argument_axes(problem: Problem, axes: Axes, descent: Descent) -> dict[str, str]:
    """For each axis that varies an argument of the optimiser, that argument's name."""
    found: dict[str, str] = {}
    for axis, values in axes.values.items():
        if axis in problem.layout.index or axis in WHOLE_NUMBER_AXES:
            continue
        name = axis.removeprefix(PREFIX)
        if name not in descent.argument_names and name not in descent.arguments and axis == name:
            others = [*filter(descent.is_real_number, descent.argument_names), *WHOLE_NUMBER_AXES]
            raise InputError(
                f"The model has no parameter {axis!r}. Its parameters are {listing(problem.layout.names)}. "
                f"An axis can also be {listing([other for other in others if 'dtype' not in other])}."
            )
        descent.check_argument(name, values)
        if not descent.is_real_number(name) or name in found.values():
            raise InputError(f"{name} cannot be an axis here: it is a schedule, a flag or a count, or is varied twice.")
        found[axis] = name
    return found


def _real_arguments(descent: Descent, varied: dict[str, str], columns: Columns, count: int) -> Columns:
    given = {
        name: np.full(count, value, float) for name, value in descent.arguments.items() if descent.is_real_number(name)
    }
    return given | {name: columns[axis] for axis, name in varied.items()}


def _describe(value: Any) -> Any:
    if isinstance(value, bool | int | float | str | None):
        return value
    return getattr(value, "__qualname__", type(value).__name__).split(".")[0]
