"""Where the Hessian cannot say what a point is, the profile of the loss along its valley does.

One parameter is moved ever further each way, and the others are minimised over. A minimum is walled in on both sides.
A family stays level until it ends sharply, if at all. An asymptote is level one way, and rises gently the other.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from landscape.kernels.newton import NewtonResult
from landscape.kernels.settle import Scales, loss_scale_at, rounding_at
from landscape.labels.principal import principal_directions, weak
from landscape.labels.tolerances import NEWTON_NOISE, SURE
from landscape.results.schema import ARRIVED
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import minimise_newton

_LEVEL = 1e-12  # of the loss's scale
_FAR = 64  # a valley is open once it has stayed level for this many times its parameter's size
_NOISY = 1e-5  # or once rounding hides this share of the loss's scale
_FIRST_STRIDE, _STRIDE = 1e-2, np.log(4)  # short strides at first show which way the valley bends
_MAX_RUNGS = 60  # enough for thirty powers of ten
_WALL = 10  # tolerances
_RETRIES = 2  # of a rung that may have missed the valley, each with a shorter stride
_HALVINGS = 11  # which locate a wall to a part in 2,000 of a stride
_SHARPEST_TAIL = 4.5  # a wall that rises as a higher power of the distance is the tail of an asymptote
_FLATTEST_WALL = 12.0  # unless it does so on both sides, and by no more than this
_ROUNDS = 4  # of moving to a lower point and starting again
_MAX_LEADS = 6  # each takes a profile
_NEAR_ZERO = 1e-3  # units, within which places are linear, and by which a first stride moves
_MIN_STRIDE = 1e-9  # a shorter one is lost in rounding
_LOOSE = 1e-4  # of the loss's scale, in residuals, that a loose parameter's change would make alone
_CEILING = 1e-2  # of the loss's scale: above it, a wall is no longer of this valley
_MAX_FIRST_RISE = 100  # heights. A first rung that is higher says nothing of the wall's foot
_PARABOLA = 0.5  # by which the power may differ from 2
_HEIGHTS_SPAN = 1e8  # from the lowest height at which a wall is located to the highest


class ValleyEnd(NamedTuple):
    status: Status
    point: np.ndarray
    loss: float
    loose: np.ndarray
    singular: bool


class _Wall(NamedTuple):
    power: float
    """That of the distance, by which the loss rises: 0 for a jump, infinite for an exponential, and NaN for no wall."""
    is_near: bool
    """Whether it rises from the point itself."""


_OPEN = _Wall(np.nan, False)


class _Lead(NamedTuple):
    """A free parameter to move."""

    parameter: int
    tangent: np.ndarray
    """How the others follow it."""
    held: list[int]
    """Those that are not minimised over, itself among them."""


class _Rung(NamedTuple):
    place: float
    bottom: NewtonResult


def follow_outwards(evaluator: Evaluator, scales: Scales, point: np.ndarray, index: int) -> ValleyEnd:
    """Let a free parameter grow. Unless it is a runaway, it is unresolved at the point from which to look further."""
    none, side = np.zeros(len(scales.unit), bool), int(np.sign(point[evaluator.objective.free][index])) or 1
    base = _minimised(evaluator, scales, point[None], [index])
    profile = _Profile(evaluator, scales, base, _Lead(index, none * 0.0, [index]))
    rungs, is_open = profile.climb(side, _FIRST_STRIDE)
    lowest = _lowest(rungs)
    first_sound = next((rung.bottom for rung in rungs if rung.bottom.converged), lowest)
    if is_open and lowest.loss < first_sound.loss - profile.tolerance(lowest):
        return ValleyEnd(Status.RUNAWAY, lowest.point, lowest.loss, none, True)
    return ValleyEnd(Status.UNRESOLVED, point if is_open else lowest.point, lowest.loss, none, True)


def explore(
    evaluator: Evaluator,
    scales: Scales,
    point: np.ndarray,
    outwards: int | None,
    is_still: bool,
    on_edge: bool,
    most_fall: float = np.inf,
) -> ValleyEnd:
    """What lies at this point, or down its valley. `outwards` is a free parameter that was seen to be growing.

    A point from which the loss falls by over `most_fall` is a ledge, whatever lies at the bottom.
    """
    none = np.zeros(len(scales.unit), bool)
    if outwards is not None:
        if (further := follow_outwards(evaluator, scales, point, outwards)).status == Status.RUNAWAY:
            return further
        point = further.point
    first = evaluator.losses(point[None])[0]
    for _ in range(_ROUNDS):
        bottom = _minimised(evaluator, scales, point[None], [])
        if bottom.loss < first - (ARRIVED * scales.loss if is_still else most_fall):
            return ValleyEnd(Status.FLAT, bottom.point, bottom.loss, none, True)
        if not (np.isfinite(bottom.hessian).all() and bottom.noise < _NOISY * loss_scale_at(bottom.loss, scales)):
            break
        if isinstance(found := _examined(evaluator, scales, bottom, on_edge, first - most_fall), ValleyEnd):
            return found
        point = found
    is_ledge = is_still and bottom.loss < first - SURE * rounding_at(first, scales) - NEWTON_NOISE * bottom.noise
    return ValleyEnd(Status.FLAT if is_ledge else Status.UNRESOLVED, bottom.point, bottom.loss, none, True)


def _minimised(evaluator: Evaluator, scales: Scales, trials: np.ndarray, held: list[int]) -> NewtonResult:
    is_held = np.zeros((1, len(scales.unit)), bool)
    is_held[0, held] = True
    return NewtonResult(*(column[0] for column in minimise_newton(evaluator, trials[None], scales, is_held)))


def _lowest(rungs: list[_Rung]) -> NewtonResult:
    return min((rung.bottom for rung in rungs), key=lambda bottom: bottom.loss + NEWTON_NOISE * bottom.noise)


def _examined(
    evaluator: Evaluator, scales: Scales, bottom: NewtonResult, on_edge: bool, floor: float
) -> ValleyEnd | np.ndarray:
    """The point's status, or else a lower point to go on from."""
    free, scale = evaluator.objective.free, loss_scale_at(bottom.loss, scales)
    none, (leads, singular) = np.zeros(len(free), bool), _weak_directions(evaluator, scales, bottom, on_edge)
    loose = none.copy()
    for lead, tangent, held in leads:
        profile, ladders = _Profile(evaluator, scales, bottom, _Lead(lead, tangent, held), floor), []
        value, unit = bottom.point[free][lead], scales.unit[lead]
        for side in (1, -1) if value >= 0 else (-1, 1):
            rungs, is_open = profile.climb(
                side, np.clip(_NEAR_ZERO * unit / max(abs(value), _NEAR_ZERO * unit), _MIN_STRIDE, _FIRST_STRIDE)
            )
            if (lowest := _lowest(rungs)).loss < bottom.loss - profile.tolerance(lowest):
                return ValleyEnd(Status.RUNAWAY, lowest.point, lowest.loss, none, True) if is_open else lowest.point
            ladders.append((rungs, is_open))
        if all(not is_open and profile.is_parabola(rungs) for rungs, is_open in ladders):
            continue
        walls = [_OPEN if is_open else profile.wall(rungs) for rungs, is_open in ladders]
        if (lowest := _lowest(profile.seen)).loss < bottom.loss - profile.tolerance(lowest):  # between two rungs
            return lowest.point
        if all(wall.is_near for wall in walls):
            continue
        powers = np.array([wall.power for wall in walls])
        if (powers > _SHARPEST_TAIL).any() and not ((powers > 1) & (powers < _FLATTEST_WALL)).all():
            return ValleyEnd(Status.RUNAWAY if np.isnan(powers).any() else Status.FLAT, *bottom[:2], none, True)
        level = [rung.bottom.point for rungs, _ in ladders for rung in rungs if profile.rise(rung) <= 1]
        level = level or [bottom.point]  # a jump can lie before the first rung
        effect = np.ptp(level, axis=0)[free] / bottom.size * np.sqrt(np.abs(np.diag(bottom.hessian)) / scale)
        loose |= (effect > _LOOSE * np.clip(effect[lead], 1, 100)) | (np.arange(len(free)) == lead)
        # An asymptote's gentle side can be too narrow to see along one parameter, and plain along another.
        untried = np.setdiff1d(np.flatnonzero(loose & (tangent != 0)), [other for other, *_ in leads])
        for other in untried[: max(_MAX_LEADS - len(leads), 0)].tolist():
            leads.append(_Lead(other, tangent / tangent[other], [other]))
    status = Status.MINIMUM if bottom.converged else Status.UNRESOLVED
    return ValleyEnd(status, bottom.point, bottom.loss, loose, singular or bool(loose.any()))


