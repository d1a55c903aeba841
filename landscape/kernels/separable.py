"""The least-squares values of the parameters that enter a formula linearly, for given values of the others."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.kernels.objective import Objective
from landscape.optimisers.linalg import least_squares

INDEPENDENT = 1e-11  # a direction that is weaker than this is rounding, and must not be fitted


@dataclass(frozen=True)
class Separable:
    objective: Objective
    coefficients: tuple[int, ...]
    waves: tuple[tuple[int, int], ...]
    """The places of an amplitude and its phase, which count as the coefficients of a sine and of a cosine."""


def solve(model: Separable, point: tuple[jax.Array, jax.Array], data: Any) -> jax.Array:
    """The coefficients, and then each wave's cosine. The point has these at zero, and comes with each phase's turn."""
    (vector, turns), residuals, unit = point, model.objective.residuals, np.eye(len(point[0]), dtype=bool)

    def slope(at: jax.Array, place: int) -> jax.Array:
        return jax.jvp(lambda moved: residuals(moved, data), (at,), (jnp.asarray(unit[place]).astype(at.dtype),))[1]

    cosines = [
        slope(jnp.where(unit[phase], turns[k] / 4, vector), place) for k, (place, phase) in enumerate(model.waves)
    ]
    columns = jnp.stack([*(slope(vector, place) for place in model.coefficients), *cosines])
    # A wave's two are scaled alike, or a sine that is zero at every point would be blown up into noise.
    owners = np.array([*model.coefficients, *(place for place, _ in model.waves)])
    size = jnp.where(owners == owners[:, None], abs(columns).max(axis=1), 1e-290).max(axis=1)
    return (
        least_squares(
            columns / size[:, None],
            -residuals(vector, data),
            INDEPENDENT * jnp.sqrt(jnp.asarray(columns.shape[1], float)),
        )
        / size
    )
