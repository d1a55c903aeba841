"""Numbers for minima or saddles that are met one after another, with copies counted once."""

from dataclasses import dataclass, field

import numpy as np

from landscape.labels.features import FEATURES
from landscape.results.identify import touching


@dataclass(eq=False)
class Catalogue:
    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, FEATURES)))

    def enter(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number, and the first row of each that is new."""
        known, cells = len(self.cells), np.vstack([self.cells, np.floor(features)])
        first = touching(cells)[known:]
        new = np.unique(first[first >= known])
        self.cells = np.vstack([self.cells, cells[new]])
        return np.where(first < known, first, known + np.searchsorted(new, first)), new - known