def _weak_directions(
    evaluator: Evaluator, scales: Scales, bottom: NewtonResult, on_edge: bool
) -> tuple[list[_Lead], bool]:
    """For each, the parameter that moves most. Also whether any has no curvature."""
    here = bottom.point[evaluator.objective.free]
    on_bound = (here == evaluator.objective.limits[:, evaluator.objective.free]).any(axis=0) & ~bottom.hessian.any(
        axis=0
    )
    if not len(live := np.flatnonzero(~on_bound)):
        return [], False
    principal = principal_directions(bottom.hessian[np.ix_(live, live)] / loss_scale_at(bottom.loss, scales))
    moves, is_weak = np.zeros((len(live), len(here))), principal.null | (principal.values < weak(scales))
    moves[:, live] = principal.moves
    # At the edge of a family, the Hessian is that of its wall. An unfinished search has to be checked too.
    chosen = np.flatnonzero(is_weak | (on_edge or not (bottom.converged or is_weak.any())))
    chosen = chosen[np.argsort(~principal.null[chosen], kind="stable")]
    rows, leads = moves[chosen], []
    can_lead = np.where(
        bottom.size < scales.unit, _LEVEL, 1
    )  # a first stride would move a minute one by many powers of ten
    for number, row in enumerate(rows):
        leads.append(lead := int(np.abs(row * can_lead).argmax()))
        others = np.arange(len(rows)) > number if number >= principal.null.sum() else np.arange(len(rows)) != number
        rows[others] -= np.outer(rows[others, lead] / row[lead], row)
    rows, null = rows * bottom.size, leads[: principal.null.sum()]
    found = [_Lead(lead, row / row[lead], [lead]) for lead, row in zip(leads, rows, strict=True)]
    # Other null directions can hide a slope by running away themselves, so each is tried with those held as well.
    found += [lead._replace(held=null) for lead in found[: len(null)] if len(null) > 1]
    return found, bool(null)


