"""Whether an optimiser, if it is left to run, gets to where the flow from its end leads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landscape.kernels.settle import LEVEL, NO_CHANGE, STILL, FlowClock, idle_clock, rounding_at
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.tails import Tails, drift, tail_steps
from landscape.labels.tolerances import IN_VALLEY, SURE
from landscape.optimisers.families import next_steps
from landscape.planning.plan import Plan
from landscape.results.schema import ARRIVED
from landscape.results.status import Status
from landscape.sweep.stepping import Runs
from landscape.sweep.tiles import rows_of

HORIZON = 1000
"""A label is a promise about this many times the default steps."""
_MARGIN = 2  # for the error of the flow's clock
_SCHEDULE_SAMPLES = 16  # enough to bound the sum of a smooth schedule
_STALLED = 1e-5  # of the loss's scale, lost over most of the horizon
_RESTING = 2e-3  # units over the tail, for an optimiser that is drawn to a point of its own
_CIRCLING = 0.1  # of its height above the minimum, that a run climbs up the walls
_ROUGH = 2.5  # the factor by which the loss may stray from a parabola
_CLIMB_ON_KINK, _CLIMB_WITH_NOISE = 0.05, 0.5  # of the loss's scale
SOME_PATIENCE = 10  # times the default steps, for a run that is unlikely to settle down
FULL_PATIENCE = 100  # for one that is still on its way
_STOPPED = 1e-13  # of each parameter: a few hundred roundings
_NO_GAIN = 1e-3  # of the loss's rounding, since a monotone optimiser keeps even gains that small
_MIN_STEPS_TO_REST = 100  # fewer leave too short a tail to tell
_SHORT_WAY = 0.1  # units, within which no other well fits


@np.errstate(all="ignore")
def clock_for(plan: Plan, runs: Runs) -> FlowClock:
    """For an optimiser that follows the flow. The flow's time is what the steps that are left add up to."""
    horizon = np.maximum(HORIZON * runs.usual_steps, runs.steps)
    samples = _SCHEDULE_SAMPLES if plan.behaviour.counts_steps else 2
    counts = np.geomspace(np.maximum(runs.steps, 1), horizon, samples, axis=1).round() - 1
    filters, scale = (
        plan.behaviour.filters(runs.arguments, np.maximum(runs.steps, 1), counts),
        plan.descender.loss_scale,
    )
    memory = 1 / np.maximum(1 - runs.momentum, 1e-9)
    rates, gaps = filters.learning_rate * memory[:, None] / scale, np.diff(counts, axis=1)
    least, most = ((pick(rates[:, 1:], rates[:, :-1]) * gaps).sum(axis=1) for pick in (np.minimum, np.maximum))
    return idle_clock(len(memory))._replace(
        deadlines=np.column_stack([least / _MARGIN, most * _MARGIN]),
        stable=np.where(runs.momentum < 1, 2 * scale / filters.gain.max(axis=1), 0),
        lag=rates.max(axis=1) * memory,
    )


