"""A problem made ready to be measured at many points."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import FEW_RUNS_TILE, Kernel, Task, Workload
from landscape.backends.devices import Copies, current_backend
from landscape.kernels.evaluate import differentiate, evaluate, factor, predict, prediction_change, project
from landscape.kernels.objective import Objective
from landscape.kernels.settle import Scales
from landscape.problems.curves import tree_of
from landscape.problems.problem import Problem
from landscape.problems.trees import cast
from landscape.sweep.driver import Pace
from landscape.sweep.tiles import map_kernel, rows_of, set_rows

Attempt = TypeVar("Attempt")
_QUICK_STEPS = 256  # that one call can surely take, if their cost does not grow with the data
_SAMPLED_POINTS = 256


def with_fallback(
    attempts: Iterable[Attempt], compute: Callable[[Attempt, Any], Any], failed: Callable[[Any], np.ndarray]
) -> Any:
    """`compute(attempt, rows)` for all rows with the first attempt, and with each later one for those that have failed.

    A NaN may only mean that a table or the polynomial sine was out of its range.
    """
    first, *others = attempts
    result = compute(first, slice(None))
    for attempt in others:
        if not len(rows := np.flatnonzero(failed(result))):
            break
        set_rows(result, rows, compute(attempt, rows))
    return result


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Methods take flat parameter vectors, one to a row, and work in float64 unless told otherwise."""

    objective: Objective
    data: Any
    runs: int
    """The size of the whole sweep."""
    max_lanes: int = 2**16
    _copies: Copies = field(default_factory=Copies, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own tables, and its own copies on its devices."""
        return Evaluator, (self.objective, self.data, self.runs, self.max_lanes)

    @staticmethod
    def of(problem: Problem, runs: int) -> "Evaluator":
        """In the quickest form that visits each row."""
        objective = Objective.of(problem)
        return Evaluator(
            objective.summed_by_row() if current_backend().runs_row_sums else objective, problem.data, runs
        )

    def tabulated(self, points: np.ndarray) -> "Evaluator":
        """With spectral tables around these points, or itself if it can have none."""
        objective = self.objective.tabulated(self.data, points)
        return self if objective is self.objective else replace(self, objective=objective)

    def for_problem(self, problem: Problem, points: np.ndarray) -> "Evaluator":
        """In the same form, for the problem as it was before it was centred."""
        other = Evaluator.of(problem, self.runs)
        if self.objective.form.is_approximate:
            return other.tabulated(points)
        return other.narrow if self.max_lanes < other.max_lanes else other

    def is_like(self, other: "Evaluator") -> bool:
        """Whether two evaluators of the same problem do the same arithmetic."""
        ours, theirs = (
            (item.objective, vars(item.objective.form), item.runs, item.max_lanes) for item in (self, other)
        )
        return ours == theirs

    @cached_property
    def fallback(self) -> "Evaluator | None":
        form = self.objective.form.fallback
        return None if form is None else replace(self, objective=replace(self.objective, form=form))

    @property
    def plain(self) -> "Evaluator":
        """The form of last resort, which is also the quickest to compile."""
        return self.fallback.plain if self.fallback else self

    @property
    def exact(self) -> "Evaluator":
        """The quickest form that takes a minibatch."""
        return self.fallback if self.fallback and self.objective.form.is_approximate else self

    @cached_property
    def for_stragglers(self) -> "Evaluator":
        lanes = min(self.max_lanes, current_backend().straggler_lanes(self.cost))
        return replace(self, runs=min(self.runs, lanes), max_lanes=lanes)

    @cached_property
    def narrow(self) -> "Evaluator":
        """For runs that take very different numbers of steps, since a tile waits for its slowest."""
        if (lanes := current_backend().narrow_lanes(self.rows)) is None:
            return self.plain
        return replace(self, objective=self.objective.with_quick_sines(), max_lanes=lanes)

    def attempts(self) -> list["Evaluator"]:
        """Itself, and then each fallback, for the few runs that are left to it."""
        return [self, *(self.fallback.for_stragglers.attempts() if self.fallback else ())]

    @cached_property
    def rows(self) -> int:
        return max((leaf.shape[0] for leaf in jax.tree.leaves(self.data) if leaf.ndim), default=1)

    @property
    def cost(self) -> int:
        """Of one evaluation, in rows."""
        return self.objective.form.rows_visited(self.rows)

    def data_as(self, dtype: DTypeLike = float) -> Any:
        """What the kernels take as their batch."""
        return self._copies.get(dtype, lambda: self.objective.form.prepare(self.data, dtype))

    def tile(self, task: Task = "descent", copies: float = 1, runs_alike: int = 0, batch_size: int = 0) -> int:
        """The runs in a tile, if each holds so many `copies` of the data and the parameters."""
        numbers = copies * (self.objective.numbers_held + sum(leaf.size for leaf in jax.tree.leaves(self.data)))
        load = Workload(task, self.runs, self.objective.form.is_scalar, self.cost, numbers, runs_alike, batch_size)
        # Losses all take the same time, so nothing waits in a wider tile.
        return min(current_backend().lanes(load), self.max_lanes * (16 if task == "loss" else 1))

    def pace(self) -> Pace:
        """A step on the data may take seconds, so it is first tried alone."""
        return Pace(_QUICK_STEPS if self.cost < self.rows else 1)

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
        if not len(flat := points.reshape(-1, points.shape[-1])):
            return np.zeros(points.shape[:-1])

        def compute(evaluator: Evaluator, rows: Any) -> np.ndarray:
            return map_kernel(
                evaluate, evaluator.objective, flat[rows], evaluator.data_as(), evaluator.tile("loss")
            ).astype(float)

        def failed(losses: np.ndarray) -> np.ndarray:
            return is_nan & np.isfinite(flat).all(axis=1) if (is_nan := np.isnan(losses)).any() else is_nan

        # Every run that fits exactly comes to the fallback, so its tiles stay wide.
        return with_fallback(dict.fromkeys([self, self.exact, self.plain]), compute, failed).reshape(points.shape[:-1])

    def gradients(self, points: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """These are wanted for a few points only."""
        plain = self.plain
        return map_kernel(
            differentiate,
            plain.objective,
            cast(points, dtype),
            plain.data_as(dtype),
            min(plain.tile(), FEW_RUNS_TILE),
            dtype,
        )

    def factors(self, points: np.ndarray, places: list[int]) -> np.ndarray:
        return self._plainly(factor, points, (self.plain.data_as(), np.array(places)))

    def projections(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self._plainly(project, points, (self.plain.data_as(), current_backend().put(directions, float)))

    def predictions(self, points: np.ndarray, x: Any, rows: np.ndarray | None = None) -> np.ndarray:
        shared = current_backend().put((x, np.arange(len(jax.tree.leaves(x)[0])) if rows is None else rows), float)
        return self._plainly(predict, points, shared, most=min(len(points), FEW_RUNS_TILE))

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The slopes of a curve's residuals, by point and free parameter."""
        return self._plainly(Objective.jacobian, point[None], self.plain.data_as(), most=1)[0]

    def prediction_changes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For a curve. A formula is judged on a sample of its points, which is all that a scale needs."""
        x, y, *sigma = self.data
        data = (x, *sigma)
        if tree_of(self.objective.loss) and len(y) > _SAMPLED_POINTS:
            data = rows_of(data, np.random.default_rng(0).choice(len(y), _SAMPLED_POINTS, replace=False))
        pairs = tuple(ends.reshape(-1, ends.shape[-1]) for ends in np.broadcast_arrays(before, after))
        on_sample = Evaluator(self.plain.objective, data, len(pairs[0]))
        return on_sample._plainly(prediction_change, pairs, on_sample.data_as()).reshape(after.shape[:-1])

    def _plainly(self, kernel: Kernel, rows: Any, shared: Any, most: int = 2**16) -> Any:
        return map_kernel(kernel, self.plain.objective, rows, shared, min(self.plain.tile(), most))
