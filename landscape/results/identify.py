"""Grouping settled points into minima, with a result that no order or split into blocks can change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_NEGATIVE = 1e-6  # units. Nearer to zero, a sign is only rounding


class CandidateMinima(NamedTuple):
    """Points that were certified as minima, one to a row."""

    cell: np.ndarray
    point: np.ndarray
    loss: np.ndarray
    loose: np.ndarray
    """For each free parameter, whether it varies within a family of equally good points."""
    complexity: np.ndarray

    def take(self, rows: np.ndarray) -> CandidateMinima:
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
    group = touching(cells.cell)
    minima, minimum_of = _simplest_of_each(cells, group[:, None])
    order = np.lexsort([*minima.point.T[::-1], minima.loss])
    return minima.take(order), np.argsort(order)[minimum_of[cell_of]]


def touching(cells: np.ndarray) -> np.ndarray:
    """For each cell, the first row of its group that touch, since copies can fall on either side of a cell's wall."""
    along = max(cells.T, key=lambda column: len(np.unique(column)))
    order, pairs, rows = np.argsort(along), [np.zeros((2, 0), int)], np.arange(len(cells))
    for gap in range(1, len(cells)):  # only those that are neighbours along one feature need be compared
        rows = rows[rows + gap < len(cells)]
        if not len(rows := rows[along[order[rows + gap]] - along[order[rows]] <= 1]):
            break
        near = order[np.stack([rows, rows + gap])]
        pairs.append(near[:, (np.abs(cells[near[0]] - cells[near[1]]) <= 1).all(axis=1)])
    group, edges = np.arange(len(cells)), np.hstack(pairs)
    while (group[edges[0]] != group[edges[1]]).any():
        ends = group[edges]
        np.minimum.at(group, ends.max(axis=0), ends.min(axis=0))
        while (group[group] != group).any():
            group = group[group]
    return group


def _simplest_of_each(sightings: CandidateMinima, keys: np.ndarray) -> tuple[CandidateMinima, np.ndarray]:
    order = np.lexsort([*sightings.point.T, sightings.complexity, *keys.T])
    leads = np.ones(len(order), bool)
    leads[1:] = np.diff(keys[order], axis=0).any(axis=1)
    row = np.empty(len(order), np.int64)
    row[order] = np.cumsum(leads) - 1
    return sightings.take(order[leads]), row
