"""Recognising a minimum in another map, so that it can keep its colour."""

import threading
from dataclasses import dataclass, field

import numpy as np
import scipy

from landscape.labels.features import FEATURES
from landscape.labels.labeller import Labeller
from landscape.results.status import Status

_MAX_KNOWN = 512  # each is settled again whenever a setting changes
_SAME_MINIMUM = 2.5  # cells: two copies may each be a cell off


@dataclass(eq=False)
class ColourRegistry:
    """Where each minimum was first seen, in the user's own parameters. Its place in the list is its number."""

    points: list[np.ndarray] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class ColourMatcher:
    """The register, as one plan sees it. Known minima are settled afresh, and so followed if a constant moves them."""

    labeller: Labeller
    register: ColourRegistry
    _cells: np.ndarray = field(default_factory=lambda: np.zeros((0, FEATURES)))
    _moved: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def numbers(self, params: np.ndarray, cells: np.ndarray | None = None, *, enter: bool = True) -> np.ndarray:
        """A number for each of these distinct minima. New ones get the next numbers and, if they `enter`, keep them."""
        cells = self._settled(params)[0] if cells is None else cells
        with self.register.lock:
            known = self.register.points
            if unseen := known[len(self._moved) :]:
                self._add(*self._settled(np.array(unseen)))
            numbers = self._looked_up(cells)
            new = np.flatnonzero(numbers < 0)
            new, unlisted = np.split(new, [_MAX_KNOWN - len(known)])
            numbers[new] = len(known) + np.arange(len(new))
            numbers[unlisted] = _MAX_KNOWN + np.nan_to_num(cells[unlisted, 3]) // 1000 % _MAX_KNOWN
            if enter:
                known += list(params[new])
                self._add(cells[new], np.zeros(len(new)))
        return numbers

    def withhold_gold(self) -> None:
        """Before the minima of a close-up are entered. If they are the first, none is known to be the best."""
        with self.register.lock:
            if not self.register.points:
                self.register.points.append(np.full(self.labeller.plan.problem.layout.size, np.nan))

    def _looked_up(self, cells: np.ndarray) -> np.ndarray:
        """Where several known minima have merged, the one that moved least gives its number. −1 is for none."""
        numbers = np.full(len(cells), -1)
        asked, known = (np.flatnonzero(np.isfinite(rows).all(axis=1)) for rows in (cells, self._cells))
        if len(asked) and len(known):
            distance, nearest = scipy.spatial.KDTree(cells[asked]).query(
                self._cells[known], p=np.inf, distance_upper_bound=_SAME_MINIMUM
            )
            order = np.argsort(self._moved[known].round(3), kind="stable")
            order = order[np.isfinite(distance[order])]
            matched, first = np.unique(nearest[order], return_index=True)
            numbers[asked[matched]] = known[order[first]]
        return numbers

    def _add(self, cells: np.ndarray, moved: np.ndarray) -> None:
        self._cells, self._moved = np.vstack([self._cells, cells]), np.append(self._moved, moved)

    def _settled(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features of the minimum that each point leads to, or NaN, and how far that is."""
        if not len(params):
            return np.zeros((0, FEATURES)), np.zeros(0)
        plan, free = self.labeller.plan, self.labeller.plan.free
        points = np.tile(plan.problem.vector, (len(params), 1))
        points[:, free] = params[:, free]
        points = plan.centring.to_centred(points)
        rest, features = self.labeller.certified(points)
        cells = np.where((rest.status == Status.MINIMUM)[:, None], np.floor(features), np.nan)
        return cells, np.abs((rest.point - points)[:, free] / plan.scales.unit).max(axis=1)
