"""The loss and further metrics at many points of a problem or of a slice, with the data in batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landscape.backends.devices import Copies, current_backend
from landscape.kernels.metrics import Metrics, measure
from landscape.kernels.objective import Objective
from landscape.problems.capture import Captured
from landscape.problems.trees import cast
from landscape.sweep.data_batches import DataBatches, batches_for
from landscape.sweep.supervision import checkpoint
from landscape.sweep.tiles import map_tiles

_NUMBERS_A_CALL = 2**28  # enough to hide the cost of a call, and few enough to interrupt
_MAX_POINTS = 256
_LANES = 4
_WEIGHTS_A_CALL = 2**18


class Metric(NamedTuple):
    function: Captured | None
    """None stands for the loss."""
    data: Any


class _Pass(NamedTuple):
    names: list[str]
    metrics: Metrics
    batches: DataBatches


@dataclass(frozen=True, eq=False)
class MetricEvaluator:
    passes: list[_Pass]
    """One for each set of data."""
    dtype: np.dtype
    basis: np.ndarray | None
    """That of a slice. It is an argument of the compiled code, so that another slice compiles nothing."""
    lanes: int
    _copies: Copies = field(default_factory=Copies, init=False)

    @staticmethod
    def of(
        objective: Objective,
        vector: np.ndarray,
        metrics: Mapping[str, Metric],
        dtype: np.dtype,
        batch_size: int | None = None,
        basis: np.ndarray | None = None,
    ) -> MetricEvaluator:
        by_data: dict[int, list[str]] = {}
        for name, metric in metrics.items():
            by_data.setdefault(id(metric.data), []).append(name)
        passes = []
        for names in by_data.values():
            together = Metrics(objective, tuple(metrics[name].function for name in names))
            batches = batches_for(together, names, vector, metrics[names[0]].data, dtype, batch_size)
            passes.append(_Pass(names, together, batches))
        lanes = min(
            current_backend().network_lanes(len(vector), item.batches.numbers, item.batches.convolves, _LANES)
            for item in passes
        )
        return MetricEvaluator(passes, dtype, basis, lanes)

    @property
    def tile(self) -> int:
        """The points in one call."""
        numbers = max(item.batches.numbers for item in self.passes)
        most = (
            _MAX_POINTS if self.basis is not None else _WEIGHTS_A_CALL // self.passes[0].metrics.objective.layout.size
        )
        return self.lanes * max(min(_NUMBERS_A_CALL // max(numbers, 1), _MAX_POINTS, most) // self.lanes, 1)

    def read(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric by name, for rows of coordinates or, with no basis, of weights."""
        names = [name for item in self.passes for name in item.names]
        return dict(zip(names, map_tiles(self._read_tile, cast(points, self.dtype), self.tile).T.copy(), strict=True))

    @np.errstate(all="ignore")
    def _read_tile(self, points: np.ndarray, real: int) -> np.ndarray:
        backend, columns = current_backend(), []
        basis, rows = (
            self._copies.get(backend, self.dtype, lambda: cast(self.basis, self.dtype)),
            np.int32(-(-real // self.lanes)),
        )
        tile = backend.put(points.reshape(-1, self.lanes, points.shape[1]), self.dtype)
        for _, metrics, batches in self.passes:
            function, total = (
                backend.compile(measure, metrics, self.dtype),
                np.zeros((self.tile, len(metrics.functions))),
            )
            for share, batch in batches.each():
                checkpoint()
                total += share * np.asarray(function(tile, rows, basis, batch), float).reshape(total.shape)
            columns.append(total)
        return np.hstack(columns)