@dataclass(frozen=True)
class _Profile:
    """Places along it are the lead parameter's inverse sinh, so that it spans powers of ten and still crosses zero."""

    evaluator: Evaluator
    scales: Scales
    base: NewtonResult
    lead: _Lead
    floor: float = -np.inf
    """A climb ends at any rung below this."""
    seen: list[_Rung] = field(default_factory=list)

    @property
    def _index(self) -> int:
        return int(self.evaluator.objective.free[self.lead.parameter])

    @property
    def _unit(self) -> float:
        return _NEAR_ZERO * self.scales.unit[self.lead.parameter]

    def tolerance(self, bottom: NewtonResult) -> float:
        return _LEVEL * self.scales.loss + NEWTON_NOISE * (
            self.base.noise + bottom.noise * (bottom.loss < self._ceiling)
        )

    @property
    def _ceiling(self) -> float:
        return self.base.loss + _CEILING * loss_scale_at(self.base.loss, self.scales)

    def rise(self, rung: _Rung) -> float:
        """In tolerances."""
        return (rung.bottom.loss - self.base.loss) / self.tolerance(rung.bottom)

    def climb(self, side: int, stride: float) -> tuple[list[_Rung], bool]:
        """Rungs to one side, until the loss has clearly risen. Also whether it never did."""
        value = self.base.point[self._index]
        rungs, lowest = [_Rung(np.arcsinh(value / self._unit), self.base)], self.base
        far, highest = _FAR * max(abs(value), self.scales.unit[self.lead.parameter]), self._heights()[-1]
        retries = _RETRIES
        for _ in range(_MAX_RUNGS):
            last = rungs[-1].place
            place = last + side * stride
            rungs.append(rung := self._relaxed(0.0 if place * last < 0 else place, rungs[-2:]))
            bottom, value = rung.bottom, abs(rung.bottom.point[self._index])
            is_outwards, has_grown = rung.place * side > 0, value > 3 * abs(self.base.point[self._index])
            change = abs(bottom.loss - rungs[-2].bottom.loss)
            depth = min(self.scales.loss, 100 * abs(lowest.loss - self.scales.floor))
            if is_outwards and has_grown and not bottom.converged and change < _NOISY * depth:
                return rungs[:-1], True  # the loss has become a staircase of roundings
            may_have_missed = not bottom.converged and np.inf > bottom.loss > lowest.loss + self.tolerance(bottom)
            if may_have_missed and retries and stride > _FIRST_STRIDE:
                rungs, stride, retries = rungs[:-1], stride / 8, retries - 1
                continue
            if bottom.loss < lowest.loss - self.tolerance(bottom):
                if lowest is self.base and rungs[-2].bottom.converged and self.rise(rungs[-2]) > _WALL:
                    self.seen.pop()  # it has leapt a wall, into another well
                    return rungs[:-1], False
                lowest, far = bottom, max(far, _FAR * value)
                if bottom.loss < self.floor:
                    return rungs, False
            if not bottom.loss < lowest.loss + (highest if lowest is self.base else self.tolerance(bottom)):
                return rungs, False
            is_lost = NEWTON_NOISE * bottom.noise > _NOISY * self.scales.loss and has_grown
            if is_outwards and (value > far or is_lost):
                return rungs, bool(bottom.loss <= lowest.loss + self.tolerance(bottom))
            longest = _STRIDE if is_outwards or not rung.place else max(_STRIDE, 1.5 * stride)
            stride = min(6 * stride, longest)
        return rungs, bool(rungs[-1].bottom.loss <= lowest.loss + self.tolerance(rungs[-1].bottom))

    @np.errstate(all="ignore")
    def is_parabola(self, rungs: list[_Rung]) -> bool:
        """Whether the rungs alone show a wall that rises from the point itself, which saves locating it."""
        rises = (np.array([rung.bottom.loss for rung in rungs]) - self.base.loss) / self._heights()[0]
        first = int(np.argmax(rises >= 1))
        if not 1 < first < len(rungs) - 1:
            return first == 1
        near, far = (abs(rung.place - rungs[0].place) for rung in rungs[first : first + 2])
        power = np.log(rises[first + 1] / rises[first]) / np.log(far / near)
        return bool(rises[first] < _MAX_FIRST_RISE and abs(power - 2) < _PARABOLA)

    @np.errstate(all="ignore")
    def wall(self, rungs: list[_Rung]) -> _Wall:
        heights = self._heights()
        rises = np.array([rung.bottom.loss for rung in rungs]) - self.base.loss
        if rises.max() < heights[-1]:  # a low wall, as beyond a minimum far down a valley
            heights = np.geomspace(heights[0], max(0.9 * rises.max(), heights[0]), 3)
        places = [self._crossing(rungs, int(np.argmax(rises >= height)), height) for height in heights]
        if np.isnan(places[0]):
            return _OPEN
        start, middle, end = np.abs(np.nan_to_num(places, nan=rungs[-1].place) - rungs[0].place)
        is_abrupt = end - start < 4 * abs(rungs[-1].place - rungs[-2].place) / 2**_HALVINGS
        widening = np.log((end - middle) / (middle - start))
        power = 0 if is_abrupt else np.log(heights[1] / heights[0]) / widening if widening > 0 else np.inf
        is_near = start <= 3 * (middle - start) or start <= abs(rungs[1].place - rungs[0].place)
        return _Wall(float(power), bool(is_near))

    def _heights(self) -> np.ndarray:
        least = 3 * self.tolerance(self.base)
        return np.geomspace(least, max(min(_HEIGHTS_SPAN * least, self._ceiling - self.base.loss), 10 * least), 3)

    def _crossing(self, rungs: list[_Rung], above: int, height: float) -> float:
        """Where the profile reaches this height. NaN if it does not, and only too long a stride made it seem to."""
        below, high = rungs[max(above - 2, 0) : max(above, 1)], rungs[above].place
        for _ in range(_HALVINGS):
            rung = self._relaxed((below[-1].place + high) / 2, below)
            if rung.bottom.loss - self.base.loss < max(height, self.tolerance(rung.bottom)):
                below = [below[-1], rung]
            else:
                high = rung.place
        is_real = high != rungs[above].place or self._relaxed(high, below).bottom.loss - self.base.loss >= height
        return high if is_real else np.nan

    @np.errstate(all="ignore")
    def _relaxed(self, place: float, behind: list[_Rung]) -> _Rung:
        """The others start where they were, or go on in a straight line, or by equal factors."""
        last, index = behind[-1].bottom.point, self._index
        value, (low, high) = self._unit * np.sinh(place), self.evaluator.objective.limits[:, index]
        slopes = np.zeros(len(last))
        slopes[self.evaluator.objective.free] = self.lead.tangent
        trials = [last, last + slopes * (value - last[index])]
        if len(behind) > 1:
            before = behind[0].bottom.point
            straight = (value - last[index]) / (last[index] - before[index])
            ratios = np.where(last * before > 0, last / before, 1)
            powers = straight, (place - behind[1].place) / (behind[1].place - behind[0].place)
            trials += [last + (last - before) * straight, *(last * ratios**power for power in powers)]
        starts = np.where(np.isfinite(trials), trials, last)
        starts[:, self.evaluator.objective.free[self.lead.held]] = last[self.evaluator.objective.free[self.lead.held]]
        starts[:, index] = value
        bottom = _minimised(self.evaluator, self.scales, starts, self.lead.held)
        self.seen.append(_Rung(place, bottom if low <= value <= high else bottom._replace(loss=np.inf)))
        return self.seen[-1]
