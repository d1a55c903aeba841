"""The lowest ways through a network of minima and saddles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Merger(NamedTuple):
    """Two groups of minima, and the lowest saddle that joins them."""

    saddle: int
    first: np.ndarray
    second: np.ndarray


def mergers(count: int, joins: np.ndarray) -> Iterator[Merger]:
    """As the water rises over so many minima, for saddles in ascending loss. This is Kruskal's spanning forest."""
    group = np.arange(count)
    for saddle in np.flatnonzero((joins >= 0).all(axis=1)):
        first, second = group[joins[saddle]]
        if first != second:
            yield Merger(int(saddle), np.flatnonzero(group == first), np.flatnonzero(group == second))
            group[group == second] = first


def highest_saddles(count: int, joins: np.ndarray) -> np.ndarray:
    """For each two minima, the highest saddle on the lowest way between them, or −1.

    >>> highest_saddles(3, np.array([[1, 2], [0, 1], [0, 2]])).tolist()
    [[-1, 1, 1], [1, -1, 0], [1, 0, -1]]
    """
    highest = np.full((count, count), -1, np.int32)
    for saddle, first, second in mergers(count, joins):
        highest[np.ix_(first, second)] = highest[np.ix_(second, first)] = saddle
    return highest


def crossings(highest: np.ndarray, joins: np.ndarray, start: int, end: int) -> list[tuple[int, int]]:
    """The saddles of the lowest way between two connected minima, each with the side from which it is crossed."""
    way: list[tuple[int, int]] = []
    legs: list[tuple[int, int, tuple[int, int] | None]] = [(start, end, None)]
    while legs:
        start, end, crossing = legs.pop()
        if crossing:
            way.append(crossing)
        if start != end:
            saddle = int(highest[start, end])
            side = int(highest[start, joins[saddle, 0]] == saddle)
            legs += [(joins[saddle, 1 - side], end, (saddle, side)), (start, joins[saddle, side], None)]
    return way


def islands(highest: np.ndarray) -> list[list[int]]:
    """The groups of minima that no way was found between, in the order of their first members."""
    first = ((highest >= 0) | np.eye(len(highest), dtype=bool)).argmax(axis=1) if len(highest) else np.zeros(0)
    return [np.flatnonzero(first == leader).tolist() for leader in np.unique(first)]
