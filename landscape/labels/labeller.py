"""Labelling a block of runs: descend, settle, certify, and then ask whether the optimiser deserves the credit."""

from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import LEVEL, STILL, FlowClock
from landscape.labels.convergence import WATCHED, cost_to_converge, spread_steps
from landscape.labels.credit import Credit, Pace
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.features import FEATURES
from landscape.labels.tails import Tails, read_tails, tail_steps
from landscape.optimisers.descent import MAX_DEFAULT_STEPS, next_steps
from landscape.planning.plan import Plan
from landscape.results.status import Status
from landscape.sweep.descender import Paths, Runs
from landscape.sweep.tiles import rows_of, set_rows

_HUGE = 1e6
_USUAL_MOMENTUM = 0.9
_FEW = 3  # a run of under a third of the default steps is made up to them


class Verdicts(NamedTuple):
    """One row for each run."""

    ends: dict[str, np.ndarray]
    """The variables of the result that say where and when the optimiser stopped."""
    status: np.ndarray
    rest: CriticalPoint
    features: np.ndarray


class _Course(NamedTuple):
    ends: dict[str, np.ndarray]
    watched: Paths
    steps: np.ndarray


def watched_steps(plan: Plan) -> int:
    """How many steps are kept from all over a run, beside its tail."""
    return WATCHED if plan.within else 0


@np.errstate(all="ignore")
def judge(plan: Plan, runs: Runs) -> Verdicts:
    course, (status, rest, features) = _judged(plan, runs, plan.default_steps(runs.arguments, runs.batch_size))
    if plan.within:
        costs = np.full((len(status), 2), np.nan)
        if len(held := np.flatnonzero(status == Status.MINIMUM)):
            made, watched = rows_of((runs._replace(steps=course.steps), course.watched), held)
            costs[held] = cost_to_converge(plan, made, watched, rest.loss[held])
        course.ends["steps_to_converge"], course.ends["gradients_to_converge"] = costs.T
    return Verdicts(course.ends, status, rest, features)


def _judged(plan: Plan, runs: Runs, usual: np.ndarray) -> tuple[_Course, tuple[np.ndarray, CriticalPoint, np.ndarray]]:
    """Runs that cannot be labelled yet are made again with ten times the steps.

    Where that only stands in for settling, their own ends are kept. Otherwise it is done only if the number of steps
    is ours to choose.
    """
    watched = watched_steps(plan)

    def samples(steps: int) -> np.ndarray:
        return np.append(spread_steps(steps, watched), tail_steps(steps)) if watched else tail_steps(steps)

    paths = plan.labelling_descender.descend(runs, samples)
    tails = paths.params[:, watched:]
    ends = plan.described(tails[:, -1], "final_") | {"steps": paths.finite_steps}
    seen = Paths(paths.params[:, :watched], paths.finite_steps.copy(), paths.trials[:, :watched])
    course, first_loss = _Course(ends, seen, runs.steps.copy()), plan.evaluator.losses(runs.start)
    blown = _blew_up(plan, runs, first_loss, tails[:, -1], ends["final_loss"]) | (paths.finite_steps < runs.steps)
    # A run that blew up is given NaN for a tail, from which nothing is settled.
    status, patience, rest, features = _label(plan, runs, usual, np.where(blown[:, None, None], np.nan, tails))
    status[(status == Status.RUNAWAY) & (np.abs(first_loss - rest.loss) < 1e-3 * LEVEL * plan.scales.loss)] = (
        Status.FLAT
    )
    status[blown], patience[blown] = Status.DIVERGED, 0

    labels, stands_in = (status, rest, features), plan.behaviour.follows_flow and not plan.descent.schedule
    if patience.any() and (stands_in or plan.descent.steps is None):
        most = np.minimum(patience * usual, MAX_DEFAULT_STEPS)
        if plan.descent.steps is not None:  # they bound the cost too, unless they are very few
            most = np.minimum(most, usual // _FEW)
        if len(again := np.flatnonzero(runs.steps < most)):
            longer = runs._replace(steps=next_steps(runs.steps) if plan.descent.steps is None else usual)
            later_course, later_labels = _judged(plan, *rows_of((longer, usual), again))
            status[again], is_sound = later_labels[0], np.isfinite(later_labels[1].loss)
            set_rows(labels, again[is_sound], rows_of(later_labels, is_sound))  # or else the low that it saw is kept
            if not stands_in:
                set_rows(course, again, later_course)
    return course, labels


def _blew_up(plan: Plan, runs: Runs, first_loss: np.ndarray, final: np.ndarray, final_loss: np.ndarray) -> np.ndarray:
    """Huge counts as well as infinite, unless every step went down."""
    if plan.behaviour.searches_lines:
        return ~np.isfinite(final_loss)
    free, scales = plan.evaluator.objective.free, plan.scales
    size = np.maximum(np.abs(runs.start[:, free]), scales.unit)
    modest_loss = (final_loss - first_loss) / _HUGE <= np.abs(first_loss - scales.floor) + scales.loss
    return ~(modest_loss & np.isfinite(final_loss) & (np.abs(final[:, free]) / _HUGE <= size).all(axis=1))


def _label(
    plan: Plan, runs: Runs, usual: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, CriticalPoint, np.ndarray]:
    def settled(origins: np.ndarray, watch: FlowClock | None = None) -> tuple[CriticalPoint, np.ndarray]:
        rest = plan.certifier.certify(origins, watch)
        features = np.zeros((len(origins), FEATURES))
        if len(minima := np.flatnonzero(rest.status == Status.MINIMUM)):
            features[minima] = plan.featurizer.features(rows_of(rest, minima))
        return rest, features

    tails = read_tails(points, plan.evaluator.objective.free, plan.scales.unit, plan.behaviour.searches_lines)
    pace = Pace.of(plan, runs, usual) if plan.behaviour.follows_flow else None
    rest, features = settled(tails.origin, pace.watch if pace else None)
    credit = Credit(plan, runs, usual, tails, rest)
    status, patience = credit.by_the_flow(pace.momentum) if pace else credit.by_the_run()

    if not plan.behaviour.searches_lines:
        owner, witnesses = _witnesses(tails, pace.momentum if pace else _USUAL_MOMENTUM, status != Status.UNRESOLVED)
        if len(owner):
            other, other_features = settled(witnesses)
            differs = (other.status != rest.status[owner]) | (np.abs(other_features - features[owner]) > 2).any(axis=1)
            status[owner[differs]], patience[owner[differs]] = (
                Status.UNRESOLVED,
                np.where(tails.wandering, 0, 10)[owner[differs]],
            )
    return status.astype(np.int8), patience, rest, features


def _witnesses(tails: Tails, momentum: np.ndarray | float, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Further points that must lead to the same end, and their runs.

    A run may still be changing wells, so a wanderer is tried from its extremes, and a fast drifter from where it would
    coast to.
    """
    points, coast = tails.points, np.broadcast_to(1 / np.maximum(1 - momentum, 1e-3), wanted.shape)
    fast = np.flatnonzero(wanted & ~tails.wandering & (coast * tails.last_move > STILL))
    lost = np.flatnonzero(wanted & tails.wandering)
    ahead = points[fast, -1] + coast[fast, None] * (points[fast, -1] - points[fast, -2])
    witnesses = [ahead, points[lost, -1], points[lost, tails.farthest[lost]]]
    return np.concatenate([fast, lost, lost]), np.concatenate(witnesses)
