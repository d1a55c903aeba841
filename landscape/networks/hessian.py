"""A problem's Hessian over its free parameters, known by its products with vectors."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landscape.backends.devices import current_backend
from landscape.errors import InputError
from landscape.kernels.evaluate import hvp
from landscape.kernels.metrics import Metrics
from landscape.kernels.objective import Objective
from landscape.networks.lanczos import NoAnswerError, Product, rounding_of, top_eigenpairs, top_eigenvalue
from landscape.planning.precision import FLOAT64, Precision
from landscape.problems.problem import Problem
from landscape.problems.trees import cast
from landscape.sweep.data_batches import DataBatches, batches_for
from landscape.sweep.supervision import checkpoint

_OVERHEAD = 4  # the values, their tangents, and the cotangents of both
_NOISE = {4: 1e-6, 8: 1e-10}  # of a product, by the bytes of its numbers
_FINE, _COARSE = 1e-5, 1e-3  # errors above which float64 takes over, and there is no answer
_FAINT = 1e-2  # float32 may not give five digits of an eigenvalue that is below this share of the greatest


@dataclass(frozen=True, eq=False)
class Hessian:
    problem: Problem
    objective: Objective
    batches: DataBatches
    batch_size: int | None
    may_widen: bool
    """Whether float64 takes over at points where float32 would change the answer."""
    noise: float
    """The error of a product, as a share of the greatest eigenvalue."""

    @staticmethod
    def of(problem: Problem, precision: Precision, batch_size: int | None) -> Hessian:
        objective, (dtype, may_widen) = Objective.of(problem), precision
        loss = Metrics(objective, (None,))
        batches = batches_for(loss, ["The loss"], problem.vector, problem.data, dtype, batch_size, _OVERHEAD)
        return Hessian(
            problem, objective, batches, batch_size, may_widen and dtype != np.float64, _NOISE[dtype.itemsize]
        )

    @cached_property
    def _in_float64(self) -> Hessian:
        try:
            self.problem.check_loss(with_gradient=True)
        except InputError:  # some networks work in float32 alone
            return self
        return Hessian.of(self.problem, FLOAT64, self.batch_size)

    @property
    def size(self) -> int:
        return len(self.objective.free)

    def at(self, vector: np.ndarray) -> Product:
        objective, dtype = self.objective, self.batches.dtype
        free = objective.free if objective.fixed else slice(None)
        backend = current_backend()
        point, multiply = backend.put(cast(vector, dtype), dtype), backend.compile(hvp, objective, dtype)

        @np.errstate(all="ignore")
        def product(direction: np.ndarray) -> np.ndarray:
            whole, total = np.zeros(len(vector), dtype), np.zeros(len(vector))
            whole[free] = direction
            tangent = backend.put(whole, dtype)
            for share, batch in self.batches.each():
                checkpoint()
                total += share * np.asarray(multiply(point, tangent, batch), float)
            return total[free]

        return product

    def suited_to(self, vector: np.ndarray) -> Hessian:
        """Near a perfect fit, a softmax's curvature is a difference of nearly equal numbers, and float32 loses it."""
        rounding = rounding_of(self.at(vector), np.random.default_rng(0).normal(size=self.size))
        if self.may_widen and not rounding <= _FINE and self._in_float64 is not self:
            return self._in_float64.suited_to(vector)
        if rounding > _COARSE:
            raise NoAnswerError(
                f"are spoilt by rounding in {self.batches.dtype}, as at a perfect fit or in 16-bit layers, "
                "or come from a gradient that is not the loss's own"
            )
        return replace(self, noise=max(self.noise, rounding))

    def largest(self, vector: np.ndarray, count: int | None = None, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The top eigenvalue alone or, with a count, so many with their vectors."""
        suited = self.suited_to(vector)
        product, rng = suited.at(vector), np.random.default_rng(seed)
        if count is None:
            value, radius = top_eigenvalue(product, rng.normal(size=self.size), suited.noise)
            values, vectors = np.array([value]), np.empty(0)
        else:
            values, vectors, radius = top_eigenpairs(product, self.size, count, suited.noise, rng)
        if suited.may_widen and abs(values[0]) < _FAINT * radius and self._in_float64 is not self:
            return self._in_float64.largest(vector, count, seed)
        return values, vectors

    def sharpness_at(self, vectors: np.ndarray) -> np.ndarray:
        """NaN where there is no answer."""
        values = np.full(len(vectors), np.nan)
        for place, vector in enumerate(vectors):
            with suppress(NoAnswerError):
                [values[place]], _ = self.largest(vector)
        return values
