"""The searches that need no optimiser of the user's: the flow, Newton's, the r-algorithm and eigenvector following."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from landscape.backends.backend import Backend, Kernel
from landscape.kernels import eigenvector_following, newton, settle, subgradient
from landscape.kernels.eigenvector_following import Climb, Climber
from landscape.kernels.newton import NewtonResult
from landscape.kernels.settle import Flow, FlowClock, Scales
from landscape.sweep.driver import Stepper, drive
from landscape.sweep.evaluator import Evaluator, with_fallback
from landscape.sweep.tiles import cut, rows_of, set_rows

_FIRST_FLOW_CHECK, _FIRST_CLIMB_CHECK, _FIRST_SHOR_CHECK = 12, 24, 500  # steps, by which most have finished
_MAX_SHOR_STEPS = 1000  # for each parameter
_TRACED_SINGLY, _TRACED_ALIKE = 48, 6  # points, before the stride first doubles and between doublings
_ON_BOUND = 1e-10  # units
_NEWTON_PASSES = 1000  # over the rows, in a long search


def follow_flow(
    evaluator: Evaluator,
    points: np.ndarray,
    scales: Scales,
    max_steps: int = settle.MAX_STEPS,
    clock: FlowClock | None = None,
) -> Flow:
    """From each point. One step goes nowhere, and so gives the derivatives at the points."""

    def compute(attempt: Evaluator, rows: Any) -> Flow:
        objective = attempt.objective
        flows = settle.unstarted(np.clip(points[rows], *objective.limits), objective.free, scales, rows_of(clock, rows))
        _run_out(attempt, settle.settle, flows, scales, len(objective.free), _FIRST_FLOW_CHECK, max_steps)
        if objective.form.is_approximate and len(ended := np.flatnonzero(np.isfinite(flows.loss))):
            flows.loss[ended] = attempt.losses(flows.point[ended])  # near zero, its own is mostly rounding
            flows.loss[flows.done & ~flows.runaway & settle.is_ill_conditioned(flows)] = np.nan
        return flows

    return with_fallback(evaluator.attempts(), compute, failed=lambda flows: np.isnan(flows.loss) & (flows.steps > 0))


def trace_flow(evaluator: Evaluator, points: np.ndarray, scales: Scales) -> np.ndarray:
    """By flow and step, the points on the way down. Late steps, which only a long valley needs, are thinned."""
    objective, visited = evaluator.objective, list[np.ndarray]()
    flows = settle.unstarted(np.clip(points, *objective.limits), objective.free, scales)
    while not visited or not flows.done.all():
        steps = 2 ** (max(len(visited) - _TRACED_SINGLY, 0) // _TRACED_ALIKE)
        _run_out(evaluator.plain, settle.settle, flows, scales, len(objective.free), steps, steps)
        visited.append(flows.point.copy())
    return np.stack(visited, axis=1)


def follow_eigenvectors(
    evaluator: Evaluator, points: np.ndarray, moves: np.ndarray, scales: Scales, climber: Climber
) -> Climb:
    """Towards a saddle from each point, with a first step like its row of `moves`, over the free parameters."""

    def compute(attempt: Evaluator, rows: Any) -> Climb:
        objective, kernel = attempt.objective, eigenvector_following
        searches = kernel.unstarted(np.clip(points[rows], *objective.limits), moves[rows], objective.free, scales)
        _run_out(attempt, climber, searches, scales, len(objective.free), _FIRST_CLIMB_CHECK, kernel.MAX_STEPS)
        return searches

    return with_fallback(evaluator.attempts(), compute, failed=lambda searches: np.isnan(searches.loss))


def minimise_newton(
    evaluator: Evaluator,
    trials: np.ndarray,
    scales: Scales,
    held: np.ndarray | None = None,
    most_steps: int = newton.MAX_STEPS,
) -> NewtonResult:
    """From the best of each row's trial points, with any of the free parameters `held`."""
    held = np.zeros((len(trials), len(scales.unit)), bool) if held is None else held
    trials = trials[:, np.minimum(np.arange(newton.TRIALS), trials.shape[1] - 1)]
    shared = scales, np.int64(most_steps)
    return evaluator.for_a_few.map(
        newton.minimise, (trials, held), lambda own: (own.data_as(), *shared), copies=_NEWTON_PASSES, alone=True
    )


def minimise_shor(
    evaluator: Evaluator, points: np.ndarray, scales: Scales, anchor: Any = 0.0, pull: Any = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The r-algorithm's ends, with any `pull` towards an anchor, and whether it finished."""
    states, plain = subgradient.unstarted(points, anchor + 0 * scales.unit, pull), evaluator.plain
    _run_out(
        plain,
        subgradient.walk,
        states,
        scales,
        1,
        _FIRST_SHOR_CHECK,
        _MAX_SHOR_STEPS * (len(scales.unit) + 2),
    )
    ends, (low, high) = states.point, plain.objective.limits
    margin = np.zeros(len(low))
    margin[plain.objective.free] = _ON_BOUND * scales.unit
    return np.where(ends < low + margin, low, np.where(ends > high - margin, high, ends)), states.done


def _run_out(
    evaluator: Evaluator, kernel: Kernel, states: Any, scales: Scales, copies: int, first_check: int, max_steps: int
) -> None:
    """Step the states in place until they are `done`."""
    checks = [min(first_check, max_steps)]
    while checks[-1] < max_steps:
        checks.append(min(checks[-1] + max(first_check, checks[-1] // 2), max_steps))

    def compute(own: Evaluator) -> None:
        function, tile = (
            own.backend.compile(kernel, own.objective, float, (0, None), stays=True),
            own.tile("flow", copies),
        )
        stepper = _InPlace(
            own.backend, function, (own.data_as(), own.backend.put(scales, float)), states, pending, tile
        )
        drive(stepper, len(pending), [], checks, own.pace())

    if len(pending := np.flatnonzero(~states.done)):
        evaluator.attempt(compute)


@dataclass(eq=False)
class _InPlace(Stepper):
    backend: Backend
    function: Callable[..., Any]
    shared: tuple[Any, Scales]
    states: Any
    pending: np.ndarray
    """The row of each run among the states."""
    tile: int

    def pack(self, runs: np.ndarray) -> Iterable[np.ndarray]:
        return cut(np.arange(len(runs)), self.tile, self.backend.pads_tiles)

    def begin(self, runs: np.ndarray) -> Any:
        return rows_of(self.states, self.pending[runs])

    def advance(self, state: Any, runs: np.ndarray, first: int, last: int) -> tuple[Any, int]:
        return self.function(state, (*self.shared, np.int64(last - first))), last

    def idle(self, state: Any) -> Any:
        return state.done

    def collect(self, state: Any, runs: np.ndarray, step: int) -> None:
        set_rows(self.states, self.pending[runs], self.backend.fetch(state))
