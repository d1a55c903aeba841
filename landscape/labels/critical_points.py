"""Where flows come to rest, and which of those ends are alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from landscape.kernels.settle import FlowClock, Scales

DOUBTFUL = -1  # in place of a status
ALIKE = 1e-9  # ends whose losses are this close, as a share of the scale, are of one kind


class CriticalPoint(NamedTuple):
    """One row for each point that was settled."""

    status: np.ndarray
    point: np.ndarray
    loss: np.ndarray
    sharpness: np.ndarray
    """In the flow's metric. It is NaN on a kink."""
    singular: np.ndarray
    """Whether some direction has no curvature."""
    loose: np.ndarray
    """For each free parameter, whether it varies within a family of equally good points."""
    is_rigid: np.ndarray
    """Whether it is a cluster's shape, and its only such family is that of its rigid motions."""
    clock: FlowClock


def loss_cells(scales: Scales, losses: np.ndarray, width: Any) -> np.ndarray:
    return np.floor(np.arcsinh((losses - scales.floor) / scales.loss) / width)


def distinct_rows(arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For arrays with the same rows: the first row of each kind, and each row's kind."""
    count = len(arrays[0])
    columns = [column for array in arrays for column in array.reshape(count, -1).T if (column != column[0]).any()]
    order, is_new = np.lexsort(columns) if columns else np.arange(count), np.arange(count) == 0
    for column in (column[order] for column in columns):
        is_new[1:] |= column[1:] != column[:-1]
    kinds = np.empty(count, np.intp)
    kinds[order] = np.cumsum(is_new) - 1
    return order[is_new], kinds


def grouped(rows: np.ndarray, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each distinct key, with its rows."""
    if len(rows):
        order = np.lexsort(keys.T)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[order], axis=0).any(axis=1)))
        yield from zip(keys[order[firsts]] + 0.0, np.split(rows[order], firsts[1:]), strict=True)
