"""Narrowing the changes of outcome on some lines, all of them together in each round."""

from collections.abc import Iterator

import numpy as np

from landscape.labels import crossings
from landscape.labels.crossings import Crossings
from landscape.labels.mapper import BasinMapper
from landscape.results.status import outcomes
from landscape.sweep.axes import Axes
from landscape.sweep.executor import Rows
from landscape.sweep.tiles import joined, rows_of

MAX_BRACKETS = 2000  # a fractal boundary has no end of them
RUNS_PER_ROUND = 512
_MIN_RUNS_ON_A_LINE = 32  # in a round
_ROUNDS, _ROUNDS_WITH_SEEDS = 12, 3


def tidy(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.14g}") for value in values])


class Lines:
    """From a first scan, whose axes are any second one, the line's, and any seeds, in that order."""

    def __init__(self, mapper: BasinMapper, name: str, tolerance: float, rows: Rows) -> None:
        axes = mapper.plan.axes.values
        self._mapper, self._name, self._tolerance, self._seeds = mapper, name, tolerance, axes.get("seed")
        self._second = {key: values for key, values in axes.items() if key not in (name, "seed")}
        self._each, self._cell = len(axes.get("seed", [0])), float(np.diff(axes[name]).min())
        length = len(axes[name]) * self._each
        self.runs = [
            (axes[name], rows_of(rows, slice(first, first + length))) for first in range(0, len(rows["status"]), length)
        ]
        """For each line, its ascending starts, and the rows of their runs."""

    def narrow(self) -> None:
        for _ in range(_ROUNDS if self._seeds is None else _ROUNDS_WITH_SEEDS):
            fresh = [self._next_starts(values, self._outcomes(rows)) for values, rows in self.runs]
            if not (counts := np.array(list(map(len, fresh))) * self._each).any():
                return
            columns = {key: np.repeat(values, counts) for key, values in self._second.items()}
            columns[self._name] = np.repeat(np.concatenate(fresh), self._each)
            if self._seeds is not None:
                columns["seed"] = np.resize(self._seeds, counts.sum())
            more, firsts = self._mapper.run(Axes(columns, paired=True), "Narrowing"), np.cumsum([0, *counts])
            for line, (values, rows) in enumerate(self.runs):
                starts = np.concatenate([values, fresh[line]])
                order = np.argsort(np.repeat(starts, self._each), kind="stable")
                merged = joined([rows, rows_of(more, slice(*firsts[line : line + 2]))], len(order))
                self.runs[line] = np.sort(starts), rows_of(merged, order)

    def edges(self) -> Iterator[tuple[Crossings, np.ndarray]]:
        """Those of each line, and how many crossings each stands for."""
        for values, rows in self.runs:
            if self._seeds is None:
                found, edge = self._brackets(values, self._outcomes(rows))
                yield crossings.joined(found, edge), np.bincount(edge)
            else:
                yield (found := crossings.bands(values, self._outcomes(rows))), np.ones(len(found.low), int)

    def _outcomes(self, rows: Rows) -> np.ndarray:
        return outcomes(self._mapper.basins_of(rows["sighting"]), rows["status"]).reshape(-1, self._each)

    def _brackets(self, values: np.ndarray, outcome: np.ndarray) -> tuple[Crossings, np.ndarray]:
        """And the edge that each belongs to. On a lone line, every crossing is listed."""
        found = crossings.brackets(values, outcome[:, 0], self._cell, self._tolerance)
        is_tangled = self._second and len(found.low)
        return found, crossings.tangles(values, found, self._cell) if is_tangled else np.arange(len(found.low))

    def _next_starts(self, values: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        """Starts that cut up each gap that is still too wide. Of a band, only the two ends matter."""
        if self._seeds is None:
            found, edge = self._brackets(values, outcome)
            is_outer = (np.diff(edge, prepend=-1) != 0) | (np.diff(edge, append=-1) != 0)
            low, high = found.low[is_outer], found.high[is_outer]
        else:
            steep = crossings.steep_cells(outcome)
            low, high = values[steep], values[steep + 1]
        finest = 2 * np.finfo(self._mapper.plan.descender.dtype).eps * np.maximum(np.abs(low), np.abs(high))
        if not (wide := high - low > np.maximum(self._tolerance, finest)).any() or len(low) > MAX_BRACKETS:
            return np.zeros(0)
        runs = max(RUNS_PER_ROUND // len(self.runs), _MIN_RUNS_ON_A_LINE)
        parts = max(4, runs // int(wide.sum())) if self._seeds is None else 5
        cuts = np.linspace(low[wide], high[wide], parts + 1)[1:-1].ravel()
        return np.setdiff1d(cuts if self._seeds is None else tidy(cuts), values)
