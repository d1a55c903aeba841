"""One numbering of the minima over all the blocks of a store, from their records alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from landscape.io.ledger import Record
from landscape.results.identify import CandidateMinima, identify, one_per_cell

_RECORDS_AT_ONCE = 1024


def sightings_record(
    sightings: CandidateMinima, params: np.ndarray, sharpness: np.ndarray, counts: np.ndarray
) -> Record:
    """A block's sightings, with what a table of minima needs to know of each."""
    columns = sightings._asdict() | {"params": params, "sharpness": sharpness, "count": counts}
    return {name: column.tolist() for name, column in columns.items()}


@dataclass(frozen=True, eq=False)
class Numbering:
    """Memory grows with the number of minima, and not with that of blocks."""

    cells: CandidateMinima | None
    """The simplest sighting in each cell, or None if there is none at all."""
    minimum_of: dict[tuple[float, ...], int]
    loss: np.ndarray
    degenerate: np.ndarray
    counts: np.ndarray
    params: np.ndarray
    sharpness: np.ndarray

    @staticmethod
    def of(records: Iterable[Record]) -> Numbering:
        parts: list[CandidateMinima] = []
        counts: dict[tuple[float, ...], int] = {}
        written: dict[tuple[float, ...], tuple[list[float], float]] = {}
        for seen in (record["sightings"] for record in records if record["sightings"]["loss"]):
            parts.append(CandidateMinima(*(np.array(seen[name]) for name in CandidateMinima._fields)))
            if len(parts) > _RECORDS_AT_ONCE:
                parts = [_merged(parts)]
            for cell, count, *row in zip(
                map(tuple, seen["cell"]), seen["count"], seen["params"], seen["sharpness"], strict=True
            ):
                counts[cell] = counts.get(cell, 0) + count
                written.setdefault(cell, tuple(row))
        if not parts:
            none = np.zeros(0)
            return Numbering(None, {}, none, none.astype(bool), none.astype(int), none, none)
        found, minimum = identify([cells := _merged(parts)])
        keys = list(map(tuple, cells.cell.tolist()))
        total = np.zeros(len(found.loss), int)
        np.add.at(total, minimum, [counts[key] for key in keys])
        params, sharpness = map(np.array, zip(*(written[tuple(cell)] for cell in found.cell.tolist()), strict=True))
        minimum_of = dict(zip(keys, minimum.tolist(), strict=True))
        return Numbering(cells, minimum_of, found.loss, np.asarray(found.loose.any(axis=1)), total, params, sharpness)

    def basins(self, record: Record, sighting: np.ndarray) -> np.ndarray:
        """A block's labels, from its own numbers for its sightings."""
        return np.array([*(self.minimum_of[tuple(cell)] for cell in record["sightings"]["cell"]), -1], np.int32)[
            sighting
        ]


def _merged(parts: list[CandidateMinima]) -> CandidateMinima:
    return one_per_cell(CandidateMinima(*map(np.concatenate, zip(*parts, strict=True))))[0]
