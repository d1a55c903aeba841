"""Small surfaces over (x, y), each of which shows one thing about an optimiser."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from landscape.problems.problem import Problem

Params = Mapping[str, jax.Array]


def _quadratic(p: Params, _: None) -> jax.Array:
    return (p["x"] ** 2 + p["k"] * p["y"] ** 2) / 2


def _rosenbrock(p: Params, _: None) -> jax.Array:
    return (1 - p["x"]) ** 2 + 100 * (p["y"] - p["x"] ** 2) ** 2


def _himmelblau(p: Params, _: None) -> jax.Array:
    return (p["x"] ** 2 + p["y"] - 11) ** 2 + (p["x"] + p["y"] ** 2 - 7) ** 2


def _saddle(p: Params, _: None) -> jax.Array:
    return p["x"] ** 2 / 2 + (p["y"] ** 2 - 1) ** 2 / 4


def _wells(p: Params, _: None) -> jax.Array:
    sharp = 1.5 * jnp.exp(-((p["x"] + 1) ** 2 + p["y"] ** 2) / (2 * 0.2**2))
    wide = jnp.exp(-((p["x"] - 1) ** 2 + p["y"] ** 2) / 2)
    return (p["x"] ** 2 + p["y"] ** 2) / 10 - sharp - wide  # the bowl leaves no plateau around them


def _box(x: float, y: tuple[float, float]) -> dict[str, tuple[float, float]]:
    return {"y": y, "x": (-x, x)}


SURFACES = {
    "quadratic": Problem(
        _quadratic, {"x": -4, "y": 1, "k": 50}, name="(x² + k·y²)/2", fixed=frozenset("k"), ranges=_box(5, (-1.5, 1.5))
    ),
    "rosenbrock": Problem(_rosenbrock, {"x": -1.2, "y": 1}, name="Rosenbrock's valley", ranges=_box(2, (-1, 3))),
    "himmelblau": Problem(_himmelblau, {"x": 0, "y": 0}, name="Himmelblau's function", ranges=_box(5, (-5, 5))),
    "saddle": Problem(_saddle, {"x": -1.5, "y": 1e-3}, name="x²/2 + (y² − 1)²/4", ranges=_box(2, (-1.6, 1.6))),
    "wells": Problem(_wells, {"x": -1.6, "y": 0.2}, name="a sharp well beside a wide one", ranges=_box(3, (-2, 2))),
}
