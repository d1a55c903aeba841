"""One identity for a minimum at every value of a constant at which it exists."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import LEVEL, rounding_at
from landscape.labels.labeller import Labeller
from landscape.labels.tolerances import LIKELY
from landscape.results.status import Ending, Status
from landscape.sweep.tiles import rows_of
from landscape.topology.catalogue import Catalogue
from landscape.topology.tracking import Solved, corrected, follow

SEED_PLACE = 0.62  # among the values: ends and middles, such as 0, are often special
_OVERHANG = 1e-8  # of the last gap. A fold that lies on a given value is found just short of it
_ONE_PLACE = 1e-4  # units
_SAME_MINIMUM = 2.5  # cells: two copies may each be a cell off
_SCANNED = 4  # values to a gap
_AT_AN_END = 1e-7  # of a gap: a tie on the range's own end is no change
_BRIEF = 1e-3  # of a gap: branches that are one for no longer only touch
_CUTS, _ROUNDS = 8, 12  # which narrow a change to 1e-11 of its gap


class Branch(NamedTuple):
    points: np.ndarray
    """In ascending order of the constant, and close enough together for a guess between them to be corrected."""
    endings: tuple[Ending | None, Ending | None]
    """At its low end and its high one, unless that is the range's."""


class Changes(NamedTuple):
    """One row for each."""

    subject: np.ndarray
    at: np.ndarray
    below: np.ndarray
    above: np.ndarray


