"""How mixed a map's labels are, box by box."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from landscape.errors import InputError, whole_number
from landscape.measures.labelled_grid import even_labels, size_in_words

BOX = 5


class Entropies(NamedTuple):
    basin: float
    boundary: float


def basin_entropy(labels: xr.Dataset | ArrayLike, box: int = BOX) -> Entropies:
    """The basin entropy and the boundary basin entropy of Daza et al. (2016), in natural logarithms.

    Args:
        labels: An array of integers, or a map in which each minimum is a label, and so is each way of reaching none.
        box: The cells along a box's side. Boxes start at index 0 and do not overlap, and partial ones are dropped.

    Returns:
        The mean of −Σ p ln p over all boxes (`basin`), and over those with more than one label (`boundary`). If none is
        mixed, both are 0.

    >>> np.round(basin_entropy([[0, 0, 0, 1], [0, 0, 0, 1]], box=2) / np.log(2), 6).tolist()
    [0.5, 1.0]
    """
    cells, box = even_labels(labels), whole_number("box", box)
    if box > min(cells.shape):
        raise InputError(f"No box of {box} cells a side fits in a map of {size_in_words(cells)}. Give a smaller box.")
    windows = np.lib.stride_tricks.sliding_window_view(cells, (box,) * cells.ndim)[
        (slice(None, None, box),) * cells.ndim
    ]
    boxes = windows.reshape(-1, box**cells.ndim)
    mixed = np.sort(boxes[(boxes != boxes[:, :1]).any(axis=1)], axis=1)
    leads = np.ones(mixed.shape, bool)
    leads[:, 1:] = mixed[:, 1:] != mixed[:, :-1]
    shares = np.diff(np.flatnonzero(leads), append=leads.size) / boxes.shape[1]
    total = float(shares @ np.log(1 / shares))
    return Entropies(total / len(boxes), total / max(len(mixed), 1))
