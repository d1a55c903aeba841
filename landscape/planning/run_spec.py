"""Which runs a sweep makes. All of it is checked, and nothing is measured of the loss."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError, listing
from landscape.formulas.centring import Centring
from landscape.optimisers.descent import MAX_STEPS, Descent, check_is_descent
from landscape.optimisers.families import MAX_DEFAULT_STEPS, Family
from landscape.optimisers.spec import NOISE_SEED
from landscape.planning.behaviour import COUNTS, Behaviour, behaviour_of
from landscape.problems.adapting import centred, with_starts_from_data
from landscape.problems.curves import is_curve, tree_of
from landscape.problems.layout import Layout
from landscape.problems.problem import Problem
from landscape.results.schema import axis_for
from landscape.runtime import on_owner
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes, Columns
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.starts import points_at
from landscape.sweep.stepping import Runs

PREFIX = "optimizer."
PROBE_SIZE = 64
"""The runs in the one sample from which a sweep is planned."""
_ARGUMENTS_TRIED = 4
_MIN_CALM = 0.02  # however small the batches
_NO_LOSS = 1e-24  # of the loss a little way off


@dataclass(frozen=True, eq=False)
class RunSpec:
    problem: Problem
    axes: Axes
    descent: Descent
    within: float | None
    """If convergence is to be timed, the share of the way down that may be left."""
    sample: Columns
    """`PROBE_SIZE` points that span each axis."""
    argument_axes: dict[str, str]
    """For each axis that varies an argument of the optimiser, that argument's name."""
    behaviour: Behaviour
    peak_rate: float
    """Of the user's own schedule, and otherwise 1."""
    picks_rate: bool
    automatic: bool
    """Whether the centring and the scaling are left to us, as they are with the rate."""
    centring: Centring
    centred_problem: Problem
    stable_rate: float
    """The inverse of the greatest curvature that an automatic rate must hold. A plan measures it."""

    @property
    def family(self) -> Family:
        return self.behaviour.family

    @property
    def centred_phases(self) -> list[str]:
        """Phases that nobody set start at zero in the middle of the data, which means the same at any frequency."""
        phases = [wave.phase for wave in self.centring.waves if wave.phase]
        return [name for name in phases if name in self.problem.unset and axis_for(name) not in self.axes.values]

    def runs_at(self, axes: Axes, index: np.ndarray) -> Runs:
        columns = axes.at(index)
        return self.unstarted(columns, len(index))._replace(start=self.starts(columns, len(index)))

    def starts(self, columns: Columns, count: int) -> np.ndarray:
        """In centred parameters."""
        starts = self.centring.to_centred(points_at(self.problem, columns, count))
        starts[:, [self.problem.index_of(name) for name in self.centred_phases if axis_for(name) not in columns]] = 0
        return starts

    def sampled_runs(self) -> Runs:
        return self.unstarted(self.sample, PROBE_SIZE)

    def unstarted(self, columns: Columns, count: int) -> Runs:
        """The runs without their starts, which for a network are too large to make all at once."""
        arguments, points = real_arguments(self.descent, self.argument_axes, columns, count), self.problem.points or 0
        size, seed = (
            columns[name] if name in self.axes.values else np.full(count, getattr(self.descent, name) or 0)
            for name in ("batch_size", "seed")
        )
        size = np.where(size < points, size, 0)
        calm = np.where(size > 0, np.clip(size / (points or 1), _MIN_CALM, 1), 1.0)  # small batches are noisy
        if self.picks_rate:
            arguments["learning_rate"] = self.family.automatic_rate(self.stable_rate, calm)
        rate, momentum = self._rate_and_momentum(arguments, count)
        usual = self.family.default_steps(rate, momentum, calm if self.automatic else None)
        if self.behaviour.is_noisy:
            arguments[NOISE_SEED] = (seed ^ seed >> 32).astype(np.uint32)
        steps = usual.copy() if self.descent.steps is None else np.full(count, self.descent.steps)
        return Runs(np.empty((count, 0)), arguments, steps, size, np.where(size > 0, seed, 0), usual, momentum)

    def _rate_and_momentum(self, arguments: Columns, count: int) -> tuple[np.ndarray, np.ndarray]:
        """As its updates show them, if they can, and otherwise as they were given."""
        if not self.family.follows_flow:
            return arguments.get("learning_rate", np.full(count, self.peak_rate)), arguments.get(
                "momentum", np.zeros(count)
            )
        counts = COUNTS[COUNTS <= MAX_DEFAULT_STEPS] if self.behaviour.counts_steps else COUNTS[:1]
        filters = self.behaviour.filters(arguments, np.full(count, MAX_STEPS), counts)
        return np.maximum(filters.learning_rate.max(axis=1), 1e-300), filters.momentum[:, 0]


