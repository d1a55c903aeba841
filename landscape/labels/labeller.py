"""Labelling a block of runs: descend, settle, certify, and then ask whether the optimiser deserves the credit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from landscape.kernels import settle
from landscape.kernels.settle import NO_CHANGE, STILL, FlowClock
from landscape.kernels.stopping import StoppingCriterion
from landscape.labels.certify import Certifier
from landscape.labels.clusters import Cluster
from landscape.labels.convergence import WATCHED, cost_to_converge, spread_steps
from landscape.labels.credit import FULL_PATIENCE, SOME_PATIENCE, Credit, clock_for
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.features import FEATURES, Featurizer
from landscape.labels.profiler import ValleyProfiler
from landscape.labels.tails import Tails, read_tails, tail_steps
from landscape.labels.tolerances import IN_VALLEY
from landscape.optimisers.families import MAX_DEFAULT_STEPS, next_steps
from landscape.planning.plan import Plan
from landscape.planning.scales import measure_penalty
from landscape.results.status import Status
from landscape.sweep.descender import Descender
from landscape.sweep.executor import Rows
from landscape.sweep.recorder import Paths
from landscape.sweep.stepping import Runs
from landscape.sweep.tiles import joined, rows_of, set_rows

_HUGE = 1e6  # times its start's size, or its first loss's height, beyond which a run has blown up
_USUAL_MOMENTUM = 0.9  # for an optimiser whose own is not known
_FEW = 3  # a run of under a third of the default steps is made up to them
_SHORT_FLOW = 60  # a line search is credited only with a minimum that is close by
_STOPPED = 1e-6  # units in the last step
_SAME_MINIMUM = 2  # cells, between the features of two copies


class Labels(NamedTuple):
    """One row for each run."""

    status: np.ndarray
    rest: CriticalPoint
    features: np.ndarray


class _Course(NamedTuple):
    ends: Rows
    """The variables of the result that say where and when the optimiser stopped."""
    watched: Paths
    steps: np.ndarray


@dataclass(frozen=True, eq=False)
class Labeller:
    plan: Plan
    certifier: Certifier
    featurizer: Featurizer
    patience: int = FULL_PATIENCE
    """No run is given more than this many times its default steps."""

    @staticmethod
    def of(plan: Plan, reference: Labeller | None = None) -> Labeller:
        """An automatic rate is lowered until it holds every minimum that the probe's starts lead to."""
        given = plan.evaluator, plan.scales, plan.probe.starts
        if reference and reference.plan.evaluator is plan.evaluator:
            certifier = reference.certifier
        else:
            certifier = Certifier(
                *given,
                ValleyProfiler(
                    *given, plan.ceiling, IN_VALLEY * plan.scales.loss if plan.family.is_monotone else np.inf
                ),
                _SHORT_FLOW if plan.family.is_monotone else settle.MAX_STEPS,
                Cluster.of(*given),
            )
        if reference:
            return Labeller(plan, certifier, reference.featurizer)
        if plan.rate_follows_sharpness:
            rest = certifier.certify(plan.probe.starts)
            plan = plan.holding(np.nanmax(rest.sharpness[rest.status == Status.MINIMUM], initial=0))
        penalty_scale = measure_penalty(plan.evaluator, plan.probe.starts)
        featurizer = Featurizer(plan.evaluator, plan.scales, plan.problem.points, penalty_scale, certifier.cluster)
        return Labeller(plan, certifier, featurizer)

    def seeking(self, best_loss: float) -> Labeller:
        """For runs of which we only ask whether they soon reach this loss. Doubtful ends above it get no work."""
        plan = replace(self.plan, ceiling=min(self.plan.ceiling, best_loss + IN_VALLEY * self.plan.scales.loss))
        profiler = replace(self.certifier.profiler, ceiling=plan.ceiling)
        return Labeller(plan, replace(self.certifier, profiler=profiler), self.featurizer, SOME_PATIENCE)

    def holding(self, sharpness: float) -> Labeller:
        return replace(self, plan=self.plan.holding(sharpness))

    @property
    def descender(self) -> Descender:
        """The plan's, but it lets a run go once only rounding still moves it."""
        descender, unit = self.plan.descender, np.ones(self.plan.problem.layout.size)
        unit[self.plan.free] = self.plan.scales.unit
        return replace(descender, stopping=descender.stopping and StoppingCriterion(unit / descender.scale))

    @property
    def watched_steps(self) -> int:
        """How many steps are kept from all over a run, beside its tail."""
        return WATCHED if self.plan.within else 0

    @np.errstate(all="ignore")
    def label(self, runs: Runs) -> tuple[Rows, Labels]:
        course, labels = self._run_until_labelled(runs)
        if self.plan.within:
            costs = np.full((len(runs.steps), 2), np.nan)
            if len(held := np.flatnonzero(labels.status == Status.MINIMUM)):
                made, watched = rows_of((runs._replace(steps=course.steps), course.watched), held)
                costs[held] = cost_to_converge(self.plan, made, watched, labels.rest.loss[held])
            course.ends["steps_to_converge"], course.ends["gradients_to_converge"] = costs.T
        return course.ends, labels

    def certified(
        self, points: np.ndarray, clock: FlowClock | None = None, has_stopped: np.ndarray | None = None
    ) -> tuple[CriticalPoint, np.ndarray]:
        """Where the flow leads from each point, and the features of that place if it is a minimum."""
        if has_stopped is None or not len(stopped := np.flatnonzero(has_stopped)):
            return self._with_features(self.certifier.certify(points, clock))
        rows, minima, which = self.certifier.plain_minima(*rows_of((points, clock), stopped))
        found, source = self._with_features(minima), np.full(len(points), -1)
        source[stopped[rows]] = which
        if len(others := np.flatnonzero(source < 0)):
            source[others] = len(minima.loss) + np.arange(len(others))
            found = joined([found, self.certified(*rows_of((points, clock), others))], len(points))
        return rows_of(found, source)

    def _with_features(self, rest: CriticalPoint) -> tuple[CriticalPoint, np.ndarray]:
        features = np.zeros((len(rest.loss), FEATURES))
        if len(minima := np.flatnonzero(rest.status == Status.MINIMUM)):
            features[minima] = self.featurizer.features(rows_of(rest, minima))
        return rest, features

    def _run_until_labelled(self, runs: Runs) -> tuple[_Course, Labels]:
        """Runs that cannot be labelled yet are made again with ten times the steps.

        Where that only stands in for settling, their own ends are kept. Otherwise it is done only if the number of
        steps is ours to choose.
        """
        course, labels, patience = self._run_once(runs)
        descent = self.plan.descent
        stands_in = self.plan.family.follows_flow and not descent.schedule
        most = np.minimum(np.minimum(patience, self.patience) * runs.usual_steps, MAX_DEFAULT_STEPS)
        if descent.steps is not None:  # they bound the cost too, unless they are very few
            most = np.minimum(most, runs.usual_steps // _FEW) * stands_in
        if len(again := np.flatnonzero(runs.steps < most)):
            longer = runs._replace(steps=next_steps(runs.steps) if descent.steps is None else runs.usual_steps)
            later_course, later = self._run_until_labelled(rows_of(longer, again))
            labels.status[again], is_finite = later.status, np.isfinite(later.rest.loss)
            set_rows(labels, again[is_finite], rows_of(later, is_finite))  # or else the low that it saw is kept
            if not stands_in:
                set_rows(course, again, later_course)
        return course, labels

    def _run_once(self, runs: Runs) -> tuple[_Course, Labels, np.ndarray]:
        """Also up to how many times its default steps each run is worth running."""
        plan, watched = self.plan, self.watched_steps

        def samples(steps: int) -> np.ndarray:
            return np.append(spread_steps(steps, watched), tail_steps(steps)) if watched else tail_steps(steps)

        paths = self.descender.descend(runs, samples)
        tails = paths.params[:, watched:]
        ends = plan.described(tails[:, -1], "final_") | {"steps": paths.finite_steps}
        seen = Paths(paths.params[:, :watched], paths.finite_steps.copy(), paths.trials[:, :watched])
        first_loss = plan.evaluator.losses(runs.start)
        blown = _blew_up(plan, runs, first_loss, tails[:, -1], ends["final_loss"]) | (paths.finite_steps < runs.steps)
        # A run that blew up is given NaN for a tail, from which nothing is settled.
        labels, patience = self._from_tails(runs, np.where(blown[:, None, None], np.nan, tails))
        has_not_fallen = np.abs(first_loss - labels.rest.loss) < NO_CHANGE * plan.scales.loss
        labels.status[(labels.status == Status.RUNAWAY) & has_not_fallen] = Status.FLAT
        labels.status[blown], patience[blown] = Status.DIVERGED, 0
        return _Course(ends, seen, runs.steps.copy()), labels, patience

    def _from_tails(self, runs: Runs, points: np.ndarray) -> tuple[Labels, np.ndarray]:
        plan, family = self.plan, self.plan.family
        tails = read_tails(points, plan.free, plan.scales.unit, family.is_monotone)
        clock = clock_for(plan, runs) if family.follows_flow else None
        rest, features = self.certified(tails.origin, clock, has_stopped=tails.last_move < _STOPPED)
        credit = Credit(plan, runs, tails, rest)
        status, patience = credit.by_the_flow() if family.follows_flow else credit.by_the_run()
        wanted = (status != Status.UNRESOLVED) & (not family.is_monotone)
        owner, witnesses = _witnesses(tails, runs.momentum if family.follows_flow else _USUAL_MOMENTUM, wanted)
        if len(owner):
            other, its_features = self.certified(witnesses)
            is_elsewhere = (np.abs(its_features - features[owner]) > _SAME_MINIMUM).any(axis=1)
            doubted = owner[(other.status != rest.status[owner]) | is_elsewhere]
            status[doubted], patience[doubted] = Status.UNRESOLVED, np.where(tails.wandering[doubted], 0, SOME_PATIENCE)
        return Labels(status.astype(np.int8), rest, features), patience


def _blew_up(plan: Plan, runs: Runs, first_loss: np.ndarray, final: np.ndarray, final_loss: np.ndarray) -> np.ndarray:
    """Huge counts as well as infinite, unless every step went down."""
    if plan.family.is_monotone:
        return ~np.isfinite(final_loss)
    free, scales = plan.free, plan.scales
    size = np.maximum(np.abs(runs.start[:, free]), scales.unit)
    modest_loss = (final_loss - first_loss) / _HUGE <= np.abs(first_loss - scales.floor) + scales.loss
    return ~(modest_loss & np.isfinite(final_loss) & (np.abs(final[:, free]) / _HUGE <= size).all(axis=1))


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
