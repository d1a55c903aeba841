"""A line or a plane through another problem's parameters, as a problem of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError
from landscape.problems.problem import Description, OwnLoss, Problem

COORDINATES = ("u", "v")
_SIDES = {1: 121, 2: 51}


def lifted(basis: Any, coordinates: Any) -> Any:
    """origin + u·first + v·second, from the rows of the basis. A matrix product would be rounded on an accelerator."""
    return sum((coordinates[..., k, None] * basis[k + 1] for k in range(len(basis) - 1)), basis[0])


@dataclass(frozen=True, eq=False)
class Plane(OwnLoss):
    """The loss of a slice."""

    whole: Problem
    basis: np.ndarray
    """The origin and then the directions, as flat vectors."""
    record: Mapping[str, Any]
    """What its results say of it."""

    def __call__(self, params: Mapping[str, Any], batch: Any) -> jax.Array:
        whole, coordinates = self.whole, jnp.array([params[name] for name in sorted(params)], float)
        with jax.ensure_compile_time_eval():  # JAX would give a NumPy array one precision for good
            basis = jnp.asarray(self.basis, coordinates.dtype)
        tree = whole.layout.unflatten(lifted(basis, coordinates))
        loss = whole.captured(whole.layout.own(tree), batch)
        return loss + whole.penalty(whole.layout, tree) if whole.penalty else loss


@dataclass(frozen=True, eq=False)
class Slice(Problem):
    """A problem in `u`, or in `u` and `v`, whose loss is that of the `whole` one at origin + u·first + v·second."""

    loss: Plane

    def _held_data(self) -> Any:
        return self.data if self.data is self.whole.data else super()._held_data()

    def check_loss(self, rows: int | None = None, with_gradient: bool = False, dtype: DTypeLike = float) -> None:
        was_checked = self.data is self.whole.data and np.dtype(dtype) == self.whole.precision  # when it was cut
        if with_gradient or rows or not was_checked:
            super().check_loss(rows, with_gradient, dtype)

    @property
    def whole(self) -> Problem:
        return self.loss.whole

    @property
    def directions(self) -> list[Any]:
        """Those of `u` and `v`, as pytrees like the whole problem's parameters."""
        return [self._as_tree(direction) for direction in self.loss.basis[1:].copy()]

    @property
    def record(self) -> Mapping[str, Any]:
        """How the slice was chosen, with any `marks`, `path`, `variance` or `eigenvalues`."""
        return self.loss.record

    @property
    def side(self) -> int:
        """The points along each axis of a map for which none are given. Each costs a pass over the data."""
        return _SIDES[len(self.params)]

    def params_at(self, u: float = 0.0, v: float = 0.0) -> Any:
        """The whole problem's parameters at a point of the slice.

        Args:
            u, v: Its coordinates. A line has no `v`.

        Returns:
            A pytree like the whole problem's own.

        >>> import landscape as ls
        >>> float(ls.line_between(Problem(lambda x, _: x**2, 0.0), 2.0, 4.0).params_at(u=0.5))
        3.0
        """
        if v and "v" not in self.params:
            raise InputError("A line has no v.")
        return self._as_tree(lifted(self.loss.basis, np.array([u, v], float)))

    def weights(self, points: np.ndarray) -> np.ndarray:
        """The whole problem's flat vectors, for rows of the slice's own."""
        return lifted(self.loss.basis, points)

    def _as_tree(self, vector: np.ndarray) -> Any:
        return self.whole.layout.own(self.whole.layout.unflatten(vector))


def whole_of(problem: Problem) -> Problem:
    """The problem that a slice was cut from, or any other problem itself."""
    return problem.whole if isinstance(problem, Slice) else problem


def slice_of(whole: Problem, basis: np.ndarray, spans: Any, text: str, **record: Any) -> Slice:
    """`spans` are the ranges to map, and `text` says in a few words which slice this is."""
    names = COORDINATES[: len(basis) - 1]
    return Slice(
        Plane(whole, basis, {"text": text, "parameters": whole.layout.size} | record),
        dict.fromkeys(names, 0.0),
        whole.data,
        name=whole.name,
        ranges={name: (float(low), float(high)) for name, (low, high) in reversed([*zip(names, spans, strict=True)])},
        description=Description(notes=whole.description.notes),
        precision=whole.precision,
    )