def specify_runs(
    problem: Problem,
    axes: Axes,
    descent: Descent | None,
    within: float | None = None,
    *,
    auto_scale: bool = False,
    dtype: DTypeLike = float,
) -> RunSpec:
    """Check that the problem, the axes and the optimiser go together, and that the loss works in `dtype`.

    With `auto_scale`, even an optimiser that takes no learning rate runs centred and scaled.
    """
    check_is_descent(descent := Descent() if descent is None else descent)
    if within is not None and not (isinstance(within, Real) and 0 < within < 1):
        raise InputError(f"within is a share of the way down, and must lie between 0 and 1, not {within!r}.")
    varied, sample = _argument_axes(problem, axes, descent), axes.sample(PROBE_SIZE)
    _check_suits(problem, axes, descent, dtype)
    picks_rate = lacks_rate(descent, varied.values())
    behaviour = probe_optimiser(descent, problem.layout, varied, sample)
    if (varied or "batch_size" in axes.values) and not any(name in problem.layout.index for name in axes.values):
        problem = _off_the_answer(problem)
    if automatic := picks_rate or auto_scale:
        problem = with_starts_from_data(problem)
    working, centring = centred(problem) if automatic else (problem, Centring())
    return RunSpec(
        problem,
        axes,
        descent,
        within and float(within),
        sample,
        varied,
        behaviour,
        _peak_rate(descent),
        picks_rate,
        automatic,
        centring,
        working,
        stable_rate=1.0,
    )


def lacks_rate(descent: Descent, varied: Iterable[str]) -> bool:
    return "learning_rate" in set(descent.argument_names) - {*descent.arguments, *varied}


def probe_optimiser(descent: Descent, layout: Layout, varied: dict[str, str], sample: Columns) -> Behaviour:
    """With a few values of each argument, from its least to its greatest."""
    spread = np.linspace(0, PROBE_SIZE - 1, _ARGUMENTS_TRIED).astype(int)
    arguments = real_arguments(
        descent, varied, {axis: np.sort(sample[axis])[spread] for axis in varied}, _ARGUMENTS_TRIED
    )
    if lacks_rate(descent, varied.values()):
        arguments["learning_rate"] = np.geomspace(0.01, 1, _ARGUMENTS_TRIED)
    return behaviour_of(descent, layout, arguments)


def _check_suits(problem: Problem, axes: Axes, descent: Descent, dtype: DTypeLike) -> None:
    if len(problem.fixed) == problem.layout.size:
        raise InputError("Every parameter is fixed, so there is nothing to descend on.")
    batched = descent.batch_size is not None or "batch_size" in axes.values
    if batched and problem.points is None:
        raise InputError("Minibatches need data whose arrays all have one row for each point.")
    if descent.nominal_family.needs_residuals and not is_curve(problem):
        raise InputError(f"{descent.name} needs residuals, so it takes a curve and not a bare loss. Try lbfgs.")
    if descent.nominal_family.needs_residuals and batched:
        raise InputError(f"{descent.name} takes all the data at each step, so it cannot have a batch size.")
    if tree_of(problem.loss) is None:
        rows = int(axes.values["batch_size"].min()) if "batch_size" in axes.values else descent.batch_size
        problem.check_loss(rows, with_gradient=True, dtype=dtype)


def _peak_rate(descent: Descent) -> float:
    if not callable(schedule := descent.arguments.get("learning_rate")):
        return 1.0
    steps = [0, *np.geomspace(1, MAX_DEFAULT_STEPS, 16)]
    return on_owner(lambda: max(float(schedule(int(step))) for step in steps)) or 1.0


def _off_the_answer(problem: Problem) -> Problem:
    """Settings cannot be compared from an exact fit, where the built-in sinusoid starts. So it is moved off."""
    if not problem.ranges or not is_curve(problem):
        return problem
    spans = {name: high - low for name, (low, high) in problem.ranges.items() if name not in problem.fixed}
    moved = problem.start_at(
        {name: min(problem.start[name] + span / 10, problem.ranges[name][1]) for name, span in spans.items()}
    )
    here, there = np.abs(Evaluator.of(problem, 2).losses(np.stack([problem.vector, moved.vector])))
    return moved if here < _NO_LOSS * there else problem


def _argument_axes(problem: Problem, axes: Axes, descent: Descent) -> dict[str, str]:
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


def real_arguments(descent: Descent, varied: dict[str, str], columns: Columns, count: int) -> Columns:
    given = {
        name: np.full(count, value, float) for name, value in descent.arguments.items() if descent.is_real_number(name)
    }
    return given | {name: columns[axis] for axis, name in varied.items()}