@dataclass(frozen=True, eq=False)
class Credit:
    """Each method returns the runs' statuses, and up to how many times its default steps each is worth running."""

    plan: Plan
    runs: Runs
    tails: Tails
    rest: CriticalPoint

    def by_the_flow(self) -> tuple[np.ndarray, np.ndarray]:
        """The flow stands in for the optimiser until its time is up, or its steps are too long to follow."""
        rest, clock, tails, scale = self.rest, self.rest.clock, self.tails, self.plan.scales.loss
        (early, late), near = clock.losses.T, self._near
        noisy, is_minimum = self._noisy, rest.status == Status.MINIMUM
        is_valley = rest.status == Status.RUNAWAY
        hurried = (tails.wandering | (tails.last_move > STILL * (1 - self.runs.momentum))) & ~noisy
        # Within a well, only its own stability matters. Anywhere else, a parting can throw the run far.
        harmless = np.where(is_minimum & (early <= rest.loss + near), rest.loss + near, -np.inf)
        parts = hurried | ((clock.parting > harmless) & ~(noisy & is_minimum))
        if len(rows := np.flatnonzero(parts & is_valley)):
            parts[rows] = (hurried | clock.is_thrown)[rows] & ~self._part(rows)._has_stayed
        if len(rows := np.flatnonzero(parts & is_minimum)):  # just below its stability limit, a run rings for long
            ringing = self._part(rows)
            parts[rows] = ~((ringing._losses.max(axis=1) <= (rest.loss + near)[rows]) & ringing._in_bowl)
        is_late = early - rest.loss > np.where(is_valley, IN_VALLEY * scale, near)
        stalls = early - late < _STALLED * scale
        unstable = is_minimum & (rest.sharpness >= clock.stable)

        status = np.select(
            [
                rest.status == Status.DIVERGED,
                unstable & ~(is_late & stalls & ~parts),
                parts,
                is_late & stalls,
                is_late & (rest.status != Status.FLAT) & ~is_valley,
            ],
            [Status.DIVERGED, Status.OSCILLATING, Status.UNRESOLVED, Status.FLAT, Status.UNRESOLVED],
            rest.status,
        )
        patience = np.where(parts & (status == Status.UNRESOLVED), np.where(hurried, SOME_PATIENCE, FULL_PATIENCE), 0)
        patience[is_late & ~stalls & (status == Status.UNRESOLVED) & bool(self.plan.descent.schedule)] = FULL_PATIENCE
        if len(rows := np.flatnonzero(noisy & tails.wandering & (status == Status.MINIMUM))):
            status[rows[self._part(rows)._climb > _CLIMB_WITH_NOISE * scale]] = Status.OSCILLATING
        if len(rows := np.flatnonzero(is_minimum & np.isnan(rest.sharpness))):  # no flow crosses a kink
            status[rows], patience[rows] = self._part(rows).by_the_run()
        return status, patience

    def by_the_run(self) -> tuple[np.ndarray, np.ndarray]:
        """The optimiser has to have got there itself."""
        rest, behaviour, family, scale = self.rest, self.plan.behaviour, self.plan.family, self.plan.scales.loss
        is_minimum, on_kink = rest.status == Status.MINIMUM, np.isnan(rest.sharpness)
        heights = self._losses - rest.loss[:, None]
        jitter = np.where(on_kink | self._noisy, np.abs(heights[:, -1] - heights[:, -2]) + self._climb, 0)
        jitter *= not family.is_monotone
        lowest = np.minimum(heights.min(axis=1), self._origin_loss - rest.loss)
        typical = heights[:, -1] if family.is_monotone else np.median(heights, axis=1)
        arrived = lowest <= self._near + np.maximum(jitter, 0)
        in_well = is_minimum & self._in_bowl
        allowed = np.select([self._noisy, on_kink], [_CLIMB_WITH_NOISE * scale, _CLIMB_ON_KINK * scale], self._near)
        allowed /= np.where(rest.singular & ~on_kink, 2, 1)  # it may drift to where its family is sharper
        circling = self.tails.wandering | (self._climb > _CIRCLING * np.maximum(typical, 0)) & (
            np.diff(heights) >= 0
        ).any(axis=1)
        is_level = lowest <= np.where(rest.status == Status.RUNAWAY, IN_VALLEY * scale, self._near)
        settled = self._resting | (not behaviour.is_biased) | self._noisy

        if family.is_monotone and self.plan.descent.steps is None:
            # It may yet land on a cone's very tip, where the gradient is NaN.
            settled &= ~on_kink | self._resting | (self.runs.steps >= next_steps(self.runs.usual_steps))

        has_way_down = rest.loss < self._origin_loss - SURE * rounding_at(rest.loss, self.plan.scales)
        status = np.select(
            [
                in_well & arrived & (typical <= allowed) & settled,
                in_well & circling & (arrived | self._resting),
                (rest.status == Status.SADDLE) & is_level & self._resting,
                (rest.status == Status.RUNAWAY) & is_level & (not behaviour.is_biased),
                (rest.status == Status.DIVERGED) & ~self._resting & (not behaviour.is_biased),
                self._resting & ~circling & ((rest.status != Status.UNRESOLVED) | has_way_down),
            ],
            [Status.MINIMUM, Status.OSCILLATING, Status.SADDLE, Status.RUNAWAY, Status.DIVERGED, Status.STALLED],
            Status.UNRESOLVED,
        )
        if not behaviour.is_biased and len(rows := np.flatnonzero(status == Status.STALLED)):
            status[rows] = self._part(rows)._at_a_standstill()
        is_open = np.isin(status, (Status.FLAT, Status.RUNAWAY)) & (not family.is_monotone)
        if len(rows := np.flatnonzero(is_open)):
            status[rows[self._part(rows)._is_rough()]] = Status.UNRESOLVED
        finished = self._resting & family.is_monotone
        most = np.full(len(status), FULL_PATIENCE)
        if family.is_monotone and self.plan.best_loss is not None:
            # A search has its best fit already, and runs that hardly gain would take most of its time.
            most[self._fall < self._near] = np.where(rest.loss > self.plan.ceiling, 0, SOME_PATIENCE)[
                self._fall < self._near
            ]
        return status, np.where((status == Status.UNRESOLVED) & ~finished, most, 0)

    def _at_a_standstill(self) -> np.ndarray:
        """An adaptive optimiser may only be waiting to forget large gradients, so it is started afresh from here."""
        plan, free, scales = self.plan, self.plan.free, self.plan.scales
        slopes = np.abs(plan.evaluator.gradients(self.tails.origin)[:, free]) * scales.unit
        on_plateau = (self.rest.status == Status.FLAT) | (slopes.min(axis=1) < LEVEL * scales.loss) & (
            slopes.max(axis=1) < ARRIVED * scales.loss
        )
        status = np.where(on_plateau, Status.FLAT, Status.STALLED)
        if plan.family.is_monotone or plan.family.follows_flow or plan.descent.schedule:
            return status
        afresh = self.runs._replace(start=self.tails.origin, steps=self.runs.usual_steps)
        points = replace(plan.descender, dtype=np.dtype(float)).descend(afresh, tail_steps).params
        # Each burst across a narrow valley can carry it a little way along.
        jitter = np.ptp(points, axis=1) + np.ptp(self.tails.points, axis=1)
        carried = ((np.abs(points.mean(axis=1) - self.tails.origin) - 2 * jitter)[:, free] / scales.unit).max(axis=1)
        stays = np.maximum(5 * drift(points, free, scales.unit), carried) * HORIZON < STILL
        return np.where(stays, status, Status.UNRESOLVED)

    def _is_rough(self) -> np.ndarray:
        """Whether the loss is far from a parabola over a few of the optimiser's steps. It can then hop anywhere."""
        origin, evaluator = self.tails.origin, self.plan.evaluator
        afresh = self.runs._replace(start=origin, steps=np.ones_like(self.runs.steps))
        step = self.plan.descender.descend(afresh, lambda _: np.ones(1, int)).params[:, 0] - origin
        moves = np.eye(origin.shape[1])[evaluator.objective.free, None] * step
        trials = np.clip(origin + np.multiply.outer([[1, -1], [3, -3]], moves), *evaluator.objective.limits)
        near, far = np.abs(evaluator.losses(trials).mean(axis=1) - self._origin_loss)
        is_parabola = (far > 9 * near / _ROUGH) & (far < 9 * near * _ROUGH)
        return (~is_parabola & ~(np.maximum(near, far) < NO_CHANGE * self.plan.scales.loss)).any(axis=0)

    def _part(self, rows: np.ndarray) -> Credit:
        return Credit(self.plan, *rows_of((self.runs, self.tails, self.rest), rows))

    @property
    def _has_stayed(self) -> np.ndarray:
        """Whether it has been given more steps, and hardly got any further, in a valley that is level by now."""
        plan = self.plan
        moved = drift(self.tails.points, plan.free, plan.scales.unit)
        # Higher up, a burst at the stability limit can still throw it out.
        is_level = self._origin_loss - self.rest.loss < IN_VALLEY * plan.scales.loss
        return (self.runs.steps >= next_steps(self.runs.usual_steps)) & (moved < 1) & is_level

    @cached_property
    def _near(self) -> np.ndarray:
        return ARRIVED * self.plan.scales.loss + rounding_at(self.rest.loss, self.plan.scales)

    @property
    def _noisy(self) -> np.ndarray:
        return (self.runs.batch_size > 0) | self.plan.behaviour.is_noisy

    @cached_property
    def _losses(self) -> np.ndarray:
        points = self.tails.points
        if self.plan.family.is_monotone:
            return np.column_stack([self.plan.evaluator.losses(points[:, -2]), self._origin_loss])
        return self.plan.evaluator.losses(points)

    @cached_property
    def _origin_loss(self) -> np.ndarray:
        return self.plan.evaluator.losses(self.tails.origin)

    @cached_property
    def _fall(self) -> np.ndarray:
        """Of the loss, over the tail."""
        return self.plan.evaluator.losses(self.tails.points[:, 0]) - self._origin_loss

    @cached_property
    def _climb(self) -> np.ndarray:
        """How far up the walls the run goes, above the middle of its tail."""
        if self.plan.family.is_monotone:
            return np.zeros(len(self.rest.loss))
        return self._losses.mean(axis=1) - self.plan.evaluator.losses(self.tails.points.mean(axis=1))

    @cached_property
    def _resting(self) -> np.ndarray:
        plan, (points, origin, *_) = self.plan, self.tails
        if not plan.family.is_monotone:
            most = _RESTING if plan.behaviour.is_biased else STILL / (5 * HORIZON)
            return (drift(points, plan.free, plan.scales.unit) < most) & (self.runs.steps >= _MIN_STEPS_TO_REST)
        rests = (np.abs(points[:, 0] - origin) <= _STOPPED * np.abs(origin)).all(axis=1)
        if len(rows := np.flatnonzero(~rests)):  # along a family, rounding keeps it moving
            is_level = self._part(rows)._fall < _NO_GAIN * rounding_at(self._origin_loss[rows], plan.scales)
            rests[rows] = is_level & (drift(points[rows], plan.free, plan.scales.unit) < STILL / (5 * HORIZON))
        return rests

    @cached_property
    def _in_bowl(self) -> np.ndarray:
        """Whether the loss is convex on the straight way from the run to its minimum, or that way is short."""
        plan, rest, origin = self.plan, self.rest, self.tails.origin
        way, height, shares = origin - rest.point, self._origin_loss - rest.loss, np.array([0.5, 0.8])[:, None]
        is_short = np.linalg.norm(way[:, plan.free] / plan.scales.unit, axis=1) < _SHORT_WAY
        in_bowl = is_short | (height < NO_CHANGE * plan.scales.loss)
        far = np.flatnonzero(~in_bowl)
        between = plan.evaluator.losses(rest.point[far] + shares[..., None] * way[far]) - rest.loss[far]
        in_bowl[far] = (between <= shares * height[far] + LEVEL * plan.scales.loss).all(axis=0)
        return in_bowl
