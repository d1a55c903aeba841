"""A problem made ready to be measured at many points."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import FEW_RUNS_TILE, Backend, Kernel, Task, Workload
from landscape.backends.devices import Copies, current_backend, first_choice, on_backend
from landscape.kernels.evaluate import differentiate, evaluate, factor, predict, prediction_change, project
from landscape.kernels.objective import Objective
from landscape.kernels.settle import Scales
from landscape.problems.curves import tree_of
from landscape.problems.problem import Problem
from landscape.problems.trees import cast
from landscape.runtime import asked_backend
from landscape.sweep.driver import Pace
from landscape.sweep.supervision import checkpoint
from landscape.sweep.tiles import map_tiles, rows_of, set_rows

_QUICK_STEPS = 256  # that one call can surely take, if their cost does not grow with the data
_SAMPLED_POINTS = 256
_STRAGGLERS = 4096  # the few runs that are left to a fallback would leave wider tiles nearly empty
_BLOCKS_IN_TILE = 8  # a smaller part of an unpadded tile would not repay the host's work on a block


def with_fallback[Attempt](
    attempts: Iterable[Attempt], compute: Callable[[Attempt, Any], Any], failed: Callable[[Any], np.ndarray]
) -> Any:
    """`compute(attempt, rows)` for all rows with the first attempt, and with each later one for those that have failed.

    A NaN may only mean that a table was out of its range.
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
    asked: str = field(default_factory=asked_backend.get)
    """The back end, or `auto`."""
    _copies: Copies = field(default_factory=Copies, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own tables, and its own copies on its devices."""
        return Evaluator, (self.objective, self.data, self.runs, self.asked)

    @staticmethod
    def of(problem: Problem, runs: int) -> Evaluator:
        """In the form that visits each row."""
        return Evaluator(Objective.of(problem), problem.data, runs)

    @property
    def backend(self) -> Backend:
        return first_choice(self.asked, self.runs)

    def on(self, asked: str) -> Evaluator:
        """With another back end, and the same copies of the data."""
        if asked == self.asked:
            return self
        other = replace(self, asked=asked)
        object.__setattr__(other, "_copies", self._copies)
        return other

    def attempt[Result](self, compute: Callable[[Evaluator], Result]) -> Result:
        """`compute(self)`, on XLA if it cannot be done natively."""
        return on_backend(self.asked, lambda asked: compute(self.on(asked)))

    def proven(self, trial: Callable[[Evaluator], Any]) -> Evaluator:
        """On the back end that can make this trial, so that a result can say which ran."""

        def tried(own: Evaluator) -> Evaluator:
            if own.backend is not current_backend():
                trial(own)
            return own

        return self.attempt(tried)

    def tabulated(self, points: np.ndarray) -> Evaluator:
        """With spectral tables around these points, or itself if it can have none."""
        objective = self.objective.tabulated(self.data, points)
        return self if objective is self.objective else replace(self, objective=objective)

    def for_problem(self, problem: Problem, points: np.ndarray) -> Evaluator:
        """In the same form, for the problem as it was before it was centred."""
        other = Evaluator.of(problem, self.runs).on(self.asked)
        return other.tabulated(points) if self.objective.form.is_approximate else other

    def is_like(self, other: Evaluator) -> bool:
        """Whether two evaluators of the same problem do the same arithmetic."""
        ours, theirs = ((item.objective, vars(item.objective.form), item.runs, item.asked) for item in (self, other))
        return ours == theirs

    @cached_property
    def fallback(self) -> Evaluator | None:
        form = self.objective.form.fallback
        return None if form is None else replace(self, objective=replace(self.objective, form=form))

    @property
    def plain(self) -> Evaluator:
        """In the form that visits each row, and so takes a minibatch."""
        return self.fallback or self

    @cached_property
    def for_stragglers(self) -> Evaluator:
        return self if self.runs <= _STRAGGLERS else replace(self, runs=_STRAGGLERS)

    @cached_property
    def for_a_few(self) -> Evaluator:
        """For long work on a handful of points."""
        return replace(self.plain, runs=1)

    def attempts(self) -> list[Evaluator]:
        """Itself, and then each fallback, for the few runs that are left to it."""
        return [self, *(self.fallback.for_stragglers.attempts() if self.fallback else ())]

    @cached_property
    def rows(self) -> int:
        return max((leaf.shape[0] for leaf in jax.tree.leaves(self.data) if leaf.ndim), default=1)

    @cached_property
    def _numbers(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.data))

    @property
    def cost(self) -> int:
        """Of one evaluation, in rows."""
        return self.objective.form.rows_visited(self.rows)

    def data_as(self, dtype: DTypeLike = float) -> Any:
        """What the kernels take as their batch."""
        return self._copies.get(
            self.backend, dtype, lambda: self.objective.form.prepare(self.data, dtype), self._any_rows
        )

    def put(self, arrays: Any) -> Any:
        """Further arrays along rows, for a kernel in float64."""
        return self.backend.put(arrays, float, self._any_rows)

    @property
    def _any_rows(self) -> bool:
        """A user's function may count its rows, and a formula cannot."""
        return tree_of(self.objective.loss) is not None

    def tile(self, task: Task = "descent", copies: float = 1) -> int:
        """The most runs in a tile, if each visits so many `copies` of the data in a step."""
        data = self._numbers * self.cost / self.rows
        numbers = copies * (self.objective.numbers_held + data)
        return self.backend.lanes(Workload(task, self.runs, copies * self.cost, numbers, self.objective.has_solver))

    def granule(self, tile: int) -> int:
        """A block holds a whole number of these."""
        return tile if self.backend.pads_tiles else max(tile // _BLOCKS_IN_TILE, 1)

    def pace(self) -> Pace:
        """A step on the data may take seconds, so it is first tried alone."""
        return Pace(_QUICK_STEPS if self.cost < self.rows else 1, self.backend)

    def map(
        self,
        kernel: Kernel,
        rows: Any,
        shared: Callable[[Evaluator], Any] | None = None,
        dtype: DTypeLike = float,
        copies: float = 1,
        few: int = 2**16,
        static: Hashable = None,
        alone: bool = False,
    ) -> Any:
        """`kernel(static or objective, row, shared or data)` for each row.

        A padded tile has at most a `few`, or one for a kernel that mostly runs `alone`.
        """

        def compute(evaluator: Evaluator) -> Any:
            backend, tile = evaluator.backend, evaluator.tile("loss", copies)
            function = backend.compile(kernel, static or self.objective, dtype, (0, None), alone=alone)
            given = shared(evaluator) if shared else evaluator.data_as(dtype)
            if not backend.pads_tiles and len(jax.tree.leaves(rows)[0]) <= tile:
                checkpoint()
                return function(rows, given)
            return map_tiles(
                lambda part, _: function(part, given),
                rows,
                min(tile, 1 if alone else few) if backend.pads_tiles else tile,
                backend.pads_tiles,
            )

        return self.attempt(compute)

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

    def for_losses(self, point: np.ndarray) -> Evaluator:
        return self.proven(
            lambda own: own.backend.compile(evaluate, own.objective, float, (0, None))(point[None], own.data_as())
        )

    def data_losses(self, points: np.ndarray) -> np.ndarray:
        if not len(flat := points.reshape(-1, points.shape[-1])):
            return np.zeros(points.shape[:-1])

        def compute(evaluator: Evaluator, rows: Any) -> np.ndarray:
            return evaluator.map(evaluate, flat[rows]).astype(float, copy=False)

        def failed(losses: np.ndarray) -> np.ndarray:
            return is_nan & np.isfinite(flat).all(axis=1) if (is_nan := np.isnan(losses)).any() else is_nan

        # Every run that fits exactly comes to the fallback, so its tiles stay wide.
        return with_fallback(dict.fromkeys([self, self.plain]), compute, failed).reshape(points.shape[:-1])

    def gradients(self, points: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """These are wanted for a few points only."""
        return self.plain.map(differentiate, cast(points, dtype), dtype=dtype, few=FEW_RUNS_TILE)

    def factors(self, points: np.ndarray, places: list[int]) -> np.ndarray:
        return self.plain.map(factor, points, lambda own: (own.data_as(), np.array(places)))

    def projections(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.plain.map(project, points, lambda own: (own.data_as(), own.put(directions)))

    def predictions(self, points: np.ndarray, x: Any, rows: np.ndarray | None = None) -> np.ndarray:
        shared = x, np.arange(len(jax.tree.leaves(x)[0])) if rows is None else rows
        return self.plain.map(predict, points, lambda own: own.put(shared), few=min(len(points), FEW_RUNS_TILE))

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The slopes of a curve's residuals, by point and free parameter."""
        return self.plain.map(Objective.jacobian, point[None], alone=True)[0]

    def prediction_changes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For a curve. A formula is judged on a sample of its points, which is all that a scale needs."""
        x, y, *sigma = self.data
        data = (x, *sigma)
        if tree_of(self.objective.loss) and len(y) > _SAMPLED_POINTS:
            data = rows_of(data, np.random.default_rng(0).choice(len(y), _SAMPLED_POINTS, replace=False))
        pairs = tuple(ends.reshape(-1, ends.shape[-1]) for ends in np.broadcast_arrays(before, after))
        on_sample = Evaluator(self.plain.objective, data, len(pairs[0]), self.asked)
        return on_sample.map(prediction_change, pairs).reshape(after.shape[:-1])
