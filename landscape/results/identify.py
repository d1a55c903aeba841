"""Grouping settled points into minima, with a result that no order or split into blocks can change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_NEGATIVE = 1e-6  # units. Nearer to zero, a sign is only rounding


class CandidateMinima(NamedTuple):
    """Points that were certified as minima, one to a row."""

    cell: np.ndarray
    point: np.ndarray
    loss: np.ndarray
    loose: np.ndarray
    """For each free parameter, whether it varies within a family of equally good points."""
    complexity: np.ndarray

    def take(self, rows: np.ndarray) -> "CandidateMinima":
        return CandidateMinima(*(column[rows] for column in self))


@np.errstate(over="ignore")
def complexity(points: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Lower for fewer negative parameters, and then for smaller ones."""
    scaled = points / unit
    return (scaled < -_NEGATIVE).sum(axis=1) + np.arctan(np.log1p((scaled**2).sum(axis=1))) / 2


def one_per_cell(sightings: CandidateMinima) -> tuple[CandidateMinima, np.ndarray]:
    """The simplest sighting in each cell, and each sighting's row among them. A block keeps only these."""
    return _simplest_of_each(sightings, sightings.cell)


def identify(parts: Sequence[CandidateMinima]) -> tuple[CandidateMinima, np.ndarray]:
    """The distinct minima, best first, and the minimum of each row of the parts laid end to end."""
    cells, cell_of = one_per_cell(CandidateMinima(*map(np.concatenate, zip(*parts, strict=True))))
    count = len(cells.loss)
    if not count:
        return cells, cell_of
    # Copies can fall on either side of a cell's wall, so cells that touch are joined.
    pairs = KDTree(cells.cell).query_pairs(1, p=np.inf, output_type="ndarray")
    _, group = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count)), directed=False)
    minima, minimum_of = _simplest_of_each(cells, group[:, None])
    order = np.lexsort([*minima.point.T[::-1], minima.loss])
    return minima.take(order), np.argsort(order)[minimum_of[cell_of]]


def _simplest_of_each(sightings: CandidateMinima, keys: np.ndarray) -> tuple[CandidateMinima, np.ndarray]:
    order = np.lexsort([*sightings.point.T, sightings.complexity, *keys.T])
    leads = np.ones(len(order), bool)
    leads[1:] = np.diff(keys[order], axis=0).any(axis=1)
    row = np.empty(len(order), np.int64)
    row[order] = np.cumsum(leads) - 1
    return sightings.take(order[leads]), row
