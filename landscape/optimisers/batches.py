"""Which rows each step sees. That depends on the seed and the epoch alone, so any run can be replayed."""

import math
from dataclasses import dataclass

import numpy as np

from landscape.errors import whole_number


@dataclass(frozen=True)
class Batching:
    """Minibatches of `size` from `points` rows, reshuffled each epoch. The last batch of an epoch may be short."""

    points: int
    size: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.points / self.size)

    @property
    def last_size(self) -> int:
        return self.points - (self.steps_per_epoch - 1) * self.size

    @property
    def epochs_per_page(self) -> int:
        """Shuffles are drawn a page at a time, because one call for each short epoch would cost more than the steps."""
        return max(1, 8192 // self.points)

    @property
    def steps_per_page(self) -> int:
        return self.epochs_per_page * self.steps_per_epoch

    def page(self, seed: int, number: int) -> np.ndarray:
        """The rows for each step of one page, with zeros after the end of a short batch."""
        rows = np.zeros((self.epochs_per_page, self.steps_per_epoch * self.size), np.int32)
        in_order = np.broadcast_to(np.arange(self.points), (self.epochs_per_page, self.points))
        rows[:, : self.points] = np.random.default_rng([seed, number]).permuted(in_order, axis=1)
        return rows.reshape(self.steps_per_page, self.size)

    def rows(self, seed: int, steps: int) -> np.ndarray:
        """The same for a whole run."""
        return np.vstack([self.page(seed, number) for number in range(steps // self.steps_per_page + 1)])[:steps]


def batches(points: int, batch_size: int, steps: int, seed: int = 0) -> list[np.ndarray]:
    """The rows that each step of a run sees, for replaying it elsewhere.

    Args:
        points: The number of rows in the data.
        batch_size, steps, seed: Those of the `Descent`.

    Returns:
        An array of row numbers for each step.

    >>> [len(rows) for rows in batches(points=10, batch_size=4, steps=4)]
    [4, 4, 2, 4]
    """
    points, batch_size = whole_number("points", points), whole_number("batch_size", batch_size)
    steps, seed = whole_number("steps", steps, 0), whole_number("seed", seed, 0)
    if batch_size >= points:
        return [np.arange(points)] * steps
    batching = Batching(points, batch_size)
    padded = batching.rows(seed, steps)
    ends_epoch = np.arange(1, steps + 1) % batching.steps_per_epoch == 0
    return [rows[: batching.last_size] if short else rows for rows, short in zip(padded, ends_epoch, strict=True)]