@dataclass(eq=False)
class Branches:
    """Points are in the plan's centred parameters, and hold their own value of the constant."""

    labeller: Labeller
    index: int | None
    """The constant's place in a point. None for a setting of the optimiser, which moves no minimum."""
    stops: np.ndarray
    """Ascending values, no gap of which is crossed in one step."""
    found: list[Branch] = field(default_factory=list)
    _known: dict[bytes, int] = field(default_factory=dict)

    def numbers(self, minima: np.ndarray) -> np.ndarray:
        """The branch of each minimum. One that is on none so far is followed both ways, as a new one."""
        numbers, tried = np.array([self._known.get(point.tobytes(), -1) for point in minima], int), 0
        values = np.zeros(len(minima)) + self.stops[0] if self.index is None else minima[:, self.index]
        while len(rows := np.flatnonzero(numbers < 0)):
            if tried < len(self.found):
                numbers[rows] = self._matched(minima[rows], values[rows], np.arange(tried, len(self.found)))
                tried = len(self.found)
                continue
            seeds = rows[values[rows] == np.quantile(values[rows], SEED_PLACE, method="lower")]
            seeds = seeds[self._distinct(minima[seeds])]
            numbers[seeds] = len(self.found) + np.arange(len(seeds))
            self.found += self._followed(minima[seeds])
            self._cut_where_merged(numbers[seeds], values[seeds[0]])
        self._known.update(zip(map(np.ndarray.tobytes, minima), numbers.tolist(), strict=True))
        return numbers

    def spans(self) -> np.ndarray:
        """The least and the greatest value of each branch."""
        ends = [self.stops[[0, -1]] if self.index is None else item.points[[0, -1], self.index] for item in self.found]
        return np.reshape(ends, (-1, 2))

    def at(self, branches: np.ndarray | int, values: np.ndarray) -> Solved:
        """Each branch's minimum at its value, or NaN where it has none. The two are broadcast together."""
        branches, values = np.broadcast_arrays(branches, values)
        low, high = np.moveaxis(self.spans()[branches], -1, 0)
        gaps = np.diff(self.stops)[np.clip(np.searchsorted(self.stops, values) - 1, 0, len(self.stops) - 2)]
        exists = (values >= low - _OVERHANG * gaps) & (values <= high + _OVERHANG * gaps)
        guesses = np.full((*values.shape, self.labeller.plan.problem.layout.size), np.nan)
        for number in np.unique(branches[exists]):
            points, rows = self.found[number].points, exists & (branches == number)
            along = np.zeros(1) if self.index is None else points[:, self.index]
            guesses[rows] = np.column_stack([np.interp(values[rows], along, column) for column in points.T])
        if self.index is not None:
            guesses[..., self.index] = np.clip(values, low, high)
        solved = corrected(self.labeller.certifier, guesses[exists])
        whole = Solved(*(np.full(values.shape + part.shape[1:], np.nan) for part in solved))
        for part, rows in zip(whole, solved, strict=True):
            part[exists] = rows
        return whole

    @property
    def scan(self) -> np.ndarray:
        """The stops, and a few values between each two."""
        return np.append(np.linspace(self.stops[:-1], self.stops[1:], _SCANNED, endpoint=False).T, self.stops[-1])

    @np.errstate(all="ignore")
    def best(self, values: np.ndarray) -> np.ndarray:
        """The branch of least loss at each value, which is the first of any that tie, or −1."""
        losses = np.nan_to_num(self.at(np.arange(len(self.found)), values[..., None]).loss, nan=np.inf)
        least = losses.min(axis=-1, initial=np.inf, keepdims=True)
        is_least = np.isfinite(losses) & (losses <= least + LIKELY * rounding_at(least, self.labeller.plan.scales))
        return np.where(is_least.any(axis=-1), (np.cumsum(is_least, axis=-1) == 0).sum(axis=-1), -1)

    def sort_best_first(self) -> np.ndarray:
        """Number them anew, by how often each is the best, and then by its least loss. Returns their old numbers."""
        losses = self.at(np.arange(len(self.found)), self.stops[:, None]).loss
        wins = np.bincount(self.best(self.stops) + 1, minlength=len(self.found) + 1)[1:]
        order = np.lexsort([np.fmin.reduce(losses, axis=0), -wins])
        self.found, self._known = [self.found[number] for number in order], {}
        return order

    def switches(self) -> Changes:
        """Where another branch becomes the best."""
        found = changes(lambda _, values: self.best(values), self.scan[None])
        margins = _AT_AN_END * np.diff(self.stops)[[0, -1]]
        is_inside = (found.at > self.stops[0] + margins[0]) & (found.at < self.stops[-1] - margins[1])
        return rows_of(found, is_inside & (found.below >= 0) & (found.above >= 0))

    def _followed(self, seeds: np.ndarray) -> list[Branch]:
        if self.index is None:
            return [Branch(seed[None], (None, None)) for seed in seeds]
        signs = np.tile([-1, 1], len(seeds))
        tracks = follow(self.labeller.certifier, np.repeat(seeds, 2, axis=0), signs, self.index, self.stops)
        return [
            Branch(np.vstack([down.points[::-1], up.points[1:]]), (down.ending, up.ending))
            for down, up in zip(tracks[::2], tracks[1::2], strict=True)
        ]

    def _cut_where_merged(self, new: np.ndarray, seeded_at: float) -> None:
        """Two minima that run into one, as at a pitchfork, go on as the earlier branch alone."""
        if self.index is None:
            return
        scan, scale = self.scan, self.labeller.plan.scales.loss
        losses = self.at(np.arange(len(self.found)), scan[:, None]).loss
        for number in new:
            if not len(
                rivals := np.flatnonzero((np.abs(losses[:, :number] - losses[:, [number]]) < LEVEL * scale).any(axis=0))
            ):
                continue
            (points, (below, above)), span = self.found[number], self.spans()[number]
            found = changes(
                partial(self._is_on, number, rivals), np.unique(np.clip(np.append(scan, seeded_at), *span))[None]
            )
            is_long = np.diff([span[0], *found.at, span[1]]) > _BRIEF * np.diff(self.stops).min()
            low = found.at[(found.at < seeded_at) & found.below & is_long[:-1]].max(initial=span[0])
            high = found.at[(found.at > seeded_at) & found.above & is_long[1:]].min(initial=span[1])
            inner = points[(points[:, self.index] > low) & (points[:, self.index] < high)]
            first, last = self.at(number, np.array([low, high])).point
            endings = (Ending.FOLD if low > span[0] else below, Ending.FOLD if high < span[1] else above)
            self.found[number] = Branch(np.vstack([first, inner, last]), endings)

    def _is_on(self, number: int, others: np.ndarray, _: np.ndarray, values: np.ndarray) -> np.ndarray:
        points = self.at(number, values.ravel()).point
        return (self._matched(points, values.ravel(), others) >= 0).reshape(values.shape)

    def _distinct(self, minima: np.ndarray) -> np.ndarray:
        return Catalogue().enter(self.labeller.featurizer.features(self.labeller.certifier.certify(minima)))[1]

    @np.errstate(all="ignore")
    def _matched(self, minima: np.ndarray, values: np.ndarray, branches: np.ndarray) -> np.ndarray:
        """The one of these branches that passes through each minimum, or else through a copy of it, or −1."""
        plan, (distinct, which) = self.labeller.plan, np.unique(values, return_inverse=True)
        solved, losses = self.at(branches, distinct[:, None]), plan.evaluator.losses(minima)[:, None]
        row, column = np.nonzero(np.abs(solved.loss[which] - losses) <= LEVEL * (plan.scales.loss + np.abs(losses)))
        theirs = solved.point[which[row], column]
        gaps = np.abs((theirs - minima[row])[:, plan.free] / plan.scales.unit).max(axis=1)
        is_same = gaps < _ONE_PLACE
        if len(far := np.flatnonzero(~np.isin(row, row[is_same]))):
            rest, features = self.labeller.certified(np.vstack([minima[row[far]], theirs[far]]))
            are_minima = (rest.status == Status.MINIMUM).reshape(2, -1).all(axis=0)
            is_same[far] = are_minima & (np.abs(np.subtract(*np.split(features, 2))) <= _SAME_MINIMUM).all(axis=1)
        numbers, order = np.full(len(minima), -1), np.flatnonzero(is_same)[np.argsort(gaps[is_same], kind="stable")]
        matched, nearest = np.unique(row[order], return_index=True)
        numbers[matched] = branches[column[order[nearest]]]
        return numbers


def changes(outcome: Callable[[np.ndarray, np.ndarray], np.ndarray], scans: np.ndarray) -> Changes:
    """Where `outcome(subjects, values)` changes, along each subject's row of ascending values."""
    subjects = np.arange(len(scans))
    found = outcome(subjects[:, None], scans) if scans.size else np.zeros(scans.shape, int)
    for turn in range(_ROUNDS + 1):
        row, gap = np.nonzero(np.diff(found, axis=1))
        subjects, low, high = subjects[row], scans[row, gap], scans[row, gap + 1]
        below, above = found[row, gap], found[row, gap + 1]
        if turn == _ROUNDS or not len(row):
            break
        scans = np.linspace(low, high, _CUTS + 1, axis=1)
        found = np.column_stack([below, outcome(subjects[:, None], scans[:, 1:-1]), above])
    return Changes(subjects, (low + high) / 2, below, above)
