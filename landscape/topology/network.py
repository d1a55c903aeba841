"""The network of minima and the saddles between them, grown outwards from the minima that are known."""

import numpy as np

from landscape.kernels.settle import LEVEL
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.labeller import Labeller
from landscape.results.status import Status
from landscape.sweep.execution import Execution
from landscape.sweep.minimise import follow_flow
from landscape.sweep.tiles import joined, rows_of
from landscape.topology import departures, saddles
from landscape.topology.catalogue import Catalogue
from landscape.topology.departures import Departures
from landscape.topology.saddles import Saddles

_MAX_TRIED_AT_ONCE = 2**22  # numbers, along the rays from some minima
_ON_A_RAY = 32  # points


class Network:
    """Points are in the plan's centred parameters. The minima that it is given keep their numbers."""

    def __init__(self, labeller: Labeller, execution: Execution, minima: CriticalPoint) -> None:
        self._labeller, self._execution, self._rng = labeller, execution, np.random.default_rng(0)
        self._known_minima, self._known_saddles = Catalogue(np.floor(labeller.featurizer.features(minima))), Catalogue()
        self.minima, self.searched = minima, np.zeros(len(minima.loss), bool)
        self.saddles: Saddles = saddles.certified(labeller, minima.point[:0])
        self.searches, self.lowest_kink, self.lowest_ridge = 0, np.inf, np.inf

    def grow(self, starts: np.ndarray, searches_each: int, limit: int) -> None:
        """Search between the basins of these starts, and round at most `limit` minima: the given ones first."""
        certifier = self._labeller.certifier
        at_once = max(_MAX_TRIED_AT_ONCE // (_ON_A_RAY * searches_each * self.minima.point.shape[1]), 1)
        # Copies of a cluster's minima lie everywhere, so no two basins are neighbours in any useful sense.
        if len(starts) and not certifier.cluster:
            self._search_from(departures.between_basins(certifier, np.vstack([self.minima.point[:limit], starts])))
        while len(waiting := np.flatnonzero(~self.searched)[: min(limit - self.searched.sum(), at_once)]):
            self.searched[waiting] = True
            self._search_from(departures.round_minima(certifier, self.minima.point[waiting], searches_each, self._rng))

    def reached_from(self, points: np.ndarray) -> np.ndarray:
        """The minimum to which the flow leads from each point, or −1. Any that is new is added."""
        rest, features = self._labeller.certified(points)
        held, numbers = np.flatnonzero(rest.status == Status.MINIMUM), np.full(len(points), -1)
        held = held[np.argsort(rest.loss[held], kind="stable")]
        numbers[held], new = self._known_minima.enter(features[held])
        self.minima = joined([self.minima, rows_of(rest, held[new])], len(self._known_minima.cells))
        self.searched = np.append(self.searched, np.zeros(len(new), bool))
        return numbers

    def _search_from(self, starts: Departures) -> None:
        if not len(starts.points):
            return
        ends = saddles.search(self._labeller, starts, self._execution, self._flat_at_minima())
        self.searches += len(starts.points)
        is_bottom = np.abs(ends.on_kinks[:, None] - self.minima.loss) < LEVEL * self._labeller.plan.scales.loss
        self.lowest_kink = ends.on_kinks[~is_bottom.any(axis=1)].min(initial=self.lowest_kink)
        self.lowest_ridge = ends.on_ridges.min(initial=self.lowest_ridge)
        if len(ends.saddles.loss) and len(
            new := self._known_saddles.enter(saddles.features(self._labeller, ends.saddles))[1]
        ):
            self.saddles = joined([self.saddles, rows_of(ends.saddles, new)], len(self._known_saddles.cells))
            self.reached_from(np.concatenate(saddles.sides(self._labeller, ends.saddles.point[new])))

    def _flat_at_minima(self) -> int:
        """The directions that are flat at every minimum, as those of a symmetry are."""
        if not len(self.minima.loss) or not self.minima.singular.all():
            return 0
        flow = follow_flow(self._labeller.plan.evaluator, self.minima.point, self._labeller.plan.scales, max_steps=1)
        return int(self._labeller.certifier.shape_at(flow).null.sum(axis=1).min())
