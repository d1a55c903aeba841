"""The best fit of each series, from a start or with no hints."""

import numpy as np

from landscape.fitting import search as searching
from landscape.fitting.guesses import guesser_for
from landscape.fitting.residuals import is_plainly_not_noise
from landscape.fitting.series.batch import Batch
from landscape.fitting.trials import Trials, Tried
from landscape.formulas.centring import Centring
from landscape.formulas.simplest import simplest_form
from landscape.problems.curves import one_series, structure_of, targets_of
from landscape.problems.misfits import weighted
from landscape.problems.stacking import is_place

_AT_ONCE = 256  # series in a search, which bounds its memory
_GUESSES, _KEPT, _BORROWED = 256, 8, 4  # for each series and round
_MAX_ROUNDS = 6
_MAX_SEARCHED_ALONE = 24  # of each so many, that the shared search leaves in doubt
_STEPS_FROM_A_START = 1000
_ROUNDING = 1e-22  # of the data's variance, in an exact fit


def from_the_start(batch: Batch) -> np.ndarray:
    every = np.arange(len(batch.numbers))
    starts = batch.placed(np.tile(batch.problem.vector, (len(every), 1, 1)), every)
    ends = Trials(batch.whole, batch.execution).refined(starts, _STEPS_FROM_A_START)
    return batch.unplaced(ends, len(every)).points[:, 0]


def searched(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each one's best point, and whether it is in doubt. The longest gets a whole search, and lends its fit to all."""
    count, longest = len(batch.numbers), batch.numbers[batch.series.counts[batch.numbers].argmax()]
    found = searching.search(one_series(batch.problem, longest), batch.execution)
    trials = Trials(batch.whole, batch.execution, found.guesser.traits)
    parts = [
        _Search(batch, trials, found, which).run() for which in np.array_split(range(count), -(-count // _AT_ONCE))
    ]
    points, doubts = map(np.concatenate, zip(*parts, strict=True))
    return points, doubts


class _Search:
    """For some of a batch's series."""

    def __init__(self, batch: Batch, trials: Trials, first: searching.SearchResult, which: np.ndarray) -> None:
        self.batch, self.trials, self.which, self.rng = batch, trials, which, np.random.default_rng(0)
        self.problems = [one_series(batch.problem, number) for number in batch.numbers[which]]
        self.guessers = [guesser_for(own, batch.execution.local, first.guesser.traits) for own in self.problems]
        self.is_linear = not first.guesser.nonlinear
        self.best, self.lowest = np.tile(first.ordinary, (len(which), 1)), np.full(len(which), np.inf)
        self.times_met = np.zeros(len(which), int)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        active = np.arange(len(self.which))
        for number in range(1 if self.is_linear else _MAX_ROUNDS):
            if len(active):
                active = active[self._round(number, active) | (self.times_met[active] < 2) & (number < 2)]
        ends = self.trials.refined(self._placed(self.best), searching.LAST_STEPS)
        self.best, self.lowest = ends.points[:, ~is_place(self.batch.whole)], ends.losses
        fits, is_in_doubt = self.batch.fit_and_slopes(ends.points)[0], np.zeros(len(self.which), bool)
        for k in () if self.is_linear else np.flatnonzero(self.times_met < 2):
            is_in_doubt[k] = is_plainly_not_noise(self.problems[k], fits[k, : self.problems[k].points])
        for k in np.flatnonzero(is_in_doubt)[:_MAX_SEARCHED_ALONE]:
            alone = searching.search(self.problems[k], self.batch.execution)
            is_in_doubt[k] = alone.record["doubt"]
            if alone.leaders.losses[0] < self.lowest[k] * (1 - searching.NO_GAIN):
                self.best[k], self.lowest[k] = alone.leaders.points[0], alone.leaders.losses[0]
        return self._simplest(), is_in_doubt

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return self.batch.placed(points[:, None], self.which)

    def _round(self, number: int, active: np.ndarray) -> np.ndarray:
        """Whether each of these series has gained."""
        ends, losses = self._ends(number, active)
        low = np.minimum(losses.min(axis=1), self.lowest[active])
        is_best = losses <= low[:, None] * (1 + searching.NO_GAIN)
        has_gained = low < self.lowest[active] * (1 - searching.NO_GAIN)
        self.best[active[has_gained]] = ends[np.arange(len(active)), is_best.argmax(axis=1)][has_gained]
        meetings = is_best[:, 1 + _BORROWED :].sum(axis=1)  # a lent fit may only be this series' own again
        self.times_met[active] = meetings + np.where(
            has_gained, is_best[:, : 1 + _BORROWED].any(axis=1), self.times_met[active]
        )
        self.lowest[active] = low
        return has_gained

    def _ends(self, number: int, active: np.ndarray) -> Tried:
        """Its own best and those of others come first, so that a tie leaves the peaks in the same order in all."""
        batch, best, which = self.batch, self.best, self.which[active]
        fresh = np.stack(
            [self.guessers[k].first_guesses(1 if self.is_linear else _GUESSES, 1 + number) for k in active]
        )
        for row, k in enumerate(active if number else ()):
            fresh[row, ::2] = self.guessers[k].mixed(fresh[row, ::2], best[k, None], self.rng)
        lenders = np.column_stack([active, self.rng.integers(len(best), size=(len(active), _BORROWED))])
        guesses = batch.placed(np.hstack([best[lenders], fresh]), which)
        solved, losses = batch.unplaced(self.trials.screened(guesses), len(active))
        losses[:, : 1 + _BORROWED] = -np.inf
        order = np.argsort(losses, axis=1, kind="stable")[:, : 1 + _BORROWED + _KEPT, None]
        starts = batch.placed(np.take_along_axis(solved, order, axis=1), which)
        return batch.unplaced(self.trials.refined(starts, searching.STEPS), len(active))

    def _simplest(self) -> np.ndarray:
        """A rewriting is found on the first series' x, and kept where a series' own loss is the same for it."""
        first, simplest, is_sound = self.problems[0], self.best.copy(), np.isfinite(self.lowest)
        y, sigma = targets_of(first)
        scale = float(np.var(weighted(y, 0, sigma)))
        simplest[is_sound] = simplest_form(structure_of(first), Centring(), self.best[is_sound], scale)
        is_kept = (
            self.trials.losses(self._placed(simplest)) <= self.lowest * (1 + searching.NO_GAIN) + _ROUNDING * scale
        )
        return np.where(is_kept[:, None], simplest, self.best)
