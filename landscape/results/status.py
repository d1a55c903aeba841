"""What became of a run."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np


class _Labelled(IntEnum):
    @property
    def label(self) -> str:
        return self.name.lower()


class Status(_Labelled):
    """The values of a result's `status` variable."""

    MINIMUM = 0
    OSCILLATING = 1
    SADDLE = 2
    FLAT = 3
    RUNAWAY = 4
    DIVERGED = 5
    UNRESOLVED = 6
    STALLED = 8

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Status.MINIMUM: "reached a minimum",
    Status.OSCILLATING: "circles a minimum that it cannot hold",
    Status.SADDLE: "stopped on a saddle or a maximum",
    Status.FLAT: "stopped on a plateau",
    Status.RUNAWAY: "the loss levels off while parameters grow without end",
    Status.DIVERGED: "blew up, or the loss falls without bound",
    Status.UNRESOLVED: "could not be placed in any one basin",
    Status.STALLED: "the optimiser rests away from any minimum of the loss",
}


MISSING = 7
"""In an unfinished store, the status of a run that has not been made."""
LABELS = tuple("missing" if value == MISSING else Status(value).label for value in range(max(Status) + 1))


def flag_attributes(with_missing: bool = False) -> dict[str, object]:
    """The CF attributes that make a status variable describe itself."""
    return _flags({value: label for value, label in enumerate(LABELS) if with_missing or value != MISSING})


def _flags(labels: Mapping[int, str]) -> dict[str, object]:
    return {"flag_values": np.array(list(labels), np.int8), "flag_meanings": " ".join(labels.values())}


class Outcome(_Labelled):
    """The values of the `outcome` variable of `train`. Each is a fact about the last loss, and claims no minimum."""

    TRAINED = 0
    STALLED = 1
    DIVERGED = 2


OUTCOME_FLAGS = _flags({item: item.label for item in Outcome})


class Ending(_Labelled):
    """The values of the `fold_kind` variable of `continuation`: how a branch ends."""

    FOLD = 0
    RUNAWAY = 1
    LOST = 2


ENDING_FLAGS = _flags({item: item.label for item in Ending})


def outcomes(basin: np.ndarray, status: np.ndarray) -> np.ndarray:
    """One number for each run: its basin, or minus its status where it is in none."""
    return np.where(basin >= 0, basin, -status.astype(np.int32))


def basin_of(outcome: np.ndarray) -> np.ndarray:
    return np.maximum(outcome, -1).astype(np.int32)


def status_of(outcome: np.ndarray) -> np.ndarray:
    return np.maximum(-outcome, 0).astype(np.int8)


def outcome_name(outcome: int) -> str:
    return f"minimum {outcome}" if outcome >= 0 else LABELS[-outcome]
