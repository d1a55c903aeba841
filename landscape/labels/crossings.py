"""Reading the outcomes along a line: where they change, and where to look next."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landscape.results.shares import tally
from landscape.results.status import Status

SURE_SHARE = 0.95
"""A start whose commonest outcome has less than this share of the seeds is a matter of chance."""

_UNDECIDED = (-Status.UNRESOLVED, -Status.SADDLE)
_FEW_CELLS = 3  # of the first scan, which gives each well of a wave many more
_THIN = 0.05  # of the line
_MIN_TANGLE = 3  # crossings
_MIN_STEEP = 0.2  # a smaller change is not worth narrowing, however many the seeds
_MAX_STEEP = 0.7  # a larger one is, however few


class Crossings(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    crossing: np.ndarray
    below: np.ndarray
    above: np.ndarray


def brackets(line: np.ndarray, outcome: np.ndarray, cell: float, tolerance: float) -> Crossings:
    """Neighbouring starts with different outcomes.

    Two kinds of sliver are no regions of their own, and stay inside the bracket: starts between different
    outcomes that stop on the boundary's saddle or are unresolved, over less than a `cell` of the first scan;
    and anything whose two boundaries both lie within the `tolerance`.
    """
    kept = np.ones(len(line), bool)
    edges = np.flatnonzero(np.diff(np.isin(outcome, _UNDECIDED), prepend=False, append=False))
    for first, end in edges.reshape(-1, 2):
        inside = first > 0 and end < len(line)
        kept[first:end] = not (inside and line[end - 1] - line[first] < cell and outcome[first - 1] != outcome[end])
    line, outcome = line[kept], outcome[kept]

    kept, reach = np.ones(len(line), bool), -np.inf
    for before, after in pairwise(np.flatnonzero(np.diff(outcome))):
        if kept[before]:
            reach = line[before] + tolerance
        kept[before + 1 : after + 1] = line[after + 1] > reach
    line, outcome = line[kept], outcome[kept]
    change = np.flatnonzero(np.diff(outcome))
    low, high = line[change], line[change + 1]
    return Crossings(low, high, (low + high) / 2, outcome[change], outcome[change + 1])


def tangles(line: np.ndarray, found: Crossings, cell: float) -> np.ndarray:
    """For each crossing, the number of its edge. Those of a tangle, where the edge has become fractal, share one.

    A tangle is three or more crossings with only stripes between them: stretches of a few cells, or thin ones of an
    outcome that has a wider stretch elsewhere.
    """
    widths = np.diff([line[0], *found.crossing, line[-1]])
    outcome = np.append(found.below[:1], found.above)
    is_widest = np.ones(len(widths), bool)
    for kind in np.unique(outcome):
        is_widest[outcome == kind] = widths[outcome == kind] == widths[outcome == kind].max()
    is_stripe = (widths < _FEW_CELLS * cell) | (~is_widest & (widths < _THIN * np.ptp(line)))
    for _ in range(2):  # then also a thin stretch between two tangles
        chain = np.cumsum(~is_stripe[:-1])
        is_tangled = np.bincount(chain)[chain] >= _MIN_TANGLE
        is_stripe[1:-1] |= is_tangled[:-1] & is_tangled[1:] & (widths[1:-1] < _THIN * np.ptp(line))
    return np.cumsum(~is_tangled | (np.diff(chain, prepend=-1) > 0)) - 1


def joined(found: Crossings, edge: np.ndarray) -> Crossings:
    """One band for the crossings of each edge, with the outcomes that lie outside it."""
    first, last = (np.searchsorted(edge, np.unique(edge), side) for side in ("left", "right"))
    middle = (found.crossing[first] + found.crossing[last - 1]) / 2
    return Crossings(found.low[first], found.high[last - 1], middle, found.below[first], found.above[last - 1])


def bands(line: np.ndarray, outcome: np.ndarray) -> Crossings:
    """Where the commonest outcome over seeds changes, and the band around it in which neither side is sure.

    A band runs from the last start at which the outcome below is sure to the first at which the one above is.
    An outcome that is never sure is taken where it is most common.
    """
    kinds, share = tally(outcome)
    leader, lead = share.argmax(axis=1), share.max(axis=1)
    firsts = np.flatnonzero(np.diff(leader, prepend=-1))
    stretches = np.split(np.arange(len(line)), firsts[1:])
    surest = [rows[lead[rows] >= min(SURE_SHARE, lead[rows].max())] for rows in stretches]
    after = firsts[1:]
    below, above = leader[after - 1], leader[after]
    ahead, behind = (share[rows, below] - share[rows, above] for rows in (after - 1, after))
    crossing = line[after - 1] + (line[after] - line[after - 1]) * ahead / (ahead - behind)
    low, high = line[[rows[-1] for rows in surest[:-1]]], line[[rows[0] for rows in surest[1:]]]
    return Crossings(low, high, crossing, kinds[below], kinds[above])


def steep_cells(outcome: np.ndarray) -> np.ndarray:
    """The gaps between neighbouring starts across which some share changes by much, and by more than chance."""
    _, share = tally(outcome)
    # On this scale sampling error is the same at every share, and the tails of a band count for more.
    change = np.abs(np.diff(np.arcsin(np.sqrt(share)), axis=0)).max(axis=1)
    return np.flatnonzero(change > np.clip(2 / np.sqrt(outcome.shape[1]), _MIN_STEEP, _MAX_STEEP))
