"""A problem made ready to be measured at many points: its loss, its gradient and the ends of its flow."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.devices import Copies, put, tile_limits
from landscape.formulas.expression import on_host
from landscape.kernels import newton, settle, subgradient
from landscape.kernels.evaluate import differentiate, evaluate, factor, predict, prediction_change, project
from landscape.kernels.newton import NewtonResult
from landscape.kernels.objective import Objective, Way
from landscape.kernels.settle import Flow, FlowClock, Scales
from landscape.kernels.spectrum import cells_over, tabulate
from landscape.planning.precision import cast
from landscape.problems.curves import tree_of
from landscape.problems.problem import Problem
from landscape.runtime import on_cpu
from landscape.sweep.executor import checkpoint
from landscape.sweep.tiles import Kernel, Pace, joined, over_runs, rows_of, set_rows, tiled_on

_FEW_RUNS = 32
_MANY_RUNS = 2**15  # enough to repay a longer compilation
_MAX_FLOWS = 2**14  # few are left after the first call, and the padding travels to the device and back
_SAMPLED_POINTS = 256
_NEWTON_ROWS = 16
_MAX_WALKED = 1000  # gradients for each parameter


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Methods take flat parameter vectors, one to a row, and work in float64 unless told otherwise."""

    objective: Objective
    data: Any
    runs: int
    """The size of the whole sweep. A tiny sweep gets tiny tiles."""
    most_lanes: int = 2**16
    cells: range | None = None
    """Those of the spectral tables, for the spectral way alone."""
    _copies: Copies = field(default_factory=Copies, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own tables, and its own copies on its devices."""
        return Evaluator, (self.objective, self.data, self.runs, self.most_lanes, self.cells)

    @staticmethod
    def of(problem: Problem, runs: int) -> "Evaluator":
        return Evaluator(Objective.of(problem), problem.data, runs)

    def tabulated(self, points: np.ndarray) -> "Evaluator":
        """With spectral tables around these points' frequencies, if the model is a sinusoid."""
        if (model := self.objective.harmonic) is None or isinstance(self.data[0], Mapping):
            return self
        omega = on_host(model.omega, dict(zip(self.objective.layout.names, points.T, strict=True)))
        cells = cells_over(self.data[0], np.atleast_1d(omega))
        return replace(self, objective=replace(self.objective, way=Way.SPECTRAL), cells=cells) if cells else self

    def is_like(self, other: "Evaluator") -> bool:
        """Whether two surfaces of the same problem do the same arithmetic."""
        ours, theirs = ((item.objective.way, item.runs, item.most_lanes, item.cells) for item in (self, other))
        return ours == theirs

    @cached_property
    def plain(self) -> "Evaluator":
        return self if self.objective.way == Way.PLAIN else replace(self, objective=self.objective.plain, cells=None)

    @cached_property
    def direct(self) -> "Evaluator":
        """Without tables."""
        return replace(self, objective=self.objective.direct, cells=None) if self.cells else self

    @property
    def fallback(self) -> "Evaluator | None":
        """Where to try again after a NaN, which may only mean that a table or the polynomial sine was out of range."""
        return next((other for other in (self.direct, self.plain) if other is not self), None)

    @cached_property
    def for_stragglers(self) -> "Evaluator":
        """For the few runs that a quicker way could not take, which would leave wide tiles nearly empty."""
        lanes = min(self.most_lanes, 256 if self._few_points else 32) if on_cpu() else 4096
        return replace(self, runs=min(self.runs, lanes), most_lanes=lanes)

    @property
    def rows(self) -> int:
        return max((leaf.shape[0] for leaf in jax.tree.leaves(self.data) if leaf.ndim), default=1)

    @property
    def narrow(self) -> "Evaluator":
        """For runs that take very different numbers of steps, since a tile waits for its slowest."""
        if not on_cpu():
            return self.plain
        tree = tree_of(self.objective.loss)
        has_sines = tree is not None and any(node.operation in ("sin", "cos") for node in tree.walk())
        objective = replace(self.objective, way=Way.QUICK_SINES if has_sines else Way.PLAIN)
        return replace(self.plain, objective=objective, most_lanes=2 ** int(np.log2(np.clip(2048 / self.rows, 1, 16))))

    def data_as(self, dtype: DTypeLike) -> Any:
        """What the kernels take as their batch."""
        return self._copies.get(
            dtype, lambda: tabulate(self.data, self.cells, dtype) if self.cells else cast(self.data, dtype)
        )

    def tile(self, written_out: int = 256, copies: float = 1) -> int:
        """Runs in a tile. On the plain path each holds `copies` of the data and parameters, and they must fit."""
        most, room = tile_limits(self.runs)
        if self.objective.is_scalar:
            size = written_out if on_cpu() else most
        else:
            numbers = self.objective.numbers_held + sum(leaf.size for leaf in jax.tree.leaves(self.data))
            size = 2 ** int(np.log2(np.clip(room / (numbers * copies), 1, most)))
        return min(size, _FEW_RUNS if self.runs <= _FEW_RUNS else size, self.most_lanes)

    def pace(self) -> Pace:
        """A step on tables is known to be quick. Any other may take seconds, so it is first tried alone."""
        return Pace(256 if self.objective.way == Way.SPECTRAL else 1)

    @property
    def _few_points(self) -> bool:
        return self.objective.way == Way.SPECTRAL or self.rows <= 1000

    @property
    def loss_tile(self) -> int:
        return replace(self, most_lanes=16 * self.most_lanes).tile(written_out=2048 if self._few_points else 256)

    def size_of(self, scales: Scales, points: np.ndarray) -> np.ndarray:
        """Each free parameter's size, which is at least its unit."""
        return np.fmax(np.abs(points[:, self.objective.free]), scales.unit)

    def losses(self, points: np.ndarray) -> np.ndarray:
        return self.loss_parts(points)["loss"]

    def loss_parts(self, points: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        """The `loss` and, if it has a penalty, the `data_loss` and the `penalty` of which it is the sum."""
        return self.with_penalty(self.data_losses(points), points, prefix)

    def with_penalty(self, data_loss: np.ndarray, points: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        if self.objective.penalty is None:
            return {f"{prefix}loss": data_loss}
        penalty = self.objective.penalty.at(self.objective.layout, points)
        with np.errstate(all="ignore"):
            return {f"{prefix}loss": data_loss + penalty, f"{prefix}data_loss": data_loss, f"{prefix}penalty": penalty}

    def data_losses(self, points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[-1])
        if not len(flat):
            return np.zeros(points.shape[:-1])
        with jax.enable_x64(True):
            losses = over_runs(evaluate, self.objective, flat, self.data_as(float), self.loss_tile).astype(float)
        if self.fallback and (again := np.isnan(losses) & np.isfinite(flat).all(axis=1)).any():
            losses[again] = self.fallback.data_losses(flat[again])
        return losses.reshape(points.shape[:-1])

    def gradients(self, points: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """By the plain path, which is quick to compile: these are wanted for a few points only."""
        plain, tile = self.objective.plain, min(self.plain.tile(), _FEW_RUNS)
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return over_runs(differentiate, plain, cast(points, dtype), self.plain.data_as(dtype), tile)

    def factors(self, points: np.ndarray, places: list[int]) -> np.ndarray:
        with jax.enable_x64(True):
            shared = (self.plain.data_as(float), np.array(places))
            return over_runs(factor, self.objective.plain, points, shared, self.plain.tile())

    def projections(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            shared = (self.plain.data_as(float), put(directions))
            return over_runs(project, self.objective.plain, points, shared, self.plain.tile())

    def predictions(self, points: np.ndarray, x: Any, rows: np.ndarray | None = None) -> np.ndarray:
        with jax.enable_x64(True):
            shared = put((x, np.arange(len(jax.tree.leaves(x)[0])) if rows is None else rows))
            return over_runs(
                predict, self.objective.plain, points, shared, min(self.plain.tile(), len(points), _FEW_RUNS)
            )

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The slopes of a curve's residuals, by point and free parameter."""
        with jax.enable_x64(True):
            return over_runs(Objective.jacobian, self.objective.plain, point[None], self.plain.data_as(float), 1)[0]

    def prediction_changes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For a curve. A formula is judged on a sample of its points, which is all that a scale needs."""
        x, y, *sigma = self.data
        data = (x, *sigma)
        if tree_of(self.objective.loss) and len(y) > _SAMPLED_POINTS:
            data = rows_of(data, np.random.default_rng(0).choice(len(y), _SAMPLED_POINTS, replace=False))
        pairs = tuple(ends.reshape(-1, ends.shape[-1]) for ends in np.broadcast_arrays(before, after))
        tile = Evaluator(self.objective.plain, data, len(pairs[0])).tile()
        with jax.enable_x64(True):
            changes = over_runs(prediction_change, self.objective.plain, pairs, put(data), tile)
        return changes.reshape(after.shape[:-1])

    def minimise(self, trials: np.ndarray, scales: Scales, held: np.ndarray | None = None) -> NewtonResult:
        """Newton's method from the best of each row's trial points, with any of the free parameters `held`."""
        held = np.zeros((len(trials), len(scales.unit)), bool) if held is None else held
        trials, parts = trials[:, np.minimum(np.arange(newton.TRIALS), trials.shape[1] - 1)], []
        at_once = _NEWTON_ROWS if self._few_points else 1
        with jax.enable_x64(True):
            for first in range(0, len(trials), at_once):
                checkpoint()
                rows, count = np.minimum(first + np.arange(at_once), len(trials) - 1), min(at_once, len(trials) - first)
                given = trials[rows], held[rows], np.int64(count), (self.plain.data_as(float), scales)
                parts.append(jax.tree.map(np.asarray, tiled_on(newton.minimise_each)(self.narrow.objective, *given)))
        return joined(parts, len(trials))

    def walk(
        self, points: np.ndarray, scales: Scales, anchor: Any = 0.0, pull: Any = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The r-algorithm's ends, with any `pull` towards an anchor, and whether it finished."""
        walks = subgradient.unstarted(points, anchor + 0 * scales.unit, pull)
        most_steps, plain = _MAX_WALKED * (len(scales.unit) + 2), self.plain
        plain._advance(subgradient.walk, walks, scales, plain.tile(), most_steps, first_steps=500)
        ends, (low, high) = walks.point, self.objective.limits
        margin = np.zeros(len(low))
        margin[self.objective.free] = 1e-10 * scales.unit
        return np.where(ends < low + margin, low, np.where(ends > high - margin, high, ends)), walks.done

    def _advance(
        self, kernel: Kernel, states: Any, scales: Scales, tile: int, most_steps: int, first_steps: int
    ) -> None:
        """Step the states in place until they are `done`. Those that are finished are dropped between calls."""
        pace, taken = self.pace(), 0
        with jax.enable_x64(True):
            while taken < most_steps and len(active := np.flatnonzero(~states.done)):
                count = min(pace.steps, most_steps - taken, max(first_steps, taken // 2))
                shared = (self.data_as(float), scales, np.int64(count))
                with pace.timing(count, calls=-(-len(active) // tile)):
                    stepped = over_runs(kernel, self.objective, rows_of(states, active), shared, tile)
                set_rows(states, active, stepped)
                taken += count

    def settle(
        self, points: np.ndarray, scales: Scales, most_steps: int = settle.MAX_STEPS, watch: FlowClock | None = None
    ) -> Flow:
        """Follow the flow from each point. One step goes nowhere, and so gives the derivatives at the points."""
        flows = settle.unstarted(np.clip(points, *self.objective.limits), self.objective.free, scales, watch)
        many = self.objective.is_scalar and self.runs >= _MANY_RUNS
        tile = self.tile(64 if not self._few_points else 1024 if many else 256, copies=len(self.objective.free))
        kernel = settle.settle_many if many else settle.settle
        self._advance(kernel, flows, scales, min(tile, _MAX_FLOWS), most_steps, first_steps=12)
        if self.objective.way == Way.SPECTRAL and len(ended := np.flatnonzero(np.isfinite(flows.loss))):
            flows.loss[ended] = self.losses(flows.point[ended])  # near zero, the tables' is mostly rounding
            flows.loss[flows.done & ~flows.runaway & settle.is_ill_conditioned(flows)] = np.nan
        if self.fallback and len(again := np.flatnonzero(np.isnan(flows.loss) & (flows.steps > 0))):
            set_rows(
                flows,
                again,
                self.fallback.for_stragglers.settle(points[again], scales, most_steps, rows_of(watch, again)),
            )
        return flows
